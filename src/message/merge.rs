//! Joins messages of one role into one.

use indexmap::IndexMap;

use super::node::{self, Node};

/// The members that hold what a message says, or wrap those that do. Any other member keeps the
/// value of the first message that has it.
const JOINED: [&str; 11] = [
    "content",
    "parts",
    "tool_calls",
    "toolCalls",
    "invalid_tool_calls",
    "reasoning_content",
    "thinking",
    "thinking_blocks",
    "data",
    "kwargs",
    "additional_kwargs",
];

pub fn merge(values: &[&str]) -> String {
    let is_empty = |json: &str| matches!(json, "null" | "[]" | r#""""#);
    let said: Vec<&str> = values
        .iter()
        .copied()
        .filter(|json| !is_empty(json))
        .collect();
    let all_start_with = |start| said.iter().all(|json| json.starts_with(start));
    match said[..] {
        [] => values.first().copied().unwrap_or("null").into(),
        [only] => only.into(),
        _ if all_start_with('{') => merge_objects(&said),
        _ if all_start_with('"') => format!(
            r#""{}""#,
            Vec::from_iter(said.iter().map(|json| inside(json))).join(r"\n\n")
        ),
        _ => {
            let blocks = said.iter().map(|&json| match json.as_bytes()[0] {
                b'[' => inside(json).into(),
                b'"' => format!(r#"{{"type":"text","text":{json}}}"#),
                _ => json.into(),
            });
            format!("[{}]", blocks.collect::<Vec<String>>().join(","))
        }
    }
}

fn merge_objects(objects: &[&str]) -> String {
    let objects: Vec<Node> = objects.iter().copied().filter_map(Node::read).collect();
    let mut members: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (key, value) in objects.iter().flat_map(|object| &object.members) {
        members.entry(key).or_default().push(value.get());
    }
    node::object(
        members
            .into_iter()
            .map(|(key, values)| match JOINED.contains(&key) {
                true => (key, merge(&values)),
                false => (key, values[0].into()),
            }),
    )
}

/// A string without its quotes, or a list without its brackets.
fn inside(json: &str) -> &str {
    &json[1..json.len() - 1]
}
