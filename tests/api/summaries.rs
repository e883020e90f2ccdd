//! Summaries and titles, against a scripted model.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    appends_go_on_while_the_model_is_slow,
    a_summary_of_messages_that_changed_meanwhile_is_not_stored,
    nothing_lands_in_a_session_that_was_deleted_meanwhile,
    a_burst_on_two_replicas_makes_one_call,
    a_failing_model_is_tried_again_after_a_pause,
    a_changed_message_has_its_summary_rebuilt,
    the_summary_is_ready_before_the_start_moves,
    messages_are_dropped_only_with_their_summary,
    the_model_names_a_chat_that_its_caller_has_not,
);

/// A chat with a title, whose messages `m1` to `m6` have left the window.
async fn overflowing(service: &Service, overflow: &str) -> Value {
    let entries = (1..)
        .zip(marked(1..=10))
        .map(|(n, message)| json!({"id": n.to_string(), "message": message}));
    let window = json!({"maxMessages": 4, "overflow": overflow});
    service
        .create_chat(json!({"title": "t", "window": window, "entries": Vec::from_iter(entries)}))
        .await
}

fn marks(range: std::ops::RangeInclusive<u64>) -> String {
    Vec::from_iter(range.map(|n| format!("m{n}"))).join(" ")
}

/// The summary, once it covers all that has left the window.
async fn caught_up(service: &Service) -> Value {
    let mut context = Value::Null;
    eventually("a summary", async || {
        context = service.get(CONTEXT).await.ok();
        context["unsummarized"].is_null()
    })
    .await;
    context["summary"].take()
}

async fn hold_a_further_summary(model: &ScriptedModel, service: &Service) {
    model.hold(true);
    let calls = model.calls().len();
    service
        .post(MESSAGES, json!({"messages": marked(11..=20)}))
        .await
        .ok();
    model.called(calls + 1).await;
}

async fn appends_go_on_while_the_model_is_slow(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    model.hold(true);
    let session = overflowing(&service, "keep").await;
    model.called(1).await;
    let written = service
        .post(MESSAGES, json!({"messages": marked(11..=14)}))
        .await
        .ok();
    for likes in 0..20 {
        service
            .patch(&format!("{MESSAGES}/1"), json!({"meta": {"likes": likes}}))
            .await
            .ok();
    }
    let before = service.get(CHAT).await.ok();
    assert_ne!(before["version"], written["version"]);
    model.hold(false);
    assert_eq!(
        caught_up(&service).await,
        json!({"text": marks(1..=10), "throughSeq": 10})
    );
    assert!(
        model.calls()[1]
            .input
            .starts_with("<summary_so_far>\nm1 m2 m3 m4 m5 m6\n")
    );
    let after = service.get(CHAT).await.ok();
    assert_eq!(
        (&after["messageCount"], &after["revision"]),
        (&json!(14), &session["revision"])
    );
    assert_eq!(
        (&after["version"], &after["lastActiveAt"]),
        (&before["version"], &before["lastActiveAt"])
    );
}

async fn a_summary_of_messages_that_changed_meanwhile_is_not_stored(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    model.hold(true);
    overflowing(&service, "keep").await;
    model.called(1).await;
    service
        .patch(&format!("{MESSAGES}/3"), json!({"message": user("m99")}))
        .await
        .ok();
    model.hold(false);
    assert_eq!(caught_up(&service).await["text"], "m1 m2 m99 m4 m5 m6");

    hold_a_further_summary(&model, &service).await;
    service.delete(&format!("{MESSAGES}?all=true")).await.ok();
    model.hold(false);
    let discarded = async || {
        service
            .get("/metrics")
            .await
            .text
            .contains("summaries_discarded_total 2")
    };
    eventually("the second summary is discarded", discarded).await;
    assert_eq!(service.get(CHAT).await.ok()["summary"], Value::Null);
}

