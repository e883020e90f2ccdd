//! OpenAI's Conversations API.

use anyhow::Result;

use super::fixture::{Fixture, MAIN, SCRATCH};
use super::{Case, case};

pub const CASES: &[Case] = &[
    case("POST ~/openai/conversations", "with one item", |t| {
        let answer = t.timed(&[], &next_item(t))?;
        let id = answer.text("/id")?;
        t.expect_count(&id, 1)?;
        t.send(&format!("DELETE ~/sessions/{id}"), "")?;
        Ok(answer)
    }),
    case("GET ~/openai/conversations/{}", "", |t| {
        t.timed(&[MAIN], "")?.has("/id", MAIN)
    }),
    case("POST ~/openai/conversations/{}", "", |t| {
        let topic = fastrand::u32(..).to_string();
        let body = format!(r#"{{"metadata":{{"topic":"{topic}"}}}}"#);
        t.timed(&[MAIN], &body)?.has("/metadata/topic", topic)
    }),
    case("DELETE ~/openai/conversations/{}", "", |t| {
        t.copy()?;
        t.timed(&[SCRATCH], "")?.has("/deleted", true)
    }),
    case("POST ~/openai/conversations/{}/items", "", |t| {
        let answer = t.timed(&[MAIN], &next_item(t))?;
        t.undo_append()?;
        answer.lists("/data", 1)
    }),
    case("GET ~/openai/conversations/{}/items", "", |t| {
        let newest = t.corpus.quoted(t.size.messages - 1, t.size.bytes);
        t.timed(&[MAIN], "")?.lists("/data", 20)?.holds(&newest)
    }),
    case("GET ~/openai/conversations/{}/items/{}", "oldest", |t| {
        let answer = t.timed(&[MAIN, &oldest_item(t, MAIN)?], "")?;
        answer.holds(&t.corpus.quoted(0, t.size.bytes))
    }),
    case("DELETE ~/openai/conversations/{}/items/{}", "oldest", |t| {
        t.copy()?;
        let answer = t.timed(&[SCRATCH, &oldest_item(t, SCRATCH)?], "")?;
        t.expect_count(SCRATCH, t.size.messages - 1)?;
        Ok(answer)
    }),
];

fn next_item(fixture: &Fixture) -> String {
    format!(r#"{{"items":[{}]}}"#, fixture.next())
}

fn oldest_item(fixture: &Fixture, session: &str) -> Result<String> {
    let request = format!("GET ~/openai/conversations/{session}/items?order=asc&limit=1");
    fixture.send(&request, "")?.text("/first_id")
}
