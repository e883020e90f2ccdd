//! Routes on the service and on whole sessions.

use anyhow::Result;

use super::fixture::{Fixture, MAIN, SCRATCH};
use super::{Case, case};
use crate::client::Answer;
use crate::load::WINDOW;

pub const LIST: Case = case("GET ~/sessions", "", |t| {
    t.timed(&[], "")?.lists("/sessions", 20)
});

pub const CASES: &[Case] = &[
    case("GET /healthz", "", |t| {
        t.timed(&[], "")?.has("/status", "ok")
    }),
    case("GET /readyz", "", |t| {
        t.timed(&[], "")?.has("/status", "ready")
    }),
    case("GET /metrics", "", |t| t.timed(&[], "")?.holds("# EOF")),
    case("GET /openapi.json", "", |t| {
        t.timed(&[], "")?.holds("/healthz")
    }),
    case("POST ~/sessions", "with one message", |t| {
        let body = format!(r#"{{"sessionId":"{SCRATCH}","messages":[{}]}}"#, t.next());
        t.timed(&[], &body)?.has("/messageCount", 1)
    }),
    LIST,
    case("GET ~/sessions?tag=absent", "", |t| {
        t.timed(&[], "")?.lists("/sessions", 0)
    }),
    case("GET ~/sessions/{}", "", |t| {
        let answer = t.timed(&[MAIN], "")?;
        answer.lists("/entries", WINDOW)?.holds(&t.newest())
    }),
    case("PATCH ~/sessions/{}", "", |t| {
        let title = format!("Title {}", fastrand::u32(..));
        let body = format!(r#"{{"title":"{title}"}}"#);
        t.timed(&[MAIN], &body)?.has("/title", title)
    }),
    case("DELETE ~/sessions/{}", "", |t| {
        t.copy()?;
        let answer = t.timed(&[SCRATCH], "")?;
        // The id is free again only if the session is gone.
        t.send(
            "POST ~/sessions",
            &format!(r#"{{"sessionId":"{SCRATCH}"}}"#),
        )?;
        Ok(answer)
    }),
    case("POST ~/sessions/{}/fork", "", |t| {
        let answer = t.timed(&[MAIN], &format!(r#"{{"sessionId":"{SCRATCH}"}}"#))?;
        answer.has("/messageCount", t.size.messages)
    }),
    case("PUT ~/sessions/{}/summary", "", |t| {
        t.copy()?;
        let text = t.corpus.quoted(0, 1000);
        let body = format!(r#"{{"text":{text},"throughSeq":2}}"#);
        t.timed(&[SCRATCH], &body)?.holds(&text)
    }),
    case("POST ~/sessions/{}/summary", "", |t| {
        t.copy()?;
        t.timed(&[SCRATCH], "")?.has("/sessionId", SCRATCH)
    }),
    case("POST ~/sessions/{}/archive", "", |t| {
        t.copy()?;
        t.timed(&[SCRATCH], "")?.has("/archived", true)
    }),
    case("POST ~/sessions/{}/restore", "", |t| {
        t.copy()?;
        t.send(&format!("POST ~/sessions/{SCRATCH}/archive"), "")?;
        let answer = t.timed(&[SCRATCH], "")?.has("/archived", false)?;
        answer.has("/messageCount", t.size.messages)
    }),
    case("GET ~/sessions/{}/export", "", |t| {
        holds_main(t, t.timed(&[MAIN], "")?)
    }),
];

pub fn holds_main(fixture: &Fixture, export: Answer) -> Result<Answer> {
    export.holds(&fixture.message(0))?.holds(&fixture.newest())
}
