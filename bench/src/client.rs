//! One request at a time, for set-up and for routes that are timed alone.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::Value;
use ureq::http::request::{Builder, Request};
use ureq::{Agent, AsSendBody, Body};

use crate::target::Address;

const THREADS: usize = 16;

pub struct Client {
    agent: Agent,
    pub address: Address,
    pub key: Option<String>,
}

pub struct Answer {
    request: String,
    status: u16,
    pub body: String,
    /// From the request's first byte to the answer's last.
    pub elapsed: Duration,
}

impl Client {
    pub fn new(address: Address, key: Option<String>) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_idle_connections(THREADS)
            .max_idle_connections_per_host(THREADS)
            .timeout_recv_response(Some(Duration::from_secs(600)));
        Self {
            agent: config.build().into(),
            address,
            key,
        }
    }

    /// Sends `"METHOD /path"`. An answer that is no success is the error.
    pub fn send(&self, request: &str, body: &str) -> Result<Answer> {
        let (head, has_body) = self.head(request)?;
        let started = Instant::now();
        let response = match has_body {
            false => self.agent.run(head.body(())?),
            true => self.agent.run(head.body(body)?),
        };
        let mut response = response.with_context(|| request.to_owned())?;
        let body = response.body_mut().with_config().read_to_vec()?;
        let answer = Answer {
            elapsed: started.elapsed(),
            request: request.to_owned(),
            status: response.status().as_u16(),
            body: String::from_utf8(body)?,
        };
        ensure!(response.status().is_success(), answer);
        Ok(answer)
    }

    /// Like [`Self::send`], for a body or an answer that is too large to hold.
    pub fn stream(&self, request: &str, body: impl AsSendBody) -> Result<Body> {
        let response = self.agent.run(self.head(request)?.0.body(body)?)?;
        let status = response.status();
        ensure!(status.is_success(), "{request} was answered {status}");
        Ok(response.into_body())
    }

    /// Also answers with whether the method takes a body.
    fn head(&self, request: &str) -> Result<(Builder, bool)> {
        let (method, path) = request.split_once(' ').context("expected METHOD /path")?;
        let url = format!("http://{}{path}", self.address.0);
        let mut head = Request::builder().method(method).uri(url);
        if let Some(key) = &self.key {
            head = head.header("Authorization", format!("Bearer {key}"));
        }
        Ok((head, !matches!(method, "GET" | "DELETE")))
    }
}

impl Answer {
    /// The value at a JSON Pointer, or null.
    pub fn at(&self, pointer: &str) -> Result<Value> {
        let mut body: Value = serde_json::from_str(&self.body).with_context(|| self.to_string())?;
        let found = body.pointer_mut(pointer);
        Ok(found.map(Value::take).unwrap_or_default())
    }

    pub fn text(&self, pointer: &str) -> Result<String> {
        serde_json::from_value(self.at(pointer)?)
            .with_context(|| format!("{pointer} is no text: {self}"))
    }

    pub fn has(self, pointer: &str, expected: impl Into<Value>) -> Result<Self> {
        let expected = expected.into();
        let is_right = self.at(pointer)? == expected;
        ensure!(is_right, "{pointer} is not {expected}: {self}");
        Ok(self)
    }

    pub fn lists(self, pointer: &str, count: usize) -> Result<Self> {
        let is_right = self.at(pointer)?.as_array().map(Vec::len) == Some(count);
        ensure!(is_right, "{pointer} is not {count} long: {self}");
        Ok(self)
    }

    pub fn holds(self, text: &str) -> Result<Self> {
        let found = memmem::find(self.body.as_bytes(), text.as_bytes());
        ensure!(found.is_some(), "{text:.80} is missing: {self}");
        Ok(self)
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (request, status, body) = (&self.request, self.status, &self.body);
        write!(out, "{request} was answered {status} {body:.600}")
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Runs `job` for each number below `count`, several at a time, so that writes share their syncs.
pub fn in_parallel<T>(count: usize, job: impl Fn(usize) -> Result<T> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let job = |number| job(number).map(drop);
        let share = |first| scope.spawn(move || (first..count).step_by(THREADS).try_for_each(job));
        let threads: Vec<_> = (0..THREADS).map(share).collect();
        (threads.into_iter()).try_for_each(|thread| thread.join().expect("jobs do not panic"))
    })
}
