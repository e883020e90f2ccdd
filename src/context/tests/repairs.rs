//! Histories that real agents leave, and the prompt that each should give.

use serde_json::{Value, json};

use super::checker::{Atom, atoms, check};
use super::shapes::{Shape, events, render};
use super::*;

const WIDE: u32 = 1000;

fn chat(stored: &Value) -> Chat {
    Chat::of(stored.as_array().unwrap())
}

/// The whole prompt, and its repairs.
fn prompt(stored: &Value) -> (Value, String) {
    let mut context = chat(stored).context(brim(WIDE, None)).unwrap();
    assert_eq!(context["warnings"], json!([]));
    (context["messages"].take(), repairs(&context))
}

/// Every prompt that some budget gives.
fn windows(stored: &Value) -> Vec<Value> {
    let chat = chat(stored);
    let budgets = (1..300).map(|budget| brim(WIDE, Some(budget)));
    let contexts = budgets.flat_map(|request| chat.context(request));
    contexts
        .map(|mut context| context["messages"].take())
        .collect()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(content: Value) -> Value {
    json!({"role": "assistant", "content": content})
}

fn tool_use(kind: &str, id: &str) -> Value {
    json!({"type": kind, "id": id, "name": "f", "input": {}})
}

fn tool_result(id: &str) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": "412"})
}

/// The prompt in the notation of [`events`], with a word for each message.
fn notation(shape: Shape, messages: &[Value]) -> String {
    let word = |message| {
        let letters = atoms(shape, message).into_iter().map(|atom| match atom {
            Atom::Call(id) => format!("A{{{id}}}"),
            Atom::Result(id) => format!("T{{{id}}}"),
            Atom::Text => "A".into(),
            other => format!("{other:?}")[..1].into(),
        });
        letters.collect::<String>()
    };
    Vec::from_iter(messages.iter().map(word)).join(" ")
}

#[test]
fn a_result_and_its_call_are_brought_together() {
    use Shape::*;
    for (shape, stored, sent, listed) in [
        (
            Chat,
            "U A{ab} T{a} U T{b}",
            "U A{a}A{b} T{a} T{b} U",
            "5 moved",
        ),
        (Chat, "U T{a} A{a} A", "U A{a} T{a} A", "2 moved"),
        (Chat, "U A{a} S T{a}", "U A{a} T{a} S", "4 moved"),
        (Chat, "U A{a} A T{a}", "U A{a} T{a} A", "3 moved"),
        (
            Chat,
            "U A{a} A{b} T{ab}",
            "U A{a}A{b} T{a} T{b}",
            "2 merged, 3 merged",
        ),
        (
            Chat,
            "U A{a} U A T{a}",
            "U U AA{a} T{a}",
            "2 moved, 4 merged, 5 late_result",
        ),
        (Chat, "U A{a} T{a} A{a} T{a}", "U A{a} T{a} A{a} T{a}", ""),
        (
            Anthropic,
            "U A{a} A{b} T{a} T{b}",
            "U A{a} A{b} T{a} T{b}",
            "",
        ),
        (
            Gemini,
            "U A{a} A{b} T{ab}",
            "U A{a}A{b} T{a}T{b}",
            "2 merged, 3 merged",
        ),
        (
            Gemini,
            "U A{ab} T{a} T{b}",
            "U A{a}A{b} T{a}T{b}",
            "3 merged, 4 merged",
        ),
        (
            Gemini,
            "U A{ab} T{b} U",
            "U A{b} T{b} U",
            "2 abandoned_call, 2 moved_signature",
        ),
        (
            Adk,
            "U A{a} T{a} A T{a}",
            "U A{a} T{a} AA{a} T{a}",
            "4 merged, 5 late_result",
        ),
        (
            Bedrock,
            "U A{a} U",
            "UU",
            "1 merged, 2 abandoned_call, 3 merged",
        ),
    ] {
        let (messages, repairs) = prompt(&render(shape, &events(stored)).into());
        let messages = messages.as_array().unwrap();
        assert_eq!((&*notation(shape, messages), &*repairs), (sent, listed));
        check(shape, messages).unwrap();
    }
}

#[test]
fn a_result_finds_its_call_far_outside_the_window() {
    let stored = render(
        Shape::Chat,
        &events(&format!("U A{{a}}{} T{{a}}", " U A".repeat(200))),
    );
    let messages = Chat::of(&stored).messages(brim(4, None));
    assert_eq!(notation(Shape::Chat, &messages), "U AA{a} T{a}");
}

