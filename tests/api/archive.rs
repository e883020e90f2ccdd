use crate::support::*;

on_every_archive!(
    an_archived_session_reads_the_same_and_never_expires,
    every_write_works_on_a_session_that_only_the_archive_has,
    an_archived_id_stays_taken_until_it_is_deleted,
    the_archive_lists_by_page_and_by_tag,
    a_repeated_write_is_known_after_archiving,
);

/// An archived session needs nothing of Redis.
fn flush_any_redis(setup: &Archived) {
    if let Some(redis) = &setup.redis {
        redis.run("FLUSHALL");
    }
}

async fn an_archived_session_reads_the_same_and_never_expires(setup: &Archived) {
    let service = setup.start();
    let odd = r#"{"sessionId":"chat","title":"a\u0000b","metadata":{"z":9007199254740993,"a":1.0},
        "entries":[{"id":"given","message":{"z":null,"role":"user","content":"a\u0000b \ud83d"}}]}"#;
    service.post(SESSIONS, odd).await.expect(201);
    for range in [2..=1000, 1001..=1200] {
        service
            .post(MESSAGES, json!({"messages": marked(range)}))
            .await
            .ok();
    }
    let read = async |service: &Service| {
        let mut answers = Vec::new();
        for rest in [
            "messages",
            "messages?after=0&limit=1000",
            "messages?before=7",
            "messages/given",
            "context",
        ] {
            answers.push(service.get(&format!("{CHAT}/{rest}")).await.text);
        }
        answers
    };
    let (hot, before) = (read(&service).await, service.get(CHAT).await.ok());
    let archived = service.post(ARCHIVE, "").await.ok();
    assert_eq!(
        json!([
            archived["archived"],
            archived["ttlSeconds"],
            archived["expiresAt"]
        ]),
        json!([true, "never", null])
    );
    assert_eq!(service.post(ARCHIVE, "").await.ok(), archived);
    flush_any_redis(setup);
    drop(service);

    let service = setup.start();
    assert!(read(&service).await == hot);
    let after = service.get(CHAT).await;
    assert!(
        after
            .text
            .contains(r#""metadata":{"z":9007199254740993,"a":1.0}"#)
    );
    let after = after.ok();
    for field in [
        "title",
        "entries",
        "version",
        "createdAt",
        "lastActiveAt",
        "tokenCount",
    ] {
        assert_eq!(after[field], before[field], "{field}");
    }
    service
        .get(&format!("{MESSAGES}/absent"))
        .await
        .problem(404, "message_not_found");
    service
        .get("/v1/users/grace/sessions/chat")
        .await
        .problem(404, "session_not_found");
    let fork = json!({"sessionId": "fork", "through": "given"});
    let fork = service
        .post(&format!("{CHAT}/fork"), fork)
        .await
        .expect(201);
    assert_eq!(fork["messageCount"], 1);
    assert_eq!(service.listed(true).await, json!(["chat"]));
    assert_eq!(service.listed(false).await, json!(["fork"]));

    let mut restored = service.post(RESTORE, "").await.ok();
    assert_eq!(restored["archived"], false);
    restored["archived"] = json!(true);
    assert_eq!(restored, archived);
    assert!(read(&service).await == hot);
    assert_eq!(service.listed(true).await, json!([]));
}

async fn every_write_works_on_a_session_that_only_the_archive_has(setup: &Archived) {
    let service = setup.start();
    service
        .create_chat(json!({"entries": [entry("a", "1"), entry("b", "2")]}))
        .await;
    let message = format!("{MESSAGES}/a");
    for (method, path, body, expected) in [
        (
            "POST",
            MESSAGES,
            json!({"messages": [user(3)], "create": true}),
            json!(["1", "2", "3"]),
        ),
        (
            "POST",
            MESSAGES,
            json!({"entries": [entry("b", "4")], "rewind": true}),
            json!(["1", "4"]),
        ),
        (
            "PATCH",
            &message,
            json!({"message": user(5)}),
            json!(["5", "4"]),
        ),
        ("PATCH", CHAT, json!({"title": "new"}), json!(["5", "4"])),
        (
            "PUT",
            SUMMARY,
            json!({"text": "so far", "throughSeq": 1}),
            json!(["5", "4"]),
        ),
        ("DELETE", &message, json!({}), json!(["4"])),
        (
            "PUT",
            MESSAGES,
            json!({"messages": [user(6)]}),
            json!(["6"]),
        ),
    ] {
        service.post(ARCHIVE, "").await.ok();
        flush_any_redis(setup);
        let answer = service.send(method, path, &[], body).await;
        assert!(answer.status < 300, "{}", answer.text);
        assert_eq!(service.contents(CHAT).await, expected);
        assert_eq!(service.listed("any").await, json!(["chat"]));
    }
}

