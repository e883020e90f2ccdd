//! Redis applies a write, and its reply never arrives.

use crate::support::*;

/// Each kind of write on the transcript `a b c`, and the transcript after it.
fn writes() -> Vec<(&'static str, &'static str, Value, Value)> {
    let (one, none) = (json!([user("x")]), json!({}));
    let resend = json!([entry("b", "B"), entry("c", "c"), {"message": user("x")}]);
    vec![
        (
            "POST",
            "/messages",
            json!({"messages": one}),
            json!(["a", "b", "c", "x"]),
        ),
        (
            "POST",
            "/messages",
            json!({"entries": [entry("x", "x")]}),
            json!(["a", "b", "c", "x"]),
        ),
        (
            "POST",
            "/messages",
            json!({"entries": resend}),
            json!(["a", "B", "c", "x"]),
        ),
        (
            "POST",
            "/messages",
            json!({"entries": [entry("a", "a"), {"message": user("x")}], "rewind": true}),
            json!(["a", "x"]),
        ),
        ("PUT", "/messages", json!({"messages": one}), json!(["x"])),
        (
            "PATCH",
            "/messages/b",
            json!({"message": user("B")}),
            json!(["a", "B", "c"]),
        ),
        ("DELETE", "/messages/b", none.clone(), json!(["a", "c"])),
        (
            "DELETE",
            "/messages?last=1",
            none.clone(),
            json!(["a", "b"]),
        ),
        ("DELETE", "/messages?from=b", none.clone(), json!(["a"])),
        ("DELETE", "/messages?all=true", none, json!([])),
        ("PATCH", "", json!({"title": "t"}), json!(["a", "b", "c"])),
    ]
}

async fn new_session(service: &Service) -> (String, Value) {
    let entries = ["a", "b", "c"].map(|id| entry(id, id));
    let session = service
        .post(SESSIONS, json!({"entries": entries}))
        .await
        .expect(201);
    (
        format!("{SESSIONS}/{}", session["sessionId"].as_str().unwrap()),
        session,
    )
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_whose_connection_broke_is_answered_and_applied_once() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(&redis);
    let backend = Backend::at(&proxy.url);
    let service = backend.start();
    for headers in [&[][..], &[("idempotency-key", "k")]] {
        for (method, route, mut body, after) in writes() {
            let (path, before) = new_session(&service).await;
            if method == "POST" {
                body["ifVersion"] = before["version"].clone();
            }
            proxy.faults.lock().replies_to_lose = 1;
            let answer = service
                .send(method, &format!("{path}{route}"), headers, &body)
                .await;
            assert!(answer.status < 300, "{method} {route}: {}", answer.text);
            assert_eq!(proxy.faults.lock().replies_to_lose, 0);
            let stored = service.transcript(&path).await;
            assert_eq!(
                each(&stored, "/message/content"),
                after,
                "{method} {route} {body}"
            );
            if let Some(ids) = answer.expect(answer.status)["ids"].as_array() {
                assert_eq!(ids.last(), each(&stored, "/id").as_array().unwrap().last());
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_create_whose_connection_broke_makes_one_session() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(&redis);
    let backend = Backend::at(&proxy.url);
    let service = backend.start();
    for headers in [&[][..], &[("idempotency-key", "k")]] {
        for (path, body) in [
            (
                SESSIONS,
                json!({"sessionId": "chat", "messages": [user(1)]}),
            ),
            (MESSAGES, json!({"create": true, "messages": [user(1)]})),
        ] {
            proxy.faults.lock().replies_to_lose = 1;
            let answer = service.send("POST", path, headers, body).await;
            assert!(answer.status == 201 || answer.ok()["created"] == true);
            assert_eq!(proxy.faults.lock().replies_to_lose, 0);
            assert_eq!(service.contents(CHAT).await, json!(["1"]));
            service.delete(CHAT).await.expect(204);
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_that_timed_out_is_applied_once_when_its_key_is_sent_again() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(&redis);
    let backend = Backend::at(&proxy.url);
    let (hasty, patient) = (
        backend.start_with(&[("STORE__TIMEOUT_MS", "500")]),
        backend.start(),
    );
    proxy.faults.lock().silently = true;
    for (method, route, body, after) in writes() {
        let (path, _) = new_session(&patient).await;
        let (target, key) = (format!("{path}{route}"), [("idempotency-key", "k")]);
        proxy.faults.lock().replies_to_lose = 1;
        eventually("the loss", async || {
            hasty
                .send(method, &target, &key, &body)
                .await
                .problem(503, "store_unavailable");
            proxy.faults.lock().replies_to_lose == 0
        })
        .await;
        let again = patient.send(method, &target, &key, &body).await;
        assert!(again.status < 300, "{method} {route}: {}", again.text);
        assert_eq!(
            patient.contents(&path).await,
            after,
            "{method} {route} {body}"
        );
    }
}
