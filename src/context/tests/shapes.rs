//! Renders a conversation in each of the eight shapes.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Chat,
    Responses,
    AgentsJs,
    Anthropic,
    Ui,
    Model,
    LangChain,
    Gemini,
}

use Shape::*;

pub const SHAPES: [Shape; 8] = [
    Chat, Responses, AgentsJs, Anthropic, Ui, Model, LangChain, Gemini,
];

#[derive(Clone, Debug)]
pub enum Event {
    System(String),
    User(String),
    /// `text` is `None` where there is no text part, and each call is named by a letter.
    Reply {
        reasons: bool,
        text: Option<String>,
        calls: String,
    },
    Results(String, String),
}

/// Reads the notation `S U A A{ab} T{ab} R R{a} RA`, where `R` is a reply that reasons first.
pub fn events(notation: &str) -> Vec<Event> {
    let event = |(at, word): (usize, &str)| {
        let (kind, calls) = word
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or((word, ""));
        let text = format!("text {at}");
        match kind {
            "S" => Event::System(text),
            "U" => Event::User(text),
            "T" => Event::Results(calls.into(), text),
            _ => Event::Reply {
                reasons: kind.starts_with('R'),
                text: (kind.ends_with('A') && calls.is_empty()).then_some(text),
                calls: calls.into(),
            },
        }
    };
    notation.split(' ').enumerate().map(event).collect()
}

pub fn render(shape: Shape, events: &[Event]) -> Vec<Value> {
    let each = events.iter().enumerate().map(|(at, event)| match event {
        Event::System(text) => vec![said(shape, "system", text)],
        Event::User(text) => vec![said(shape, "user", text)],
        Event::Reply {
            reasons,
            text,
            calls,
        } => {
            let answered = match events.get(at + 1) {
                Some(Event::Results(calls, output)) => (&calls[..], &output[..]),
                _ => ("", ""),
            };
            reply(shape, *reasons, text.as_deref(), calls, answered)
        }
        Event::Results(calls, output) => results(shape, calls, output),
    });
    each.flatten().collect()
}

fn said(shape: Shape, role: &str, text: &str) -> Value {
    match shape {
        Ui => json!({"id": "m", "role": role, "parts": [{"type": "text", "text": text}]}),
        Model if role == "user" => {
            json!({"role": role, "content": [{"type": "text", "text": text}]})
        }
        LangChain => json!({"type": role.replace("user", "human"), "data": {"content": text}}),
        Gemini => json!({"role": role, "parts": [{"text": text}]}),
        Responses => json!({"role": role.replace("system", "developer"), "content": text}),
        _ => json!({"role": role, "content": text}),
    }
}

fn reply(
    shape: Shape,
    reasons: bool,
    text: Option<&str>,
    calls: &str,
    answered: (&str, &str),
) -> Vec<Value> {
    let input = json!({"city": "Paris"});
    let reasoning = match shape {
        Responses | AgentsJs => json!({"type": "reasoning", "id": "rs", "summary": []}),
        Anthropic | LangChain => json!({"type": "thinking", "thinking": "Hm.", "signature": "Eq"}),
        Gemini => json!({"text": "Hm.", "thought": true}),
        _ => json!({"type": "reasoning", "text": "Hm."}),
    };
    let text_part = text.map(|text| match shape {
        Responses | AgentsJs => json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
        Gemini => json!({"text": text}),
        _ => json!({"type": "text", "text": text}),
    });
    let calls = calls.chars().map(|id| match shape {
        Chat => json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}}),
        Responses => json!({"type": "function_call", "id": "fc", "call_id": id, "name": "f", "arguments": "{}"}),
        AgentsJs => json!({"type": "function_call", "id": "fc", "callId": id, "name": "f", "arguments": "{}"}),
        Anthropic => json!({"type": "tool_use", "id": id, "name": "f", "input": input}),
        Ui if answered.0.contains(id) => json!({"type": "tool-f", "toolCallId": id, "state": "output-available", "input": input, "output": answered.1}),
        Ui => json!({"type": "tool-f", "toolCallId": id, "state": "input-available", "input": input}),
        Model => json!({"type": "tool-call", "toolCallId": id, "toolName": "f", "input": input}),
        LangChain => json!({"type": "tool_call", "id": id, "name": "f", "args": input}),
        Gemini => json!({"functionCall": {"name": id, "args": input}, "thoughtSignature": "Ci"}),
    });
    let calls: Vec<Value> = calls.collect();
    let content: Vec<Value> = reasons
        .then_some(reasoning)
        .into_iter()
        .chain(text_part)
        .collect();
    let parts = [&content[..], &calls].concat();
    vec![match shape {
        Responses | AgentsJs => return parts,
        Chat => {
            let mut message = json!({"role": "assistant", "content": text});
            if reasons {
                message["reasoning_content"] = "Hm.".into();
            }
            if !calls.is_empty() || text.is_none() {
                message["tool_calls"] = calls.into();
            }
            message
        }
        Anthropic | Model => json!({"role": "assistant", "content": parts}),
        Ui => {
            let parts = [vec![json!({"type": "step-start"})], parts].concat();
            json!({"id": "m", "role": "assistant", "parts": parts})
        }
        LangChain => json!({"type": "ai", "data": {"content": content, "tool_calls": calls}}),
        Gemini => json!({"role": "model", "parts": parts}),
    }]
}

fn results(shape: Shape, calls: &str, output: &str) -> Vec<Value> {
    let results = calls.chars().map(|id| match shape {
        Chat | Ui => json!({"role": "tool", "tool_call_id": id, "content": output}),
        Responses => json!({"type": "function_call_output", "call_id": id, "output": output}),
        AgentsJs => json!({"type": "function_call_result", "callId": id, "name": "f", "output": output}),
        Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": output}),
        Model => json!({"type": "tool-result", "toolCallId": id, "toolName": "f", "output": {"type": "json", "value": output}}),
        LangChain => json!({"type": "tool", "data": {"content": output, "tool_call_id": id}}),
        Gemini => json!({"functionResponse": {"name": id, "response": {"said": output}}}),
    });
    let results: Vec<Value> = results.collect();
    match shape {
        Ui => Vec::new(),
        Anthropic => vec![json!({"role": "user", "content": results})],
        Model => vec![json!({"role": "tool", "content": results})],
        Gemini => vec![json!({"role": "user", "parts": results})],
        _ => results,
    }
}
