//! No tenant, and no stalled upload, takes all of what the service has to share.

use futures_util::future::join_all;

use crate::support::raw_client::{Client, head, padded};
use crate::support::*;

const TENANTS: (&str, &str) = ("AUTH__KEYS", "busy:busy,quiet:quiet");
const IMPORT: &str = "/v1/users/ada/import";
/// Longer than any test, so that no time-out comes to the rescue.
const PATIENT: (&str, &str) = ("LIMITS__CLIENT_TIMEOUT_SECONDS", "600");

async fn post_as(service: &Service, tenant: &str, path: &str, body: impl ToString) -> Answer {
    let headers = [("authorization", &*format!("Bearer {tenant}"))];
    let answer = service.send("POST", path, &headers, body);
    let answer = tokio::time::timeout(std::time::Duration::from_secs(60), answer);
    answer.await.expect("the request was kept waiting")
}

/// An upload of the tenant `busy` that declares 16 MiB, and stops after `start`.
async fn stalled(service: &Service, path: &str, start: &str) -> Client {
    let more = "authorization: Bearer busy\r\ncontent-length: 16777216";
    let client = Client::sending(service, &(head("POST", path, more) + start)).await;
    pause(100).await;
    client
}

/// One import item of 5 MB, which is large enough to need a turn.
fn large_session() -> String {
    format!("[{}{}]", user("hello"), " ".repeat(5_000_000))
}

#[tokio::test]
async fn a_quiet_tenants_summary_gets_the_first_slot_that_is_freed() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[TENANTS, ("LLM__CHUNK_TOKENS", "100")]);
    let chat = |messages| json!({"title": "t", "window": {"maxMessages": 4}, "messages": messages});
    model.hold(true);
    for _ in 0..12 {
        post_as(&service, "busy", SESSIONS, chat(marked(1..=200)))
            .await
            .expect(201);
    }
    model.called(8).await;
    post_as(&service, "quiet", SESSIONS, chat(marked(901..=910)))
        .await
        .expect(201);
    pause(1000).await;
    assert_eq!(model.calls().len(), 8);
    model.answer_only(1);
    model.called(9).await;
    assert!(model.calls()[8].input.contains("m901"));
}

#[tokio::test]
async fn summaries_that_callers_ask_for_keep_to_max_concurrent() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[("LLM__MAX_CONCURRENT", "2")]);
    model.hold(true);
    let summarize = async |id: u32| {
        let chat = json!({"sessionId": id.to_string(), "title": "t", "messages": marked(1..=4)});
        service.post(SESSIONS, chat).await.expect(201);
        service
            .post(&format!("{SESSIONS}/{id}/summary"), "")
            .await
            .ok();
    };
    tokio::join!(join_all((0..5).map(summarize)), async {
        model.called(2).await;
        pause(300).await;
        assert_eq!(model.calls().len(), 2);
        model.hold(false);
    });
}

#[tokio::test]
async fn stalled_uploads_refuse_no_writes_of_any_tenant() {
    for arrived in [0, 16_000_000] {
        let backend = Backend::memory();
        let service = backend.start_with(&[TENANTS, PATIENT]);
        let start = " ".repeat(arrived);
        let _first = stalled(&service, SESSIONS, &start).await;
        let _second = stalled(&service, SESSIONS, &start).await;
        for tenant in ["quiet", "busy"] {
            post_as(&service, tenant, SESSIONS, padded(1_000_000))
                .await
                .expect(201);
        }
    }
}

#[tokio::test]
async fn large_bodies_that_arrive_side_by_side_all_land() {
    let backend = Backend::memory();
    let service = backend.start_with(&[
        ("LIMITS__MAX_BODY_BYTES", "500000"),
        ("LIMITS__MAX_BODY_BYTES_IN_FLIGHT", "800000"),
    ]);
    for answer in join_all((0..8).map(|_| service.post(SESSIONS, padded(500_000)))).await {
        answer.expect(201);
    }
}

#[tokio::test]
async fn a_tenants_imports_leave_another_a_place_and_a_turn() {
    let backend = Backend::memory();
    let service = backend.start_with(&[TENANTS, PATIENT]);
    let session = large_session();
    let mut uploads = vec![stalled(&service, IMPORT, &session[..4_900_000]).await];
    for _ in 0..3 {
        uploads.push(stalled(&service, IMPORT, "").await);
    }
    let report = post_as(&service, "quiet", IMPORT, session).await.ok();
    assert_eq!(report["imported"], 1);
}

#[tokio::test]
async fn a_stalled_import_gives_way_to_one_that_waits() {
    let backend = Backend::memory();
    let service = backend.start_with(&[TENANTS, PATIENT]);
    let session = large_session();
    let upload = stalled(&service, IMPORT, &session[..4_900_000]).await;
    // Time for the service to read it all, and so to take the turn.
    pause(1500).await;
    let report = post_as(&service, "busy", IMPORT, session).await.ok();
    assert_eq!(report["imported"], 1);
    drop(upload);
}
