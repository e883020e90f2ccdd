//! LangChain's messages, as `message_to_dict`, `model_dump`, `dumpd` and JavaScript's `toJSON`
//! write them, and its standard blocks.

use std::borrow::Cow;

use super::chat::{NO_ARGUMENTS, listed_call};
use crate::message::facts::{Class, Kind};
use crate::message::node::{self, Node};
use crate::message::part::{NO_OUTPUT, Part};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct LangChain;

impl Shape for LangChain {
    fn message<'a>(&self, wrapper: &Typed<'a>) -> Option<Message<'a>> {
        let (class, nested) = match &*wrapper.kind {
            "" => return None,
            "constructor" => (class_name(wrapper)?, wrapper.child(&["kwargs"])),
            _ if wrapper.get(&["role"]).is_some() => return None,
            _ => (wrapper.kind.clone(), wrapper.child(&["data"])),
        };
        let fields = nested.as_ref().unwrap_or(wrapper);
        let name = fields
            .string(&["role"])
            .unwrap_or(class)
            .to_ascii_lowercase();
        let role = match name.trim_end_matches("chunk").trim_end_matches("message") {
            "human" => "user",
            "ai" => "assistant",
            role => role,
        };
        let mut message = Message::with_role(fields, role)?;
        // LangChain arranges the messages for each provider by itself.
        message.rules &= Rules::COMPACTION;
        message.keeps_empty_lists = true;
        let is_empty_list = |part: &Part| part.class == Class::Empty && part.places == ["[]"];
        message.parts.retain(|part| !is_empty_list(part));
        match message.kind {
            Kind::Assistant => read_reply(fields, &mut message),
            // It becomes an error result with no content, which Claude refuses.
            Kind::Tool
                if fields.is("status", "error") && message.parts.iter().all(Part::is_empty) =>
            {
                let result = message.parts.pop()?;
                message
                    .parts
                    .push(result.mended(fields, "content", NO_OUTPUT));
            }
            _ => {}
        }
        Some(message)
    }

    fn block<'a>(&self, block: &Typed<'a>, message: &mut Message<'a>) -> Option<Part<'a>> {
        let optional = Traits::SERVER | Traits::OPTIONAL;
        Some(match &*block.kind {
            "tool_call" | "invalid_tool_call" => Part::call(block, &["id"]),
            "server_tool_call" => Part::call(block, &["id"]).with(optional),
            "server_tool_result" => Part::server_result(block, &["tool_call_id"]).with(optional),
            "reasoning" => {
                let extras = block.child(&["extras"]);
                let bound = extras
                    .as_ref()
                    .unwrap_or(block)
                    .get(&["signature"])
                    .is_some();
                Part::reasoning(block.string(&["reasoning"]), bound)
            }
            // From langchain-aws, for Python and for JavaScript.
            "reasoning_content" => {
                let inner = block.child(&["reasoning_content", "reasoningText"]);
                let inner = inner.as_ref().unwrap_or(block);
                let bound = inner.get(&["signature", "redacted_content", "redactedContent"]);
                Part::reasoning(inner.string(&["text"]), bound.is_some())
            }
            "non_standard" => {
                let inner = Typed::read(block.get(&["value"])?)?;
                (inner.kind != "non_standard").then(|| message.read_block(&inner))?
            }
            _ => return None,
        })
    }
}

/// The last name in the path of a serialised class.
fn class_name<'a>(wrapper: &Node<'a>) -> Option<Cow<'a, str>> {
    node::string(node::elements(wrapper.get(&["id"])?)?.pop()?)
}

/// One call can be in the content, in a list of LangChain's and in the provider's raw list.
fn read_reply<'a>(fields: &Node<'a>, message: &mut Message<'a>) {
    let raw = fields.child(&["additional_kwargs"]);
    let raw_calls = raw.iter().flat_map(|raw| raw.children(&["tool_calls"]));
    message.add_calls(raw_calls.map(|call| listed_call(&call)));
    let invalid = fields.children(&["invalid_tool_calls"]).map(|call| {
        Part::json_call(&call, NO_ARGUMENTS)
            .with_id(&call, &["id"])
            .at(call.json)
    });
    message.add_calls(invalid);
    if !message.parts.iter().any(|part| part.class == Class::Call) {
        let legacy = raw.and_then(|raw| raw.child(&["function_call"]));
        message
            .parts
            .extend(legacy.map(|call| Part::call(&call, &[]).at(call.json)));
    }
    // Gemini's reasoning is signed too, but is not bound to what came before it.
    let metadata = fields.child(&["response_metadata"]);
    if metadata.is_some_and(|metadata| metadata.is("model_provider", "google_genai")) {
        let signed = message
            .parts
            .iter_mut()
            .filter(|part| part.class == Class::Thinking);
        signed.for_each(|part| part.class = Class::Reasoning);
    }
}
