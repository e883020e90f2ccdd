//! Which limits a context has, and how the summary and Claude's thinking keep up with them.

use std::collections::HashMap;

use crate::support::*;

on_every_store!(
    fifty_messages_are_the_limit_only_where_no_other_is,
    the_summary_follows_the_limits_in_use,
    drops_follow_the_sessions_window_and_are_summarised,
);

fn messages(context: &Value) -> &[Value] {
    context["messages"].as_array().unwrap()
}

async fn read(service: &Service, query: &str) -> Value {
    service.get(&format!("{CONTEXT}?{query}")).await.ok()
}

/// The context, once its summary covers all that it leaves out.
async fn caught_up(service: &Service, query: &str) -> Value {
    let mut context = Value::Null;
    eventually("a summary", async || {
        context = read(service, query).await;
        context["unsummarized"].is_null()
    })
    .await;
    context
}

/// Fails unless each of the marks `m1` to `m{last}` is in the messages or in the summary.
fn assert_holds_marks(context: &Value, last: u32) {
    let shown = json!([context["system"], context["messages"]]).to_string();
    let shown = shown.replace("\\n", " ");
    let words = Vec::from_iter(shown.split(|c: char| !c.is_alphanumeric()));
    let lacking = (1..=last).find(|n| !words.contains(&&*format!("m{n}")));
    assert_eq!(lacking, None, "{context}");
}

async fn fifty_messages_are_the_limit_only_where_no_other_is(backend: &Backend) {
    let service = backend.start();
    service
        .create_chat(json!({"messages": marked(1..=120)}))
        .await;
    let sent = async |query| messages(&read(&service, query).await).len();
    assert_eq!(sent("stable=false").await, 50);
    assert_eq!(sent("maxTokens=9000").await, 120);
    assert_eq!(sent("maxTokens=9000&maxMessages=50&stable=false").await, 50);

    service
        .patch(CHAT, json!({"window": {"maxTokens": 9000}}))
        .await
        .ok();
    assert_eq!(sent("stable=false").await, 120);
    let session = service.get(CHAT).await.ok();
    assert_eq!(session["entries"].as_array().unwrap().len(), 50);

    service
        .patch(CHAT, json!({"window": {"maxMessages": 50}}))
        .await
        .ok();
    assert_eq!(sent("stable=false").await, 50);
    let mut exported = service.get(&format!("{CHAT}/export")).await.ok();
    for expected in [json!(50), Value::Null] {
        service.delete(CHAT).await.expect(204);
        service.post("/v1/users/ada/import", &exported).await.ok();
        assert_eq!(
            service.get(CHAT).await.ok()["window"]["maxMessages"],
            expected
        );
        // This is how format 1 exported the default.
        let state = exported["state"].as_object_mut().unwrap();
        state.remove("maxMessagesIsSet");
    }
}

#[tokio::test]
async fn an_operators_limit_of_messages_always_applies() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("SESSION__WINDOW__MAX_MESSAGES", "50")]);
    service
        .create_chat(json!({"messages": marked(1..=120)}))
        .await;
    let context = read(&service, "maxTokens=9000&stable=false").await;
    assert_eq!(messages(&context).len(), 50);
}

async fn the_summary_follows_the_limits_in_use(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    let created = service
        .create_chat(json!({"title": "t", "messages": marked(1..=20)}))
        .await;
    read(&service, "maxMessages=2&touch=false").await;
    let context = caught_up(&service, "maxMessages=12").await;
    assert_eq!(context["summary"]["throughSeq"], context["omitted"]);
    assert_holds_marks(&context, 20);
    let session = service.get(CHAT).await.ok();
    for field in ["window", "revision", "version", "lastActiveAt"] {
        assert_eq!(session[field], created[field]);
    }

    let body = json!({"messages": marked(21..=21), "context": {"maxMessages": 1}});
    service.post(MESSAGES, body).await.ok();
    assert_holds_marks(&caught_up(&service, "maxMessages=1&touch=false").await, 21);
    let roomy = read(&service, "maxTokens=9000").await;
    assert_eq!(roomy["summary"]["throughSeq"], 20);
}

