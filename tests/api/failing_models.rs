//! A failing model is paused for everyone, and a failing input only for its own chat.

use std::time::Duration;

use crate::support::*;

async fn start_overflowing(service: &Service, id: u32, first: &str) {
    let messages = [vec![user(first)], marked(2..=10)].concat();
    let chat = json!({"sessionId": id.to_string(), "title": "t", "window": {"maxMessages": 4}, "messages": messages});
    service.post(SESSIONS, chat).await.expect(201);
}

async fn summarized(service: &Service, id: u32) {
    let path = format!("{SESSIONS}/{id}");
    eventually("a summary", async || {
        !service.get(&path).await.ok()["summary"].is_null()
    })
    .await;
}

async fn logged(service: &Service, text: &str) {
    eventually(text, async || service.log().contains(text)).await;
}

#[tokio::test]
async fn after_its_retry_after_one_call_probes_the_model_for_everyone() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    model.script([Reply::RetryAfter(3)]);
    model.answer_only(1);
    start_overflowing(&service, 0, "m1").await;
    logged(&service, "answered 429").await;
    for id in 1..10 {
        start_overflowing(&service, id, "m1").await;
    }
    model.called(2).await;
    pause(300).await;
    let calls = model.calls();
    assert_eq!(calls.len(), 2);
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(3));
    model.hold(false);
    for id in 0..10 {
        summarized(&service, id).await;
    }
}

#[tokio::test]
async fn a_caller_cannot_cut_a_retry_after_short() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": marked(1..=4)}))
        .await;
    model.script([Reply::RetryAfter(600)]);
    for _ in 0..2 {
        let detail = service.post(SUMMARY, "").await.problem(502, "model_failed");
        assert!(detail.contains("429"), "{detail}");
    }
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
async fn a_status_that_may_be_the_inputs_fault_pauses_everyone_if_any_input_gets_it() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[("LLM__MAX_CONCURRENT", "1")]);
    model.script((0..100).map(|_| Reply::Status(500)));
    for id in 0..6 {
        start_overflowing(&service, id, "m1").await;
    }
    model.called(5).await;
    let calls = model.calls();
    assert_eq!(calls[3].input, "hello");
    assert!(calls[4].at - calls[3].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn chats_whose_own_text_fails_pause_no_other() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    // If each of these doubled a common pause, the last chat would wait for minutes.
    for id in 0..20 {
        start_overflowing(&service, id, "poison").await;
    }
    model.called(20).await;
    start_overflowing(&service, 20, "m1").await;
    summarized(&service, 20).await;
}

#[tokio::test]
async fn a_failing_embedder_is_probed_for_everyone_and_then_catches_up() {
    let (backend, model) = (Backend::memory(), EmbeddingsServer::start().await);
    let service = model.serve(&backend, "m");
    model.state.lock().failure = Some(503);
    start_overflowing(&service, 0, "text 0").await;
    logged(&service, "answered 503").await;
    for id in 1..30 {
        start_overflowing(&service, id, &format!("text {id}")).await;
    }
    assert!(model.state.lock().asked.len() < 15);
    model.state.lock().failure = None;
    let is_embedded = |id| model.times_asked(&format!("text {id}")) > 0;
    eventually("every chat is embedded", async || (0..30).all(is_embedded)).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn embedding_carries_on_after_the_store_has_failed() {
    let (redis, model) = (RedisServer::start(&[]), EmbeddingsServer::start().await);
    let backend = Backend::at(redis.url());
    let settings = [&model.settings("m")[..], &[("STORE__TIMEOUT_MS", "1000")]].concat();
    let service = backend.start_with(&settings);
    model.state.lock().stalls_on = Some("sedan");
    service
        .create_chat(json!({"messages": [user("sedan")]}))
        .await;
    eventually("a call", async || model.times_asked("sedan") == 1).await;
    redis.signal("STOP");
    logged(&service, "background work was put off").await;
    redis.signal("CONT");
    eventually("another call", async || model.times_asked("sedan") == 2).await;
}
