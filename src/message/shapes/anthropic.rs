//! The blocks of Anthropic's Messages API. Mistral and Cohere borrow its `thinking`.

use crate::message::facts::{Class, Kind};
use crate::message::node::Node;
use crate::message::part::{self, BARE, NO_OUTPUT, Part};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct Anthropic;

impl Shape for Anthropic {
    fn block<'a>(&self, block: &Typed<'a>, message: &mut Message<'a>) -> Option<Part<'a>> {
        let call = || Part::object_call(block).with_id(block, &["id"]);
        Some(match &*block.kind {
            "tool_use" => {
                message.rules |= Rules::SPANS;
                call()
            }
            "server_tool_use" | "mcp_tool_use" => call().with(Traits::SERVER),
            "tool_result" => result(block, message),
            kind if kind.ends_with("_tool_result") && block.get(&["tool_use_id"]).is_some() => {
                Part::server_result(block, &["tool_use_id"])
            }
            "thinking" => {
                let text = block
                    .get(&["thinking"])
                    .map(|text| part::read_payload(text).text);
                Part::reasoning(text, block.get(&["signature"]).is_some())
            }
            "redacted_thinking" => Part::silent(Class::Thinking),
            "compaction" => {
                let summary = block.string(&["content"]);
                message.rules.set(Rules::COMPACTION, summary.is_some());
                Part::new(Class::Content, summary.unwrap_or_default())
            }
            _ => return None,
        })
    }

    /// A system message that only changes a setting has no content, and is not blank.
    fn after_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        if message.kind == Kind::System {
            let settings = fields.get(&["output_config"]).filter(|json| *json != "{}");
            message
                .parts
                .extend(settings.map(|_| Part::silent(Class::Content)));
        }
    }
}

fn result<'a>(block: &Node<'a>, message: &mut Message<'a>) -> Part<'a> {
    message.rules |= Rules::RESULTS_FIRST;
    let mut part = Part::result(block, &["tool_use_id"], Some(BARE));
    part.traits.set(Traits::LATE, block.is("status", "running"));
    let content = block.get(&["content"]).unwrap_or_default();
    let failed = block.is_true("is_error") || block.is("status", "failed");
    // An empty result is accepted, unless it is an error or holds an empty text block.
    if part.is_empty() && (failed || content.starts_with("[{")) {
        return part.mended(block, "content", NO_OUTPUT);
    }
    let marks = part.cache_marks.iter();
    message
        .parts
        .extend(marks.map(|mark| Part::silent(Class::CacheMark).at(mark)));
    part
}