async fn nothing_lands_in_a_session_that_was_deleted_meanwhile(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    model.script([Reply::Text("of the first"), Reply::Text("of the second")]);
    model.hold(true);
    overflowing(&service, "keep").await;
    model.called(1).await;
    service.delete(CHAT).await.expect(204);
    overflowing(&service, "keep").await;
    model.hold(false);
    assert_eq!(caught_up(&service).await["text"], "of the second");

    hold_a_further_summary(&model, &service).await;
    service.delete(CHAT).await.expect(204);
    model.hold(false);
    pause(300).await;
    service.get(CHAT).await.problem(404, "session_not_found");
}

async fn a_burst_on_two_replicas_makes_one_call(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let count = if backend.url.starts_with("redis") {
        2
    } else {
        1
    };
    let services: Vec<Service> = (0..count).map(|_| model.serve(backend, &[])).collect();
    model.hold(true);
    services[0]
        .create_chat(json!({"title": "t", "messages": marked(1..=40)}))
        .await;
    let append = async |n: usize| {
        services[n % count]
            .post(MESSAGES, json!({"messages": marked(1..=2)}))
            .await
            .ok()
    };
    join_all((0..8).map(append)).await;
    model.called(1).await;
    // Longer than a lease lasts unless it is renewed.
    for _ in 0..if count == 2 { 35 } else { 2 } {
        join_all(services.iter().map(|service| service.get(CONTEXT))).await;
        pause(200).await;
    }
    model.hold(false);
    assert_eq!(caught_up(&services[0]).await["text"], marks(1..=16));
    assert_eq!(model.calls().len(), 1);
}

async fn a_failing_model_is_tried_again_after_a_pause(backend: &Backend) {
    let failures = [
        Reply::Status(429),
        Reply::Never,
        Reply::Text(" "),
        Reply::CutShort,
        Reply::Text("<think>Hm"),
        Reply::Text("<messages>\nUser: m1\nAssistant: Thanks.\n</messages>"),
    ];
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[("LLM__TIMEOUT_SECONDS", "2")]);
    for (round, failure) in failures.into_iter().enumerate() {
        model.script([failure, Reply::Text("<think>Hm.</think>\nThey met.")]);
        service.delete(CHAT).await.expect(204);
        overflowing(&service, "keep").await;
        model.called(2 * round + 1).await;
        assert_eq!(caught_up(&service).await["text"], "They met.");
        let calls = model.calls();
        assert!(calls[2 * round + 1].at - calls[2 * round].at >= Duration::from_secs(1));
    }
    assert!(!service.log().contains("m1") && !service.log().contains("secret"));
}

async fn a_changed_message_has_its_summary_rebuilt(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    overflowing(&service, "keep").await;
    assert_eq!(caught_up(&service).await["text"], marks(1..=6));
    model.hold(true);
    service.delete(&format!("{MESSAGES}/2")).await.expect(204);
    let context = service.get(CONTEXT).await.ok();
    assert_eq!(context["system"], Value::Null);
    assert_eq!(
        context["unsummarized"],
        json!({"fromSeq": 1, "throughSeq": 6})
    );
    model.hold(false);
    assert_eq!(caught_up(&service).await["text"], "m1 m3 m4 m5 m6");
}

async fn the_summary_is_ready_before_the_start_moves(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": marked(1..=44)}))
        .await;
    model.called(1).await;
    // A read shows a summary that was made ahead only if its own window needs it.
    let tighter = format!("{CONTEXT}?maxMessages=30&touch=false");
    eventually("a summary", async || {
        !service.get(&tighter).await.ok()["summary"].is_null()
    })
    .await;
    model.hold(true);
    for mark in 45..=52 {
        let body = json!({"messages": marked(mark..=mark), "context": {}});
        let context = service.post(MESSAGES, body).await.ok()["context"].take();
        let (first, summary) = match mark {
            ..=50 => ("m1", Value::Null),
            _ => ("m17", json!({"text": marks(1..=16), "throughSeq": 16})),
        };
        assert_eq!(context["messages"][0], user(first));
        assert_eq!(
            (&context["summary"], &context["unsummarized"]),
            (&summary, &Value::Null)
        );
    }
    let shown = async || service.get(CHAT).await.ok()["summary"]["throughSeq"] == 16;
    eventually("the session shows it", shown).await;
    assert_eq!(model.calls().len(), 1);
}

