//! What Ollama's own API adds to a Chat Completions message.

use crate::message::node::{self, Node};
use crate::message::part::Part;
use crate::message::shape::{Message, Shape};

pub struct Ollama;

impl Shape for Ollama {
    fn before_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        let thinking = fields
            .get(&["thinking"])
            .filter(|text| text.starts_with('"') && text.len() > 2);
        message
            .parts
            .extend(thinking.map(|text| Part::reasoning(node::string(text), false).at(text)));
    }

    fn after_content<'a>(&self, fields: &Node<'a>, message: &mut Message<'a>) {
        let images = fields
            .get(&["images"])
            .and_then(node::elements)
            .unwrap_or_default();
        message
            .parts
            .extend(images.into_iter().map(|image| Part::image().at(image)));
    }
}