async fn drops_follow_the_sessions_window_and_are_summarised(backend: &Backend) {
    let model = ScriptedModel::start().await;
    let service = model.serve(backend, &[]);
    let window = json!({"maxMessages": 10, "overflow": "drop"});
    service
        .create_chat(json!({"title": "t", "window": window}))
        .await;
    for (last, query) in [(20, "maxMessages=1000"), (40, "maxMessages=2")] {
        read(&service, query).await;
        service
            .post(MESSAGES, json!({"messages": marked(last - 19..=last)}))
            .await
            .ok();
        let is_dropped = async || service.get(CHAT).await.ok()["messageCount"] == 10;
        eventually("a drop", is_dropped).await;
        assert_holds_marks(&caught_up(&service, query).await, last);
    }
}

/// A write of the record makes the next read load the session again, which the metrics count.
#[tokio::test]
async fn limits_are_recorded_only_when_they_change() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": marked(1..=2)}))
        .await;
    let loads_after = async |query: &str| {
        read(&service, query).await;
        read(&service, query).await;
        // A read waits only briefly for its write.
        pause(300).await;
        let metrics = service.get("/metrics").await.text;
        let line = metrics.lines().find(|line| line.contains(r#"copy="none""#));
        line.map(str::to_owned)
    };
    let loads = loads_after("maxTokens=9000&beforeUser=true").await;
    assert_eq!(loads_after("maxTokens=9000").await, loads);
    assert_eq!(loads_after("maxTokens=8000&touch=false").await, loads);
    assert_ne!(loads_after("maxTokens=8000").await, loads);
}

#[tokio::test]
async fn every_step_of_a_long_turn_is_in_the_prompt_or_the_summary() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    service
        .create_chat(json!({"title": "t", "messages": [user("m1")]}))
        .await;
    let prompt_after = async |entries: Value, last_mark| {
        let body = json!({"entries": entries, "context": {"maxTokens": 32_000}});
        service.post(MESSAGES, body).await.ok();
        let context = caught_up(&service, "maxTokens=32000").await;
        assert_holds_marks(&context, last_mark);
        assert!(context["omitted"] == 0 || context["tokens"].as_u64() >= Some(16_000));
        context
    };
    for mark in 2..=301 {
        let id = mark.to_string();
        let call = json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]});
        let result = json!({"role": "tool", "tool_call_id": id, "content": format!("m{mark}")});
        let step = json!([{"message": call}, {"message": result, "tokens": 2500}]);
        assert_eq!(prompt_after(step, mark).await["messages"][0], user("m1"));
    }
    for mark in (302..340).step_by(2) {
        let entries = marked(mark..=mark + 1).into_iter();
        let entries = entries.map(|message| json!({"message": message, "tokens": 900}));
        prompt_after(entries.collect(), mark + 1).await;
    }
}

/// The summaries land whenever they do, also between a prompt and its reply.
#[tokio::test]
async fn claude_accepts_100_turns_in_either_order() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    for (before_user, overflow) in [
        (false, "keep"),
        (true, "keep"),
        (false, "drop"),
        (true, "drop"),
    ] {
        service.delete(CHAT).await.expect(204);
        let window = json!({"maxMessages": 30, "overflow": overflow});
        service
            .create_chat(json!({"title": "t", "window": window}))
            .await;
        let write = async |messages: &[Value]| {
            let body = json!({"messages": messages, "context": {"beforeUser": before_user}});
            service.post(MESSAGES, body).await.ok()["context"].take()
        };
        let (mut prefixes, mut blocks) = (HashMap::new(), 0);
        let mut context = read(&service, &format!("beforeUser={before_user}")).await;
        for turn in 0..100 {
            let mut unstored = vec![user(format!("m{turn}"))];
            if !before_user {
                context = write(&std::mem::take(&mut unstored)).await;
            }
            let prompt = [&[context["system"].clone()], messages(&context), &unstored].concat();
            for (at, message) in prompt.iter().enumerate() {
                if let Some(block) = message["content"][0]["signature"].as_u64() {
                    assert_eq!(prefixes[&block], &prompt[..at], "turn {turn}, {overflow}");
                    blocks += 1;
                }
            }
            prefixes.insert(turn, prompt);
            pause(turn % 5 * 5).await;
            let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": turn});
            let content = json!([thinking, {"type": "text", "text": "Yes."}]);
            unstored.push(json!({"role": "assistant", "content": content}));
            context = write(&unstored).await;
        }
        assert!(blocks >= 100, "{blocks}");
    }
}
