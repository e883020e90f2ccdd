//! A keep-alive HTTP/1.1 connection with one request in flight.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

const NO_CONTENT: u16 = 204;

pub struct Connection {
    stream: TcpStream,
    request: Vec<u8>,
    sent: usize,
    answer: Vec<u8>,
    received: usize,
}

impl Connection {
    pub fn open(address: SocketAddr, registry: &Registry, token: Token) -> Result<Self> {
        let stream = std::net::TcpStream::connect(address)
            .with_context(|| format!("connecting to {address}"))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            stream,
            request: Vec::new(),
            sent: 0,
            answer: vec![0; 64 << 10],
            received: 0,
        })
    }

    pub fn send(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.request.clear();
        write(&mut self.request);
        (self.sent, self.received) = (0, 0);
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        while self.sent < self.request.len()
            && let Some(sent) = ready(self.stream.write(&self.request[self.sent..]))?
        {
            self.sent += sent;
        }
        Ok(())
    }

    /// Gives the answer's status and body once all of it is here.
    pub fn advance(&mut self, event: &Event) -> Result<Option<(u16, &[u8])>> {
        self.flush()?;
        while event.is_readable()
            && let Some(read) = ready(self.stream.read(&mut self.answer[self.received..]))?
        {
            if read == 0 {
                bail!("the service closed the connection");
            }
            self.received += read;
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut head = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = head.parse(&self.answer[..self.received])?
            else {
                continue;
            };
            let status = head.code.unwrap_or_default();
            let end = start + body_length(&head)?;
            if self.received >= end {
                return Ok(Some((status, &self.answer[start..end])));
            }
            self.answer.resize(end.max(self.answer.len()), 0);
        }
        Ok(None)
    }
}

fn body_length(head: &httparse::Response) -> Result<usize> {
    if head.code == Some(NO_CONTENT) {
        return Ok(0);
    }
    let mut headers = head.headers.iter();
    let length = headers.find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.context("an answer has no Content-Length")?;
    Ok(str::from_utf8(length.value)?.parse()?)
}

fn ready(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