async fn an_archived_id_stays_taken_until_it_is_deleted(setup: &Archived) {
    let service = setup.start();
    service
        .post(ARCHIVE, "")
        .await
        .problem(404, "session_not_found");
    service
        .post(RESTORE, "")
        .await
        .problem(404, "session_not_found");
    service
        .create_chat(json!({"messages": [user("old")]}))
        .await;
    service.post(ARCHIVE, "").await.ok();
    service
        .post(SESSIONS, json!({"sessionId": "chat"}))
        .await
        .problem(409, "session_exists");
    service.delete(CHAT).await.expect(204);
    service.get(CHAT).await.problem(404, "session_not_found");
    assert_eq!(service.listed(true).await, json!([]));

    let created = service.create_chat(json!({"ttlSeconds": 600})).await;
    assert!(created["expiresAt"].is_u64() && created["messageCount"] == 0);
    service.post(ARCHIVE, "").await.ok();
    // Nor does the copy come back from behind a session that was given an expiry.
    service.patch(CHAT, json!({"ttlSeconds": 1})).await;
    eventually("it expires", async || {
        service.get(&format!("{CHAT}?touch=false")).await.status == 404
    })
    .await;

    let ownerless = service
        .post("/v1/users/anonymous/sessions", "")
        .await
        .expect(201);
    let path = format!(
        "/v1/users/anonymous/sessions/{}",
        ownerless["sessionId"].as_str().unwrap()
    );
    service.post(&format!("{path}/archive"), "").await.ok();
    assert_eq!(service.get(&path).await.ok()["archived"], true);
}

async fn the_archive_lists_by_page_and_by_tag(setup: &Archived) {
    let service = setup.start();
    let ids = ["a", "B", "é", "{d}", "e'"];
    for (at, id) in ids.iter().enumerate() {
        let fields = json!({"sessionId": id, "tags": [(at % 2).to_string()]});
        service.post(SESSIONS, fields).await.expect(201);
        service
            .post(&format!("{SESSIONS}/{}/archive", encoded(id)), "")
            .await
            .ok();
    }
    let path = format!("{SESSIONS}?archived=true&limit=2&tag=0");
    let first = service.get(&path).await.ok();
    assert_eq!(each(&first["sessions"], "/sessionId"), json!(["e'", "é"]));
    assert_eq!(each(&first["sessions"], "/archived"), json!([true, true]));
    let cursor = first["nextCursor"].as_str().unwrap();
    let second = service.get(&format!("{path}&cursor={cursor}")).await.ok();
    assert_eq!(each(&second["sessions"], "/sessionId"), json!(["a"]));
    assert_eq!(second["nextCursor"], Value::Null);
}

async fn a_repeated_write_is_known_after_archiving(setup: &Archived) {
    let service = setup.start();
    let post = async |path: &str, body: Value| {
        service
            .send("POST", path, &[("idempotency-key", "k")], body)
            .await
    };
    let id = post(SESSIONS, json!({})).await.expect(201)["sessionId"].clone();
    let chat = format!("{SESSIONS}/{}", id.as_str().unwrap());
    let append = async || {
        post(&format!("{chat}/messages"), json!({"messages": [user(1)]}))
            .await
            .ok()
    };
    let first = append().await;
    service.post(&format!("{chat}/archive"), "").await.ok();
    assert_eq!(post(SESSIONS, json!({})).await.expect(201)["sessionId"], id);
    let other = post(SESSIONS, json!({"title": "other"})).await;
    other.problem(422, "idempotency_key_reused");
    assert_eq!(append().await["ids"], first["ids"]);
    assert_eq!(service.contents(&chat).await, json!(["1"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_without_an_archive_names_the_setting() {
    let backend = Backend::redis();
    let service = backend.start();
    service.create_chat(json!({})).await;
    let detail = service
        .post(ARCHIVE, "")
        .await
        .problem(409, "archive_not_configured");
    assert!(detail.contains("THREADKEEP_ARCHIVE__URL"));
    assert_eq!(service.listed(true).await, json!([]));
    for setting in [
        ("ARCHIVE__AFTER_IDLE_SECONDS", "5"),
        ("ARCHIVE__URL", "mysql://db"),
    ] {
        assert!(refusal(backend.command(&[setting])).contains("THREADKEEP_ARCHIVE__URL"));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn archiving_makes_room_in_a_full_redis() {
    let setup = Archived::redis_and_sqlite();
    let (service, redis) = (setup.start(), setup.redis.as_ref().unwrap());
    service.create_chat(json!({"messages": [user(1)]})).await;
    redis.run("CONFIG SET maxmemory 1");
    service.post(ARCHIVE, "").await.ok();
    service.post(RESTORE, "").await.problem(507, "store_full");
    assert_eq!(service.contents(CHAT).await, json!(["1"]));
    eventually("room", async || redis.hot_sessions().is_empty()).await;
}

#[tokio::test]
async fn a_model_summarises_an_archived_session_only_when_asked() {
    let (model, backend) = (ScriptedModel::start().await, Backend::memory());
    let service = model.serve(&backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": marked(1..=6)}))
        .await;
    service.post(ARCHIVE, "").await.ok();
    service.get(CONTEXT).await.ok();
    assert_eq!(service.listed(true).await, json!(["chat"]));
    let session = service.post(SUMMARY, "").await.ok();
    assert!(session["summary"].is_object() && session["archived"] == true);
}
