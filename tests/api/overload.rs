//! Too many clients, slow ones, and stopping while they are served.

use tokio::io::AsyncWriteExt;

use crate::support::raw_client::{Client, head, padded};
use crate::support::*;

#[tokio::test]
async fn requests_past_the_limit_are_refused_and_liveness_is_not() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("LIMITS__MAX_REQUESTS_IN_FLIGHT", "2")]);
    let mut first = Client::creating(&service, 2).await;
    let _second = Client::creating(&service, 2).await;
    let refused = service.get(SESSIONS).await;
    refused.problem(503, "busy");
    assert_eq!(refused.headers["retry-after"], "1");
    service.get("/healthz").await.ok();

    first.send("{}").await;
    assert!(first.rest().await.contains("201 Created"));
    service.get(SESSIONS).await.ok();
}

#[tokio::test]
async fn large_bodies_past_the_limit_are_refused_and_small_ones_are_not() {
    let backend = Backend::memory();
    let service = backend.start_with(&[
        ("LIMITS__MAX_BODY_BYTES", "8000000"),
        ("LIMITS__MAX_BODY_BYTES_IN_FLIGHT", "8000000"),
    ]);
    let mut holder = Client::creating(&service, 8_000_000).await;
    let holder = tokio::spawn(async move {
        for _ in 0..110 {
            holder.send(&" ".repeat(70_000)).await;
            pause(200).await;
        }
    });
    // Like many clients, this one reads nothing until it has sent everything.
    let request = head("POST", SESSIONS, "content-length: 8000000") + &padded(8_000_000);
    assert!(
        Client::sending(&service, &request)
            .await
            .rest()
            .await
            .contains("503 Service")
    );
    service.post(SESSIONS, padded(60_000)).await.expect(201);

    holder.abort();
    service.post(SESSIONS, padded(100_000)).await.expect(201);
}

#[tokio::test]
async fn slow_clients_lose_their_connection_and_their_place() {
    let backend = Backend::sqlite();
    let messages = vec![user("some words ".repeat(10_000)); 100];
    backend
        .start()
        .create_chat(json!({"messages": messages}))
        .await;
    let service = backend.start_with(&[
        ("LIMITS__CLIENT_TIMEOUT_SECONDS", "1"),
        ("LIMITS__MAX_CONNECTIONS", "1"),
    ]);
    for start in ["", "GET /healthz HTTP/1.1\r\nhost: loc"] {
        assert_eq!(Client::sending(&service, start).await.rest().await, "");
    }
    assert!(
        Client::creating(&service, 2)
            .await
            .rest()
            .await
            .contains("body_timeout")
    );

    let everything = head("GET", &format!("{CHAT}?limit=100"), "accept: */*");
    let stalled = Client::sending(&service, &everything).await;
    service.get("/healthz").await.ok();
    assert!((1..11_000_000).contains(&stalled.rest().await.len()));
}

#[tokio::test]
async fn a_client_that_stops_sending_still_gets_its_answer() {
    let backend = Backend::sqlite();
    let service = backend.start();
    let request = head("POST", SESSIONS, "content-length: 100000") + &padded(100_000);
    let mut client = Client::sending(&service, &request).await;
    client.0.shutdown().await.unwrap();
    assert!(client.rest().await.contains("201 Created"));
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_does_not_cap_connections() {
    let backend = Backend::memory();
    let service = backend.start_under(&["sh", "-c", r#"ulimit -Sn 40 && exec "$0""#]);
    let mut idle = Vec::new();
    for _ in 0..60 {
        idle.push(Client::sending(&service, "").await);
    }
    let last = Client::sending(&service, &head("GET", "/healthz", "accept: */*")).await;
    assert!(last.rest().await.contains("200 OK"));
}

async fn exit_code(service: &mut Service) -> Option<i32> {
    eventually("the exit", async || {
        service.process.try_wait().unwrap().is_some()
    })
    .await;
    service.process.wait().unwrap().code()
}

#[tokio::test]
async fn sigterm_finishes_what_is_in_flight_and_waits_for_nothing_idle() {
    let backend = Backend::sqlite();
    let mut service = backend.start_with(&[
        ("LIMITS__DRAIN_SECONDS", "600"),
        ("LIMITS__CLIENT_TIMEOUT_SECONDS", "600"),
    ]);
    service.get("/healthz").await.ok();
    let _silent = Client::sending(&service, "").await;
    let body = r#"{"sessionId":"chat"}"#;
    let mut writer = Client::creating(&service, body.len()).await;
    service.signal("TERM");
    let refused = async || service.try_send("GET", "/readyz", &[], "").await.is_err();
    eventually("the listener's end", refused).await;

    writer.send(body).await;
    assert!(writer.rest().await.contains("201 Created"));
    assert_eq!(exit_code(&mut service).await, Some(0));
    backend.start().get(CHAT).await.ok();
}

#[tokio::test]
async fn the_drain_has_an_end() {
    let backend = Backend::memory();
    let mut service = backend.start_with(&[
        ("LIMITS__DRAIN_SECONDS", "1"),
        ("LIMITS__CLIENT_TIMEOUT_SECONDS", "600"),
    ]);
    let _stalled = Client::creating(&service, 2).await;
    service.signal("INT");
    assert_eq!(exit_code(&mut service).await, Some(0));
}
