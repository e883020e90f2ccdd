//! Reading a log's entries as the texts to search and embed.

use serde::Deserialize;

use super::embedder::Embedder;
use super::index::Doc;
use super::memory::Memory;
use super::vector::Numbers;
use crate::entry::{Entry, Seq};
use crate::error::Result;
use crate::ids::SessionKey;
use crate::message;
use crate::op::OpId;
use crate::record::Record;
use crate::store::{Head, Store, TailRead};
use crate::work::compute;

/// Entries read at a time.
pub const PAGE: u32 = 1000;

/// Which log was read, and after how many edits.
#[derive(Clone, Copy)]
pub struct Lineage {
    incarnation: OpId,
    edits: u64,
}

impl Lineage {
    pub fn of(record: &Record) -> Self {
        Self {
            incarnation: record.incarnation,
            edits: record.edits.count,
        }
    }

    /// What was read then still stands up to this seq, in the log that has the record `now`.
    pub fn unchanged_through(self, now: &Record) -> Seq {
        match self.incarnation == now.incarnation {
            true => now.edits.unchanged_through(self.edits),
            false => 0,
        }
    }
}

/// The log's head and record, without sliding its expiry.
pub async fn state(store: &dyn Store, key: &SessionKey) -> Result<Option<(Head, Record)>> {
    let read = TailRead {
        entries: 0,
        known: None,
        touch: false,
    };
    let Some(tail) = store.tail(key, read).await? else {
        return Ok(None);
    };
    let record = Record::decode(&tail.record.unwrap_or_default())?;
    Ok(Some((tail.head, record)))
}

/// The docs of those entries that hold any text.
pub async fn docs(key: &SessionKey, entries: Vec<Entry>, embedder: Option<&Embedder>) -> Vec<Doc> {
    let (is_memories, model) = (key.is_memory_log(), embedder.map(|it| it.name.clone()));
    let bytes = entries.iter().map(Entry::message_len).sum();
    let read = move || -> Vec<Doc> {
        let doc = |entry: &Entry| match is_memories {
            true => memory_doc(entry, model.as_deref()),
            false => message_doc(entry),
        };
        entries.iter().filter_map(doc).collect()
    };
    let mut docs = compute(bytes, read).await;
    for doc in &mut docs {
        (doc.vector).take_if(|vector| embedder.is_some_and(|embedder| !embedder.fits(vector)));
    }
    docs
}

fn message_doc(entry: &Entry) -> Option<Doc> {
    #[derive(Deserialize)]
    struct Author {
        role: String,
        name: Box<str>,
    }
    let message = entry.message();
    let text = Some(message::text(&message)).filter(|text| !text.trim().is_empty())?;
    let author = (message.contains(r#""name":"#))
        .then(|| serde_json::from_str::<Author>(&message).ok())
        .flatten()
        .filter(|author| matches!(&*author.role, "user" | "assistant"));
    Some(Doc {
        seq: entry.seq,
        id: entry.id().into(),
        text: text.into(),
        created_at: entry.created_at,
        name: author.map(|author| author.name),
        ..Doc::default()
    })
}

fn memory_doc(entry: &Entry, model: Option<&str>) -> Option<Doc> {
    let memory = Memory::read(entry).ok()?;
    Some(Doc {
        seq: entry.seq,
        vector: memory.vector_under(model).map(Numbers::direction),
        id: memory.id.into(),
        text: memory.text.into(),
        created_at: memory.created_at,
        name: None,
        tags: memory.tags.into(),
    })
}
