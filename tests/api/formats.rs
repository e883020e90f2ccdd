//! What an earlier release stored opens whole. Only the API is used, since the stores' own layout
//! is free to change.

use futures_util::future::join_all;

use crate::support::*;

/// Makes each `async fn name(fixture: &Fixture)` a test on every fixture.
macro_rules! on_every_fixture {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Fixture;

            #[tokio::test]
            async fn embedded() {
                super::$name(&Fixture::embedded("format-1/embedded")).await;
            }

            #[tokio::test]
            async fn embedded_and_sqlite() {
                super::$name(&Fixture::embedded("format-1/embedded-sqlite")).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn redis_alone() {
                super::$name(&Fixture::on_redis("format-1/redis")).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn redis_and_sqlite() {
                super::$name(&Fixture::on_redis("format-1/redis-sqlite")).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis and PostgreSQL"]
            async fn redis_and_postgres() {
                super::$name(&Fixture::on_redis("format-1/redis-postgres")).await;
            }
        }
    )+};
}

on_every_fixture!(
    opens_whole_and_stays_whole,
    writes_carry_on,
    restores_and_deletes_carry_on
);

#[tokio::test]
#[ignore = "needs Redis"]
async fn opens_whole_on_a_cluster() {
    opens_whole_and_stays_whole(&Fixture::on_cluster("format-1/redis-sqlite").await).await;
}

async fn opens_whole_and_stays_whole(fixture: &Fixture) {
    let (model, answers) = (EmbeddingsServer::start().await, fixture.answers());
    for _start in 0..2 {
        let services = fixture.start_replicas(&model.settings("topics"));
        join_all(services.iter().map(|one| assert_whole(one, &answers))).await;
    }
    for text in fixture.embedded_texts() {
        assert_eq!(model.times_asked(&text), 0, "{text} was embedded again");
    }
}

async fn assert_whole(service: &Service, answers: &[Recorded]) {
    for recorded in answers {
        match &*recorded.kind {
            "session" | "transcript" | "memories" => {
                let now = recorded.get(service, &recorded.path).await.ok();
                assert_keeps(recorded, &recorded.answer, &now);
            }
            "lists" => assert_listed_once(service, recorded).await,
            "context" => assert_prompt(service, recorded).await,
            "search" => assert_found(service, recorded).await,
            "export" => assert_exported(service, recorded).await,
            // With a model, these vectors are rightly replaced. `writes_carry_on` has none.
            "searchWithoutModel" => {}
            other => panic!("no check for {other}"),
        }
    }
}

/// Every field that was recorded has its value still. A later release may add others.
fn assert_keeps(recorded: &Recorded, then: &Value, now: &Value) {
    if let Some(at) = difference(then, now, recorded.mid_move) {
        panic!(
            "{} differs at {at}\nthen: {then}\nnow: {now}",
            recorded.path
        );
    }
}

fn difference(then: &Value, now: &Value, mid_move: bool) -> Option<String> {
    let field = |(name, then): (&String, &Value)| {
        let Some(now) = now.get(name) else {
            return Some(format!("/{name}"));
        };
        let below = match &**name {
            // The caller's own JSON gains nothing.
            "message" | "meta" | "metadata" => (then != now).then(String::new),
            // A move that was never answered may be finished or undone.
            "archived" | "ttlSeconds" | "expiresAt" | "revision" if mid_move => None,
            // Format 1 stored the default as 50, which now counts as unset.
            "maxMessages" if then == 50 && now.is_null() => None,
            "formatVersion" => None,
            _ => difference(then, now, mid_move),
        };
        below.map(|below| format!("/{name}{below}"))
    };
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then.iter().find_map(field),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => (0..then.len())
            .find_map(|at| {
                Some(format!(
                    "/{at}{}",
                    difference(&then[at], &now[at], mid_move)?
                ))
            }),
        _ => (then != now).then(String::new),
    }
}

