//! The items of OpenAI's Responses API, and of its Agents SDK for Python and for JavaScript.

use super::chat::NO_ARGUMENTS;
use crate::message::facts::{Class, Kind};
use crate::message::node::Node;
use crate::message::part::{self, BARE, Part, Payload};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

const CALL_IDS: [&str; 4] = ["call_id", "callId", "approval_request_id", "id"];
/// The Agents SDKs give these to every item that another API made, and never send them.
const FAKE_IDS: [&str; 2] = ["__fake_id__", "FAKE_ID"];

pub struct Responses;

impl Shape for Responses {
    fn message<'a>(&self, item: &Typed<'a>) -> Option<Message<'a>> {
        let mut message = match &*item.kind {
            "" => return None,
            // Anthropic's answer has this type too.
            "message" if item.get(&["model"]).is_none() => {
                Message::with_role(item, &item.string(&["role"])?)?
            }
            "additional_tools"
            | "configuration_update"
            | "reasoning_deadline"
            | "current_time_reminder"
            | "compaction_trigger" => {
                Message::new(Kind::System, vec![Part::data(item.json)]).with(Rules::ASIDE)
            }
            "compaction" => {
                Message::new(Kind::Assistant, vec![Part::default()]).with(Rules::COMPACTION)
            }
            _ => Message::of_item(action(item)?),
        };
        message.parts.extend(own_id(item, &message));
        Some(message.with(Rules::ITEM | Rules::SPANS))
    }

    /// LangChain keeps items as blocks.
    fn block<'a>(&self, block: &Typed<'a>, _: &mut Message<'a>) -> Option<Part<'a>> {
        let is_item = block.kind == "function_call"
            || (block.kind == "reasoning" && block.get(&["summary"]).is_some());
        is_item.then(|| action(block))?
    }
}

fn action<'a>(item: &Typed<'a>) -> Option<Part<'a>> {
    let kind = &*item.kind;
    let is_paired = item.get(&CALL_IDS[..2]).is_some();
    let is_result = kind.ends_with("_call_output")
        || kind.ends_with("_call_result")
        || (kind == "tool_search_output" && is_paired);
    let is_call = kind.ends_with("_call") && is_paired;
    let on_server = item.is("execution", "server");
    let mut part = match kind {
        "reasoning" => reasoning(item),
        "program" => Part::call(item, &CALL_IDS).with(Traits::SERVER),
        "program_output" => Part::server_result(item, &CALL_IDS),
        _ if is_call && on_server => {
            Part::call(item, &CALL_IDS).with(Traits::SERVER | Traits::OPTIONAL)
        }
        _ if is_result && on_server => {
            with_tools(Part::server_result(item, &CALL_IDS), item).with(Traits::OPTIONAL)
        }
        "function_call" => Part::json_call(item, NO_ARGUMENTS).with_id(item, &CALL_IDS),
        "shell_call_output" => shell_output(item),
        "mcp_approval_request" => Part::call(item, &CALL_IDS),
        _ if is_call => Part::call(item, &CALL_IDS),
        _ if is_result || kind == "mcp_approval_response" => {
            let takes_text = kind.starts_with("function_")
                || kind.starts_with("custom_")
                || item
                    .get(&["output"])
                    .is_some_and(|output| output.starts_with('"'));
            with_tools(
                Part::result(item, &CALL_IDS, takes_text.then_some(BARE)),
                item,
            )
        }
        "image_generation_call" => Part::image(),
        // The provider runs these itself, and the item holds their outcome.
        "mcp_list_tools" | "tool_search_output" | "item_reference" => Part::data(item.json),
        _ if kind.ends_with("_call") => Part::data(item.json),
        _ => return None,
    };
    part.traits
        .set(Traits::LATE, is_call && item.is_true("async"));
    Some(part)
}

fn reasoning<'a>(item: &Node<'a>) -> Part<'a> {
    let lists = ["summary", "content"].map(|list| item.get(&[list]));
    let texts = lists
        .into_iter()
        .flatten()
        .map(|list| part::read_payload(list).text);
    // The Agents SDK keeps Claude's thinking in such an item, and notes the model.
    let model = item
        .child(&["provider_data"])
        .and_then(|data| data.string(&["model"]));
    Part::reasoning(
        Some(String::from_iter(texts).into()),
        model.is_some_and(|model| model.contains("claude")),
    )
}

/// The result of a search for tools is their definitions.
fn with_tools<'a>(mut result: Part<'a>, item: &Node<'a>) -> Part<'a> {
    if let Some(tools) = item.get(&["tools"]) {
        result.text = Part::data(tools).text;
    }
    result
}

/// Clipped, the commands' outputs become one, which ends as the last of them did.
fn shell_output<'a>(item: &Node<'a>) -> Part<'a> {
    let outputs: Vec<Node> = item.children(&["output"]).collect();
    let Some(outcome) = outputs.last().and_then(|last| last.get(&["outcome"])) else {
        return Part::result(item, &CALL_IDS, None);
    };
    let streams = outputs
        .iter()
        .flat_map(|output| ["stdout", "stderr"].map(|key| output.get(&[key])));
    Part {
        class: Class::Result,
        payload: item.get(&["output"]).map(|place| Payload {
            after: format!(r#","stderr":"","outcome":{outcome}}}]"#).into(),
            ..Payload::new(place, (r#"[{"stdout":"#, ""))
        }),
        ..part::joined(streams.flatten().map(Part::data)).with_id(item, &CALL_IDS)
    }
}

/// The item's id, where a repeat of it can be mended without parting a call from its result.
fn own_id<'a>(item: &Typed<'a>, message: &Message) -> Option<Part<'a>> {
    let id = item
        .string(&["id"])
        .filter(|id| !FAKE_IDS.contains(&&**id))?;
    let is_paired = |part: &Part| matches!(part.class, Class::Call | Class::Result | Class::Output);
    let is_optional = item.kind == "message"
        || (item.get(&CALL_IDS[..2]).is_some()
            && ["function_", "custom_", "shell_", "apply_patch_"]
                .iter()
                .any(|kind| item.kind.starts_with(kind)));
    let traits = match is_optional {
        true => Traits::empty(),
        false if message.parts.iter().any(is_paired) => return None,
        false => Traits::REQUIRED,
    };
    Some(Part {
        id: Some(id),
        ..Part::silent(Class::ItemId)
            .with(traits)
            .at(item.get(&["id"])?)
    })
}
