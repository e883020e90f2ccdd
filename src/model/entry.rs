//! One stored message in its envelope, and its binary record.
//!
//! A record is a [`Stamp`], which the store writes, and a [`Draft`]:
//!
//! ```text
//! stamp  seq u32, op u64, written at u56 (microseconds), all big-endian
//! draft  flags u8, [id length u16, id], tokens, [created at], [meta], facts, message
//! ```
//!
//! Other numbers are varints; `meta` and `facts` follow their lengths. Reading one parses no JSON.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use bytes::{Buf, BufMut, Bytes};
use integer_encoding::VarInt;

use super::OpId;
use crate::error::{Error, Result};
use crate::json;

pub type Seq = u32;
pub const EVERY_SEQ: std::ops::RangeInclusive<Seq> = 1..=Seq::MAX;

pub const STAMP_BYTES: usize = 19;
/// The most by which an entry in an answer is longer than its record.
pub const ENVELOPE_BYTES: usize = 160;
pub const HAS_ID: u8 = 1;
const HAS_CREATED_AT: u8 = 2;
const HAS_META: u8 = 4;

/// The flags' high four bits pick one of these, and the record holds the rest of the message.
/// That saves about as much as the envelope costs. Part of the stored format: add at the end only.
const OPENINGS: [&str; 10] = [
    "",
    r#"{"role":"user","content":""#,
    r#"{"role":"assistant","content":""#,
    r#"{"role":"user","content":[{"type":""#,
    r#"{"role":"assistant","content":[{"type":""#,
    r#"{"role":"user","parts":[{""#,
    r#"{"role":"model","parts":[{""#,
    r#"{"role":"assistant","#,
    r#"{"role":"tool","#,
    r#"{"content":""#,
];

/// Where and when the store placed an entry.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub seq: Seq,
    pub op: OpId,
    pub micros: u64,
}

/// What goes into a [`Draft`]. `message` and `meta` are compact JSON objects.
#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    /// `None` for an id that is minted from the stamp.
    pub id: Option<&'a str>,
    pub tokens: u32,
    /// `None` for the time of the write.
    pub created_at: Option<u64>,
    pub meta: Option<&'a str>,
    pub facts: &'a [u8],
    pub message: &'a str,
}

/// An entry that has no place in a transcript yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub bytes: Bytes,
    pub tokens: u32,
    pub message_len: usize,
}

impl Draft {
    pub fn new(fields: Fields<'_>) -> Self {
        let meta = fields.meta.filter(|meta| *meta != "{}");
        let opening = (1..OPENINGS.len())
            .find(|&at| fields.message.starts_with(OPENINGS[at]))
            .unwrap_or(0);
        let flag = |present: bool, bit: u8| if present { bit } else { 0 };
        let mut out = Vec::with_capacity(fields.message.len() + 32);
        out.push(
            flag(fields.id.is_some(), HAS_ID)
                | flag(fields.created_at.is_some(), HAS_CREATED_AT)
                | flag(meta.is_some(), HAS_META)
                | (opening as u8) << 4,
        );
        if let Some(id) = fields.id {
            out.put_u16(id.len() as u16);
            out.put_slice(id.as_bytes());
        }
        put_varint(&mut out, fields.tokens.into());
        if let Some(created_at) = fields.created_at {
            put_varint(&mut out, created_at);
        }
        for section in meta.map(str::as_bytes).into_iter().chain([fields.facts]) {
            put_varint(&mut out, section.len() as u64);
            out.put_slice(section);
        }
        out.put_slice(&fields.message.as_bytes()[OPENINGS[opening].len()..]);
        Self {
            bytes: out.into(),
            tokens: fields.tokens,
            message_len: fields.message.len(),
        }
    }

    /// The id that the caller chose.
    pub fn given_id(&self) -> Option<&str> {
        given_id(&self.bytes)
    }

    pub fn stamped(&self, stamp: Stamp) -> Entry {
        let mut record = Vec::with_capacity(STAMP_BYTES + self.bytes.len());
        record.put_u32(stamp.seq);
        record.put_u64(stamp.op.0);
        record.put_uint(stamp.micros, 7);
        record.put_slice(&self.bytes);
        Entry::decode(record.into()).expect("a draft is well formed")
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    record: Bytes,
    pub seq: Seq,
    pub tokens: u32,
    pub created_at: u64,
    flags: u8,
    meta: Range<u32>,
    /// The message's stored part starts where this ends.
    facts: Range<u32>,
    /// How much of the message an [outline](Self::outline) lacks.
    omitted: u32,
    /// Takes the place of stored facts that an older parser wrote. It is never stored.
    pub fresh_facts: OnceLock<Box<[u8]>>,
}

impl Entry {
    pub fn decode(record: Bytes) -> Result<Self> {
        Self::try_decode(record).ok_or_else(|| Error::damaged("message"))
    }

