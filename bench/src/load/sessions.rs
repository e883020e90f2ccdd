//! The generator's own account of what a service holds.

use std::cell::Cell;
use std::net::SocketAddr;

use crate::target::unique_name;
use crate::text::Corpus;

/// The messages that a session starts with, and that a read gives.
pub const WINDOW: usize = 50;
pub const MESSAGE_BYTES: usize = 400;
const DISTINCT_MESSAGES: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Threadkeep,
    Motorhead,
}

#[derive(Clone)]
pub struct Endpoint {
    pub api: Api,
    pub address: SocketAddr,
    pub key: Option<String>,
}

/// Messages as JSON, built ahead. Users' and replies alternate.
pub struct Messages(Vec<String>);

impl Messages {
    pub fn new(corpus: &Corpus) -> Self {
        let message = |pick| corpus.message(pick, MESSAGE_BYTES);
        Self((0..DISTINCT_MESSAGES).map(message).collect())
    }
}

/// A session's messages follow from its number, so a count is all that need be kept of it.
pub struct Sessions<'a> {
    messages: &'a Messages,
    name: String,
    pub counts: Vec<Cell<usize>>,
}

impl<'a> Sessions<'a> {
    pub fn new(messages: &'a Messages, sessions: usize) -> Self {
        Self {
            messages,
            name: unique_name(),
            counts: vec![Cell::new(0); sessions],
        }
    }

    pub fn message(&self, session: usize, position: usize) -> &'a [u8] {
        // Even, so that every session opens with a user's message.
        const SPACING: usize = 2 * 1013;
        self.messages.0[(session * SPACING + position) % DISTINCT_MESSAGES].as_bytes()
    }

    /// Each session has a user of its own, which is the most that the users' indexes can cost.
    pub fn path(&self, api: Api, session: usize) -> String {
        let name = &self.name;
        match api {
            Api::Threadkeep => format!("/v1/users/{name}-{session}/sessions/chat-{session}"),
            Api::Motorhead => format!("/sessions/{name}-{session}/memory"),
        }
    }

    pub fn json_bytes(&self) -> usize {
        let of_session = |(session, count): (usize, &Cell<usize>)| {
            (0..count.get()).map(move |position| self.message(session, position).len())
        };
        self.counts.iter().enumerate().flat_map(of_session).sum()
    }
}
