//! Renders a conversation in each shape.
//!
//! Some damage is written in as it goes: call `c` has cut-off arguments, a result without text is
//! an error, a long user message has a cache mark, and item ids repeat in a long conversation.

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
    Adk,
    Interactions,
    Bedrock,
    Dumpd,
    Pydantic,
    Ollama,
}

use Shape::*;

pub const SHAPES: [Shape; 14] = [
    Chat,
    Responses,
    AgentsJs,
    Anthropic,
    Ui,
    Model,
    LangChain,
    Gemini,
    Adk,
    Interactions,
    Bedrock,
    Dumpd,
    Pydantic,
    Ollama,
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
        Event::Reply { .. } => reply(shape, events, at),
        Event::Results(calls, output) => results(shape, calls, output),
    });
    each.flatten()
        .map(|message| wrapped(shape, message))
        .collect()
}

fn wrapped(shape: Shape, message: Value) -> Value {
    match shape {
        Adk => json!({"author": "app", "invocationId": "e", "content": message}),
        Dumpd => {
            let class = match message["type"].as_str().unwrap() {
                "system" => "SystemMessage",
                "human" => "HumanMessage",
                "ai" => "AIMessage",
                _ => "ToolMessage",
            };
            json!({"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", class], "kwargs": message["data"]})
        }
        _ => message,
    }
}

fn said(shape: Shape, role: &str, text: &str) -> Value {
    let typed = json!([{"type": "text", "text": text}]);
    let is_marked = role == "user" && text.len() > 20;
    match shape {
        Ui => json!({"id": "m", "role": role, "parts": typed}),
        Model if role == "user" => json!({"role": role, "content": typed}),
        Anthropic if is_marked => {
            json!({"role": role, "content": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]})
        }
        Bedrock if is_marked => {
            json!({"role": role, "content": [{"text": text}, {"cachePoint": {"type": "default"}}]})
        }
        Bedrock => json!({"role": role, "content": [{"text": text}]}),
        LangChain | Dumpd => {
            json!({"type": role.replace("user", "human"), "data": {"content": text}})
        }
        Gemini | Adk => json!({"role": role, "parts": [{"text": text}]}),
        Interactions => json!({"type": format!("{role}_input"), "content": typed}),
        Pydantic => {
            json!({"kind": "request", "parts": [{"part_kind": format!("{role}-prompt"), "content": text}]})
        }
        Responses => json!({"role": role.replace("system", "developer"), "content": text}),
        _ => json!({"role": role, "content": text}),
    }
}

