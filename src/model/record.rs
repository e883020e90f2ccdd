//! A session apart from its transcript: what the caller set, and what the service derived.

use std::collections::VecDeque;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::{EVERY_SEQ, Op, OpId, Overflow, PromptLimits, Seq, Window};
use crate::error::{Error, Result};
use crate::json::{self, Object};

/// Stored as JSON, opaque to the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Tells this session from an earlier or later one under the same id.
    pub incarnation: OpId,
    pub revision: OpId,
    pub created_at: u64,
    pub ttl: Ttl,
    #[serde(with = "super::window::stored")]
    pub window: Window,
    /// The limits that the latest context was asked for with. The summary follows them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asked: PromptLimits,
    /// Whether any context has been asked for with `beforeUser`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads_before_user: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Option<Title>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Object,
    #[serde(default, skip_serializing_if = "is_default")]
    pub system_prompt: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: Option<Summary>,
    /// A summary made ahead of time. It takes over when the window leaves the other behind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upcoming: Option<Summary>,
    /// The last entry that is known to have been made under another start of the prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix_changed_at: Seq,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: Dropped,
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Edits,
    #[serde(default, skip_serializing_if = "is_default")]
    pub transit: Option<Transit>,
    /// It was imported in the place of any earlier log of its id, whose copy therefore gives way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: bool,
    /// Idempotency records, in a copy. A store keeps them apart from the record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipts: Vec<HeldReceipt>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    pub fn new(op: Op, (ttl, window): (Ttl, Window)) -> Self {
        Self {
            incarnation: op.id,
            revision: op.id,
            created_at: op.micros / 1000,
            ttl,
            window,
            asked: PromptLimits::default(),
            reads_before_user: false,
            title: None,
            tags: Vec::new(),
            metadata: Object::default(),
            system_prompt: None,
            summary: None,
            upcoming: None,
            prefix_changed_at: 0,
            dropped: Dropped::default(),
            edits: Edits::default(),
            transit: None,
            replaces: false,
            receipts: Vec::new(),
        }
    }

    pub fn decode(stored: &[u8]) -> Result<Self> {
        serde_json::from_slice(stored).map_err(|_| Error::damaged("session record"))
    }

    pub fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        json::write(&mut out, self);
        out.into()
    }

    pub fn duties(&self) -> Duties {
        let source = self.title.as_ref().map(|title| title.source);
        Duties(
            u8::from(source.is_none())
                | u8::from(self.window.overflow == Overflow::Drop) << 1
                | u8::from(source == Some(TitleSource::Opening)) << 2
                | u8::from(self.transit.is_some()) << 3,
        )
    }

    pub fn limits_in_use(&self) -> PromptLimits {
        self.window.under(self.asked)
    }

    pub fn summarized_through(&self) -> Seq {
        self.summary
            .as_ref()
            .map_or(0, |summary| summary.through_seq)
    }

    /// Withdraws what was derived from messages that the caller changed or removed, so that
    /// their text does not live on in prompts.
    pub fn withdraw_from(&mut self, seq: Seq) {
        self.upcoming
            .take_if(|upcoming| seq <= upcoming.through_seq);
        // A summary of dropped messages is the only copy of them.
        let rebuildable = self.dropped.messages == 0;
        self.summary
            .take_if(|summary| rebuildable && seq <= summary.through_seq);
    }

    /// The caller cleared the transcript.
    pub fn withdraw_all(&mut self) {
        (self.summary, self.upcoming) = (None, None);
        self.dropped = Dropped::default();
        self.title
            .take_if(|title| title.source != TitleSource::Caller);
    }
}

/// What may be due after a write. It travels in the head, so an append needs no record to tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Duties(pub u8);

impl Duties {
    pub const IN_TRANSIT: u8 = 8;

    pub fn untitled(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn drops(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn awaits_model_title(self) -> bool {
        self.0 & 4 != 0
    }

    /// The record has a [`Transit`], and the store refuses any write that names no epoch.
    pub fn in_transit(self) -> bool {
        self.0 & Self::IN_TRANSIT != 0
    }
}

/// Format 1 moved sessions between the store and the archive, and marked each while it did. A
/// session that it left marked is compared with its copy, and then loses the mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transit {
    /// On its way into `copy`, which holds its entries through the seq `copied`.
    Leaving { copy: i64, copied: Seq },
    /// Read from `copy`, and published by the write `by`.
    Returning { copy: i64, by: OpId },
    /// New. It gives way to a live copy.
    Created,
    /// New. Any copy gives way to it.
    Replacing,
}

/// A store's receipt, as it stood when it was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldReceipt {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
    /// Unix milliseconds.
    pub lapses_at: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Title {
    pub text: String,
    pub source: TitleSource,
    /// The messages that the model was shown. Format 1 did not record them.
    #[serde(default, rename = "madeFrom", skip_serializing_if = "is_default")]
    pub made_from: Vec<Seq>,
}

impl Title {
    pub fn new(text: String, source: TitleSource) -> Self {
        Self {
            text,
            source,
            made_from: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TitleSource {
    Caller,
    /// The start of the first user message.
    Opening,
    Model,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub text: String,
    /// The last message that the text covers.
    pub through_seq: Seq,
}

/// Totals of what `overflow: "drop"` has deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub messages: u64,
    pub tokens: u64,
}

/// Where the latest changes other than appends lay. With it, work that read the transcript
/// earlier (a summary, a search index) learns how much of what it read still stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edits {
    pub count: u64,
    /// The lowest and the highest seq of each, newest first.
    spans: VecDeque<(Seq, Seq)>,
}

impl Edits {
    const REMEMBERED: usize = 16;

