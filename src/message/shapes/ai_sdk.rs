//! The parts of the AI SDK's model messages.

use crate::message::facts::Class;
use crate::message::node::Node;
use crate::message::part::{NO_OUTPUT, Part};
use crate::message::rules::Traits;
use crate::message::shape::{Message, Shape, Typed};

const TEXT: &str = r#"{"type":"text","value":"#;
const ERROR: &str = r#"{"type":"error-text","value":"#;

pub struct AiSdk;

impl Shape for AiSdk {
    fn block<'a>(&self, block: &Typed<'a>, _: &mut Message<'a>) -> Option<Part<'a>> {
        Some(match &*block.kind {
            "tool-call" if block.is_true("providerExecuted") => {
                Part::call(block, &["toolCallId"]).with(Traits::SERVER | Traits::OPTIONAL)
            }
            "tool-call" => Part::json_call(block, "{}")
                .with_id(block, &["toolCallId", "id"])
                .with_signature(block, &["providerOptions"]),
            "tool-result" => result(block),
            "tool-approval-request" | "tool-approval-response" => Part::silent(Class::Approval),
            "redacted-reasoning" => Part::silent(Class::Thinking),
            "reasoning" if block.get(&["text"]).is_some() => {
                let options = block.child(&["providerOptions", "providerMetadata"]);
                let claudes = options.and_then(|options| options.get(&["anthropic", "bedrock"]));
                let bound = claudes.or(block.get(&["signature"])).is_some();
                Part::reasoning(block.string(&["text"]), bound)
            }
            _ => return None,
        })
    }
}

fn result<'a>(block: &Node<'a>) -> Part<'a> {
    let kind = block
        .child(&["output"])
        .and_then(|output| output.string(&["type"]));
    let failed = kind.is_some_and(|kind| kind.starts_with("error"));
    let opening = if failed { ERROR } else { TEXT };
    let part = Part::result(block, &["toolCallId"], Some((opening, "}")));
    match failed && part.is_empty() {
        true => part.mended(block, "output", &[ERROR, NO_OUTPUT, "}"].concat()),
        false => part,
    }
}