/// The user's sessions that are not archived, then those that are.
async fn listed(service: &Service, recorded: &Recorded) -> Vec<Value> {
    let mut both = Vec::new();
    for archived in [false, true] {
        let path = format!("{}?archived={archived}", recorded.path);
        both.extend_from_slice(items(&recorded.get(service, &path).await.ok()["sessions"]));
    }
    both
}

async fn assert_listed_once(service: &Service, recorded: &Recorded) {
    let then = ["false", "true"].map(|archived| items(&recorded.answer[archived]));
    let now = listed(service, recorded).await;
    assert_keeps(recorded, &then.concat().into(), &now.into());
}

/// Where a window starts may change from one release to the next, so the prompt is also asked for
/// with room for everything.
async fn assert_prompt(service: &Service, recorded: &Recorded) {
    let (path, then) = (&recorded.path, &recorded.answer);
    let session_path = path.replace("/context", "");
    let session = recorded.get(service, &session_path).await.ok();
    let now = recorded.get(service, path).await.ok();
    for text in [&then["summary"]["text"], &session["systemPrompt"]] {
        let system = now["system"].as_str().unwrap_or_default();
        let is_there = text.as_str().is_none_or(|text| system.contains(text));
        assert!(is_there, "{path} lacks {text}: {now}");
    }
    let last = |context: &Value| items(&context["messages"]).last().cloned();
    assert_eq!(last(&now), last(then), "{path}");

    let roomy_path = format!("{path}&maxMessages=1000");
    let roomy = recorded.get(service, &roomy_path).await.ok();
    let summarized = roomy["summary"]["throughSeq"].as_u64().unwrap_or(0);
    let rest_path = format!(
        "{}&after={summarized}",
        path.replace("/context", "/messages")
    );
    for entry in items(&recorded.get(service, &rest_path).await.ok()["entries"]) {
        let is_sent = items(&roomy["messages"]).contains(&entry["message"]);
        assert!(is_sent, "{path} lacks {entry}: {roomy}");
    }
}

/// Ranking may change, but what was the best hit is among the few that are asked for.
async fn assert_found(service: &Service, recorded: &Recorded) {
    let (path, search) = (&recorded.path, &recorded.body);
    let mut now = Value::Null;
    eventually("every text has a vector", async || {
        now = recorded.send(service, "POST", path, search).await.ok();
        now["unembedded"] == 0 && now["degraded"].is_null()
    })
    .await;
    let named = |hit: &Value| ["kind", "sessionId", "id", "text"].map(|field| hit[field].clone());
    let best = named(&recorded.answer["hits"][0]);
    let is_found = items(&now["hits"]).iter().any(|hit| named(hit) == best);
    assert!(is_found, "{path} {search} lacks {best:?}: {now}");
}

async fn assert_exported(service: &Service, recorded: &Recorded) {
    let export = recorded.get(service, &recorded.path).await;
    assert_eq!(export.status, 200, "{}", export.text);
    let lines = export.text.lines();
    let now = Value::from_iter(lines.map(|line| line.parse::<Value>().unwrap()));
    assert_keeps(recorded, &recorded.answer, &now);
}

#[tokio::test]
async fn an_export_of_format_1_imports_whole() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("AUTH__KEYS", Fixture::KEYS)]);
    for recorded in of_kind(&Fixture::embedded("format-1/embedded").answers(), "export") {
        let path = recorded.path.replace("/export", "/import");
        let report = recorded.send(&service, "POST", &path, &recorded.answer);
        assert_eq!(report.await.ok()["imported"], items(&recorded.answer).len());
        assert_exported(&service, recorded).await;
    }
}

