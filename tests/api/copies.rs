//! The archive is the record of all that is lasting, so Redis may lose its data.

use crate::search::holding;
use crate::support::*;

behind_redis!(
    every_route_shows_what_is_lasting_after_a_flush,
    the_copy_follows_every_kind_of_write,
    a_repeated_write_is_not_doubled_after_a_flush,
    a_session_that_is_given_an_expiry_loses_its_copy,
    due_copies_outlive_a_kill,
);

async fn every_route_shows_what_is_lasting_after_a_flush(setup: &Archived) {
    let services = setup.replicas(&[]);
    let writer = &services[0];
    let mut chat = lasting("chat", &["zebra one", "zebra two"]);
    chat["title"] = json!("Stripes");
    chat["tags"] = json!(["pinned"]);
    chat["systemPrompt"] = json!("Be brief.");
    writer.post(SESSIONS, chat).await.expect(201);
    let summary = json!({"text": "so far", "throughSeq": 1});
    writer.put(SUMMARY, summary).await.ok();
    let fork = json!({"sessionId": "fork"});
    writer.post(&format!("{CHAT}/fork"), fork).await.expect(201);
    let imported = json!({"id": "old", "ttlSeconds": "never", "messages": [user("zebra old")]});
    writer.post(IMPORT, imported).await.ok();
    let empty = lasting("empty", &[]);
    writer.post(SESSIONS, empty).await.expect(201);
    let memory = json!({"id": "m", "text": "zebra fan", "tags": ["t"], "vector": [1, 2]});
    writer.post(MEMORIES, memory).await.expect(201);

    let memory = format!("{MEMORIES}/m");
    let mut before = Vec::new();
    for path in [CHAT, MESSAGES, CONTEXT, SESSIONS, MEMORIES, &memory, EXPORT] {
        before.push((path, writer.get(path).await.text));
    }
    let hits = holding(writer, "zebra").await;
    assert_eq!(hits.len(), 6);
    setup.until_copied().await;

    // Each route gets to be the first, on a replica that has seen the data and on one that has not.
    for service in services.iter().rev() {
        setup.redis().run("FLUSHALL");
        assert_eq!(holding(service, "zebra").await, hits);
        for (path, text) in &before {
            setup.redis().run("FLUSHALL");
            assert_eq!(service.get(path).await.text, *text, "{path}");
        }
    }

    setup.redis().run("FLUSHALL");
    let taken = writer.post(SESSIONS, lasting("old", &[])).await;
    taken.problem(409, "session_exists");
    let append = json!({"messages": [user("three")], "create": true});
    assert_eq!(writer.post(MESSAGES, append).await.ok()["created"], false);
    remember(writer, "n", "okapi fan").await;
    setup.flush_once_copied().await;
    let transcript = services[1].transcript(CHAT).await;
    assert_eq!(each(&transcript, "/seq"), json!([1, 2, 3]));
    assert_eq!(remembered(&services[1]).await, ["okapi fan", "zebra fan"]);
    let listed = services[1].listed("any").await;
    assert_eq!(listed, json!(["chat", "empty", "old", "fork"]));
}