    fn try_decode(record: Bytes) -> Option<Self> {
        let flags = *record.get(STAMP_BYTES)?;
        OPENINGS.get(usize::from(flags >> 4))?;
        let stamp = read_stamp(&record);
        let mut at = STAMP_BYTES + 1;
        if flags & HAS_ID != 0 {
            at += 2 + given_id(&record[STAMP_BYTES..])?.len();
        }
        let varint = |at: &mut usize| {
            let (value, length) = u64::decode_var(record.get(*at..)?)?;
            *at += length;
            Some(value)
        };
        let section = |at: &mut usize| {
            let length = usize::try_from(varint(at)?).ok()?;
            let start = *at;
            *at = start
                .checked_add(length)
                .filter(|&end| end <= record.len())?;
            Some(start as u32..*at as u32)
        };
        let tokens = varint(&mut at)? as u32;
        let created_at = match flags & HAS_CREATED_AT {
            0 => stamp.micros / 1000,
            _ => varint(&mut at)?,
        };
        let meta = match flags & HAS_META {
            0 => 0..0,
            _ => section(&mut at)?,
        };
        let facts = section(&mut at)?;
        Some(Self {
            seq: stamp.seq,
            tokens,
            created_at,
            flags,
            meta,
            facts,
            omitted: 0,
            fresh_facts: OnceLock::new(),
            record,
        })
    }

    /// The entry without its message and `meta`, for work that needs only its id, size and facts.
    /// Outdated facts must have been worked out before.
    pub fn outline(&self) -> Self {
        let id_end = STAMP_BYTES + 1 + self.given_id().map_or(0, |id| 2 + id.len());
        let record = [&self.record[..id_end], self.stored_facts()].concat();
        Self {
            meta: 0..0,
            facts: id_end as u32..record.len() as u32,
            omitted: self.omitted + self.message_parts().1.len() as u32,
            record: record.into(),
            fresh_facts: self.fresh_facts.clone(),
            ..*self
        }
    }

    pub fn is_outline(&self) -> bool {
        self.omitted > 0
    }

    /// What the entry adds to an answer.
    pub fn answer_len(&self) -> usize {
        self.record.len() + ENVELOPE_BYTES
    }

    /// The bytes that a store keeps.
    pub fn record(&self) -> &Bytes {
        &self.record
    }

    /// The entry without its place, to be appended elsewhere.
    pub fn to_draft(&self) -> Draft {
        Draft {
            bytes: self.record.slice(STAMP_BYTES..),
            tokens: self.tokens,
            message_len: self.message_len(),
        }
    }

    pub fn stamp(&self) -> Stamp {
        read_stamp(&self.record)
    }

    /// The id that the caller chose. Only these need an index: a minted id holds its seq.
    pub fn given_id(&self) -> Option<&str> {
        given_id(&self.record[STAMP_BYTES..])
    }

    pub fn id(&self) -> Cow<'_, str> {
        match self.given_id() {
            Some(id) => id.into(),
            None => minted_id(self.stamp().op, self.seq).into(),
        }
    }

    /// What `message::analyze` found at the time of the write. Read it through `Facts::of`.
    pub fn stored_facts(&self) -> &[u8] {
        self.section(&self.facts)
    }

    pub fn meta(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.meta_bytes())
    }

    pub fn message(&self) -> String {
        debug_assert!(!self.is_outline());
        let (opening, rest) = self.message_parts();
        [opening, &String::from_utf8_lossy(rest)].concat()
    }

    pub fn message_len(&self) -> usize {
        let (opening, rest) = self.message_parts();
        opening.len() + rest.len() + self.omitted as usize
    }

    pub fn message_is(&self, message: &str) -> bool {
        let (opening, rest) = self.message_parts();
        message.strip_prefix(opening).map(str::as_bytes) == Some(rest)
    }

    pub fn same_message(&self, other: &Self) -> bool {
        self.message_parts() == other.message_parts()
    }

    pub fn write_message(&self, out: &mut Vec<u8>) {
        debug_assert!(!self.is_outline());
        let (opening, rest) = self.message_parts();
        out.put_slice(opening.as_bytes());
        out.put_slice(rest);
    }

    /// Appends the envelope as the API shows it. Written by hand because it is most of a read.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        out.put_slice(br#"{"id":"#);
        match self.given_id() {
            Some(id) => json::write(out, id),
            None => {
                out.push(b'"');
                write_minted_id(out, self.stamp().op, self.seq);
                out.push(b'"');
            }
        }
        out.put_slice(br#","seq":"#);
        out.put_slice(digits.format(self.seq).as_bytes());
        out.put_slice(br#","createdAt":"#);
        out.put_slice(digits.format(self.created_at).as_bytes());
        out.put_slice(br#","tokens":"#);
        out.put_slice(digits.format(self.tokens).as_bytes());
        out.put_slice(br#","meta":"#);
        out.put_slice(self.meta_bytes());
        out.put_slice(br#","message":"#);
        self.write_message(out);
        out.push(b'}');
    }

    fn section(&self, range: &Range<u32>) -> &[u8] {
        &self.record[range.start as usize..range.end as usize]
    }

    fn meta_bytes(&self) -> &[u8] {
        match self.section(&self.meta) {
            [] => b"{}",
            meta => meta,
        }
    }

    fn message_parts(&self) -> (&'static str, &[u8]) {
        let opening = OPENINGS[usize::from(self.flags >> 4)];
        (opening, &self.record[self.facts.end as usize..])
    }
}

/// The size of the messages, by which work on them is judged brief or long.
pub fn message_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::message_len).sum()
}

pub fn answer_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::answer_len).sum()
}

