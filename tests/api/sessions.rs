use crate::support::*;

on_every_store!(
    a_session_is_created_read_and_deleted,
    a_patch_merges_and_moves_the_revision_only,
    lists_run_from_the_last_active_and_survive_deletes,
    odd_ids_stay_apart,
    anonymous_sessions_are_reached_by_minted_id_alone,
);

async fn a_session_is_created_read_and_deleted(backend: &Backend) {
    let service = backend.start();
    let minted = service.post(SESSIONS, "").await.expect(201);
    assert!(minted["sessionId"].as_str().unwrap().starts_with("chat_"));
    assert_eq!(
        minted["window"],
        json!({"maxMessages": null, "maxTokens": null, "overflow": "keep"})
    );
    assert_eq!(
        (&minted["ttlSeconds"], &minted["title"]),
        (&json!(604800), &Value::Null)
    );

    let fields = json!({"title": "T", "tags": ["a"], "metadata": {"k": null}, "systemPrompt": "S",
        "ttlSeconds": "never", "messages": [user("hi")]});
    let first = service.create_chat(fields.clone()).await;
    let read = service.get(CHAT).await.ok();
    for field in ["title", "tags", "metadata", "systemPrompt", "ttlSeconds"] {
        assert_eq!(read[field], fields[field]);
    }
    assert_eq!(
        (&read["expiresAt"], &read["hasMore"]),
        (&Value::Null, &json!(false))
    );
    assert_eq!(read["tokenCount"], read["entries"][0]["tokens"]);
    assert_eq!(read["byteCount"], user("hi").to_string().len());
    service
        .post(SESSIONS, json!({"sessionId": "chat"}))
        .await
        .problem(409, "session_exists");
    service
        .get("/v1/users/bob/sessions/chat")
        .await
        .problem(404, "session_not_found");

    for _ in 0..2 {
        service.delete(CHAT).await.expect(204);
    }
    service.get(CHAT).await.problem(404, "session_not_found");
    let second = service.create_chat(fields).await;
    assert_ne!(first["version"], second["version"]);
    assert_ne!(first["revision"], second["revision"]);
}

async fn a_patch_merges_and_moves_the_revision_only(backend: &Backend) {
    let service = backend.start();
    let fields =
        json!({"title": "old", "metadata": {"a": 1, "b": {"c": 1}}, "window": {"maxTokens": 900}});
    let before = service.create_chat(fields).await;
    let guarded = format!("{CHAT}?ifRevision={}", before["revision"].as_str().unwrap());
    let patch = json!({"title": "new", "metadata": {"a": null, "b": {"d": 2}}, "window": {"maxMessages": 2}});
    let after = service.patch(&guarded, &patch).await.ok();
    assert_eq!(after["metadata"], json!({"b": {"c": 1, "d": 2}}));
    assert_eq!(
        after["window"],
        json!({"maxMessages": 2, "maxTokens": 900, "overflow": "keep"})
    );
    assert_eq!(
        (&after["version"], &after["lastActiveAt"]),
        (&before["version"], &before["lastActiveAt"])
    );
    service
        .patch(&guarded, &patch)
        .await
        .problem(409, "revision_mismatch");
    assert_eq!(
        service.patch(CHAT, &patch).await.ok()["revision"],
        after["revision"]
    );

    service
        .post(MESSAGES, json!({"messages": [user(1), user(2), user(3)]}))
        .await
        .ok();
    let read = service.get(CHAT).await.ok();
    assert_eq!(
        (texts(&read), &read["hasMore"]),
        (json!(["2", "3"]), &json!(true))
    );
    assert_eq!(read["revision"], after["revision"]);
    assert_eq!(
        texts(&service.get(&format!("{CHAT}?limit=0")).await.ok()),
        json!([])
    );

    let reset = service
        .patch(CHAT, json!({"window": null, "metadata": null}))
        .await
        .ok();
    assert_eq!(
        (&reset["window"]["maxMessages"], &reset["metadata"]),
        (&Value::Null, &json!({}))
    );
}

async fn lists_run_from_the_last_active_and_survive_deletes(backend: &Backend) {
    let service = backend.start();
    for number in 0..7 {
        let tags = if number % 3 == 0 {
            vec!["work"]
        } else {
            vec![]
        };
        service
            .post(
                SESSIONS,
                json!({"sessionId": format!("s{number}"), "tags": tags}),
            )
            .await
            .expect(201);
    }
    service
        .post(
            &format!("{SESSIONS}/s1/messages"),
            json!({"messages": [user("up")]}),
        )
        .await
        .ok();
    service.get(&format!("{SESSIONS}/s0")).await.ok();
    let page = async |query: String| {
        let page = service.get(&format!("{SESSIONS}?{query}")).await.ok();
        (
            each(&page["sessions"], "/sessionId"),
            page["nextCursor"].as_str().map(str::to_owned),
        )
    };

    let (ids, cursor) = page("limit=3".into()).await;
    assert_eq!(ids, json!(["s1", "s6", "s5"]));
    service.delete(&format!("{SESSIONS}/s5")).await.expect(204);
    let (ids, cursor) = page(format!("limit=2&cursor={}", cursor.unwrap())).await;
    assert_eq!(ids, json!(["s4", "s3"]));
    assert_eq!(
        page(format!("limit=2&cursor={}", cursor.unwrap())).await,
        (json!(["s2", "s0"]), None)
    );

    let (ids, cursor) = page("limit=2&tag=work".into()).await;
    assert_eq!(ids, json!(["s6", "s3"]));
    assert_eq!(
        page(format!("tag=work&cursor={}", cursor.unwrap())).await,
        (json!(["s0"]), None)
    );
}

async fn odd_ids_stay_apart(backend: &Backend) {
    let service = backend.start();
    let pairs = [
        ("{}", "{}"),
        ("a}b", "*"),
        ("a:b", "c"),
        ("a", "b:c"),
        ("a%3Ab", "c"),
        ("a/b", "c d?#"),
        ("a}:log:x", "y"),
        ("名", "😀"),
        ("'; --", "\"\\"),
    ];
    let sessions = |user| format!("/v1/users/{}/sessions", encoded(user));
    for (user, id) in pairs {
        let body = json!({"sessionId": id, "entries": [entry(id, user)]});
        service.post(&sessions(user), body).await.expect(201);
    }
    for (user, id) in pairs {
        let path = format!("{}/{id}/messages/{id}", sessions(user), id = encoded(id));
        assert_eq!(service.get(&path).await.ok()["message"]["content"], user);
        let listed = service.get(&sessions(user)).await.ok();
        assert_eq!(each(&listed["sessions"], "/sessionId"), json!([id]));
    }
}

async fn anonymous_sessions_are_reached_by_minted_id_alone(backend: &Backend) {
    let service = backend.start();
    let sessions = "/v1/users/anonymous/sessions";
    let created = service.post(sessions, "{}").await.expect(201);
    let path = format!("{sessions}/{}", created["sessionId"].as_str().unwrap());
    let write = json!({"messages": [user("hi")], "create": true});
    service.post(&format!("{path}/messages"), &write).await.ok();
    assert_eq!(service.contents(&path).await, json!(["hi"]));
    for refused in [
        service.get(sessions).await,
        service.post(sessions, json!({"sessionId": "main"})).await,
        service
            .post(&format!("{sessions}/main/messages"), &write)
            .await,
    ] {
        assert!(
            refused
                .problem(400, "invalid_request")
                .contains("anonymous")
        );
    }
}
