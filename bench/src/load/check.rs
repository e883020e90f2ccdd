//! Checks answers that hold messages, in the same way for every API.
//!
//! A session's first answer, which comes in the warm-up, is parsed in full. Each later one must
//! have the right oldest and newest message, byte for byte, and the length of the one before. Some
//! are also kept, and parsed in full once the clock has stopped.

use std::ops::Range;

use anyhow::{Result, ensure};
use memchr::memmem::{Finder, FinderRev};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Api, MESSAGE_BYTES, Sessions};
use crate::chats::Entry;

/// Text cannot hold this, since its quotes are escaped.
const MESSAGE_START: &str = r#"{"role":"#;
const SAMPLE_EVERY: usize = 499;

#[derive(Clone)]
pub struct Expected {
    pub session: usize,
    pub positions: Range<usize>,
}

#[derive(Clone, Copy)]
struct Seen {
    length: usize,
    count: usize,
}

pub struct Windows<'a> {
    sessions: &'a Sessions<'a>,
    newest_first: bool,
    forwards: Finder<'static>,
    backwards: FinderRev<'static>,
    seen: Vec<Option<Seen>>,
    checked: usize,
    samples: Vec<(Expected, Vec<u8>)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    #[serde(borrow, default)]
    messages: Vec<&'a RawValue>,
    #[serde(default)]
    entries: Vec<Entry<'a>>,
    context: Option<Box<Answer<'a>>>,
    message_count: Option<usize>,
}

impl<'a> Windows<'a> {
    pub fn new(sessions: &'a Sessions<'a>, api: Api) -> Self {
        Self {
            sessions,
            newest_first: api == Api::Motorhead,
            forwards: Finder::new(MESSAGE_START),
            backwards: FinderRev::new(MESSAGE_START),
            seen: vec![None; sessions.counts.len()],
            checked: 0,
            samples: Vec::new(),
        }
    }

    pub fn check(&mut self, expected: Expected, body: &[u8]) -> Result<()> {
        let (length, count) = (body.len(), expected.positions.end);
        let Some(before) = self.seen[expected.session].replace(Seen { length, count }) else {
            return self.parse(&expected, body);
        };
        // Once the window has moved, its numbers may have other widths; a message is far longer.
        let slack = usize::from(count != before.count) * MESSAGE_BYTES / 2;
        ensure!(
            length.abs_diff(before.length) <= slack,
            "{length} bytes, after {} the last time",
            before.length
        );
        let message = |position| self.sessions.message(expected.session, position);
        let mut ends = [message(expected.positions.start), message(count - 1)];
        if self.newest_first {
            ends.reverse();
        }
        let holds = |at: Option<usize>, end| at.is_some_and(|at| body[at..].starts_with(end));
        ensure!(
            holds(self.forwards.find(body), ends[0]) && holds(self.backwards.rfind(body), ends[1]),
            "the oldest or the newest message is wrong"
        );
        self.checked += 1;
        if self.checked.is_multiple_of(SAMPLE_EVERY) {
            self.samples.push((expected, body.to_vec()));
        }
        Ok(())
    }

    pub fn parse_samples(&mut self) -> Result<()> {
        let samples = std::mem::take(&mut self.samples);
        (samples.iter()).try_for_each(|(expected, body)| self.parse(expected, body))
    }

    fn parse(&self, Expected { session, positions }: &Expected, body: &[u8]) -> Result<()> {
        let mut answer: Answer = serde_json::from_slice(body)?;
        if let Some(context) = answer.context.take() {
            answer = *context;
        }
        let stored = positions.end;
        ensure!(
            answer.message_count.is_none_or(|count| count == stored),
            "messageCount is not the {stored} that were acknowledged"
        );
        let mut found = answer.messages;
        found.extend(answer.entries.iter().map(|entry| entry.message));
        if self.newest_first {
            found.reverse();
        }
        let sent = (positions.clone()).map(|position| self.sessions.message(*session, position));
        ensure!(
            sent.eq(found.iter().map(|message| message.get().as_bytes())),
            "its {} messages are not those sent at {positions:?}",
            found.len()
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Messages;
    use crate::text::Corpus;

    #[test]
    fn a_stale_short_or_reordered_answer_fails() {
        let messages = Messages::new(&Corpus::generated());
        let sessions = Sessions::new(&messages, 1);
        let body = |order: &[usize]| {
            let listed: Vec<_> = order.iter().map(|&at| sessions.message(0, at)).collect();
            [br#"{"messages":["#, &listed.join(&b',')[..], b"]}"].concat()
        };
        let expect = |positions| Expected {
            session: 0,
            positions,
        };
        let first = |api, order: &[usize]| {
            let mut windows = Windows::new(&sessions, api);
            windows.check(expect(0..4), &body(order)).map(|()| windows)
        };
        assert!(first(Api::Motorhead, &[3, 2, 1, 0]).is_ok());
        assert!(first(Api::Threadkeep, &[0, 2, 1, 3]).is_err());

        let later = |order: &[usize]| {
            let mut windows = first(Api::Threadkeep, &[0, 1, 2, 3]).unwrap();
            windows.check(expect(2..6), &body(order))
        };
        assert!(later(&[2, 3, 4, 5]).is_ok());
        assert!(later(&[0, 1, 2, 3]).is_err());
        assert!(later(&[2, 3, 5]).is_err());
    }
}
