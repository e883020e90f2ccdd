//! Judges a prompt as a strict provider would. It shares no code with the rules that it checks.

use serde_json::Value;

use super::shapes::Shape::{self, *};

#[derive(Clone, Debug, PartialEq)]
pub enum Atom {
    System,
    User,
    Text,
    Reasoning,
    Call(String),
    Result(String),
    Empty,
}

pub fn atoms(shape: Shape, message: &Value) -> Vec<Atom> {
    let string = |value: &Value| value.as_str().unwrap().to_owned();
    let (role, fields) = match shape {
        LangChain => (&message["type"], &message["data"]),
        _ => (&message["role"], message),
    };
    let said = |text: &Value| match role.as_str().unwrap() {
        _ if text.as_str().unwrap().trim().is_empty() => Atom::Empty,
        "system" | "developer" => Atom::System,
        "user" | "human" => Atom::User,
        _ => Atom::Text,
    };
    let call_id = || {
        string(
            &message[if shape == AgentsJs {
                "callId"
            } else {
                "call_id"
            }],
        )
    };
    match message["type"].as_str() {
        Some("reasoning") => return vec![Atom::Reasoning],
        Some("function_call") => return vec![Atom::Call(call_id())],
        Some("function_call_output" | "function_call_result") => {
            return vec![Atom::Result(call_id())];
        }
        _ if fields["tool_call_id"].is_string() => {
            return vec![Atom::Result(string(&fields["tool_call_id"]))];
        }
        _ => {}
    }
    let mut atoms = Vec::from_iter(fields.get("reasoning_content").map(|_| Atom::Reasoning));
    let body = &fields[if matches!(shape, Ui | Gemini) {
        "parts"
    } else {
        "content"
    }];
    if body.as_str().is_some_and(|text| !text.is_empty()) {
        atoms.push(said(body));
    }
    for part in body.as_array().into_iter().flatten() {
        atoms.push(match part["type"].as_str() {
            Some("step-start") => continue,
            Some("thinking" | "reasoning") => Atom::Reasoning,
            Some("tool_use") => Atom::Call(string(&part["id"])),
            Some("tool_result") => Atom::Result(string(&part["tool_use_id"])),
            Some("tool-f") if part["state"] == "output-available" => Atom::Text,
            Some("tool-call" | "tool-f") => Atom::Call(string(&part["toolCallId"])),
            Some("tool-result") => Atom::Result(string(&part["toolCallId"])),
            None if part["thought"] == true => Atom::Reasoning,
            None if part["functionCall"].is_object() => {
                Atom::Call(string(&part["functionCall"]["name"]))
            }
            None if part["functionResponse"].is_object() => {
                Atom::Result(string(&part["functionResponse"]["name"]))
            }
            _ => said(&part["text"]),
        });
    }
    let calls = fields["tool_calls"].as_array();
    atoms.extend(
        calls
            .into_iter()
            .flatten()
            .map(|call| Atom::Call(string(&call["id"]))),
    );
    if atoms.is_empty() || (shape == Chat && calls.is_some_and(Vec::is_empty)) {
        atoms.push(Atom::Empty);
    }
    atoms
}

pub fn check(shape: Shape, messages: &[Value]) -> Result<(), String> {
    let one_reply_spans_messages = matches!(shape, Responses | AgentsJs);
    let (mut open, mut answering, mut last) = (Vec::new(), false, Atom::System);
    for (at, message) in messages.iter().enumerate() {
        let fail = |fault: &str| Err(format!("{fault} at {at} in {}", Value::from(messages)));
        for (index, atom) in atoms(shape, message).into_iter().enumerate() {
            let by_model = matches!(atom, Atom::Text | Atom::Reasoning | Atom::Call(_));
            let same_reply = index > 0 || (one_reply_spans_messages && by_model && !answering);
            match &atom {
                Atom::Empty => return fail("empty content"),
                _ if last == Atom::Reasoning && !by_model => return fail("stranded reasoning"),
                Atom::Result(id) => match open.iter().position(|call| call == id) {
                    Some(call) => drop(open.remove(call)),
                    None => return fail("an orphaned result"),
                },
                _ if !open.is_empty() && !same_reply => return fail("an unanswered call"),
                Atom::Call(id) => open.push(id.clone()),
                _ => {}
            }
            (answering, last) = (matches!(atom, Atom::Result(_)), atom);
        }
    }
    match last {
        Atom::Reasoning => Err(format!("reasoning ends {}", Value::from(messages))),
        _ => Ok(()),
    }
}

pub fn opens_on_user(shape: Shape, messages: &[Value]) -> bool {
    let mut all = messages.iter().flat_map(|message| atoms(shape, message));
    all.find(|atom| *atom != Atom::System) == Some(Atom::User)
}