#[test]
fn a_plan_names_the_entries_that_it_borrows_from() {
    let chat = Chat::of(&render(Shape::Chat, &events("U A{a} U A U T{a}")));
    let plan = plan(chat.source(), brim(3, None)).unwrap();
    assert_eq!(
        Vec::from_iter(plan.all_entries().map(|entry| entry.seq)),
        [5, 6, 2]
    );
}

#[test]
fn words_follow_the_results_that_they_are_stored_with() {
    let words = json!({"type": "text", "text": "Hurry."});
    let calls = assistant(json!([
        tool_use("tool_use", "a"),
        tool_use("tool_use", "b")
    ]));
    let said = |content| json!({"role": "user", "content": content});
    let (a, b) = (tool_result("a"), tool_result("b"));
    let (messages, repairs) = prompt(&json!([user("Go"), calls, said(json!([words, a, b]))]));
    assert_eq!(
        (&messages[2], &*repairs),
        (&said(json!([a, b, words])), "3 moved")
    );
    let (messages, _) = prompt(&json!([
        user("Go"),
        calls,
        said(json!([a, words])),
        said(json!([b]))
    ]));
    assert_eq!(
        messages,
        json!([
            user("Go"),
            calls,
            said(json!([a])),
            said(json!([b])),
            said(json!([words]))
        ])
    );
}

#[test]
fn a_result_that_may_come_late_stays_and_is_never_sent_without_its_call() {
    let result = |status| json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "job", "content": "412", "status": status}]});
    let event = |role, part| json!({"author": role, "longRunningToolIds": ["job"], "content": {"role": role, "parts": [part]}});
    let text = |role| event(role, json!({"text": "Well?"}));
    for (call, stored) in [
        (
            "tool_use\"",
            json!([
                user("Go"),
                assistant(json!([tool_use("tool_use", "job")])),
                result("running"),
                assistant(json!("Started.")),
                user("Well?"),
                assistant(json!("Soon.")),
                result("completed")
            ]),
        ),
        (
            "function_call\"",
            json!([user("Go"), {"type": "reasoning", "id": "rs", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": "job", "name": "f", "arguments": "{}", "async": true},
            user("Well?"), assistant(json!("Soon.")), {"type": "function_call_output", "call_id": "job", "output": "412"}]),
        ),
        (
            "functionCall",
            json!([text("user"), event("model", json!({"functionCall": {"id": "job", "name": "f"}})), {"author": "app", "actions": {}},
            text("user"), text("model"), event("user", json!({"functionResponse": {"id": "job", "name": "f", "response": {"count": 412}}}))]),
        ),
    ] {
        assert_eq!(prompt(&stored), (stored.clone(), String::new()));
        let windows = windows(&stored);
        assert_ne!(windows[0], stored);
        for window in windows.iter().map(Value::to_string) {
            assert!(
                window.matches(call).count() == 1 && window.contains("412"),
                "{window}"
            );
        }
    }
}

#[test]
fn what_the_provider_runs_is_sent_whole_or_not_at_all() {
    let output = json!({"type": "code_execution_tool_result", "tool_use_id": "remote", "content": {"stdout": "412"}});
    let results = |id| json!({"role": "user", "content": [tool_result(id)]});
    let claude = json!([
        user("Go"),
        assistant(json!([
            tool_use("server_tool_use", "remote"),
            tool_use("tool_use", "a")
        ])),
        results("a"),
        assistant(json!([output, tool_use("tool_use", "b")])),
        results("b"),
        assistant(json!("Done."))
    ]);
    let program = json!([user("Go"), {"type": "reasoning", "id": "rs", "summary": []},
        {"type": "program", "id": "p", "call_id": "remote", "code": "f()"},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "412"},
        {"type": "program_output", "id": "po", "call_id": "remote", "result": "412"}, assistant(json!("Done."))]);
    let search = json!([{"type": "user_input", "content": "Go"},
        {"type": "google_search_call", "id": "remote", "arguments": {}},
        {"type": "google_search_result", "call_id": "remote", "result": []},
        {"type": "model_output", "content": [{"type": "text", "text": "Done."}]}]);
    for stored in [claude, program, search] {
        assert_eq!(prompt(&stored), (stored.clone(), String::new()));
        let mut counts = Vec::from_iter(
            windows(&stored)
                .iter()
                .map(|window| window.to_string().matches("remote").count()),
        );
        counts.dedup();
        assert_eq!(counts, [0, 2]);
    }
}

