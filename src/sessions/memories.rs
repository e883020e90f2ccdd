//! A user's memories: a log that no list shows and that never expires.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::input::check_limit;
use super::{Change, Idempotency, OnKnown, Sessions, Snapshot, Want, compute, retrying};
use crate::error::{Error, Result};
use crate::json::{Object, bounded};
use crate::model::entry::{Entry, Seq};
use crate::model::ids::{SessionKey, UserKey};
use crate::model::memory::Memory;
use crate::model::op::now_ms;
use crate::model::vector::Numbers;
use crate::model::write::Guard;
use crate::store::Side;

/// Memories read at a time in search of a tag.
const FILTER_PAGE: u32 = 500;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMemory {
    text: String,
    /// Minted if absent.
    id: Option<String>,
    #[serde(default, deserialize_with = "bounded")]
    tags: Option<Vec<String>>,
    metadata: Option<Object>,
    /// Used in place of the embedding of `text`.
    #[schema(value_type = Option<Vec<f32>>)]
    vector: Option<Numbers>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MemoryQuery {
    #[param(minimum = 1, maximum = 1000, default = 50)]
    pub limit: Option<u32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
    /// Only memories with this tag.
    pub tag: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemoryPage {
    /// Newest first.
    pub memories: Vec<Memory>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

impl Sessions {
    pub async fn add_memory(
        &self,
        user: &UserKey,
        mut new: NewMemory,
        idempotency: Option<&Idempotency>,
    ) -> Result<Memory> {
        // A repeat must arrive at the id that the first request was given.
        let unique = idempotency.map_or_else(uuid::Uuid::new_v4, Idempotency::uuid);
        let id = new.id.take().unwrap_or_else(|| format!("mem_{unique}"));
        let memory = self.new_memory(id, new);
        let batch = std::slice::from_ref(&memory);
        let known = self.save_memories(user, batch, OnKnown::Skip, idempotency);
        match known.await?[0] {
            None => Ok(memory),
            Some(stored) if stored.is_repeat => Ok(memory.dated(stored.created_at)),
            Some(_) => Err(Error::MemoryExists),
        }
    }

    /// Creates or replaces a memory. Also answers with whether it is new.
    pub async fn put_memory(
        &self,
        user: &UserKey,
        id: String,
        new: NewMemory,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Memory, bool)> {
        if new.id.as_ref().is_some_and(|given| *given != id) {
            return Err(Error::invalid("`id` is not the id in the path; omit it"));
        }
        let memory = self.new_memory(id, new);
        let batch = std::slice::from_ref(&memory);
        let known = self.save_memories(user, batch, OnKnown::Edit, idempotency);
        Ok(match known.await?[0] {
            None => (memory, true),
            Some(stored) => (memory.dated(stored.created_at), false),
        })
    }

    fn new_memory(&self, id: String, new: NewMemory) -> Memory {
        let model = new.vector.as_ref().and(self.recall.model());
        Memory {
            id,
            text: new.text,
            tags: new.tags.unwrap_or_default(),
            metadata: new.metadata.unwrap_or_default(),
            created_at: now_ms(),
            vector_model: model.map(str::to_owned),
            vector: new.vector,
        }
    }

    pub async fn memory(&self, user: &UserKey, id: &str) -> Result<Memory> {
        let found = retrying(|| async {
            let (key, log) = self.memory_log(user).await?.ok_or(Error::MemoryNotFound)?;
            let mut found = self.find(&key, &log, &[id]).await?;
            found.remove(id).ok_or(Error::MemoryNotFound)
        });
        Memory::read(&found.await?)
    }

    pub async fn list_memories(&self, user: &UserKey, query: &MemoryQuery) -> Result<MemoryPage> {
        let limit = check_limit(query.limit, 50, 1000)? as usize;
        let cursor = query.cursor.as_deref().map_or(Ok(Seq::MAX), str::parse);
        let mut before = cursor.map_err(|_| {
            Error::invalid("`cursor` is not the `nextCursor` of a list; omit it to start")
        })?;
        let size = (query.tag.as_ref()).map_or(limit as u32 + 1, |_| FILTER_PAGE);
        let mut found = Vec::new();
        while found.len() <= limit {
            let page = self.read_memories(user, Side::Before(before), size).await?;
            let is_last = page.len() < size as usize;
            before = page.first().map_or(0, |&(seq, _)| seq);
            let is_tagged = |(_, memory): &(Seq, Memory)| {
                (query.tag.as_ref()).is_none_or(|tag| memory.tags.contains(tag))
            };
            found.extend(page.into_iter().rev().filter(is_tagged));
            if is_last {
                break;
            }
        }
        let next_cursor = (found.len() > limit).then(|| found[limit - 1].0.to_string());
        let memories = found.into_iter().take(limit).map(|(_, memory)| memory);
        Ok(MemoryPage {
            memories: memories.collect(),
            next_cursor,
        })
    }

    /// Up to `limit` memories next to a seq, oldest first, each with its own.
    pub async fn read_memories(
        &self,
        user: &UserKey,
        side: Side,
        limit: u32,
    ) -> Result<Vec<(Seq, Memory)>> {
        let entries = retrying(|| async {
            match self.memory_log(user).await? {
                Some((key, log)) => self.range(&key, &log, side, limit).await,
                None => Ok(Vec::new()),
            }
        });
        let entries = entries.await?;
        let bytes = entries.iter().map(Entry::message_len).sum();
        let read = |entry: &Entry| Ok((entry.seq, Memory::read(entry)?));
        compute(bytes, move || entries.iter().map(read).collect()).await
    }

    pub async fn delete_memory(
        &self,
        user: &UserKey,
        id: &str,
        idempotency: Option<&Idempotency>,
    ) -> Result<()> {
        retrying(|| async {
            let Some((key, log)) = self.memory_log(user).await? else {
                return Ok(());
            };
            if (self.earlier_answer(&key, log.head, idempotency).await?).is_some() {
                return Ok(());
            }
            let change = Change {
                remove: self.find(&key, &log, &[id]).await?.into_values().collect(),
                ..Change::default()
            };
            self.commit(&key, &log, change, idempotency).await.map(drop)
        })
        .await
    }

    /// Deletes every memory of the user, and this process's index of their texts. Answers with
    /// how many memories there were.
    pub async fn erase_memories(&self, user: &UserKey) -> Result<u32> {
        let erased = retrying(|| async {
            let Some((key, log)) = self.memory_log(user).await? else {
                return Ok(0);
            };
            self.store.delete(&key, Guard::exactly(&log.head)).await?;
            self.cache.forget(&key);
            Ok(log.head.count)
        });
        let erased = erased.await?;
        self.recall.forget(user);
        Ok(erased)
    }

    pub(super) async fn memory_log(
        &self,
        user: &UserKey,
    ) -> Result<Option<(SessionKey, Arc<Snapshot>)>> {
        user.require_named()?;
        let key = user.memory_log();
        match self.open_hot(&key, Want::Newest(0), false).await {
            Err(Error::SessionNotFound) => Ok(None),
            log => Ok(Some((key, log?))),
        }
    }
}