fn reply(shape: Shape, events: &[Event], at: usize) -> Vec<Value> {
    let Event::Reply {
        reasons,
        text,
        calls,
    } = &events[at]
    else {
        unreachable!()
    };
    let id = |prefix: &str| format!("{prefix}_{}", at % 23);
    let reasoning = match shape {
        Responses | AgentsJs => json!({"type": "reasoning", "id": id("rs"), "summary": []}),
        Anthropic | LangChain => json!({"type": "thinking", "thinking": "Hm.", "signature": "Eq"}),
        Dumpd => json!({"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "Eq"}}),
        Gemini | Adk => json!({"text": "Hm.", "thought": true}),
        Interactions => json!({"type": "thought", "signature": "Ci"}),
        Bedrock => {
            json!({"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "Eq"}}})
        }
        Pydantic => json!({"part_kind": "thinking", "content": "Hm."}),
        _ => json!({"type": "reasoning", "text": "Hm."}),
    };
    let text_part = text.as_ref().map(|text| match shape {
        Responses | AgentsJs => json!({"type": "message", "id": id("msg"), "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
        Interactions => json!({"type": "model_output", "content": [{"type": "text", "text": text}]}),
        Gemini | Adk | Bedrock => json!({"text": text}),
        Pydantic => json!({"part_kind": "text", "content": text}),
        _ => json!({"type": "text", "text": text}),
    });
    let calls = calls.chars().enumerate().map(|(index, name)| {
        let mut call = call(shape, name, events.get(at + 1));
        // Gemini signs the first call of a reply, even if its calls are stored apart.
        let goes_on =
            matches!(events[..at].last(), Some(Event::Reply { calls, .. }) if !calls.is_empty());
        match shape {
            Responses | AgentsJs => call["id"] = id(&format!("fc{index}")).into(),
            Gemini | Adk if index == 0 && !goes_on => call["thoughtSignature"] = "Ci".into(),
            _ => {}
        }
        call
    });
    let calls: Vec<Value> = calls.collect();
    let content = Vec::from_iter(reasons.then_some(reasoning).into_iter().chain(text_part));
    let parts = [&content[..], &calls].concat();
    vec![match shape {
        Responses | AgentsJs | Interactions => return parts,
        Chat | Ollama => {
            let mut message = json!({"role": "assistant", "content": text});
            if *reasons {
                message[if shape == Chat {
                    "reasoning_content"
                } else {
                    "thinking"
                }] = "Hm.".into();
            }
            if !calls.is_empty() || text.is_none() {
                message["tool_calls"] = calls.into();
            }
            message
        }
        Anthropic | Model | Bedrock => json!({"role": "assistant", "content": parts}),
        Ui => {
            let parts = [vec![json!({"type": "step-start"})], parts].concat();
            json!({"id": "m", "role": "assistant", "parts": parts})
        }
        LangChain | Dumpd => {
            json!({"type": "ai", "data": {"content": content, "tool_calls": calls}})
        }
        Gemini | Adk => json!({"role": "model", "parts": parts}),
        Pydantic => json!({"kind": "response", "parts": parts}),
    }]
}

fn call(shape: Shape, id: char, next: Option<&Event>) -> Value {
    let input = json!({"city": "Paris"});
    let arguments = if id == 'c' { r#"{"city":"Pa"# } else { "{}" };
    let parsed = if id == 'c' {
        arguments.into()
    } else {
        input.clone()
    };
    match shape {
        Chat => {
            json!({"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}})
        }
        Ollama => json!({"function": {"name": id, "arguments": input}}),
        Responses => {
            json!({"type": "function_call", "call_id": id, "name": "f", "arguments": arguments})
        }
        AgentsJs => {
            json!({"type": "function_call", "callId": id, "name": "f", "arguments": arguments})
        }
        Interactions => json!({"type": "function_call", "id": id, "name": "f", "arguments": input}),
        Anthropic => json!({"type": "tool_use", "id": id, "name": "f", "input": parsed}),
        Bedrock => json!({"toolUse": {"toolUseId": id, "name": "f", "input": parsed}}),
        Ui => match next {
            Some(Event::Results(calls, output)) if calls.contains(id) => {
                json!({"type": "tool-f", "toolCallId": id, "state": "output-available", "input": input, "output": output})
            }
            _ => {
                json!({"type": "tool-f", "toolCallId": id, "state": "input-available", "input": input})
            }
        },
        Model => json!({"type": "tool-call", "toolCallId": id, "toolName": "f", "input": parsed}),
        LangChain | Dumpd => json!({"type": "tool_call", "id": id, "name": "f", "args": input}),
        Gemini => json!({"functionCall": {"name": id, "args": input}}),
        Adk => json!({"functionCall": {"id": id, "name": "f", "args": input}}),
        Pydantic => {
            json!({"part_kind": "tool-call", "tool_call_id": id, "tool_name": "f", "args": arguments})
        }
    }
}

fn results(shape: Shape, calls: &str, output: &str) -> Vec<Value> {
    let failed = output.is_empty();
    let status = if failed { "error" } else { "success" };
    let results = calls.chars().map(|id| match shape {
        Chat | Ui => json!({"role": "tool", "tool_call_id": id, "content": output}),
        Ollama => json!({"role": "tool", "tool_name": id, "content": output}),
        Responses => json!({"type": "function_call_output", "call_id": id, "output": output}),
        AgentsJs => json!({"type": "function_call_result", "callId": id, "name": "f", "output": output}),
        Interactions => json!({"type": "function_result", "call_id": id, "name": "f", "result": output}),
        Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}),
        Bedrock => json!({"toolResult": {"toolUseId": id, "content": [{"text": output}], "status": status}}),
        Model => json!({"type": "tool-result", "toolCallId": id, "toolName": "f", "output": {"type": "json", "value": output}}),
        LangChain | Dumpd => json!({"type": "tool", "data": {"content": output, "tool_call_id": id, "status": status}}),
        Gemini => json!({"functionResponse": {"name": id, "response": {"said": output}}}),
        Adk => json!({"functionResponse": {"id": id, "name": "f", "response": {"said": output}}}),
        Pydantic => json!({"part_kind": "tool-return", "tool_call_id": id, "tool_name": "f", "content": output}),
    });
    let results: Vec<Value> = results.collect();
    match shape {
        Ui => Vec::new(),
        Anthropic | Bedrock => vec![json!({"role": "user", "content": results})],
        Model => vec![json!({"role": "tool", "content": results})],
        Gemini | Adk => vec![json!({"role": "user", "parts": results})],
        Pydantic => vec![json!({"kind": "request", "parts": results})],
        _ => results,
    }
}
