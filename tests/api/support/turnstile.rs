//! Stops a service between any two of its calls to its servers.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// How many more messages may pass, on all of its ports together. Below zero, one is being held.
#[derive(Clone)]
pub struct Turnstile {
    left: Arc<watch::Sender<i64>>,
    counts_replies: bool,
}

impl Turnstile {
    pub fn new(counts_replies: bool) -> Self {
        let left = Arc::new(watch::Sender::new(i64::MAX));
        Self {
            left,
            counts_replies,
        }
    }

    /// A port that leads to the loopback port `target`. Starting a service blocks the test's
    /// thread, so the runtime needs others.
    pub async fn before(&self, target: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, this) = (listener.local_addr().unwrap().port(), self.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(("127.0.0.1", target)).await.unwrap();
                let ((requests, to_client), (replies, to_server)) =
                    (client.into_split(), server.into_split());
                tokio::spawn(this.clone().relay(requests, to_server, true));
                tokio::spawn(this.clone().relay(replies, to_client, this.counts_replies));
            }
        });
        port
    }

    pub fn allow(&self, messages: i64) {
        self.left.send_replace(messages);
    }

    pub async fn until_it_holds_one(&self) {
        self.left
            .subscribe()
            .wait_for(|&left| left < 0)
            .await
            .unwrap();
    }

    async fn relay(
        self,
        mut from: OwnedReadHalf,
        mut to: OwnedWriteHalf,
        counts: bool,
    ) -> std::io::Result<()> {
        let mut message = Vec::with_capacity(1 << 20);
        while from.read_buf(&mut message).await? > 0 {
            // PostgreSQL's Parse and ParseComplete change nothing, so they are no steps.
            if counts && !matches!(message[0], b'P' | b'1') {
                self.left.send_modify(|left| *left -= 1);
                if *self.left.borrow() < 0 {
                    tokio::io::copy(&mut from, &mut tokio::io::sink()).await?;
                    break;
                }
            }
            to.write_all(&message).await?;
            message.clear();
        }
        Ok(())
    }
}
