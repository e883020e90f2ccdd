//! The blocks of Bedrock's Converse API, which Strands stores too. A key says what each is.

use crate::message::facts::Class;
use crate::message::node::Node;
use crate::message::part::{self, NO_OUTPUT, Part, Payload, TEXT_LIST};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct Bedrock;

impl Shape for Bedrock {
    fn block<'a>(&self, block: &Typed<'a>, message: &mut Message<'a>) -> Option<Part<'a>> {
        // Gemini's text looks the same, but lies in `parts`.
        if !block.kind.is_empty() || message.body?.0.key != "content" {
            return None;
        }
        let part = if let Some(call) = block.child(&["toolUse"]) {
            let mut part = Part::object_call(&call).with_id(&call, &["toolUseId"]);
            part.traits
                .set(Traits::SERVER, call.is("type", "server_tool_use"));
            part
        } else if let Some(returned) = block.child(&["toolResult"]) {
            message.rules |= Rules::RESULTS_FIRST;
            result(&returned)
        } else if let Some(reasoning) = block.child(&["reasoningContent"]) {
            let text = reasoning.child(&["reasoningText"]);
            let bound = text
                .as_ref()
                .is_none_or(|text| text.get(&["signature"]).is_some());
            Part::reasoning(text.and_then(|text| text.string(&["text"])), bound)
        } else if block.get(&["cachePoint"]).is_some() {
            Part::silent(Class::CacheMark)
        } else {
            content(block)?
        };
        message.rules |= Rules::ALTERNATES | Rules::CANNOT_OPEN;
        message.writes_text(TEXT_LIST);
        Some(part)
    }
}

fn content<'a>(block: &Node<'a>) -> Option<Part<'a>> {
    if let Some(text) = block.string(&["text"]) {
        return Some(Part::said(text));
    }
    if let Some(cited) = block.child(&["citationsContent"]) {
        let texts = cited
            .children(&["content"])
            .filter_map(|text| text.string(&["text"]));
        return Some(Part::said(String::from_iter(texts).into()));
    }
    if block.get(&["image"]).is_some() {
        return Some(Part::image());
    }
    match block.child(&["document", "video", "audio"]) {
        Some(file) => file.get(&["source"]).map(|_| Part::image()),
        None => block
            .get(&["json", "guardContent", "searchResult"])
            .map(Part::data),
    }
}

fn result<'a>(result: &Node<'a>) -> Part<'a> {
    let blocks = result.children(&["content"]);
    let blocks = blocks.map(|block| content(&block).unwrap_or_else(|| Part::data(block.json)));
    let part = Part {
        class: Class::Result,
        payload: result
            .get(&["content"])
            .map(|place| Payload::new(place, TEXT_LIST)),
        ..part::joined(blocks).with_id(result, &["toolUseId"])
    };
    match part.is_empty() && result.is("status", "error") {
        true => part.mended(
            result,
            "content",
            &[TEXT_LIST.0, NO_OUTPUT, TEXT_LIST.1].concat(),
        ),
        false => part,
    }
}
