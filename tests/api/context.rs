use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_write_can_answer_with_the_next_prompt,
    the_pinned_prompt_stays_however_long_the_transcript_grows,
    a_budget_that_is_too_small_says_what_would_do,
    a_callers_summary_closes_the_gap_until_its_messages_change,
    overflow_is_dropped_in_whole_turns_and_the_prompt_is_the_same,
    parallel_appends_to_a_dropping_session_leave_a_full_window,
    a_fork_copies_a_session_up_to_a_message,
    the_first_user_message_gives_the_title,
);

fn system(text: &str) -> Value {
    json!({"role": "system", "content": text})
}

async fn a_write_can_answer_with_the_next_prompt(backend: &Backend) {
    let service = backend.start();
    let fields = json!({"systemPrompt": "Be kind.", "messages": [system("Be brief.")], "window": {"maxMessages": 4}});
    service.create_chat(fields).await;
    assert_eq!(
        service.get(CONTEXT).await.ok()["messages"],
        json!([system("Be brief.")])
    );
    let messages = [vec![system("Be right.")], marked(1..=5)].concat();
    let written = service
        .post(MESSAGES, json!({"messages": messages, "context": {}}))
        .await
        .ok();
    let context = service.get(CONTEXT).await.ok();
    assert_eq!(written["context"], context);
    assert_eq!(
        context,
        json!({
            "system": "Be kind.", "summary": null, "recalled": [],
            "messages": [system("Be brief."), system("Be right."), user("m5")],
            "tokens": 27, "version": written["version"], "omitted": 4,
            "unsummarized": {"fromSeq": 3, "throughSeq": 6}, "repairs": [], "warnings": [],
        })
    );
    let schemas = &service.get("/openapi.json").await.ok()["components"]["schemas"];
    let explained = service.get(&format!("{CONTEXT}?explain=true")).await.ok();
    assert_eq!(
        usual_fields(&explained),
        usual_fields(&schemas["Context"]["properties"])
    );

    let body = json!({"messages": [system("New."), user("hi")], "context": {"inline": true}});
    let replaced = service.put(MESSAGES, body).await.ok();
    assert_eq!(
        replaced["context"]["messages"],
        json!([system("New.\n\nBe kind."), user("hi")])
    );

    for query in ["maxTokens=0", "maxMessages=-1", "stable=maybe", "budget=1"] {
        let refused = service.get(&format!("{CONTEXT}?{query}")).await;
        assert!(
            refused
                .problem(400, "invalid_request")
                .contains(query.split('=').next().unwrap())
        );
    }
    service
        .get(&format!("{SESSIONS}/none/context"))
        .await
        .problem(404, "session_not_found");
}

async fn the_pinned_prompt_stays_however_long_the_transcript_grows(backend: &Backend) {
    let service = backend.start_with(&[("STORE__CACHE_BYTES", "0")]);
    let pinned: Vec<Value> = (0..5).map(|n| system(&n.to_string())).collect();
    service.create_chat(json!({"messages": pinned})).await;
    for first in [1, 1001] {
        service
            .post(MESSAGES, json!({"messages": marked(first..=first + 999)}))
            .await
            .ok();
    }
    for (query, from) in [
        ("", 1957),
        ("&maxMessages=1505", 501),
        ("&maxMessages=9999", 1),
        ("&maxMessages=9999&maxTokens=49", 1999),
    ] {
        let context = service
            .get(&format!("{CONTEXT}?stable=false{query}"))
            .await
            .ok();
        assert_eq!(
            context["messages"],
            json!([pinned.clone(), marked(from..=2000)].concat())
        );
    }
}

