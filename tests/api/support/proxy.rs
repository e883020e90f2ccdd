//! A faulty network between a service and its Redis.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::RedisServer;

#[derive(Default)]
pub struct Faults {
    /// Where new connections go.
    pub target: String,
    /// How many of the next replies to applied writes are lost, each with its connection.
    pub replies_to_lose: u32,
    /// Whether a connection that lost a reply goes silent rather than closes.
    pub silently: bool,
    /// How long a new connection waits before it carries anything.
    pub setup: Duration,
}

pub struct Proxy {
    pub url: String,
    pub faults: Arc<Mutex<Faults>>,
}

impl Proxy {
    /// Runs on a thread of its own, since starting a service blocks the test's.
    pub fn to(redis: &RedisServer) -> Self {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let proxy = Self {
            url: format!("redis://{}", socket.local_addr().unwrap()),
            faults: Arc::default(),
        };
        let faults = proxy.faults.clone();
        faults.lock().target = redis.address();
        let accept = async move {
            let listener = TcpListener::from_std(socket).unwrap();
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, faults.clone()));
            }
        };
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        std::thread::spawn(move || runtime.enable_all().build().unwrap().block_on(accept));
        proxy
    }
}

async fn relay(client: TcpStream, faults: Arc<Mutex<Faults>>) -> std::io::Result<()> {
    let to = faults.lock().target.clone();
    let setup = faults.lock().setup;
    tokio::time::sleep(setup).await;
    let (mut requests, mut to_client) = client.into_split();
    let (mut replies, mut to_redis) = TcpStream::connect(to).await?.into_split();
    let back = async {
        let mut reply = Vec::with_capacity(64 * 1024);
        while replies.read_buf(&mut reply).await? > 0 {
            let applied = memchr::memmem::find(&reply, b"$7\r\napplied\r\n").is_some();
            let lost = {
                let mut faults = faults.lock();
                let lost = applied && faults.replies_to_lose > 0;
                faults.replies_to_lose -= u32::from(lost);
                lost.then_some(faults.silently)
            };
            match lost {
                Some(true) => std::future::pending().await,
                Some(false) => break,
                None => to_client.write_all(&reply).await?,
            }
            reply.clear();
        }
        Ok(())
    };
    tokio::select! {
        ended = back => ended,
        ended = tokio::io::copy(&mut requests, &mut to_redis) => ended.map(drop),
    }
}
