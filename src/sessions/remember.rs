//! Writing memories to their log.

use std::collections::HashSet;

use super::input::{check_size, check_time};
use super::{Change, Idempotency, Sessions, Snapshot, Unpublished, retrying};
use crate::error::{Error, Result};
use crate::json::Object;
use crate::model::ids::{UserKey, check_id};
use crate::model::memory::{LogMetadata, Memory};
use crate::model::op::Op;
use crate::model::record::{Overflow, Record, Ttl};

/// What to do with a memory whose id is stored already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnKnown {
    Skip,
    /// Takes its place, and keeps its date.
    Edit,
    /// Takes its place, date and all.
    Replace,
}

/// What was stored under a memory's id before it was saved.
#[derive(Clone, Copy)]
pub struct Known {
    pub(super) created_at: u64,
    /// The same request stored it.
    pub(super) is_repeat: bool,
}

impl Sessions {
    /// Saves the batch in one step. Answers, for each memory, with what had its id before.
    pub async fn save_memories(
        &self,
        user: &UserKey,
        batch: &[Memory],
        on_known: OnKnown,
        idempotency: Option<&Idempotency>,
    ) -> Result<Vec<Option<Known>>> {
        user.require_named()?;
        let mut ids = HashSet::new();
        for memory in batch {
            self.check_memory(memory).await?;
            if !ids.insert(&memory.id) {
                return Err(Error::invalid("two memories have the same `id`"));
            }
        }
        match retrying(|| self.try_save(user, batch, on_known, idempotency)).await {
            Err(Error::SessionFull { messages, bytes }) => Err(Error::MemoriesFull {
                memories: messages,
                bytes,
            }),
            saved => saved,
        }
    }

    async fn check_memory(&self, memory: &Memory) -> Result<()> {
        let limits = &self.config.limits;
        check_id("id", &memory.id, limits.max_message_id_bytes)?;
        if memory.text.trim().is_empty() {
            return Err(Error::invalid("`text` is empty; send what to remember"));
        }
        check_time(|| "createdAt".into(), Some(memory.created_at))?;
        check_size(
            "tags",
            memory.tags.iter().map(|tag| tag.len() + 3).sum(),
            limits,
        )?;
        check_size("metadata", memory.metadata.as_str().len(), limits)?;
        let model = self.recall.model();
        match memory.vector_under(model) {
            Some(vector) => vector.check_length(self.recall.model_dimensions().await, model),
            None => Ok(()),
        }
    }

    async fn try_save(
        &self,
        user: &UserKey,
        batch: &[Memory],
        on_known: OnKnown,
        idempotency: Option<&Idempotency>,
    ) -> Result<Vec<Option<Known>>> {
        let Some((key, log)) = self.memory_log(user).await? else {
            self.start_memory_log(user).await?;
            return Err(Error::Stale);
        };
        let ids = Vec::from_iter(batch.iter().map(|memory| &*memory.id));
        let stored = self.find(&key, &log, &ids).await?;
        // After the search for the ids, so that a twin that has just stored one is seen to have.
        let is_repeat = (self.earlier_answer(&key, log.head, idempotency).await?).is_some();
        let known = |id: &&str| {
            let created_at = stored.get(id)?.created_at;
            Some(Known {
                created_at,
                is_repeat,
            })
        };
        let known = ids.iter().map(known).collect();
        let is_written =
            |memory: &&Memory| on_known != OnKnown::Skip || !stored.contains_key(&*memory.id);
        if is_repeat || !batch.iter().any(|memory| is_written(&memory)) {
            return Ok(known);
        }
        let mut change = Change {
            record: with_fixed_length(&log, batch.iter().filter(is_written))?,
            ..Change::default()
        };
        for memory in batch.iter().filter(is_written) {
            match stored.get(&*memory.id) {
                None => change.append.push(memory.draft()),
                Some(old) if on_known == OnKnown::Edit => {
                    let edited = memory.clone().dated(old.created_at);
                    change.replace.push((old.clone(), edited.draft()));
                }
                Some(old) => change.replace.push((old.clone(), memory.draft())),
            }
        }
        self.commit(&key, &log, change, idempotency).await?;
        Ok(known)
    }

    async fn start_memory_log(&self, user: &UserKey) -> Result<()> {
        let op = Op::begin();
        let (_, mut window) = self.config.session_defaults(&user.tenant);
        window.overflow = Overflow::Keep;
        let record = Record::new(op, (Ttl::Never, window));
        let log = Unpublished::new(op, record, Vec::new());
        self.publish(&user.memory_log(), log, false, None)
            .await
            .map(drop)
    }
}

/// Checks the vectors that belong to no model against the user's first. Answers with the log's new
/// record, if the first is among them. Once every memory is gone, any length may be the first.
fn with_fixed_length<'a>(
    log: &Snapshot,
    memories: impl Iterator<Item = &'a Memory>,
) -> Result<Option<Record>> {
    let stored = LogMetadata::of(&log.record).dimensions;
    let mut dimensions = stored.filter(|_| log.head.count > 0);
    for vector in memories.filter_map(|memory| memory.vector_under(None)) {
        vector.check_length(dimensions, None)?;
        dimensions = Some(vector.dimensions());
    }
    Ok((dimensions != stored).then(|| Record {
        metadata: Object::of(&LogMetadata { dimensions }),
        ..Record::clone(&log.record)
    }))
}