#[test]
fn an_unanswered_call_of_any_form_is_abandoned() {
    let text = json!({"type": "text", "text": "Let me look."});
    for (key, call) in [
        ("content", tool_use("server_tool_use", "a")),
        (
            "parts",
            json!({"type": "tool-weather", "toolCallId": "a", "input": {}}),
        ),
        (
            "parts",
            json!({"type": "tool-invocation", "toolInvocation": {"state": "call", "toolCallId": "a"}}),
        ),
    ] {
        let reply = |parts| json!({"role": "assistant", key: parts});
        let (messages, repairs) = prompt(&json!([
            user("Go"),
            reply(json!([text, call])),
            user("Stop")
        ]));
        assert_eq!(
            (&messages[1], &*repairs),
            (&reply(json!([text])), "2 abandoned_call")
        );
    }
}

#[test]
fn what_would_block_every_later_turn_is_mended() {
    let (messages, repairs) = prompt(&render(Shape::Chat, &events("U A{c} T{c}")).into());
    assert_eq!(messages[1]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(repairs, "2 invalid_arguments");

    let (messages, repairs) = prompt(&render(Shape::Chat, &events("U A{aa} T{aa}")).into());
    assert_eq!(
        messages[1]["tool_calls"][1]["id"],
        messages[3]["tool_call_id"]
    );
    assert_ne!(messages[3]["tool_call_id"], "a");
    assert_eq!(repairs, "2 repeated_id, 4 repeated_id");

    let failed = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": true}]});
    let (messages, repairs) = prompt(&json!([
        user("Go"),
        assistant(json!([tool_use("tool_use", "a")])),
        failed
    ]));
    assert_eq!(messages[2]["content"][0]["content"], "(no output)");
    assert_eq!(repairs, "3 empty_result");

    let marked = json!({"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]});
    let (messages, repairs) = prompt(&vec![marked; 5].into());
    assert_eq!(
        messages[0]["content"],
        json!([{"type": "text", "text": "Hi"}])
    );
    assert_eq!(repairs, "1 extra_cache_mark");
}

#[test]
fn an_item_id_is_sent_once() {
    let item = |id| json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]});
    let (messages, repairs) = prompt(&json!([
        user("Go"),
        item("msg"),
        user("Sure?"),
        item("msg")
    ]));
    assert_eq!(
        (&messages[3]["id"], &*repairs),
        (&Value::Null, "4 repeated_id")
    );
    let faked = json!([
        user("Go"),
        item("__fake_id__"),
        user("Sure?"),
        item("__fake_id__")
    ]);
    assert_eq!(prompt(&faked).1, "");
}

#[test]
fn a_blank_last_message_does_not_leave_the_model_with_its_own_words() {
    let (asked, answered) = (user("Go"), assistant(json!("Yes.")));
    let filled = user("(empty message)");
    assert_eq!(
        prompt(&json!([user("")])),
        (json!([filled]), "1 empty_content".into())
    );
    assert_eq!(
        prompt(&json!([asked, answered, user(" ")])).0,
        json!([asked, answered, filled])
    );
    assert_eq!(prompt(&json!([asked, user(" ")])).0, json!([asked]));
    let signed = assistant(
        json!([{"type": "thinking", "thinking": "Hm.", "signature": "Eq"}, {"type": "text", "text": "Yes?"}]),
    );
    assert_eq!(
        prompt(&json!([user(""), signed])).0,
        json!([filled, signed])
    );
}

#[test]
fn a_leading_compaction_or_list_of_tools_is_pinned() {
    for leading in [
        assistant(json!([{"type": "compaction", "content": "They met.", "signature": "Eq"}])),
        json!({"type": "compaction", "id": "cmp", "encrypted_content": "QUJD".repeat(4000)}),
        json!({"type": "additional_tools", "role": "developer", "tools": []}),
    ] {
        let stored = json!([leading, user("Go"), assistant(json!("Yes.")), user("Sure?")]);
        assert_eq!(windows(&stored)[0], json!([leading, user("Sure?")]));
    }
}

#[test]
fn a_message_with_no_text_can_still_say_something() {
    for last in [
        json!({"role": "system", "content": [], "output_config": {"effort": "low"}}),
        json!({"role": "user", "content": "", "images": ["QUJD"]}),
    ] {
        let stored = json!([user("Go"), last]);
        assert_eq!(prompt(&stored), (stored, String::new()));
    }
}

#[test]
fn the_thinking_of_an_imported_reply_stays_while_its_calls_are_answered() {
    let stored = render(Shape::Anthropic, &events("U A U R{a} T{a}"));
    assert_eq!(Chat::of(&stored).messages(brim(4, None)), stored[2..]);
}

#[test]
fn a_message_of_no_known_shape_is_warned_of() {
    let context = chat(&json!([user("Go"), {"speaker": "bot"}])).context(brim(WIDE, None));
    assert_eq!(context.unwrap()["warnings"][0]["code"], "unknown_shape");
}