    pub fn note(&mut self, lowest: Seq, highest: Seq) {
        self.count += 1;
        self.spans.push_front((lowest, highest));
        self.spans.truncate(Self::REMEMBERED);
    }

    /// Has [`Self::since`] answer with all seqs for any count up to `other`, which is another log's.
    pub fn note_all_since(&mut self, other: u64) {
        self.count = self.count.max(other);
        self.note(*EVERY_SEQ.start(), *EVERY_SEQ.end());
    }

    /// Entries outside these seqs are as they were when `count` was `earlier`. All seqs, if that is
    /// too long ago to tell.
    pub fn since(&self, earlier: u64) -> Option<RangeInclusive<Seq>> {
        match self.count.checked_sub(earlier).map(|since| since as usize) {
            Some(since) if since <= self.spans.len() => (self.spans.iter().take(since).copied())
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .map(|(lowest, highest)| lowest..=highest),
            _ => Some(EVERY_SEQ),
        }
    }
}

/// Which log was read, and after how many edits.
#[derive(Clone, Copy)]
pub struct EditMark {
    incarnation: OpId,
    edits: u64,
}

impl EditMark {
    pub fn of(record: &Record) -> Self {
        Self {
            incarnation: record.incarnation,
            edits: record.edits.count,
        }
    }

    /// The seqs that may no longer be as they were read, in the log that has the record `now`.
    pub fn edited(self, now: &Record) -> Option<RangeInclusive<Seq>> {
        match self.incarnation == now.incarnation {
            true => now.edits.since(self.edits),
            false => Some(EVERY_SEQ),
        }
    }
}

/// How long a session lives after its last use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Seconds(u32),
    Never,
}

const TTL_FORM: &str = "whole seconds from 1 to 4294967295, or \"never\"";

impl FromStr for Ttl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(0) => Err(format!("a TTL of 0 is ambiguous: give {TTL_FORM}")),
            Ok(seconds) => Ok(Self::Seconds(seconds)),
            Err(_) if text == "never" => Ok(Self::Never),
            Err(_) => Err(format!("expected {TTL_FORM}")),
        }
    }
}

impl Serialize for Ttl {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Seconds(seconds) => out.serialize_u32(*seconds),
            Self::Never => out.serialize_str("never"),
        }
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = Ttl;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(TTL_FORM)
            }

            fn visit_u64<E: serde::de::Error>(self, seconds: u64) -> Result<Ttl, E> {
                (itoa::Buffer::new().format(seconds).parse()).map_err(E::custom)
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Ttl, E> {
                let never = (text == "never").then_some(Ttl::Never);
                never
                    .ok_or_else(|| E::invalid_type(serde::de::Unexpected::Other("a string"), &self))
            }
        }
        field.deserialize_any(Visitor)
    }
}

impl ToSchema for Ttl {}

impl utoipa::PartialSchema for Ttl {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, OneOfBuilder, Type};
        let seconds = ObjectBuilder::new().schema_type(Type::Integer);
        let never = ObjectBuilder::new().schema_type(Type::String);
        OneOfBuilder::new()
            .description(Some("Seconds that a session lives after its last use."))
            .item(seconds.minimum(Some(1)).maximum(Some(u32::MAX)))
            .item(never.enum_values(Some(["never"])))
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_tell_what_still_stands() {
        let mut edits = Edits::default();
        edits.note(5, 6);
        edits.note(9, 9);
        let since = |edits: &Edits| [0, 1, 2].map(|earlier| edits.since(earlier));
        assert_eq!(since(&edits), [Some(5..=9), Some(9..=9), None]);
        (0..Edits::REMEMBERED).for_each(|_| edits.note(20, 20));
        assert_eq!(since(&edits), [EVERY_SEQ, EVERY_SEQ, 20..=20].map(Some));
        edits.note_all_since(30);
        edits.note(20, 20);
        assert_eq!(
            [18, 30, 31].map(|earlier| edits.since(earlier)),
            [EVERY_SEQ, EVERY_SEQ, 20..=20].map(Some)
        );
    }
}
