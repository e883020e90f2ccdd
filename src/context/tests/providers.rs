//! What each provider refuses, beyond calls and results that do not pair.

use std::collections::HashSet;

use serde_json::Value;

use super::checker::{Atom, atoms, unwrapped};
use super::shapes::Shape::{self, *};

type Verdict = Result<(), String>;

pub fn check(shape: Shape, messages: &[Value]) -> Verdict {
    match shape {
        Chat | Pydantic => json_arguments(messages),
        Responses | AgentsJs => responses(messages),
        // These frameworks hand the messages on to Claude.
        Anthropic | LangChain | Dumpd | Model => claude(messages),
        Bedrock => bedrock(messages),
        Gemini | Adk => gemini(shape, messages),
        Interactions | Ui | Ollama => Ok(()),
    }
}

fn require(holds: bool, fault: &str) -> Verdict {
    holds.then_some(()).ok_or_else(|| fault.into())
}

/// Every object at any depth.
fn objects(values: &[Value]) -> Vec<&Value> {
    let (mut pending, mut found) = (Vec::from_iter(values), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(values) => pending.extend(values),
            Value::Object(members) => {
                found.push(value);
                pending.extend(members.values());
            }
            _ => {}
        }
    }
    found
}

fn json_arguments(messages: &[Value]) -> Verdict {
    let objects = objects(messages).into_iter();
    let mut arguments =
        objects.filter_map(|call| call["arguments"].as_str().or(call["args"].as_str()));
    require(
        arguments.all(|json| json.parse::<Value>().is_ok()),
        "arguments that are not JSON",
    )
}

fn responses(items: &[Value]) -> Verdict {
    json_arguments(items)?;
    let mut seen = HashSet::new();
    let mut ids = items.iter().filter_map(|item| item["id"].as_str());
    require(ids.all(|id| seen.insert(id)), "a duplicate item")?;
    let is_detached = |pair: &[Value]| pair[0]["type"] == "reasoning" && pair[1]["id"].is_null();
    require(
        !items.windows(2).any(is_detached),
        "reasoning without its item",
    )
}

fn claude(messages: &[Value]) -> Verdict {
    let objects = objects(messages);
    let is_mark =
        |block: &&&Value| block["cache_control"].is_object() || block["cachePoint"].is_object();
    require(
        objects.iter().filter(is_mark).count() <= 4,
        "more than four cache marks",
    )?;
    for block in objects {
        require(
            block.get("input").is_none_or(Value::is_object),
            "input that is no object",
        )?;
        let failed = block["is_error"] == true || block["status"] == "error";
        let text = block["content"]
            .as_str()
            .or(block["content"][0]["text"].as_str());
        require(
            !failed || text.is_some_and(|text| !text.is_empty()),
            "an empty error",
        )?;
    }
    Ok(())
}

fn bedrock(messages: &[Value]) -> Verdict {
    claude(messages)?;
    let repeats =
        |pair: &[Value]| pair[0]["role"] == pair[1]["role"] && pair[0]["role"] != "system";
    require(
        !messages.windows(2).any(repeats),
        "roles that do not alternate",
    )
}

fn gemini(shape: Shape, messages: &[Value]) -> Verdict {
    let has_results = |message| {
        atoms(shape, message)
            .iter()
            .any(|atom| matches!(atom, Atom::Result(_)))
    };
    let is_split = messages.windows(2).any(|pair| pair.iter().all(has_results));
    require(!is_split, "responses in two turns")?;
    for message in messages {
        let mut parts = unwrapped(shape, message).1["parts"]
            .as_array()
            .unwrap()
            .iter();
        let first_call = parts.find(|part| part["functionCall"].is_object());
        require(
            first_call.is_none_or(|call| call["thoughtSignature"].is_string()),
            "no signature",
        )?;
    }
    Ok(())
}
