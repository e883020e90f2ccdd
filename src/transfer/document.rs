//! The documents of an export. `forms.rs` reads them back.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::json;
use crate::logs::{Described, Snapshot};
use crate::model::{Dropped, LogKey, Memory, Seq, TitleSource};

pub const SESSION_FORMAT: &str = "threadkeep.session";
pub const MEMORY_FORMAT: &str = "threadkeep.memory";
pub const FORMAT_VERSION: u32 = 1;

/// Leaves out what belongs to one service (version, revision, expiry), so that a session exports
/// to the same bytes wherever it is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Heading<'a> {
    format: &'static str,
    format_version: u32,
    #[serde(flatten)]
    described: Described<'a>,
    last_active_at: u64,
    archived: bool,
    message_count: u32,
    state: State,
}

/// What the service needs to carry on where the exporting one left off.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    pub last_seq: Seq,
    /// Past `lastActiveAt`. It keeps the order of sessions written in one millisecond.
    pub active_micros: u16,
    pub title_source: Option<TitleSource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub title_made_from: Vec<Seq>,
    pub dropped: Dropped,
    pub prefix_changed_at: Seq,
    /// Tells a `maxMessages` of 50 from the default, which format 1 exported as that number.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub max_messages_is_set: bool,
}

impl State {
    pub fn read(json: &RawValue) -> Result<Self> {
        // The context rules add to these totals, which must leave them room.
        const MOST_DROPPED: u64 = 1 << 48;
        let is_sound = |state: &Self| {
            state.dropped.messages.max(state.dropped.tokens) <= MOST_DROPPED
                && state.title_made_from.len() <= 2
        };
        let state = serde_json::from_str(json.get()).ok().filter(is_sound);
        state.ok_or_else(|| Error::invalid("`state` is not as an export writes it; omit it"))
    }
}

/// Appends all of the session's document up to its first entry.
pub fn write_opening(out: &mut Vec<u8>, key: &LogKey, snapshot: &Snapshot) {
    let Snapshot { head, record, .. } = snapshot;
    let heading = Heading {
        format: SESSION_FORMAT,
        format_version: FORMAT_VERSION,
        described: Described::of(key, record),
        last_active_at: head.active_at / 1000,
        archived: head.archived,
        message_count: head.count,
        state: State {
            last_seq: head.last_seq,
            active_micros: (head.active_at % 1000) as u16,
            title_source: record.title.as_ref().map(|title| title.source),
            title_made_from: record
                .title
                .iter()
                .flat_map(|title| title.made_from.clone())
                .collect(),
            dropped: record.dropped,
            prefix_changed_at: record.prefix_changed_at,
            max_messages_is_set: record.window.is_set_to_default(),
        },
    };
    json::write(out, &heading);
    out.pop();
    out.extend(br#","entries":["#);
}

pub const CLOSING: &[u8] = b"]}\n";

/// Appends a memory's line.
pub fn write_memory(out: &mut Vec<u8>, memory: &Memory) {
    let opening = format!(r#"{{"format":"{MEMORY_FORMAT}","formatVersion":{FORMAT_VERSION},"#);
    out.extend(opening.as_bytes());
    out.extend(&json::to_raw(memory).get().as_bytes()[1..]);
    out.push(b'\n');
}
