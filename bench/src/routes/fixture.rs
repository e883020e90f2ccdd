//! A user of a given size, for routes to be timed on.

use anyhow::Result;

use crate::client::{Answer, Client, in_parallel};
use crate::load::{MESSAGE_BYTES, WINDOW};
use crate::target::unique_name;
use crate::text::Corpus;

/// The session that has the size under test.
pub const MAIN: &str = "main";
/// A session for routes that change or make one. It is deleted after each trial.
pub const SCRATCH: &str = "scratch";
const MESSAGES_IN_OTHER_SESSIONS: usize = 10;
const MEMORY_BYTES: usize = 100;
const MESSAGES_PER_WRITE: usize = 250;

#[derive(Clone, Copy)]
pub struct Size {
    pub messages: usize,
    pub bytes: usize,
    pub sessions: usize,
    pub memories: usize,
}

impl Size {
    pub const USUAL: Self = Self {
        messages: WINDOW,
        bytes: MESSAGE_BYTES,
        sessions: 20,
        memories: 20,
    };
}

pub struct Fixture<'a> {
    pub client: &'a Client,
    pub corpus: &'a Corpus,
    pub size: Size,
    user: String,
    /// Of the entry halfway through `MAIN`.
    pub middle_id: String,
}

impl<'a> Fixture<'a> {
    pub fn empty_user(client: &'a Client, corpus: &'a Corpus, size: Size) -> Self {
        Self {
            client,
            corpus,
            size,
            user: format!("/v1/users/{}", unique_name()),
            middle_id: String::new(),
        }
    }

    pub fn filled(mut self) -> Result<Self> {
        let Self { corpus, size, .. } = self;
        in_parallel(size.sessions - 1, |session| {
            let first = size.messages + session * MESSAGES_IN_OTHER_SESSIONS;
            let messages =
                corpus.messages(first..first + MESSAGES_IN_OTHER_SESSIONS, MESSAGE_BYTES);
            self.send("POST ~/sessions", &format!(r#"{{"messages":{messages}}}"#))
        })?;
        in_parallel(size.memories, |memory| {
            let text = corpus.quoted(usize::MAX - memory, MEMORY_BYTES);
            self.send("POST ~/memories", &format!(r#"{{"text":{text}}}"#))
        })?;
        for first in (0..size.messages).step_by(MESSAGES_PER_WRITE) {
            let end = size.messages.min(first + MESSAGES_PER_WRITE);
            let messages = corpus.messages(first..end, size.bytes);
            let body = format!(r#"{{"create":true,"messages":{messages}}}"#);
            self.send(&format!("POST ~/sessions/{MAIN}/messages"), &body)?;
        }
        let middle = self.middle();
        let request = format!("GET ~/sessions/{MAIN}/messages?limit=1&after={middle}");
        self.middle_id = self.send(&request, "")?.text("/entries/0/id")?;
        Ok(self)
    }

    /// `~` in the request stands for the user's path.
    pub fn send(&self, request: &str, body: &str) -> Result<Answer> {
        self.client.send(&request.replace('~', &self.user), body)
    }

    pub fn middle(&self) -> usize {
        self.size.messages / 2
    }

    /// The message at this position of `MAIN`.
    pub fn message(&self, position: usize) -> String {
        self.corpus.message(position, self.size.bytes)
    }

    pub fn newest(&self) -> String {
        self.message(self.size.messages - 1)
    }

    /// A user's message, to follow the newest.
    pub fn next(&self) -> String {
        self.message(self.size.messages)
    }

    /// Makes `SCRATCH` a copy of `MAIN`.
    pub fn copy(&self) -> Result<Answer> {
        let body = format!(r#"{{"sessionId":"{SCRATCH}"}}"#);
        self.send(&format!("POST ~/sessions/{MAIN}/fork"), &body)
    }

    pub fn expect_count(&self, session: &str, count: usize) -> Result<Answer> {
        let answer = self.send(&format!("GET ~/sessions/{session}?limit=0"), "")?;
        answer.has("/messageCount", count)
    }

    /// Checks that `MAIN` has one more message, takes it off, and warms the service's copy again.
    pub fn undo_append(&self) -> Result<Answer> {
        let removed = self.send(&format!("DELETE ~/sessions/{MAIN}/messages?last=1"), "")?;
        removed.holds(&self.next())?;
        let read = self.send(&format!("GET ~/sessions/{MAIN}"), "")?;
        read.has("/messageCount", self.size.messages)
    }

    pub fn erase(&self) -> Result<Answer> {
        self.send("DELETE ~", "")
    }
}
