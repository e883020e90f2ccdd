//! A client that sends a request in whatever pieces a test likes.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{SESSIONS, Service};

pub struct Client(pub TcpStream);

impl Client {
    pub async fn sending(service: &Service, bytes: &str) -> Self {
        let stream = TcpStream::connect(service.base.trim_start_matches("http://"));
        let mut client = Self(stream.await.unwrap());
        client.send(bytes).await;
        client
    }

    /// A create whose body the service has asked for, and so has let in.
    pub async fn creating(service: &Service, body_bytes: usize) -> Self {
        let more = format!("expect: 100-continue\r\ncontent-length: {body_bytes}");
        let mut client = Self::sending(service, &head("POST", SESSIONS, &more)).await;
        let mut go_on = [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()];
        client.0.read_exact(&mut go_on).await.unwrap();
        assert!(go_on.starts_with(b"HTTP/1.1 100"));
        client
    }

    pub async fn send(&mut self, bytes: &str) {
        self.0.write_all(bytes.as_bytes()).await.unwrap();
    }

    /// All that comes until the service ends the connection.
    pub async fn rest(mut self) -> String {
        let mut bytes = Vec::new();
        let ended = tokio::time::timeout(Duration::from_secs(20), self.0.read_to_end(&mut bytes));
        let _ = ended.await.expect("the connection stayed open");
        String::from_utf8_lossy(&bytes).into()
    }
}

pub fn head(method: &str, path: &str, more: &str) -> String {
    format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{more}\r\n\r\n")
}

pub fn padded(bytes: usize) -> String {
    format!("{{{}}}", " ".repeat(bytes - 2))
}
