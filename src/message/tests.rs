use serde_json::json;

use super::*;

fn classes(message: &str) -> (Kind, Vec<Class>) {
    let facts = analyze(message).facts;
    let facts = Facts::read(&facts);
    (facts.kind(), facts.parts().map(|part| part.class).collect())
}

fn rewritten(message: &str, changes: &[(usize, Change)]) -> String {
    rewrite(message, changes.iter().cloned())
}

#[test]
fn an_ordinary_message_has_one_byte_of_facts_in_every_shape() {
    for message in [
        r#"{"role":"user","content":"Où est \"Paris\"?"}"#,
        r#"{"content":"O\u00f9 est \"Paris\"?","role":"user"}"#,
        r#"{"role":"user","content":"Où est \"Paris\"?","note":"not read"}"#,
        r#"{"type":"message","role":"user","content":[{"type":"input_text","text":"Où est \"Paris\"?"}]}"#,
        r#"{"id":"u","role":"user","parts":[{"type":"text","text":"Où est \"Paris\"?"}]}"#,
        r#"{"type":"human","data":{"content":"Où est \"Paris\"?","name":null}}"#,
        r#"{"parts":[{"text":"Où est \"Paris\"?"}]}"#,
    ] {
        let Analysis { tokens, facts } = analyze(message);
        assert_eq!(facts.len(), 1, "{message}");
        assert!(Facts::read(&facts).opens_turn());
        assert_eq!(Facts::read(&facts).kind(), Kind::User);
        assert_eq!(text(message), "Où est \"Paris\"?");
        assert_eq!(tokens, MESSAGE_TOKENS + count_tokens(&text(message)));
    }
}

#[test]
fn results_are_tool_messages_under_any_role() {
    for message in [
        r#"{"role":"tool","tool_call_id":"a","content":"18"}"#,
        r#"{"role":"function","name":"f","content":"18"}"#,
        r#"{"type":"function_call_output","call_id":"a","output":"18"}"#,
        r#"{"type":"function_call_result","callId":"a","output":{"type":"text","text":"18"}}"#,
        r#"{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"18"}]}"#,
        r#"{"role":"tool","content":[{"type":"tool-result","toolCallId":"a","output":{"type":"json","value":18}}]}"#,
        r#"{"type":"tool","data":{"content":"18","tool_call_id":"a"}}"#,
        r#"{"role":"user","parts":[{"functionResponse":{"name":"f","response":18}}]}"#,
    ] {
        assert_eq!(
            classes(message),
            (Kind::Tool, vec![Class::Result]),
            "{message}"
        );
        assert_eq!(text(message), "18");
    }
}

