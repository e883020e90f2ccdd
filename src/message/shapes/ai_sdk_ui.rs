//! The AI SDK's UI messages, in which one part holds a call and, once it has one, its result.

use crate::message::facts::Class;
use crate::message::node::Node;
use crate::message::part::{BARE, Part, TYPED_TEXT_LIST};
use crate::message::shape::{Message, Shape, Typed};

/// Parts of model messages, unless they have a state.
const MODEL_PARTS: [&str; 4] = ["call", "result", "approval-request", "approval-response"];

pub struct AiSdkUi;

impl Shape for AiSdkUi {
    fn block<'a>(&self, block: &Typed<'a>, message: &mut Message<'a>) -> Option<Part<'a>> {
        let name = match &*block.kind {
            "step-start" => return Some(Part::silent(Class::Marker)),
            "text" if message.body.is_some_and(|(field, _)| field.key == "parts") => {
                message.writes_text(TYPED_TEXT_LIST);
                return None;
            }
            "dynamic-tool" => "",
            kind => kind.strip_prefix("tool-")?,
        };
        if MODEL_PARTS.contains(&name) && block.get(&["state"]).is_none() {
            return None;
        }
        // Version 4 and Mastra nest it.
        let nested = block.child(&["toolInvocation"]);
        Some(tool(nested.as_ref().unwrap_or(block), name, message))
    }

    /// Version 4 lists the calls beside the content too, or only there.
    fn after_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        let Some((body, _)) = message.body else {
            return;
        };
        if fields.get(&["parts"]) == Some("[]")
            && body.key == "parts"
            && fields.get(&["id"]).is_some()
        {
            message.writes_text(TYPED_TEXT_LIST);
        }
        let mut open = Vec::new();
        for call in fields.children(&["toolInvocations"]) {
            if !is_answered(&call) {
                open.push(tool(&call, "", message).at(call.json));
            } else if body.key != "parts" {
                let part = tool(&call, "", message);
                message.parts.push(part);
            }
        }
        if !open.is_empty() {
            message.add_calls(open.into_iter());
        }
    }
}

fn is_answered(call: &Node) -> bool {
    let state = call.string(&["state"]).unwrap_or_default();
    state.starts_with("output-") || state == "result"
}

fn tool<'a>(block: &Node<'a>, name: &str, message: &mut Message<'a>) -> Part<'a> {
    let mut call = Part::call(block, &["toolCallId"]);
    call.tool.get_or_insert_with(|| name.to_owned().into());
    if !is_answered(block) {
        return call;
    }
    message.parts.push(Part {
        class: Class::Output,
        ..Part::result(block, &[], Some(BARE))
    });
    Part {
        tool: call.tool,
        ..Part::new(Class::Content, call.text)
    }
}
