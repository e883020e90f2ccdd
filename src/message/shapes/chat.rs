//! Chat Completions, with what LiteLLM, OpenRouter, DeepSeek and Mistral add to it.

use crate::message::facts::{Class, Kind};
use crate::message::node::{self, Node};
use crate::message::part::Part;
use crate::message::shape::{Message, Shape};

/// Arguments are JSON inside a string.
pub const NO_ARGUMENTS: &str = r#""{}""#;

pub struct Chat;

impl Shape for Chat {
    fn before_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        let name = fields.string(&["name"]);
        message
            .parts
            .extend(name.map(|name| Part::new(Class::Marker, name)));
        if message.kind == Kind::Assistant {
            message.parts.extend(reasoning(fields));
        }
    }

    fn after_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        if message.kind != Kind::Assistant {
            return;
        }
        let refusal = fields.string(&["refusal"]).filter(|text| !text.is_empty());
        message.parts.extend(refusal.map(Part::said));
        message
            .parts
            .extend(fields.get(&["audio"]).map(|_| Part::image()));
        if let Some(call) = fields.child(&["function_call"]) {
            message
                .parts
                .push(Part::json_call(&call, NO_ARGUMENTS).at(call.json));
        }
        let lists = ["tool_calls", "toolCalls"];
        match fields.get(&lists) {
            Some(list @ "[]") => message.parts.push(Part::silent(Class::Empty).at(list)),
            Some(_) => message.add_calls(fields.children(&lists).map(|call| listed_call(&call))),
            None => {}
        }
    }
}

pub fn listed_call<'a>(call: &Node<'a>) -> Part<'a> {
    let part = match call.child(&["function"]) {
        Some(function) => Part::json_call(&function, NO_ARGUMENTS).with_id(call, &["id"]),
        None => Part::call(call, &["id"]),
    };
    part.with_signature(call, &["extra_content", "provider_specific_fields"])
        .at(call.json)
}

/// Gateways give Claude's signed blocks beside a copy of their text. All of it is one part.
fn reasoning<'a>(fields: &Node<'a>) -> Option<Part<'a>> {
    let text = fields
        .get(&["reasoning_content", "reasoning"])
        .filter(|text| *text != r#""""#);
    let specific = fields.child(&["provider_specific_fields"]);
    let is_claudes = |detail: Node| {
        detail
            .string(&["format"])
            .is_some_and(|f| f.starts_with("anthropic"))
    };
    let has_details = fields.children(&["reasoning_details"]).any(is_claudes);
    let signed = [
        fields.get(&["thinking_blocks"]),
        specific.and_then(|specific| specific.get(&["thinking_blocks"])),
        fields.get(&["reasoning_details"]).filter(|_| has_details),
    ];
    let signed = signed.into_iter().flatten().filter(|list| *list != "[]");
    let in_blocks = || {
        let blocks = fields.children(&["thinking_blocks", "reasoning_details"]);
        let texts = blocks.filter_map(|block| block.string(&["thinking", "text"]));
        Some(String::from_iter(texts).into())
    };
    let places: Vec<&str> = signed.clone().chain(text).collect();
    (!places.is_empty()).then(|| Part {
        places,
        ..Part::reasoning(
            text.map(node::as_read).or_else(in_blocks),
            signed.count() > 0,
        )
    })
}
