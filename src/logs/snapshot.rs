//! One consistent state of a log, with as many of its entries as were needed.

use std::sync::Arc;

use bytes::BufMut;
use serde::Serialize;

use super::Source;
use super::view::Front;
use crate::json::{self, Object};
use crate::model::{Entry, Head, LogKey, PromptLimits, Record, Seq, Summary, Ttl, Window};

/// How many of the newest entries a snapshot must hold, if the session has that many and they fit
/// in an answer.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    Window,
    Newest(u32),
    /// A first guess at what a prompt with these limits, or else the window's, needs.
    Prompt(PromptLimits),
    /// For a prompt that has turned out to need this many. The next one will too.
    LongPrompt(u32),
}

impl Want {
    pub const NO_ENTRIES: Self = Self::Newest(0);

    pub fn count(self, record: &Record) -> u32 {
        self.count_within(record.window)
    }

    pub(super) fn count_within(self, window: Window) -> u32 {
        match self {
            Self::Window => window.page(),
            Self::Newest(count) | Self::LongPrompt(count) => count,
            // One more shows where the window ends. A large count is seldom reached: tokens end it first.
            Self::Prompt(asked) => window.under(asked).most_messages().min(127) + 1,
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub key: LogKey,
    pub head: Head,
    pub record: Arc<Record>,
    /// The newest entries, oldest first.
    pub tail: Vec<Entry>,
    /// Where the other entries are read from.
    pub source: Source,
    pub(super) check: Check,
    /// Set once a context has been asked for.
    pub(super) front: Option<Arc<Front>>,
    /// The Session's members that change only with the record, as an unclosed JSON object.
    described: Arc<[u8]>,
}

/// What a Session and an exported document both say of a record.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Described<'a> {
    session_id: &'a str,
    user_id: &'a str,
    title: Option<&'a str>,
    tags: &'a [String],
    metadata: &'a Object,
    system_prompt: &'a Option<String>,
    summary: &'a Option<Summary>,
    window: Window,
    ttl_seconds: Ttl,
    created_at: u64,
}

impl<'a> Described<'a> {
    pub fn of(key: &'a LogKey, record: &'a Record) -> Self {
        Self {
            session_id: &key.id,
            user_id: &key.user.id,
            title: record.title.as_ref().map(|title| &*title.text),
            tags: &record.tags,
            metadata: &record.metadata,
            system_prompt: &record.system_prompt,
            summary: &record.summary,
            window: record.window,
            ttl_seconds: record.ttl,
            created_at: record.created_at,
        }
    }
}

/// Whether a change of a snapshot commits only if the log has been compared with its copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    Required,
    /// It was compared just now. While one node of a Cluster is down, connections break all the
    /// time, and a comparison would never be recent enough.
    Waived,
    /// The archive could not be asked. If the log had gone back in time, its next copy tells.
    PutOff,
}

impl Snapshot {
    pub(super) fn new(
        key: &LogKey,
        source: Source,
        head: Head,
        record: Record,
        tail: Vec<Entry>,
    ) -> Self {
        let mut described = Vec::with_capacity(384);
        json::write(&mut described, &Described::of(key, &record));
        described.pop();
        described.put_slice(br#","revision":"#);
        json::write(&mut described, &record.revision.to_string());
        Self {
            key: key.clone(),
            head,
            record: Arc::new(record),
            tail,
            source,
            check: Check::Required,
            front: None,
            described: described.into(),
        }
    }

    /// Whether `tail` is the whole transcript.
    pub(super) fn is_complete(&self) -> bool {
        self.tail.len() >= self.head.count as usize
    }

    /// The newest `count` entries, or as many as `tail` has.
    pub fn newest(&self, count: u32) -> &[Entry] {
        &self.tail[self.tail.len().saturating_sub(count as usize)..]
    }

    /// What the Session adds to an answer.
    pub fn answer_len(&self) -> usize {
        const HEAD_BYTES: usize = 256;
        self.described.len() + HEAD_BYTES
    }

    /// How many of `tail`'s entries have a seq up to this one.
    pub(super) fn rank(&self, seq: Seq) -> usize {
        self.tail.partition_point(|entry| entry.seq <= seq)
    }

    /// Roughly the memory that this takes.
    pub(super) fn weight(&self) -> usize {
        // A grown `tail` is up to half empty, and the allocator rounds each record up.
        let (per_snapshot, per_entry) = (640, 2 * size_of::<Entry>() + 48);
        let pinned = self.front.iter().flat_map(|front| &front.pinned);
        let entries = pinned
            .chain(&self.tail)
            .map(|entry| entry.record().len() * 9 / 8 + per_entry);
        per_snapshot + 2 * self.described.len() + entries.sum::<usize>()
    }

    /// Appends the Session as a JSON object that the caller adds to, and closes.
    pub fn write_open_json(&self, out: &mut Vec<u8>) {
        let head = &self.head;
        let mut digits = itoa::Buffer::new();
        out.put_slice(&self.described);
        for (name, value) in [
            (r#","lastActiveAt":"#, Some(head.active_at / 1000)),
            (r#","expiresAt":"#, head.expiry()),
            (r#","messageCount":"#, Some(head.count.into())),
            (r#","tokenCount":"#, Some(head.tokens)),
            (r#","byteCount":"#, Some(head.bytes)),
        ] {
            out.put_slice(name.as_bytes());
            out.put_slice(
                value
                    .map_or("null", |value| digits.format(value))
                    .as_bytes(),
            );
        }
        out.put_slice(match head.archived {
            true => br#","archived":true,"version":""#,
            false => br#","archived":false,"version":""#,
        });
        out.put_slice(&head.version.hex());
        out.push(b'"');
    }

    /// Appends the Session.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.write_open_json(out);
        out.push(b'}');
    }
}