#[test]
fn anything_else_is_unknown_and_counted_whole() {
    for message in [
        "{}",
        r#"{"role":"narrator","content":"x"}"#,
        r#"{"role":"user","text":"x"}"#,
        r#"{"role":7,"type":[]}"#,
    ] {
        assert_eq!(classes(message).0, Kind::Unknown);
        assert_eq!(
            analyze(message).tokens,
            MESSAGE_TOKENS + count_tokens(message)
        );
    }
    assert_eq!(text(r#"{"said":["a",{"b":"c"}],"n":1}"#), "a\nc");
}

#[test]
fn an_inline_image_has_a_flat_cost_and_a_file_one_by_size() {
    let data = "QUJD".repeat(100_000);
    let url = format!("data:image/png;base64,{data}");
    let source = json!({"type": "image", "source": {"type": "base64", "data": data}});
    for part in [
        json!({"type": "image_url", "image_url": {"url": url}}),
        json!({"type": "input_image", "image_url": url}),
        json!({"type": "file", "mediaType": "image/png", "url": url}),
        json!({"inlineData": {"mimeType": "image/png", "data": data}}),
        json!({"type": "tool_result", "tool_use_id": "a", "content": [source]}),
        json!({"type": "tool-result", "output": {"type": "content", "value": [{"type": "media", "mediaType": "image/png", "data": data}]}}),
        source,
    ] {
        let message = json!({"role": "user", "content": [part]});
        assert_eq!(analyze(&message.to_string()).tokens, 1004);
    }
    let pdf = json!({"type": "file", "file": {"file_data": format!("data:application/pdf;base64,{data}")}});
    let message = json!({"role": "user", "content": [pdf]});
    assert_eq!(analyze(&message.to_string()).tokens, 10_004);
}

#[test]
fn arguments_count_the_same_however_they_are_escaped() {
    let call = |city| {
        format!(
            r#"{{"role":"model","parts":[{{"functionCall":{{"name":"f","args":{{"city":"{city}"}}}}}}]}}"#
        )
    };
    assert_eq!(
        analyze(&call("北京")).tokens,
        analyze(&call(r"\u5317\u4eac")).tokens
    );
}

#[test]
fn empty_text_is_blank_unless_it_is_signed() {
    let blank = |message| Facts::read(&analyze(message).facts).is_blank();
    assert!(blank(r#"{"role":"user","content":" "}"#));
    assert!(blank(
        r#"{"role":"assistant","content":null,"tool_calls":[]}"#
    ));
    assert!(blank(
        r#"{"role":"assistant","parts":[{"type":"step-start"},{"type":"text","text":""}]}"#
    ));
    assert!(blank(r#"{"role":"model","parts":[]}"#));
    assert!(!blank(
        r#"{"role":"model","parts":[{"text":"","thoughtSignature":"Ci"}]}"#
    ));
    assert!(!blank(r#"{"role":"tool","tool_call_id":"a","content":""}"#));
}

#[test]
fn a_rewrite_leaves_the_rest_verbatim() {
    let message = r#"{"z":1.0,"role":"assistant","content":[{"type":"text","text":""}],"tool_calls":[{"id":"a"},{"id":"b","n":1e3}]}"#;
    assert_eq!(
        rewritten(message, &[(0, Change::Remove), (1, Change::Remove)]),
        r#"{"z":1.0,"role":"assistant","content":null,"tool_calls":[{"id":"b","n":1e3}]}"#
    );
    let message = r#"{"role":"assistant","content":"hi","tool_calls":[]}"#;
    assert_eq!(
        rewritten(message, &[(1, Change::Remove)]),
        r#"{"role":"assistant","content":"hi"}"#
    );
}

#[test]
fn a_langchain_call_goes_from_all_its_places() {
    let message = r#"{"type":"ai","data":{"content":[{"type":"text","text":"hi"},{"type":"tool_use","id":"a"}],"additional_kwargs":{"tool_calls":[{"id":"a"}]},"tool_calls":[{"id":"a"}]}}"#;
    assert_eq!(classes(message).1, [Class::Content, Class::Call]);
    assert_eq!(
        rewritten(message, &[(1, Change::Remove)]),
        r#"{"type":"ai","data":{"content":[{"type":"text","text":"hi"}],"additional_kwargs":{"tool_calls":[]},"tool_calls":[]}}"#
    );
}

#[test]
fn a_clipped_result_keeps_its_shape_and_its_limit() {
    let long = "word ".repeat(500);
    let message = json!({"role": "tool", "content": [{"type": "tool-result", "output": {"type": "error-json", "value": [long]}}]});
    let clipped = rewritten(&message.to_string(), &[(0, Change::Clip(20))]);
    assert!(clipped.contains(r#""output":{"type":"error-text","value":"[\"word word"#));
    assert!(clipped.contains("clipped]"));
    assert!((14..=20).contains(&(analyze(&clipped).tokens - MESSAGE_TOKENS)));
}

#[test]
fn facts_of_an_older_parser_are_worked_out_again() {
    use crate::model::{Draft, Fields, Stamp};

    let message = r#"{"role":"assistant","content":"hi","tool_calls":[{"id":"a"}]}"#;
    // A parser that did not see the text would have listed the call as the first part.
    let facts = &[Kind::Assistant as u8, Class::Call as u8, 1];
    let fields = Fields {
        facts,
        message,
        ..Fields::default()
    };
    let entry = Draft::new(fields).stamped(Stamp {
        seq: 1,
        op: Default::default(),
        micros: 0,
    });
    assert!(Facts::are_outdated(&entry));
    let found = Vec::from_iter(Facts::of(&entry).parts().map(|part| part.class));
    assert_eq!(found, [Class::Content, Class::Call]);
    assert!(!Facts::are_outdated(&entry));
    assert_eq!(entry.stored_facts(), facts);
}

#[test]
fn claudes_thinking_is_found_in_every_frameworks_form() {
    let signed = json!({"type": "thinking", "thinking": "Hm.", "signature": "Eq"});
    let langchain = |block| json!({"type": "ai", "data": {"content": [block]}});
    for message in [
        langchain(json!({"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "Eq"}})),
        langchain(
            json!({"type": "non_standard", "value": {"type": "redacted_thinking", "data": "Eq"}}),
        ),
        langchain(
            json!({"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "Eq"}}),
        ),
        json!({"role": "assistant", "reasoning_content": "Hm.", "thinking_blocks": [signed]}),
        json!({"role": "assistant", "reasoning_details": [{"format": "anthropic-claude-v1", "signature": "Eq"}]}),
        json!({"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "Eq"}}}]}),
        json!({"kind": "response", "parts": [{"part_kind": "thinking", "content": "Hm.", "signature": "Eq", "provider_name": "anthropic"}]}),
    ] {
        let message = message.to_string();
        assert_eq!(classes(&message).1, [Class::Thinking], "{message}");
        let without = rewritten(&message, &[(0, Change::Remove)]);
        assert!(
            !without.contains("Eq") && !without.contains("Hm."),
            "{without}"
        );
    }
}

#[test]
fn mistrals_thinking_is_counted_and_is_not_claudes() {
    let message = r#"{"role":"assistant","content":[{"type":"thinking","thinking":[{"type":"text","text":"one two"}]}]}"#;
    assert_eq!(classes(message).1, [Class::Reasoning]);
    assert_eq!(analyze(message).tokens, MESSAGE_TOKENS + 2);
}

#[test]
fn a_clipped_shell_output_keeps_its_outcome() {
    let outcome = json!({"type": "exit", "exit_code": 3});
    let item = json!({"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "word ".repeat(500), "stderr": "", "outcome": outcome}]});
    let clipped = rewritten(&item.to_string(), &[(0, Change::Clip(50))]);
    assert!(analyze(&clipped).tokens <= MESSAGE_TOKENS + 50);
    assert_eq!(
        clipped.parse::<Value>().unwrap()["output"][0]["outcome"],
        outcome
    );
}
