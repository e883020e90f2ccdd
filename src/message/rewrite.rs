//! Takes parts out of a message, or shortens them, and leaves the rest as it was written.

use super::node::{self, Node};
use super::part::{Wrapping, read_payload};
use super::shape::{Family, Message};
use super::tokens::{count_tokens, first_tokens};
use crate::json;

pub(super) const CLIP_MARK: &str = "\n[… clipped]";
/// What the mark and the JSON around it count at most, and so the least that a result can be clipped to.
pub const CLIP_MARK_TOKENS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Remove,
    /// To this many tokens, the mark included.
    Clip(u32),
}

/// A value of the message, and what takes its place, if anything.
type Swap<'a> = (&'a str, Option<String>);

/// Appends `message` with `changes` made. Each names a part by its index in [`super::Facts::parts`].
pub fn rewrite(message: &str, changes: impl Iterator<Item = (usize, Change)>, out: &mut Vec<u8>) {
    let Message { parts, family, .. } = Message::read(message);
    let mut swaps: Vec<Swap> = Vec::new();
    for (part, change) in changes.filter_map(|(at, change)| Some((parts.get(at)?, change))) {
        match change {
            Change::Remove => swaps.extend(part.places.iter().map(|&place| (place, None))),
            Change::Clip(tokens) => swaps.extend(
                part.payload
                    .map(|(place, wrapping)| (place, Some(clipped(&part.text, wrapping, tokens)))),
            ),
        }
    }
    swaps.sort_by_key(|(place, _)| place.as_ptr());
    let rewritten = swapped(message, &swaps, family);
    out.extend_from_slice(rewritten.as_deref().unwrap_or(message).as_bytes());
}

fn clipped(text: &str, (before, after): Wrapping, limit: u32) -> String {
    let mut kept = limit.saturating_sub(CLIP_MARK_TOKENS);
    loop {
        let text = json::to_raw(&[first_tokens(text, kept), CLIP_MARK].concat());
        let payload = [before, text.get(), after].concat();
        // Where the model reads the payload as JSON, its escapes count too.
        let tokens = count_tokens(&read_payload(&payload).text);
        if tokens <= limit || kept == 0 {
            return payload;
        }
        kept = (u64::from(kept) * u64::from(limit) / u64::from(tokens)) as u32;
    }
}

/// `value` with the swaps that lie in it made, or `None` if it is itself removed.
fn swapped(value: &str, swaps: &[Swap], family: Family) -> Option<String> {
    let span = value.as_bytes().as_ptr_range();
    let before = |end| swaps.partition_point(|(place, _)| place.as_ptr() < end);
    let swaps = &swaps[before(span.start)..before(span.end)];
    match swaps.first() {
        None => return Some(value.into()),
        Some((place, replacement)) if place.len() == value.len() => return replacement.clone(),
        Some(_) => {}
    }
    let Some(object) = Node::read(value) else {
        let elements = node::elements(value)?.into_iter();
        let kept: Vec<_> = elements.filter_map(|e| swapped(e, swaps, family)).collect();
        return Some(format!("[{}]", kept.join(",")));
    };
    let members = object.members.iter().filter_map(|(key, member)| {
        let kept = swapped(member.get(), swaps, family)?;
        // Chat Completions refuses an empty list in either place.
        let kept = match (&**key, kept == "[]" && family != Family::LangChain) {
            ("tool_calls", true) => return None,
            ("content", true) => "null",
            _ => &kept,
        };
        Some(format!("{}:{kept}", json::to_raw(key)))
    });
    Some(format!("{{{}}}", members.collect::<Vec<_>>().join(",")))
}
