use crate::support::*;

on_every_store!(a_full_session_refuses_growth_and_loses_nothing);

#[tokio::test]
async fn a_bad_body_is_refused_by_name_and_writes_nothing() {
    let backend = Backend::memory();
    let service = backend.start();
    let before = service
        .create_chat(json!({"messages": [user("kept")]}))
        .await;
    let deep = format!(
        r#"{{"messages":[{{"a":{}{}}}]}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let many = json!({"messages": vec![json!({}); 1001]}).to_string();
    let long_id = json!({"entries": [entry(&"x".repeat(513), "")]}).to_string();
    let big_meta =
        json!({"entries": [{"message": {}, "meta": {"k": "x".repeat(70_000)}}]}).to_string();
    let huge = json!({"messages": [user("x".repeat(17 << 20))]}).to_string();
    let invalid = "invalid_request";
    let cases = [
        (
            r#"{"messages":[{"a":}]}"#,
            400,
            "malformed_json",
            "column 19",
        ),
        (
            r#"{"messages":[{"a":1 2}]}"#,
            400,
            "malformed_json",
            "column",
        ),
        (r#"{"messages":[{}]} x"#, 400, "malformed_json", "trailing"),
        ("[[{}]]", 400, invalid, "object"),
        ("{}", 400, invalid, "`messages` or `entries`"),
        (r#"{"messages":[],"entries":[]}"#, 400, invalid, "not both"),
        (r#"{"messages":"hi"}"#, 400, invalid, "`messages`"),
        (r#"{"messages":[{},"hi"]}"#, 400, invalid, "messages[1]"),
        (r#"{"messages":[{}],"creat":true}"#, 400, invalid, "`creat`"),
        (
            r#"{"entries":[{"message":{},"tokens":-1}]}"#,
            400,
            invalid,
            "entries[0].tokens",
        ),
        (
            r#"{"entries":[{"id":"","message":{}}]}"#,
            400,
            invalid,
            "generateMessageId",
        ),
        (
            r#"{"entries":[{"id":"a\n","message":{}}]}"#,
            400,
            invalid,
            "control",
        ),
        (
            r#"{"entries":[{"id":"a","message":{}},{"id":"a","message":{}}]}"#,
            400,
            invalid,
            "twice",
        ),
        (&long_id, 400, invalid, "512"),
        (&many, 400, invalid, "1000"),
        (&deep, 400, "too_deep", "100"),
        (&big_meta, 413, "field_too_large", "`meta`"),
        (&huge, 413, "body_too_large", "16777216"),
    ];
    for (body, status, code, named) in cases {
        let detail = service.post(MESSAGES, body).await.problem(status, code);
        assert!(detail.contains(named), "{detail}");
    }
    let not_utf8 = service.try_send(
        "POST",
        MESSAGES,
        &[],
        &b"{\"messages\":[{\"a\":\"\xff\"}]}"[..],
    );
    not_utf8.await.unwrap().problem(400, "malformed_json");
    let chunks = futures_util::stream::iter([std::io::Result::Ok(huge)]);
    let chunked = service.try_send("POST", MESSAGES, &[], reqwest::Body::wrap_stream(chunks));
    chunked.await.unwrap().problem(413, "body_too_large");
    assert_eq!(service.get(CHAT).await.ok()["version"], before["version"]);
    assert!(!service.log().contains("kept"));
}

#[tokio::test]
async fn bad_addresses_and_settings_are_refused_by_name() {
    let backend = Backend::memory();
    let service = backend.start();
    for (path, named) in [
        ("/v1/users/undefined/sessions", "userId"),
        ("/v1/users/null/sessions/a", "userId"),
        ("/v1/users/a%00/sessions", "control"),
        ("/v1/users/%ff/sessions", "UTF-8"),
        ("/v1/users/ada/sessions?limt=1", "limt"),
        ("/v1/users/ada/sessions?limit=many", "limit"),
        ("/v1/users/ada/sessions?limit=201", "limit"),
        ("/v1/users/ada/sessions?cursor=x", "cursor"),
        (
            "/v1/users/ada/sessions/a/messages?before=1&after=1",
            "before",
        ),
    ] {
        assert!(
            service
                .get(path)
                .await
                .problem(400, "invalid_request")
                .contains(named),
            "{path}"
        );
    }
    for (body, named) in [
        (json!({"ttlSeconds": 0}), "ambiguous"),
        (json!({"ttlSeconds": "60"}), "ttlSeconds"),
        (json!({"window": {"maxMessages": 0}}), "window.maxMessages"),
        (json!({"window": {"overflow": "trim"}}), "window.overflow"),
        (json!({"metadata": []}), "metadata"),
        (json!({"sessionId": ".."}), "sessionId"),
    ] {
        assert!(
            service
                .post(SESSIONS, &body)
                .await
                .problem(400, "invalid_request")
                .contains(named),
            "{body}"
        );
    }
    service
        .delete(MESSAGES)
        .await
        .problem(400, "invalid_request");
    service
        .get("/nowhere")
        .await
        .problem(404, "route_not_found");
    service
        .put(SESSIONS, "")
        .await
        .problem(405, "method_not_allowed");
    assert_eq!(service.get(SESSIONS).await.ok()["sessions"], json!([]));
    service
        .post(SESSIONS, "\u{feff}{\r\n}\r\n")
        .await
        .expect(201);
}

async fn a_full_session_refuses_growth_and_loses_nothing(backend: &Backend) {
    let limits = [
        ("LIMITS__MAX_SESSION_MESSAGES", "3"),
        ("LIMITS__MAX_SESSION_BYTES", "200"),
    ];
    let service = backend.start_with(&limits);
    service
        .post(SESSIONS, json!({"messages": vec![user(0); 4]}))
        .await
        .problem(413, "session_full");
    service
        .create_chat(json!({"entries": [entry("a", "1"), entry("b", "2")]}))
        .await;
    for write in [
        json!({"messages": [user(3), user(4)]}),
        json!({"messages": [user("x".repeat(200))]}),
        json!({"entries": [entry("a", &"x".repeat(200))]}),
    ] {
        service
            .post(MESSAGES, write)
            .await
            .problem(413, "session_full");
    }
    assert_eq!(service.contents(CHAT).await, json!(["1", "2"]));
    service
        .put(MESSAGES, json!({"messages": vec![user(0); 3]}))
        .await
        .ok();
    let warning =
        |line: &str| line.contains("towards its limit") && line.contains(r#""session_id":"chat""#);
    eventually("a warning", async || service.log().lines().any(warning)).await;
}

#[tokio::test]
async fn an_answer_that_leaves_the_body_unread_says_that_the_connection_ends() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("LIMITS__MAX_BODY_BYTES", "100000")]);
    let padded = |bytes| format!(r#"{{"messages":[{{}}]{}}}"#, " ".repeat(bytes));
    for (path, body, status, ends) in [
        (MESSAGES, padded(200_000), 413, true),
        ("/v1/users/null/sessions", padded(90_000), 400, true),
        ("/nowhere", padded(90_000), 404, true),
        (MESSAGES, padded(90_000), 404, false),
        (SESSIONS, padded(90_000), 201, false),
    ] {
        let answer = service.post(path, body).await;
        let connection = answer.headers.get("connection");
        assert_eq!(connection.is_some_and(|it| it == "close"), ends, "{path}");
        answer.expect(status);
    }
}
