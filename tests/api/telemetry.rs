//! Metrics and logs.

use crate::support::*;

fn sample(metrics: &str, series: &str) -> f64 {
    let value = |line: &str| {
        line.strip_prefix("threadkeep_")?
            .strip_prefix(series)?
            .trim()
            .parse()
            .ok()
    };
    metrics
        .lines()
        .find_map(value)
        .unwrap_or_else(|| panic!("no {series} in {metrics}"))
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn metrics_count_requests_sessions_and_store_calls_and_show_no_id() {
    let mut redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    let path = "/v1/users/priv-user/sessions/priv-chat";
    let body =
        json!({"entries": [entry("priv-a", "priv"), entry("priv-b", "priv")], "create": true});
    service.post(&format!("{path}/messages"), body).await.ok();
    service.get(path).await.ok();
    for _ in 0..2 {
        service.delete(path).await.expect(204);
    }
    service.get("/priv-route").await.expect(404);
    service.send("priv-method", path, &[], "").await.expect(405);
    redis.kill();
    service.get(path).await.expect(503);

    let metrics = service.get("/metrics").await.text;
    let read = r#"method="GET",route="/v1/users/{userId}/sessions/{sessionId}""#;
    for (series, expected) in [
        (
            &*format!(r#"http_requests_total{{{read},status="200"}}"#),
            1.0,
        ),
        (
            &format!(r#"http_requests_total{{{read},status="503"}}"#),
            1.0,
        ),
        (
            &format!("http_request_duration_seconds_count{{{read}}}"),
            2.0,
        ),
        (r#"store_duration_seconds_count{operation="publish"}"#, 1.0),
        (r#"store_errors_total{operation="read"}"#, 1.0),
        ("sessions_created_total", 1.0),
        ("sessions_deleted_total", 1.0),
        ("session_messages_sum", 2.0),
        ("session_bytes_count", 1.0),
    ] {
        assert_eq!(sample(&metrics, series), expected, "{series}");
    }
    assert!(!metrics.contains("priv"), "{metrics}");
}

#[tokio::test]
async fn logs_are_json_with_the_request_id_and_name_a_runaway_session_but_no_text_or_key() {
    let backend = Backend::memory();
    let service = backend.start_with(&[
        ("AUTH__KEYS", "acme:s3cret-key"),
        ("LOG__LEVEL", "trace"),
        ("LIMITS__MAX_SESSION_MESSAGES", "40"),
    ]);
    let append = async |id: &str, key: &str, body: Value| {
        let headers = [
            ("x-request-id", id),
            ("authorization", &format!("Bearer {key}")),
        ];
        service.send("POST", MESSAGES, &headers, body).await
    };
    let ten = json!({"messages": vec![user("s3cret text"); 10], "create": true});
    let answer = append("grows", "s3cret-key", ten).await;
    assert_eq!(answer.headers["x-request-id"], "grows");
    append(
        "malformed",
        "s3cret-key",
        json!({"messages": "s3cret text"}),
    )
    .await
    .expect(400);
    append("stranger", "s3cret-guess", json!({}))
        .await
        .expect(401);
    eventually("the last line", async || service.log().contains("stranger")).await;

    let log = service.log();
    assert!(!log.contains("s3cret"), "{log}");
    let events: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let of = |id: &str| {
        events
            .iter()
            .find(|event| event["request_id"] == id)
            .unwrap()
    };
    let warning = ["level", "session_id", "messages"].map(|field| &of("grows")[field]);
    assert_eq!(json!(warning), json!(["WARN", "chat", 10]));
    assert_eq!(of("malformed")["code"], "invalid_request");
    assert!(!service.get("/healthz").await.headers["x-request-id"].is_empty());
}

#[tokio::test]
async fn an_unusable_request_id_is_replaced_in_the_answer_and_the_log() {
    let backend = Backend::memory();
    let service = backend.start();
    for given in ["", "é", &"x".repeat(129)] {
        let request = service.client.post(format!("{}{SESSIONS}", service.base));
        let request = request.header("x-request-id", given.as_bytes()).body("{");
        let answer = request.send().await.unwrap();
        let id = answer.headers()["x-request-id"].to_str().unwrap();
        assert!(
            id.len() == 16 && u64::from_str_radix(id, 16).is_ok(),
            "{id}"
        );
        eventually("the id is logged", async || service.log().contains(id)).await;
    }
}
