//! Routes on a transcript and its context.

use super::fixture::{MAIN, SCRATCH};
use super::{Case, case};
use crate::load::WINDOW;

/// The default limit of a write.
const MOST_MESSAGES: usize = 1000;

pub const APPEND: Case = case("POST ~/sessions/{}/messages", "", |t| {
    let answer = t.timed(&[MAIN], &format!(r#"{{"messages":[{}]}}"#, t.next()))?;
    t.undo_append()?;
    answer.lists("/ids", 1)
});

pub const CONTEXT: Case = case("GET ~/sessions/{}/context?stable=false", "", |t| {
    let answer = t.timed(&[MAIN], "")?;
    answer.lists("/messages", WINDOW)?.holds(&t.newest())
});

pub const CASES: &[Case] = &[
    APPEND,
    case("POST ~/sessions/{}/messages", "with context", |t| {
        let body = format!(r#"{{"context":{{}},"messages":[{}]}}"#, t.next());
        let answer = t.timed(&[MAIN], &body)?;
        t.undo_append()?;
        answer.holds(&t.next())
    }),
    case("POST ~/sessions/{}/messages", "own id, rewind", |t| {
        let entry = format!(r#"{{"id":"own","message":{}}}"#, t.next());
        let answer = t.timed(
            &[MAIN],
            &format!(r#"{{"rewind":true,"entries":[{entry}]}}"#),
        )?;
        t.undo_append()?;
        answer.has("/ids/0", "own")
    }),
    case("PUT ~/sessions/{}/messages", "at most 1,000", |t| {
        t.copy()?;
        let count = t.size.messages.min(MOST_MESSAGES);
        let messages = t.corpus.messages(2..2 + count, t.size.bytes);
        let answer = t.timed(&[SCRATCH], &format!(r#"{{"messages":{messages}}}"#))?;
        t.expect_count(SCRATCH, count)?;
        answer.lists("/ids", count)
    }),
    case("GET ~/sessions/{}/messages", "", |t| {
        let answer = t.timed(&[MAIN], "")?;
        answer.lists("/entries", WINDOW)?.holds(&t.newest())
    }),
    case(
        "GET ~/sessions/{}/messages?limit=20&after={}",
        "middle",
        |t| {
            let answer = t.timed(&[MAIN, &t.middle().to_string()], "")?;
            answer.lists("/entries", 20)?.holds(&t.message(t.middle()))
        },
    ),
    case("DELETE ~/sessions/{}/messages?last=1", "", |t| {
        let body = format!(r#"{{"messages":[{}]}}"#, t.next());
        t.send(&format!("POST ~/sessions/{MAIN}/messages"), &body)?;
        t.timed(&[MAIN], "")?.holds(&t.next())
    }),
    case("DELETE ~/sessions/{}/messages?from={}", "middle", |t| {
        t.copy()?;
        let answer = t.timed(&[SCRATCH, &t.middle_id], "")?;
        answer.has("/removed", t.size.messages - t.middle())
    }),
    case("DELETE ~/sessions/{}/messages?all=true", "", |t| {
        t.copy()?;
        t.timed(&[SCRATCH], "")?.has("/removed", t.size.messages)
    }),
    case("GET ~/sessions/{}/messages/{}", "middle", |t| {
        let answer = t.timed(&[MAIN, &t.middle_id], "")?;
        answer.holds(&t.message(t.middle()))
    }),
    case("PATCH ~/sessions/{}/messages/{}", "middle", |t| {
        t.copy()?;
        let body = format!(r#"{{"message":{}}}"#, t.next());
        t.timed(&[SCRATCH, &t.middle_id], &body)?.holds(&t.next())
    }),
    case("DELETE ~/sessions/{}/messages/{}", "middle", |t| {
        t.copy()?;
        let answer = t.timed(&[SCRATCH, &t.middle_id], "")?;
        t.expect_count(SCRATCH, t.size.messages - 1)?;
        Ok(answer)
    }),
    case("GET ~/sessions/{}/context", "", |t| {
        t.timed(&[MAIN], "")?.holds(&t.newest())
    }),
    CONTEXT,
    case("GET ~/sessions/{}/context?maxTokens={}", "", |t| {
        // About forty messages, whatever their size.
        let budget = (10 * t.size.bytes).to_string();
        t.timed(&[MAIN, &budget], "")?.holds(&t.newest())
    }),
];