/// Here a write is the first request to meet each session, and so each move that was cut short.
async fn writes_carry_on(fixture: &Fixture) {
    let answers = fixture.answers();
    let services = fixture.start_replicas(&[]);
    let (one, other) = (&services[0], &services[services.len() - 1]);
    for recorded in of_kind(&answers, "searchWithoutModel") {
        assert_found(one, recorded).await;
    }
    let mut transcripts = Vec::new();
    for (at, recorded) in of_kind(&answers, "transcript").enumerate() {
        let (writer, reader) = [(one, other), (other, one)][at % 2];
        repeat_and_append(writer, recorded).await;
        let now = recorded.get(reader, &recorded.path).await.ok();
        assert_grew(recorded, &now);
        transcripts.push((recorded, now));
    }
    for recorded in of_kind(&answers, "memories") {
        for memory in items(&recorded.answer["memories"]) {
            let again = json!({"id": memory["id"], "text": "Another"});
            let answer = recorded.send(one, "POST", &recorded.path, again).await;
            answer.problem(409, "memory_exists");
        }
    }
    drop(services);

    let services = fixture.start_replicas(&[]);
    for (recorded, grown) in transcripts {
        assert_eq!(recorded.get(&services[0], &recorded.path).await.ok(), grown);
    }
}

/// Sends every entry whose id the caller chose again, and a new one after them.
async fn repeat_and_append(service: &Service, recorded: &Recorded) {
    let stored = items(&recorded.answer["entries"]).iter();
    let given = stored.filter(|entry| !entry["id"].as_str().unwrap().starts_with("msg_"));
    let repeats =
        given.map(|e| json!({"id": e["id"], "message": e["message"], "tokens": e["tokens"]}));
    let entries = Vec::from_iter(repeats.chain([entry("new", "After the upgrade")]));
    let path = format!("{}/messages", session_of(recorded));
    let append = json!({"entries": entries, "create": true});
    let appended = recorded.send(service, "POST", &path, append).await.ok();
    assert_eq!(appended["created"], false, "{path}");
}

fn assert_grew(recorded: &Recorded, now: &Value) {
    let (new, earlier) = items(&now["entries"]).split_last().unwrap();
    assert_eq!(new["id"], "new", "{}", recorded.path);
    let mut then = items(&recorded.answer["entries"]);
    let last_seq = match session_of(recorded) {
        // Its newest message was deleted, and a seq is never used again.
        "/v1/users/ada/sessions/edited" if recorded.tenant == "default" => 7,
        _ => then.last().map_or(0, |last| last["seq"].as_u64().unwrap()),
    };
    assert_eq!(new["seq"], last_seq + 1, "{}", recorded.path);
    if session_of(recorded).ends_with("/dropping") {
        // The new message pushes the oldest ones out.
        assert!((1..then.len()).contains(&earlier.len()), "{now}");
        then = &then[then.len() - earlier.len()..];
    }
    assert_keeps(recorded, &then.into(), &earlier.into());
}

async fn restores_and_deletes_carry_on(fixture: &Fixture) {
    let answers = fixture.answers();
    let services = fixture.start_replicas(&[]);
    let (one, other) = (&services[0], &services[services.len() - 1]);
    for recorded in of_kind(&answers, "transcript") {
        let session = session_of(recorded);
        // A delete is the first request to meet the moves that were cut short.
        if fixture.has_archive() && !recorded.mid_move {
            let path = format!("{session}/restore");
            let restored = recorded.send(one, "POST", &path, "").await.ok();
            assert_eq!(restored["archived"], false, "{path}");
            let now = recorded.get(other, &recorded.path).await.ok();
            assert_keeps(recorded, &recorded.answer, &now);
        }
        recorded.send(one, "DELETE", session, "").await.expect(204);
    }
    drop(services);

    let service = &fixture.start_replicas(&[])[0];
    for recorded in of_kind(&answers, "transcript") {
        let answer = recorded.get(service, session_of(recorded)).await;
        answer.problem(404, "session_not_found");
    }
    for recorded in of_kind(&answers, "lists") {
        let left = listed(service, recorded).await;
        assert!(left.is_empty(), "{left:?}");
    }
}

fn of_kind<'a>(answers: &'a [Recorded], kind: &'a str) -> impl Iterator<Item = &'a Recorded> {
    assert!(answers.iter().any(|recorded| recorded.kind == kind));
    answers.iter().filter(move |recorded| recorded.kind == kind)
}

fn session_of(transcript: &Recorded) -> &str {
    transcript.path.split_once("/messages?").unwrap().0
}

fn items(array: &Value) -> &[Value] {
    (array.as_array()).unwrap_or_else(|| panic!("not an array: {array}"))
}
