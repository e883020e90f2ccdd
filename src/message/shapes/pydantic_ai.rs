//! Pydantic AI's requests and responses.

use crate::message::facts::{Class, Kind};
use crate::message::node::{self, Node};
use crate::message::part::{self, BARE, Part};
use crate::message::shape::{Message, Shape, Typed};

pub struct PydanticAi;

impl Shape for PydanticAi {
    fn message<'a>(&self, message: &Typed<'a>) -> Option<Message<'a>> {
        let role = match &*message.string(&["kind"])? {
            "request" => "user",
            "response" => "assistant",
            _ => return None,
        };
        message.get(&["parts"])?;
        let mut read = Message::with_role(message, role)?;
        read.writes_text((r#"[{"part_kind":"user-prompt","content":"#, "}]"));
        // A system prompt is read as data. Alone it makes a system message, and is what that says.
        let is_prompt = |part: Node| part.is("part_kind", "system-prompt");
        let is_unspoken = read.kind == Kind::User && !read.parts.iter().any(|part| part.spoken);
        if is_unspoken && !read.parts.is_empty() && message.children(&["parts"]).all(is_prompt) {
            read.kind = Kind::System;
            read.parts.iter_mut().for_each(|part| part.spoken = true);
        }
        Some(read)
    }

    fn block<'a>(&self, block: &Typed<'a>, _: &mut Message<'a>) -> Option<Part<'a>> {
        if !block.kind.is_empty() {
            return None;
        }
        let ids = ["tool_call_id"];
        let content = || block.get(&["content"]);
        Some(match &*block.string(&["part_kind"])? {
            "text" => Part::said(block.string(&["content"])?),
            "user-prompt" | "file" => prompt(content()?),
            "system-prompt" => Part {
                spoken: false,
                ..Part::said(block.string(&["content"])?)
            },
            "thinking" => {
                let by_claude = ["anthropic", "bedrock"]
                    .iter()
                    .any(|name| block.is("provider_name", name));
                let bound = by_claude && block.get(&["signature"]).is_some();
                Part::reasoning(block.string(&["content"]), bound)
            }
            "tool-call" => Part::json_call(block, "{}")
                .with_id(block, &ids)
                .with_signature(block, &["provider_details"]),
            "tool-return" => Part::result(block, &ids, Some(BARE)),
            "retry-prompt" if block.get(&["tool_name"]).is_some() => {
                Part::result(block, &ids, Some(BARE))
            }
            _ => Part::data(content().or(block.get(&["args"]))?),
        })
    }
}

/// A text, or a list of texts and files.
fn prompt(content: &str) -> Part<'_> {
    let items = node::elements(content).unwrap_or_else(|| vec![content]);
    let parts = items
        .into_iter()
        .map(|item| match (node::string(item), Node::read(item)) {
            (Some(text), _) => Part::said(text),
            (_, Some(mark)) if mark.is("kind", "cache-point") => Part::default(),
            (_, Some(file)) if file.get(&["data", "url", "file_id"]).is_some() => Part::image(),
            _ => Part::data(item),
        });
    let mut part = part::joined(parts);
    part.spoken = !part.text.trim_start().is_empty();
    if part.is_empty() {
        part.class = Class::Empty;
    }
    part
}
