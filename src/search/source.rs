//! Reading a log's entries as the texts to search and embed.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;

use super::index::Doc;
use crate::archive::CopyId;
use crate::cpu::compute;
use crate::error::Result;
use crate::llm::embedder::Embedder;
use crate::message;
use crate::model::entry::{EVERY_SEQ, Entry, Seq};
use crate::model::head::Head;
use crate::model::ids::{SessionKey, UserKey};
use crate::model::memory::Memory;
use crate::model::op::OpId;
use crate::model::record::Record;
use crate::model::vector::Numbers;

/// A user's sessions and memory log, wherever they are kept. No read slides an expiry.
#[async_trait]
pub trait Logs: Send + Sync {
    /// Of the sessions, by id. One that is restored during the call may be missing.
    async fn heads(&self, user: &UserKey) -> Result<HashMap<String, Head>>;

    async fn state(&self, key: &SessionKey) -> Result<Option<LogState>>;

    /// Oldest first. `Error::Stale` if the log has been edited or moved since `state`.
    async fn entries_after(
        &self,
        key: &SessionKey,
        state: &LogState,
        after: Seq,
        limit: u32,
    ) -> Result<Vec<Entry>>;

    /// What is kept for each of `seqs`, which are in order.
    async fn vectors(
        &self,
        key: &SessionKey,
        archived: Option<CopyId>,
        seqs: &[Seq],
    ) -> Result<Vec<Option<Bytes>>>;

    /// It counts as a change in the store's feed.
    async fn keep_vectors(
        &self,
        key: &SessionKey,
        state: &LogState,
        vectors: Vec<(Seq, Bytes)>,
    ) -> Result<()>;
}

pub struct LogState {
    pub head: Head,
    pub record: Arc<Record>,
    pub archived: Option<CopyId>,
}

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

    /// The seqs that may no longer be as they were read, in the log that has the record `now`.
    pub fn edited(self, now: &Record) -> Option<RangeInclusive<Seq>> {
        match self.incarnation == now.incarnation {
            true => now.edits.since(self.edits),
            false => Some(EVERY_SEQ),
        }
    }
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
