//! Takes parts out of a message, or changes them, and leaves the rest as it was written.

use std::cmp::Reverse;

use super::node::{self, Node};
use super::part::{Field, Payload, read_payload};
use super::shape::Message;
use super::tokens::{count_tokens, first_tokens};
use crate::json;

/// What a blank user message says where it cannot be left out.
const FILLER: &str = r#""(empty message)""#;
pub const FILLER_TOKENS: u32 = 4;

pub(super) const CLIP_MARK: &str = "\n[… clipped]";
/// What the mark and the JSON around it count at most, and so the least that a result can be clipped to.
pub const CLIP_MARK_TOKENS: u32 = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Remove,
    /// To this many tokens, the mark included.
    Clip(u32),
    /// Replaces what is [`super::Traits::FLAWED`].
    Mend,
    /// Gives a call or a result another id, made from its own and this number.
    Rename(u32),
    Sign(Signature),
}

/// The member of a call that holds Gemini's signature.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    key: &'static str,
    json: String,
}

/// What becomes of a value of the message.
enum Edit {
    Remove,
    Replace(String),
    /// Sets a member of an object.
    Set(&'static str, String),
}

type Swap<'a> = (&'a str, Edit);

pub fn signature(message: &str, part: usize) -> Option<Signature> {
    let (key, json) = Message::read(message).parts.get(part)?.signature?;
    let json = json.into();
    Some(Signature { key, json })
}

/// `message` with `changes` made. Each names a part by its index in [`super::Facts::parts`].
pub fn rewrite(message: &str, changes: impl Iterator<Item = (usize, Change)>) -> String {
    let read = Message::read(message);
    let mut swaps: Vec<Swap> = Vec::new();
    for (part, change) in changes.filter_map(|(at, change)| Some((read.parts.get(at)?, change))) {
        match change {
            Change::Remove => swaps.extend(part.places.iter().map(|&place| (place, Edit::Remove))),
            Change::Clip(tokens) => {
                if let Some(payload) = &part.payload {
                    let text = clipped(&part.text, payload, tokens);
                    swaps.push((payload.place, Edit::Replace(text)));
                    swaps.extend(payload.attachments.map(|place| (place, Edit::Remove)));
                }
            }
            Change::Mend => swaps.extend(part.mend.clone().map(|(field, json)| set(field, json))),
            Change::Rename(number) => {
                let id = renamed(part.id.as_deref().unwrap_or_default(), number);
                swaps.extend(part.id_fields.iter().map(|&field| set(field, id.clone())));
            }
            Change::Sign(Signature { key, json }) => {
                swaps.extend(
                    part.places
                        .first()
                        .map(|&call| (call, Edit::Set(key, json))),
                );
            }
        }
    }
    swaps.sort_by_key(|(place, _)| (place.as_ptr(), Reverse(place.len())));
    swapped(message, &swaps, read.keeps_empty_lists).unwrap_or_else(|| message.into())
}

/// A blank message with a few words in it.
pub fn filled(message: &str) -> String {
    let body = Message::read(message).body;
    let swap = body.map(|(field, (before, after))| set(field, [before, FILLER, after].concat()));
    swapped(message, swap.as_slice(), true).unwrap_or_else(|| message.into())
}

fn set(Field { object, key }: Field<'_>, json: String) -> Swap<'_> {
    (object, Edit::Set(key, json))
}

/// Nine letters and digits, which is all that Mistral takes, and is valid everywhere else.
fn renamed(id: &str, number: u32) -> String {
    let hash = blake3::hash(format!("{number} {id}").as_bytes());
    format!(r#""{}""#, &hash.to_hex()[..9])
}

fn clipped(text: &str, Payload { before, after, .. }: &Payload, limit: u32) -> String {
    let mut kept = limit.saturating_sub(CLIP_MARK_TOKENS);
    loop {
        let text = json::to_raw(&[first_tokens(text, kept), CLIP_MARK].concat());
        let payload = [*before, text.get(), after].concat();
        // Where the model reads the payload as JSON, its escapes count too.
        let tokens = count_tokens(&read_payload(&payload).text);
        if tokens <= limit || kept == 0 {
            return payload;
        }
        kept = (u64::from(kept) * u64::from(limit) / u64::from(tokens)) as u32;
    }
}

/// `value` with the swaps that lie in it made, or `None` if it is itself removed.
fn swapped(value: &str, swaps: &[Swap], keeps_empty_lists: bool) -> Option<String> {
    let span = value.as_bytes().as_ptr_range();
    let before = |end| swaps.partition_point(|(place, _)| place.as_ptr() < end);
    let swaps = &swaps[before(span.start)..before(span.end)];
    if swaps.is_empty() {
        return Some(value.into());
    }
    let mut set = Vec::new();
    for (_, edit) in swaps
        .iter()
        .take_while(|(place, _)| place.len() == value.len())
    {
        match edit {
            Edit::Remove => return None,
            Edit::Replace(json) => return Some(json.clone()),
            Edit::Set(key, json) => set.push((*key, json)),
        }
    }
    let within = |value| swapped(value, swaps, keeps_empty_lists);
    let Some(object) = Node::read(value) else {
        let kept: Vec<_> = node::elements(value)?
            .into_iter()
            .filter_map(within)
            .collect();
        return Some(format!("[{}]", kept.join(",")));
    };
    let members = object.members.iter().filter_map(|(key, member)| {
        let kept = within(member.get());
        // Chat Completions refuses an empty list in either place.
        let emptied = !keeps_empty_lists && kept.as_deref() == Some("[]");
        let kept = match &**key {
            "tool_calls" if emptied => return None,
            "content" if emptied => "null".into(),
            "content" => kept.unwrap_or_else(|| r#""""#.into()),
            _ => kept?,
        };
        Some((&**key, kept))
    });
    let set = set.into_iter().map(|(key, json)| (key, json.clone()));
    Some(node::object(members.chain(set)))
}
