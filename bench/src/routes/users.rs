//! Routes that span a user: transfer, memories and search.

use anyhow::Result;

use super::fixture::{Fixture, MAIN};
use super::sessions::holds_main;
use super::{Case, Trial, case};
use crate::client::Answer;

const MEMORY: &str = "memory";
const QUERY_BYTES: usize = 60;

pub const CASES: &[Case] = &[
    case("GET ~/export", "", |t| holds_main(t, t.timed(&[], "")?)),
    case("POST ~/import", "the user's export", |t| {
        let (export, other) = (t.send("GET ~/export", "")?, another_user(t));
        let answer = t.timed_for(&other, &[], &export.body)?;
        other.expect_count(MAIN, t.size.messages)?;
        erased_all(t, other.erase()?)?;
        answer.has("/failed", 0)
    }),
    case("DELETE ~", "", |t| {
        erased_all(t, t.timed_for(&twin(t)?, &[], "")?)
    }),
    case("POST ~/memories", "", |t| {
        let text = memory_text(t, 0);
        let answer = t.timed(&[], &format!(r#"{{"id":"{MEMORY}","text":{text}}}"#))?;
        forget(t)?;
        answer.holds(&text)
    }),
    case("GET ~/memories?limit=20", "", |t| {
        t.timed(&[], "")?.lists("/memories", 20)
    }),
    case("GET ~/memories/{}", "", |t| {
        remember(t)?;
        let answer = t.timed(&[MEMORY], "")?;
        forget(t)?;
        answer.holds(&memory_text(t, 0))
    }),
    case("PUT ~/memories/{}", "", |t| {
        remember(t)?;
        let text = memory_text(t, 1);
        let answer = t.timed(&[MEMORY], &format!(r#"{{"text":{text}}}"#))?;
        forget(t)?;
        answer.holds(&text)
    }),
    case("DELETE ~/memories/{}", "", |t| {
        remember(t)?;
        t.timed(&[MEMORY], "")
    }),
    // Searches come last: once a user is searched, the service follows that user's writes.
    case("POST ~/search", "the user's first", |t| {
        let twin = twin(t)?;
        let answer = search(t, &twin)?;
        twin.erase()?;
        Ok(answer)
    }),
    case("POST ~/search", "", |t| {
        // The first builds the index.
        search(t, t)?;
        search(t, t)
    }),
    case("POST ~/search", "after an append", |t| {
        let body = format!(r#"{{"messages":[{}]}}"#, t.next());
        t.send(&format!("POST ~/sessions/{MAIN}/messages"), &body)?;
        let answer = search(t, t)?;
        t.undo_append()?;
        // The index catches up with the removal now, and not in the next trial.
        search(t, t)?;
        Ok(answer)
    }),
    case("GET ~/sessions/{}/context?recall=5", "", |t| {
        let answer = t.timed(&[MAIN], "")?;
        answer.lists("/recalled", 5)?.holds(&t.newest())
    }),
];

fn another_user<'a>(like: &Fixture<'a>) -> Fixture<'a> {
    Fixture::empty_user(like.client, like.corpus, like.size)
}

/// Another user with the same data.
fn twin<'a>(of: &Fixture<'a>) -> Result<Fixture<'a>> {
    let twin = another_user(of);
    twin.send("POST ~/import", &of.send("GET ~/export", "")?.body)?;
    Ok(twin)
}

fn erased_all(of: &Fixture, answer: Answer) -> Result<Answer> {
    let answer = answer.has("/sessions", of.size.sessions)?;
    answer.has("/memories", of.size.memories)
}

fn memory_text(fixture: &Fixture, pick: usize) -> String {
    fixture.corpus.quoted(pick, fixture.size.bytes)
}

fn remember(fixture: &Fixture) -> Result<Answer> {
    let body = format!(r#"{{"id":"{MEMORY}","text":{}}}"#, memory_text(fixture, 0));
    fixture.send("POST ~/memories", &body)
}

fn forget(fixture: &Fixture) -> Result<Answer> {
    fixture.send(&format!("DELETE ~/memories/{MEMORY}"), "")
}

/// Looks for the opening words of a stored message.
fn search(trial: &Trial, user: &Fixture) -> Result<Answer> {
    let query = trial.corpus.quoted(0, QUERY_BYTES);
    let answer = trial.timed_for(user, &[], &format!(r#"{{"query":{query}}}"#))?;
    answer.text("/hits/0/id")?;
    Ok(answer)
}