/// A method, a path below the session's, and a body.
type Write = (&'static str, String, Value);

/// For each session, the writes that come between two of its copies. Its entries start as
/// `e0` to `e29`, and each round finds its own to change.
fn writes_between_copies(round: usize) -> Vec<(&'static str, Vec<Write>)> {
    let message = |at: usize| format!("/messages/e{at}");
    let post = |body: Value| ("POST", "/messages".to_owned(), body);
    let append = || post(said(format!("more {round}")));
    let edit = |at: usize| {
        let text = format!("edit {round} of {at}");
        ("PATCH", message(at), json!({"message": user(text)}))
    };
    let delete = |path: String| ("DELETE", path, Value::Null);
    let settings = |patch: Value| ("PATCH", String::new(), patch);
    let meta = ("PATCH", message(3), json!({"meta": {"round": round}}));
    let rewind = json!({"entries": [entry(&format!("e{}", 20 - round), "again")], "rewind": true});
    let replace = ("PUT", "/messages".to_owned(), said(round));
    let dropping = settings(json!({"window": {"maxMessages": 8, "overflow": "drop"}}));
    let summary = json!({"text": "so far", "throughSeq": round + 1});
    let long = json!({"message": user(format!("{round} word ").repeat(40_000)), "tokens": 1});
    let large = || post(json!({"entries": vec![&long; 6]}));
    vec![
        ("appended", vec![append(), append()]),
        ("edited", vec![edit(25), append(), edit(round)]),
        ("annotated", vec![meta]),
        ("holed", vec![delete(message(round + 5))]),
        ("popped", vec![delete("/messages?last=2".into())]),
        (
            "retried",
            vec![append(), delete("/messages?last=3".into()), append()],
        ),
        (
            "cleared",
            vec![append(), delete("/messages?all=true".into())],
        ),
        ("rewound", vec![post(rewind)]),
        ("replaced", vec![replace]),
        ("dropping", vec![dropping, append(), append()]),
        (
            "renamed",
            vec![settings(json!({"title": round.to_string()}))],
        ),
        ("summarised", vec![("PUT", "/summary".into(), summary)]),
        // The oldest edit is the furthest back, and must not be forgotten behind the others.
        ("much-edited", Vec::from_iter((0..24).map(edit))),
        ("large", vec![large(), edit(round), large()]),
    ]
}

async fn the_copy_follows_every_kind_of_write(setup: &Archived) {
    let service = setup.start();
    let ids = Vec::from_iter((0..30).map(|at| format!("e{at}")));
    let ids = Vec::from_iter(ids.iter().map(String::as_str));
    for (id, _) in writes_between_copies(0) {
        service.post(SESSIONS, lasting(id, &ids)).await.expect(201);
    }
    for id in ["kept", "changed", "gone0", "gone1"] {
        remember(&service, id, id).await;
    }
    setup.until_copied().await;

    // The first round changes sessions that are hot, and the second those that only the archive has.
    for round in 0..2 {
        let mut hot = Vec::new();
        for (id, writes) in writes_between_copies(round) {
            for (method, rest, body) in writes {
                let path = session(id) + &rest;
                let answer = service.send(method, &path, &[], body).await;
                assert!(answer.status < 300, "{method} {path}: {}", answer.text);
            }
            let export = format!("{}/export", session(id));
            hot.push((service.get(&export).await.text, export));
        }
        remember(&service, "changed", &format!("round {round}")).await;
        let gone = format!("{MEMORIES}/gone{round}");
        service.delete(&gone).await.expect(204);
        hot.push((service.get(MEMORIES).await.text, MEMORIES.into()));

        setup.flush_once_copied().await;
        for (text, path) in hot {
            assert!(
                service.get(&path).await.text == text,
                "{path}, round {round}"
            );
        }
    }
}

async fn a_repeated_write_is_not_doubled_after_a_flush(setup: &Archived) {
    let service = setup.start();
    let send = async |path: &str, key: &str, body: Value| {
        let headers = [("idempotency-key", key)];
        service.send("POST", path, &headers, body).await
    };
    let create = async || send(SESSIONS, "c", lasting("chat", &[])).await;
    create().await.expect(201);
    let appended = send(MESSAGES, "a", said("once")).await.ok();
    let memory = send(MEMORIES, "m", json!({"text": "once"}))
        .await
        .expect(201);

    setup.flush_once_copied().await;
    let again = send(MESSAGES, "a", said("once")).await.ok();
    assert_eq!(again["ids"], appended["ids"]);
    assert_eq!(service.contents(CHAT).await, json!(["once"]));
    let other = send(MESSAGES, "a", said("other")).await;
    other.problem(422, "idempotency_key_reused");
    let again = send(MEMORIES, "m", json!({"text": "once"}))
        .await
        .expect(201);
    assert_eq!(again["id"], memory["id"]);
    assert_eq!(remembered(&service).await, ["once"]);
    create().await.expect(201);
    assert_eq!(service.listed("any").await, json!(["chat"]));
}

async fn a_session_that_is_given_an_expiry_loses_its_copy(setup: &Archived) {
    let service = setup.start();
    let give = async |id: &str, ttl: Value| {
        let patch = json!({"ttlSeconds": ttl});
        service.patch(&session(id), patch).await.ok();
    };
    for id in ["expiring", "expired", "wavering"] {
        service.post(SESSIONS, lasting(id, &[id])).await.expect(201);
    }
    service.create_chat(said("chat")).await;
    setup.until_copied().await;
    give("expiring", json!(600)).await;
    give("expired", json!(1)).await;
    give("wavering", json!(600)).await;
    give("wavering", json!("never")).await;
    give("chat", json!("never")).await;
    let expired = format!("{}?touch=false", session("expired"));
    eventually("the expiry", async || {
        service.get(&expired).await.status == 404
    })
    .await;

    setup.flush_once_copied().await;
    assert_eq!(service.listed("any").await, json!(["chat", "wavering"]));
    for id in ["chat", "wavering"] {
        assert_eq!(service.contents(&session(id)).await, json!([id]));
    }
    let answer = service.get(&session("expiring")).await;
    answer.problem(404, "session_not_found");
}

async fn due_copies_outlive_a_kill(setup: &Archived) {
    let users = Vec::from_iter((0..10).map(|at| format!("/v1/users/u{at}")));
    // The first kill follows each user's first write, and the second a write to what has a copy.
    for text in ["one", "two"] {
        let service = setup.start_with(&[("SESSION__TTL_SECONDS", "never")]);
        for path in &users {
            let append = json!({"messages": [user(text)], "create": true});
            let messages = format!("{path}/sessions/chat/messages");
            service.post(&messages, append).await.ok();
        }
        remember(&service, text, text).await;
        drop(service);
        let _service = setup.start();
        setup.until_copied().await;
    }
    setup.redis().run("FLUSHALL");
    let service = setup.start();
    for path in &users {
        let contents = service.contents(&format!("{path}/sessions/chat")).await;
        assert_eq!(contents, json!(["one", "two"]), "{path}");
    }
    assert_eq!(remembered(&service).await, ["one", "two"]);
}

/// `servers` are all that the store has.
async fn assert_the_first_start_copies(setup: &Archived, servers: &[RedisServer]) {
    let users = Vec::from_iter((0..20).map(|at| format!("/v1/users/u{at}")));
    let mut stored = Vec::new();
    let service = setup.backend.start();
    for (at, path) in users.iter().enumerate() {
        let (route, body) = match at % 2 {
            0 => ("sessions", lasting("chat", &["one"])),
            _ => ("memories", json!({"text": "a fact"})),
        };
        let created = service.post(&format!("{path}/{route}"), body).await;
        created.expect(201);
        stored.push(format!("{path}/{route}"));
    }
    let ownerless = json!({"ttlSeconds": "never", "messages": [user("one")]});
    let ownerless = service
        .post("/v1/users/anonymous/sessions", ownerless)
        .await;
    let id = ownerless.expect(201)["sessionId"].clone();
    stored.push(format!(
        "/v1/users/anonymous/sessions/{}",
        id.as_str().unwrap()
    ));
    let mut before = Vec::new();
    for path in &stored {
        before.push(service.get(path).await.ok());
    }
    drop(service);

    let service = setup.start();
    let has_scanned = |server: &RedisServer| {
        let marks: Vec<String> = server.call(&["KEYS", "*:scanned"]);
        !marks.is_empty()
    };
    eventually("the scan", async || servers.iter().any(has_scanned)).await;
    until_copied(servers).await;
    servers.iter().for_each(|server| server.run("FLUSHALL"));
    for (path, before) in stored.iter().zip(before) {
        assert_eq!(service.get(path).await.ok(), before, "{path}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn what_is_lasting_already_is_copied_at_the_first_start() {
    let setup = Archived::redis_and_sqlite();
    assert_the_first_start_copies(&setup, setup.redis.as_slice()).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_first_start_copies_from_every_node_of_a_cluster() {
    let cluster = Cluster::start(&[]).await;
    assert_the_first_start_copies(&Archived::behind(cluster.url()), &cluster.nodes).await;
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn an_archived_chat_that_takes_an_append_keeps_its_copy() {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start_with(&[("ARCHIVE__COPY_AFTER_SECONDS", "600")]);
    let fields = json!({"messages": marked(1..=500)});
    service.create_chat(fields).await;
    let archived = service.contents(CHAT).await;
    for bring_back in [RESTORE, MESSAGES] {
        service.post(ARCHIVE, "").await.ok();
        let body = match bring_back {
            MESSAGES => said("one more").to_string(),
            _ => String::new(),
        };
        service.post(bring_back, body).await.ok();
        setup.redis.as_mut().unwrap().restart();
        let contents = service.contents(CHAT).await;
        assert_eq!(
            contents.as_array().unwrap()[..500],
            archived.as_array().unwrap()[..]
        );
    }
}