/// The newest of `entries` that fit in an answer of `max_bytes`, and at least one.
pub fn newest_within(entries: &[Entry], max_bytes: usize) -> &[Entry] {
    let mut bytes = 0;
    let too_many = entries.iter().rposition(|entry| {
        bytes += entry.answer_len();
        bytes > max_bytes
    });
    &entries[too_many.map_or(0, |at| (at + 1).min(entries.len() - 1))..]
}

/// Appends `entries` as a JSON array of envelopes.
fn write_entries(out: &mut Vec<u8>, entries: &[Entry]) {
    out.reserve(answer_bytes(entries) + ENVELOPE_BYTES);
    json::write_array(out, entries, Entry::write_json);
}

/// Appends the members `entries` and `hasMore`, and closes the object that they end.
pub fn write_page(out: &mut Vec<u8>, entries: &[Entry], has_more: bool) {
    out.put_slice(br#""entries":"#);
    write_entries(out, entries);
    out.put_slice(br#","hasMore":"#);
    json::write(out, &has_more);
    out.push(b'}');
}

pub fn minted_id(op: OpId, seq: Seq) -> String {
    let mut id = Vec::with_capacity(32);
    write_minted_id(&mut id, op, seq);
    String::from_utf8(id).expect("hex digits are ASCII")
}

fn write_minted_id(out: &mut Vec<u8>, op: OpId, seq: Seq) {
    out.put_slice(b"msg_");
    out.put_slice(&op.hex());
    out.push(b'_');
    out.put_slice(itoa::Buffer::new().format(seq).as_bytes());
}

/// The write and seq that `id` names, if it has the form of a minted id.
pub fn parse_minted_id(id: &str) -> Option<(OpId, Seq)> {
    let (op, seq) = id.strip_prefix("msg_")?.split_once('_')?;
    let (op, seq) = (OpId(u64::from_str_radix(op, 16).ok()?), seq.parse().ok()?);
    (minted_id(op, seq) == id).then_some((op, seq))
}

fn read_stamp(mut record: &[u8]) -> Stamp {
    Stamp {
        seq: record.get_u32(),
        op: OpId(record.get_u64()),
        micros: record.get_uint(7),
    }
}

fn given_id(mut draft: &[u8]) -> Option<&str> {
    if draft.try_get_u8().ok()? & HAS_ID == 0 {
        return None;
    }
    let length = draft.try_get_u16().ok()?;
    str::from_utf8(draft.get(..length.into())?).ok()
}

fn put_varint(out: &mut Vec<u8>, value: u64) {
    let mut bytes = [0; 10];
    let length = value.encode_var(&mut bytes);
    out.put_slice(&bytes[..length]);
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp {
        seq: 7,
        op: OpId(0xab),
        micros: 5_000_999,
    };

    fn rendered(fields: Fields) -> String {
        let mut out = Vec::new();
        Draft::new(fields).stamped(STAMP).write_json(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn the_stamp_gives_the_id_and_the_time() {
        let message = r#"{"role":"user","content":"hi"}"#;
        let fields = Fields {
            tokens: 5,
            message,
            ..Fields::default()
        };
        assert_eq!(
            rendered(fields),
            format!(
                r#"{{"id":"msg_00000000000000ab_7","seq":7,"createdAt":5000,"tokens":5,"meta":{{}},"message":{message}}}"#
            )
        );
        assert_eq!(
            parse_minted_id("msg_00000000000000ab_7"),
            Some((STAMP.op, 7))
        );
        assert_eq!(parse_minted_id("msg_ab_7"), None);
    }

    #[test]
    fn given_fields_come_back() {
        let fields = Fields {
            id: Some("a\"é"),
            tokens: 300,
            created_at: Some(1),
            meta: Some(r#"{"k":1.0}"#),
            facts: b"facts",
            message: "{}",
        };
        assert_eq!(
            rendered(fields),
            r#"{"id":"a\"é","seq":7,"createdAt":1,"tokens":300,"meta":{"k":1.0},"message":{}}"#
        );
        let record = Draft::new(fields).stamped(STAMP).record;
        assert_eq!(
            Entry::decode(record.clone()).unwrap().stored_facts(),
            b"facts"
        );
        assert!((0..record.len() - 2).all(|cut| Entry::decode(record.slice(..cut)).is_err()));
    }
}