async fn messages_are_dropped_only_with_their_summary(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    model.script([Reply::Status(500)]);
    overflowing(&service, "drop").await;
    eventually("a drop", async || {
        let session = service.get(CHAT).await.ok();
        let expected = if session["summary"].is_null() { 10 } else { 4 };
        assert_eq!(session["messageCount"], expected);
        expected == 4
    })
    .await;
    service.delete(&format!("{MESSAGES}?last=4")).await.ok();
    assert_eq!(
        service.get(CONTEXT).await.ok()["summary"]["text"],
        marks(1..=6)
    );
    service.delete(&format!("{MESSAGES}?all=true")).await.ok();
    assert_eq!(service.get(CONTEXT).await.ok()["summary"], Value::Null);
}

async fn the_model_names_a_chat_that_its_caller_has_not(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    let title = async || service.get(CHAT).await.ok()["title"].take();
    model.script([
        Reply::Text("<think>Hm.</think> \"A greeting\""),
        Reply::Text("Unwanted"),
    ]);
    service
        .post(MESSAGES, json!({"messages": marked(1..=1), "create": true}))
        .await
        .ok();
    pause(100).await;
    assert_eq!((title().await, model.calls().len()), (json!("m1"), 0));
    service
        .post(MESSAGES, json!({"messages": marked(2..=2)}))
        .await
        .ok();
    eventually("the model's title", async || title().await == "A greeting").await;

    model.hold(true);
    service.delete(CHAT).await.expect(204);
    service
        .create_chat(json!({"messages": marked(1..=2)}))
        .await;
    model.called(2).await;
    service.patch(CHAT, json!({"title": "Mine"})).await.ok();
    model.hold(false);
    pause(300).await;
    assert_eq!(title().await, "Mine");
}

#[tokio::test]
async fn a_long_history_goes_to_the_model_in_chunks() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[("LLM__CHUNK_TOKENS", "100")]);
    let huge = user(format!("m41 {} m42", "word ".repeat(450)));
    let messages = [marked(1..=40), vec![huge], marked(43..=48)].concat();
    service
        .create_chat(json!({"title": "t", "messages": messages, "window": {"maxMessages": 4}}))
        .await;
    assert_eq!(caught_up(&service).await["text"], marks(1..=44));
    let calls = model.calls();
    assert!(calls.len() >= 8 && calls.iter().all(|call| call.input.len() < 800));
}

#[tokio::test]
async fn a_caller_can_ask_for_a_summary_now() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": marked(1..=6)}))
        .await;
    model.script([Reply::Status(503)]);
    assert!(
        service
            .post(SUMMARY, "")
            .await
            .problem(502, "model_failed")
            .contains("503")
    );
    for _ in 0..2 {
        let summary = service.post(SUMMARY, "").await.ok()["summary"].take();
        assert_eq!(summary, json!({"text": marks(1..=4), "throughSeq": 4}));
    }
    assert_eq!(model.calls().len(), 2);
}

#[tokio::test]
async fn a_reply_is_capped_only_if_the_settings_say_so() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    for settings in [&[][..], &[("LLM__MAX_REPLY_TOKENS", "600")]] {
        let service = model.serve(&backend, settings);
        overflowing(&service, "keep").await;
        caught_up(&service).await;
        let sent = model.calls().pop().unwrap().max_tokens;
        assert_eq!(sent, settings.first().map(|_| json!(600)));
    }
}
