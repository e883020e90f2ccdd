use crate::support::*;

on_every_store!(
    a_session_lives_while_it_is_read_and_no_longer,
    a_patch_moves_the_expiry_both_ways
);

async fn a_session_lives_while_it_is_read_and_no_longer(backend: &Backend) {
    let service = backend.start_with(&[("SESSION__TTL_SECONDS", "2")]);
    service
        .post(SESSIONS, json!({"sessionId": "kept", "ttlSeconds": 600}))
        .await
        .expect(201);
    let created = service
        .create_chat(json!({"entries": [entry("a", "hi")]}))
        .await;
    for _ in 0..4 {
        pause(1000).await;
        assert_eq!(
            service.get(CHAT).await.ok()["lastActiveAt"],
            created["lastActiveAt"]
        );
    }
    service
        .post(MESSAGES, json!({"entries": [entry("a", "hi")]}))
        .await
        .ok();
    assert_eq!(service.contents(CHAT).await, json!(["hi"]));
    for _ in 0..3 {
        service.get(&format!("{CHAT}?touch=false")).await;
        service.get(SESSIONS).await.ok();
        pause(1000).await;
    }
    service.get(CHAT).await.problem(404, "session_not_found");
    assert_eq!(
        each(&service.get(SESSIONS).await.ok()["sessions"], "/sessionId"),
        json!(["kept"])
    );
    assert_eq!(service.create_chat(json!({})).await["messageCount"], 0);
}

async fn a_patch_moves_the_expiry_both_ways(backend: &Backend) {
    let service = backend.start();
    service.create_chat(json!({"ttlSeconds": 2})).await;
    service
        .patch(CHAT, json!({"ttlSeconds": "never"}))
        .await
        .ok();
    let brief = format!("{SESSIONS}/brief");
    service
        .post(
            SESSIONS,
            json!({"sessionId": "brief", "ttlSeconds": "never"}),
        )
        .await
        .expect(201);
    service.patch(&brief, json!({"ttlSeconds": 1})).await.ok();
    pause(3000).await;
    service.get(&brief).await.problem(404, "session_not_found");
    assert_eq!(
        each(&service.get(SESSIONS).await.ok()["sessions"], "/sessionId"),
        json!(["chat"])
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn silence_leaves_no_key_in_redis() {
    let redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let service = backend.start_with(&[("SESSION__TTL_SECONDS", "2")]);
    let (one, last) = (format!("{MESSAGES}/a"), format!("{MESSAGES}?last=1"));
    let writes = [
        ("POST", SESSIONS, json!({"sessionId": "chat"})),
        (
            "PUT",
            MESSAGES,
            json!({"entries": [entry("a", "a"), entry("b", "b")]}),
        ),
        ("POST", MESSAGES, json!({"entries": [entry("c", "c")]})),
        ("PATCH", CHAT, json!({"title": "t"})),
        ("PATCH", &one, json!({"meta": {"k": 1}})),
        ("DELETE", &last, json!({})),
    ];
    for (key, (method, path, body)) in writes.into_iter().enumerate() {
        let answer = service
            .send(method, path, &[("idempotency-key", &key.to_string())], body)
            .await;
        assert!(answer.status < 300, "{}", answer.text);
    }
    // Redis 6.2 has no PEXPIRETIME; within one script the clock stands still.
    let spread = "local t = {} for i, key in ipairs(redis.call('KEYS', '*{*')) do \
                  t[i] = redis.call('PTTL', key) end return t";
    let left: Vec<i64> = redis.call(&["EVAL", spread, "0"]);
    assert_eq!(left.len(), 6, "{:?}", redis.keys());
    assert!(
        left.iter()
            .all(|time| (time - left[0]).abs() < 100 && *time > 0),
        "{left:?}"
    );
    pause(3000).await;
    assert_eq!(redis.keys(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_index_sheds_expired_sessions() {
    let redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    service
        .post(SESSIONS, json!({"sessionId": "kept"}))
        .await
        .expect(201);
    service.create_chat(json!({"ttlSeconds": 1})).await;
    pause(2000).await;
    service.get(SESSIONS).await.ok();
    let indexes = redis
        .keys()
        .into_iter()
        .filter(|key| !key.contains(":log:"));
    let members: Vec<Vec<String>> = indexes
        .map(|key| redis.call(&["ZRANGE", &key, "0", "-1"]))
        .collect();
    assert_eq!(members, [["kept"], ["kept"]]);
}