async fn a_budget_that_is_too_small_says_what_would_do(backend: &Backend) {
    let service = backend.start();
    let messages = json!([
        user("Read it"),
        {"role": "assistant", "content": null, "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "word ".repeat(20_000)},
    ]);
    let body = json!({"messages": messages, "create": true, "context": {"maxTokens": 500}});
    let written = service.post(MESSAGES, body).await.ok();
    let refused = service.get(&format!("{CONTEXT}?maxTokens=500")).await;
    refused.problem(422, "budget_too_small");
    assert_eq!(
        (&written["contextError"], written.get("context")),
        (&refused.expect(422), None)
    );

    let needed = &written["contextError"]["neededTokens"];
    let context = service
        .get(&format!("{CONTEXT}?maxTokens={needed}"))
        .await
        .ok();
    assert_eq!(
        (&context["messages"], &context["tokens"]),
        (&messages, needed)
    );
    let clipped = service
        .get(&format!("{CONTEXT}?maxTokens=500&maxResultTokens=100"))
        .await
        .ok();
    assert_eq!(
        clipped["repairs"],
        json!([{"id": written["ids"][2], "reason": "clipped_result"}])
    );
    assert!(clipped["messages"][2]["content"].as_str().unwrap().len() < 600);
}

async fn a_callers_summary_closes_the_gap_until_its_messages_change(backend: &Backend) {
    let service = backend.start();
    let messages = [vec![system("It is Monday.")], marked(2..=7)].concat();
    let session = service
        .create_chat(json!({"messages": messages, "window": {"maxMessages": 3}}))
        .await;
    let ids = each(&service.transcript(CHAT).await, "/id");
    let message = |at: usize| format!("{MESSAGES}/{}", ids[at].as_str().unwrap());
    let gap = async || service.get(CONTEXT).await.ok()["unsummarized"].take();
    assert_eq!(gap().await, json!({"fromSeq": 2, "throughSeq": 6}));

    let summary = json!({"text": "They met.", "throughSeq": 6});
    let summarized = service.put(SUMMARY, &summary).await.ok();
    assert_eq!(summarized["summary"], summary);
    assert_eq!(
        (&summarized["version"], &summarized["revision"]),
        (&session["version"], &session["revision"])
    );
    assert!(
        service.get(CONTEXT).await.ok()["system"]
            .as_str()
            .unwrap()
            .ends_with("They met.")
    );

    let stale = json!({"text": "x", "throughSeq": 1, "ifVersion": "0"});
    service
        .put(SUMMARY, stale)
        .await
        .problem(409, "version_mismatch");
    for bad in [
        json!({"text": " ", "throughSeq": 1}),
        json!({"text": "x", "throughSeq": 8}),
        json!({"text": "x"}),
    ] {
        service
            .put(SUMMARY, bad)
            .await
            .problem(400, "invalid_request");
    }
    service
        .post(SUMMARY, "")
        .await
        .problem(409, "model_not_configured");

    service
        .patch(&message(0), json!({"message": system("It is Tuesday.")}))
        .await
        .ok();
    service
        .patch(&message(2), json!({"meta": {"liked": true}}))
        .await
        .ok();
    assert_eq!(gap().await, Value::Null);
    service.delete(&message(2)).await.expect(204);
    assert_eq!(gap().await, json!({"fromSeq": 2, "throughSeq": 6}));
}

async fn overflow_is_dropped_in_whole_turns_and_the_prompt_is_the_same(backend: &Backend) {
    let service = backend.start();
    let kept = format!("{SESSIONS}/kept/messages");
    for (id, overflow) in [("chat", "drop"), ("kept", "keep")] {
        let window = json!({"maxMessages": 12, "overflow": overflow});
        let fields = json!({"sessionId": id, "window": window, "messages": [system("S")]});
        service.post(SESSIONS, fields).await.expect(201);
    }
    for mark in 1..=40 {
        let body = json!({"messages": marked(mark..=mark), "context": {}});
        let (dropping, keeping) = (
            service.post(MESSAGES, &body).await.ok(),
            service.post(&kept, &body).await.ok(),
        );
        assert_eq!(
            dropping["context"]["messages"],
            keeping["context"]["messages"]
        );
        assert_eq!(dropping["version"], service.get(CHAT).await.ok()["version"]);
    }
    let stored = async || each(&service.transcript(CHAT).await, "/message");
    assert_eq!(
        stored().await,
        json!([vec![system("S")], marked(31..=40)].concat())
    );
    let narrowed = service
        .patch(CHAT, json!({"window": {"maxMessages": 1}}))
        .await
        .ok();
    assert_eq!(
        (&narrowed["messageCount"], &narrowed["tokenCount"]),
        (&json!(3), &json!(17))
    );

    let fields =
        json!({"window": {"maxMessages": 4, "overflow": "drop"}, "messages": marked(1..=10)});
    let created = service.post(SESSIONS, fields).await.expect(201);
    assert_eq!(
        (&created["messageCount"], &created["title"]),
        (&json!(4), &json!("m1"))
    );
}

async fn parallel_appends_to_a_dropping_session_leave_a_full_window(backend: &Backend) {
    let service = backend.start();
    service
        .create_chat(json!({"window": {"maxMessages": 10, "overflow": "drop"}}))
        .await;
    let append = async |_| {
        service
            .post(MESSAGES, json!({"messages": marked(1..=2)}))
            .await
            .ok()
    };
    join_all((0..30).map(append)).await;
    assert_eq!(
        each(&service.transcript(CHAT).await, "/seq"),
        json!(Vec::from_iter(51..=60))
    );
}

async fn a_fork_copies_a_session_up_to_a_message(backend: &Backend) {
    let service = backend.start();
    let entries = [
        entry("a", "1"),
        entry("b", "2"),
        json!({"message": user("3"), "meta": {"k": 1}}),
    ];
    service
        .create_chat(json!({"entries": entries, "tags": ["t"], "systemPrompt": "Be kind."}))
        .await;
    let source = service
        .put(SUMMARY, json!({"text": "1 and 2", "throughSeq": 2}))
        .await
        .ok();
    let fork = format!("{CHAT}/fork");

    let whole = service.post(&fork, "").await.expect(201);
    for field in [
        "title",
        "tags",
        "systemPrompt",
        "summary",
        "window",
        "tokenCount",
    ] {
        assert_eq!(whole[field], source[field]);
    }
    let copy = format!("{SESSIONS}/{}", whole["sessionId"].as_str().unwrap());
    assert_eq!(
        service.transcript(&copy).await,
        service.transcript(CHAT).await
    );

    let body = json!({"sessionId": "early", "through": "a"});
    assert_eq!(
        service.post(&fork, &body).await.expect(201)["summary"],
        Value::Null
    );
    service
        .post(&fork, &body)
        .await
        .problem(409, "session_exists");
    service
        .post(&fork, json!({"through": "z"}))
        .await
        .problem(404, "message_not_found");
    let early = format!("{SESSIONS}/early");
    let more = json!({"entries": [entry("a", "one"), entry("b", "other")]});
    service.post(&format!("{early}/messages"), more).await.ok();
    assert_eq!(service.contents(&early).await, json!(["one", "other"]));
    assert_eq!(service.contents(CHAT).await, json!(["1", "2", "3"]));

    let keyed = async || {
        service
            .send("POST", &fork, &[("idempotency-key", "k")], "")
            .await
            .expect(201)
    };
    assert_eq!(keyed().await["sessionId"], keyed().await["sessionId"]);
}

async fn the_first_user_message_gives_the_title(backend: &Backend) {
    let service = backend.start();
    let session = service
        .create_chat(json!({"messages": [system("S")]}))
        .await;
    let append = async |message| {
        service
            .post(MESSAGES, json!({"messages": [message]}))
            .await
            .ok()
    };
    append(json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}))
        .await;
    assert_eq!(service.get(CHAT).await.ok()["title"], Value::Null);
    append(user("🇫🇷".repeat(90))).await;
    let written = append(user("later")).await;
    let titled = service.get(CHAT).await.ok();
    assert_eq!(titled["title"], "🇫🇷".repeat(80));
    assert_eq!(
        (&titled["revision"], &titled["version"]),
        (&session["revision"], &written["version"])
    );
}

#[tokio::test]
async fn a_million_repeats_are_counted_while_others_are_served() {
    let backend = Backend::memory();
    let service = backend.start();
    let body = json!({"messages": [user("a".repeat(1_000_000))], "create": true});
    let (written, health) = tokio::join!(service.post(MESSAGES, body), service.get("/healthz"));
    assert_eq!((written.status, health.status), (200, 200));
    assert_eq!(service.get(CHAT).await.ok()["tokenCount"], 125_004);
}
