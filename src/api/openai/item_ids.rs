//! Item ids. Each must be unique in its conversation, and fit to be replayed to the model.
//!
//! A provider knows its reasoning and calls by the ids that it gave them, so an item keeps its own
//! where it can. Any other has a minted id, shown with the prefix that OpenAI demands of its type.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::chats::input::NewEntry;
use crate::cpu::compute;
use crate::json::{self, Object};
use crate::limits::Limits;
use crate::model::{Entry, Seq, check_id, parse_minted_id};

const MINTED_PREFIX: &str = "msg";
const PREFIXES: [(&str, &str); 9] = [
    ("function_call", "fc"),
    ("function_call_output", "fco"),
    ("custom_tool_call", "ctc"),
    ("custom_tool_call_output", "ctco"),
    ("tool_search_call", "tsc"),
    ("tool_search_output", "tso"),
    ("reasoning", "rs"),
    ("web_search_call", "ws"),
    ("compaction", "cmp"),
];

/// The id under which `entry` is listed, if it is an item of type `kind`.
pub fn item_id(entry: &Entry, kind: &str) -> String {
    let id = entry.id();
    match PREFIXES.iter().find(|(known, _)| *known == kind) {
        Some((_, prefix)) if entry.given_id().is_none() => id.replacen(MINTED_PREFIX, prefix, 1),
        _ => id.into(),
    }
}

/// The id of the entry that is listed as `item_id`.
pub fn entry_id(item_id: &str) -> Cow<'_, str> {
    let minted = (item_id.split_once('_'))
        .filter(|(prefix, _)| PREFIXES.iter().any(|(_, known)| known == prefix))
        .map(|(_, rest)| format!("{MINTED_PREFIX}_{rest}"))
        .filter(|id| parse_minted_id(id).is_some());
    minted.map_or(item_id.into(), Cow::Owned)
}

/// The place that a minted id names, which outlasts the item.
pub fn minted_seq(item_id: &str) -> Option<Seq> {
    parse_minted_id(&entry_id(item_id)).map(|(_, seq)| seq)
}

/// The items as entries. Each keeps its own id if that is valid, not one of ours, and new in the batch.
pub async fn entries(items: Vec<Object>, limits: &Limits) -> Vec<NewEntry> {
    let (mut seen, max_bytes) = (HashSet::new(), limits.max_message_id_bytes);
    let mut own_id = move |item: &Object| {
        let id: String =
            serde_json::from_str(json::members(item.as_str())?.get("id")?.get()).ok()?;
        let valid = check_id("id", &id, max_bytes).is_ok();
        (valid && minted_seq(&id).is_none() && seen.insert(id.clone())).then_some(id)
    };
    let bytes = items.iter().map(|item| item.as_str().len()).sum();
    let envelop = move |message| NewEntry {
        id: own_id(&message),
        message,
        ..NewEntry::default()
    };
    compute(bytes, || items.into_iter().map(envelop).collect()).await
}
