//! Judges a prompt as a strict provider would. It shares no code with the rules that it checks.

use serde_json::Value;

use super::providers;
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

/// The message's role in Chat Completions' words, and the object that holds its content.
pub fn unwrapped(shape: Shape, message: &Value) -> (&str, &Value) {
    let (role, fields) = match shape {
        LangChain => (&message["type"], &message["data"]),
        Dumpd => (&message["id"][2], &message["kwargs"]),
        Adk => (&message["content"]["role"], &message["content"]),
        Interactions => (&message["type"], message),
        Pydantic if message["parts"][0]["part_kind"] == "system-prompt" => {
            return ("system", message);
        }
        Pydantic => (&message["kind"], message),
        _ => (&message["role"], message),
    };
    let role = match role.as_str().unwrap_or_default() {
        "system" | "developer" | "SystemMessage" | "system_input" => "system",
        "user" | "human" | "HumanMessage" | "user_input" | "request" => "user",
        "tool" | "ToolMessage" => "tool",
        _ => "assistant",
    };
    (role, fields)
}

pub fn atoms(shape: Shape, message: &Value) -> Vec<Atom> {
    let (role, fields) = unwrapped(shape, message);
    let said = |text: &Value| match role {
        _ if text.as_str().unwrap().trim().is_empty() => Atom::Empty,
        "system" => Atom::System,
        "user" => Atom::User,
        _ => Atom::Text,
    };
    if let Some(item) = action(message) {
        return vec![item];
    }
    if role == "tool" && shape != Model {
        return vec![Atom::Result(key(fields))];
    }
    let reasoning = fields.get("reasoning_content").or(fields.get("thinking"));
    let mut atoms = Vec::from_iter(reasoning.map(|_| Atom::Reasoning));
    let body = fields.get("parts").unwrap_or(&fields["content"]);
    if body.as_str().is_some_and(|text| !text.is_empty()) {
        atoms.push(said(body));
    }
    for part in body.as_array().into_iter().flatten() {
        match part["type"].as_str() {
            Some("step-start") => {}
            None if part["cachePoint"].is_object() => {}
            Some("tool-f") if part["state"] == "output-available" => atoms.push(Atom::Text),
            _ => atoms.push(
                action(part).unwrap_or_else(|| said(part.get("text").unwrap_or(&part["content"]))),
            ),
        }
    }
    let calls = fields["tool_calls"].as_array();
    atoms.extend(calls.into_iter().flatten().map(|call| match shape {
        Ollama => Atom::Call(key(&call["function"])),
        _ => Atom::Call(key(call)),
    }));
    if atoms.is_empty() || (shape == Chat && calls.is_some_and(Vec::is_empty)) {
        atoms.push(Atom::Empty);
    }
    atoms
}

/// Reasoning, a call or a result, as an item or as a part.
fn action(value: &Value) -> Option<Atom> {
    let kind = value["type"].as_str().or(value["part_kind"].as_str());
    let under = |keys: [&str; 2]| keys.iter().find_map(|name| value.get(name)).map(key);
    match kind {
        Some("thinking" | "reasoning" | "thought") => Some(Atom::Reasoning),
        Some("function_call" | "tool_use" | "tool-call" | "tool-f") => Some(Atom::Call(key(value))),
        Some(
            "function_call_output"
            | "function_call_result"
            | "function_result"
            | "tool_result"
            | "tool-result"
            | "tool-return",
        ) => Some(Atom::Result(key(value))),
        None if value["thought"] == true || value["reasoningContent"].is_object() => {
            Some(Atom::Reasoning)
        }
        _ => (under(["functionCall", "toolUse"]).map(Atom::Call)).or(under([
            "functionResponse",
            "toolResult",
        ])
        .map(Atom::Result)),
    }
}

/// What pairs a call with its result: an id or, without one, the tool's name.
fn key(value: &Value) -> String {
    let names = "call_id callId tool_call_id toolCallId tool_use_id toolUseId id tool_name name";
    let found = names.split(' ').find_map(|name| value[name].as_str());
    found.unwrap().to_owned()
}

pub fn check(shape: Shape, messages: &[Value]) -> Result<(), String> {
    let verdict = check_pairs(shape, messages).and_then(|()| providers::check(shape, messages));
    verdict.map_err(|fault| format!("{fault} for {shape:?} in {}", Value::from(messages)))
}

/// What every provider asks: each reply's calls are answered before anything else is said.
fn check_pairs(shape: Shape, messages: &[Value]) -> Result<(), String> {
    let one_reply_spans_messages = matches!(shape, Responses | AgentsJs | Interactions | Anthropic);
    let has_ids = !matches!(shape, Gemini | Ollama | Ui);
    let (mut open, mut answering, mut last) = (Vec::new(), false, Atom::System);
    let mut repeated = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let fail = |fault: &str| Err(format!("{fault} at {at}"));
        let atoms = atoms(shape, message);
        let is_call = |atom: &Atom| matches!(atom, Atom::Call(_));
        let spans = one_reply_spans_messages
            || (matches!(shape, Gemini | Adk) && atoms.iter().any(is_call));
        for (index, atom) in atoms.into_iter().enumerate() {
            let by_model = matches!(atom, Atom::Text | Atom::Reasoning | Atom::Call(_));
            let same_reply = by_model && (index > 0 || (spans && !answering));
            match &atom {
                Atom::Empty => return fail("empty content"),
                _ if last == Atom::Reasoning && !by_model => return fail("stranded reasoning"),
                Atom::Result(id) => match open.iter().position(|call| call == id) {
                    Some(call) => drop(open.remove(call)),
                    None => return fail("an orphaned result"),
                },
                _ if !open.is_empty() && !same_reply => return fail("an unanswered call"),
                Atom::Call(id) => {
                    repeated.extend((has_ids && open.contains(id)).then(|| id.clone()));
                    open.push(id.clone());
                }
                _ => {}
            }
            (answering, last) = (matches!(atom, Atom::Result(_)), atom);
        }
    }
    // The app has yet to answer a call that is still running, by the id that it knows.
    if repeated.iter().any(|id| !open.contains(id)) {
        return Err("a repeated call id".into());
    }
    match last {
        Atom::Reasoning => Err("reasoning at the end".into()),
        _ => Ok(()),
    }
}

pub fn opens_on_user(shape: Shape, messages: &[Value]) -> bool {
    let mut all = messages.iter().flat_map(|message| atoms(shape, message));
    all.find(|atom| *atom != Atom::System) == Some(Atom::User)
}
