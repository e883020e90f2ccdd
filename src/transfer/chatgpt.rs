//! One conversation of ChatGPT's `conversations.json`: a tree, of which the chat as it was last
//! shown is the path from the root to `current_node`.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::dates::Date;
use super::forms::Document;
use super::transcript::Transcript;
use crate::chats::input::NewEntry;
use crate::error::{Error, Result};
use crate::json::{self, Object};

#[derive(Deserialize)]
struct Conversation<'a> {
    create_time: Option<Date>,
    update_time: Option<Date>,
    current_node: Option<String>,
    #[serde(borrow)]
    mapping: HashMap<String, Node<'a>>,
}

#[derive(Deserialize)]
struct Node<'a> {
    parent: Option<String>,
    #[serde(borrow)]
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<String>,
    author: Author,
    create_time: Option<Date>,
    /// `all`, or the tool that is being called.
    recipient: Option<String>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Author {
    role: String,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
    text: Option<String>,
}

/// A part that is not plain text: a voice transcript, or a pointer to a file of the export.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    asset_pointer: Option<String>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    is_visually_hidden_from_conversation: Option<bool>,
    model_slug: Option<String>,
}

#[derive(Serialize)]
struct Said<'a> {
    role: &'a str,
    content: &'a str,
}

#[derive(Serialize)]
struct Meta {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<String>,
}

pub fn read(
    piece: &[u8],
    document: &mut Document<'_>,
    transcript: &mut Transcript<'_>,
) -> Result<()> {
    let conversation: Conversation = json::parse(piece)?;
    let in_milliseconds = |date: Date| Date::Iso {
        milliseconds: date.seconds(),
    };
    document.created_at = conversation.create_time.map(in_milliseconds);
    document.last_active_at = conversation.update_time.map(in_milliseconds);
    let mut date = conversation.create_time;
    for mut entry in conversation.branch()?.into_iter().filter_map(|message| {
        date = message.create_time.or(date);
        message.shown(date)
    }) {
        entry.id = transcript.usable_id(entry.id);
        transcript.push(entry, None)?;
    }
    Ok(())
}

impl<'a> Conversation<'a> {
    fn branch(mut self) -> Result<Vec<Message<'a>>> {
        let mut next = self.current_node.take().or_else(|| self.newest_leaf());
        let mut messages = Vec::new();
        while let Some(id) = next {
            // Taking each node out makes a loop end like a broken link.
            let node = self.mapping.remove(&id).ok_or_else(|| {
                Error::invalid("`mapping` has no path from `current_node` back to its root")
            })?;
            messages.extend(node.message);
            next = node.parent;
        }
        messages.reverse();
        Ok(messages)
    }

    fn newest_leaf(&self) -> Option<String> {
        let nodes = self.mapping.values();
        let parents: HashSet<_> = nodes.filter_map(|node| node.parent.as_ref()).collect();
        let time = |node: &Node<'_>| Some(node.message.as_ref()?.create_time?.seconds());
        let leaves = self.mapping.iter().filter(|(id, _)| !parents.contains(id));
        let newest = leaves.max_by_key(|&(id, node)| (time(node), id));
        newest.map(|(id, _)| id.clone())
    }
}

impl Message<'_> {
    /// What the user saw. ChatGPT's own tool traffic has no call ids, and no provider takes it.
    fn shown(self, date: Option<Date>) -> Option<NewEntry> {
        let metadata = self.metadata.unwrap_or_default();
        let role = &*self.author.role;
        if !matches!(role, "user" | "assistant" | "system")
            || metadata.is_visually_hidden_from_conversation == Some(true)
            || self.recipient.is_some_and(|recipient| recipient != "all")
        {
            return None;
        }
        let content = self.content?;
        let (mut texts, mut attachments) = (Vec::from_iter(content.text), Vec::new());
        for part in content.parts.unwrap_or_default() {
            if let Ok(text) = serde_json::from_str(part.get()) {
                texts.push(text);
            } else if let Ok(part) = serde_json::from_str::<Part>(part.get()) {
                texts.extend(part.text);
                attachments.extend(part.asset_pointer);
            }
        }
        texts.retain(|text| !text.trim().is_empty());
        let content = &match (texts.is_empty(), attachments.is_empty()) {
            (true, true) => return None,
            (true, false) => "[attachment]".into(),
            (false, _) => texts.join("\n"),
        };
        let model = metadata.model_slug;
        Some(NewEntry {
            id: self.id,
            message: Object::of(&Said { role, content }),
            meta: Some(Object::of(&Meta { model, attachments })),
            created_at: date.map(Date::seconds),
            ..NewEntry::default()
        })
    }
}
