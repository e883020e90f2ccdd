//! The contents of Gemini's `generateContent`, in camel case or in snake case.

use crate::message::node::Node;
use crate::message::part::{self, Part};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct Gemini;

impl Shape for Gemini {
    /// A content with no role is the user's.
    fn message<'a>(&self, message: &Typed<'a>) -> Option<Message<'a>> {
        message
            .get(&["parts"])
            .filter(|_| message.get(&["role", "type"]).is_none())?;
        Message::with_role(message, "user")
    }

    fn block<'a>(&self, block: &Typed<'a>, message: &mut Message<'a>) -> Option<Part<'a>> {
        if !block.kind.is_empty() {
            return None;
        }
        if let Some(call) = block.child(&["functionCall", "function_call"]) {
            let mut part = Part::call(&call, &["id"])
                .with_signature(block, &["thoughtSignature", "thought_signature"]);
            part.traits
                .set(Traits::STANDS_ALONE, part.signature.is_some());
            return Some(part);
        }
        if let Some(response) = block.child(&["functionResponse", "function_response"]) {
            message.rules |= Rules::RESULTS_TOGETHER;
            return Some(result(&response));
        }
        if block.is_true("thought") {
            return Some(Part::reasoning(block.string(&["text"]), false));
        }
        // Gemini runs these itself. The signature beside them is not read.
        let built_in = block.get(&[
            "toolCall",
            "tool_call",
            "toolResponse",
            "tool_response",
            "executableCode",
            "executable_code",
            "codeExecutionResult",
            "code_execution_result",
        ]);
        built_in.map(Part::data)
    }
}

fn result<'a>(response: &Node<'a>) -> Part<'a> {
    let mut part = Part::result(response, &["id"], Some((r#"{"output":"#, "}")));
    let files = response
        .children(&["parts"])
        .filter_map(|file| part::read_content(&file, ""));
    part.attachment_tokens += part::joined(files).attachment_tokens;
    if let Some(payload) = &mut part.payload {
        payload.attachments = response.get(&["parts"]);
    }
    part.with(Traits::UPDATES)
}
