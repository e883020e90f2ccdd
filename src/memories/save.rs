//! Writing memories to their log.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Memories;
use crate::error::{Error, Result};
use crate::json::Object;
use crate::limits::check_time;
use crate::logs::{Cause, Change, Conditions, IdUse, Idempotency, NewLog, Snapshot, Want};
use crate::model::{
    Entry, LogKey, LogMetadata, Memory, Op, Overflow, Record, Ttl, UserKey, Window, check_id,
    now_ms,
};
use crate::retry::retrying;

/// What to do with a memory whose id is stored already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnKnown {
    Refuse,
    Skip,
    /// Takes its place, and keeps its date.
    Edit,
    /// Takes its place, date and all.
    Replace,
}

impl Memories {
    /// Saves the batch in one step. Answers, for each memory, with the date of the one that was
    /// stored under its id already.
    pub async fn save(
        &self,
        user: &UserKey,
        batch: &[Memory],
        on_known: OnKnown,
        idempotency: Option<&Idempotency>,
    ) -> Result<Vec<Option<u64>>> {
        user.require_named()?;
        let mut distinct = HashSet::new();
        for memory in batch {
            self.check(memory).await?;
            if !distinct.insert(&memory.id) {
                return Err(Error::invalid("two memories have the same `id`"));
            }
        }
        let ids = &Vec::from_iter(batch.iter().map(|memory| &*memory.id));
        let decide = |log: Arc<Snapshot>| async move {
            let stored = log.find(ids).await?;
            Ok((
                saving(batch, &stored, on_known, &log.record, log.head.count)?,
                stored,
            ))
        };
        let (key, conditions) = (user.memory_log(), Conditions::once(idempotency));
        let stored = retrying(|| async {
            match self
                .logs
                .mutate(&key, Want::NO_ENTRIES, conditions, decide)
                .await
            {
                Ok((_, Some(stored))) => Ok(stored),
                Ok((_, None)) => self.log(user).await?.ok_or(Error::Stale)?.find(ids).await,
                Err(Error::SessionNotFound) => self.start_log(&key).await.and(Err(Error::Stale)),
                Err(Error::SessionFull { messages, bytes }) => Err(Error::MemoriesFull {
                    memories: messages,
                    bytes,
                }),
                Err(error) => Err(error),
            }
        });
        let stored = stored.await?;
        Ok(Vec::from_iter(
            ids.iter().map(|id| Some(stored.get(id)?.created_at)),
        ))
    }

    async fn check(&self, memory: &Memory) -> Result<()> {
        check_id("id", &memory.id, self.limits.max_message_id_bytes)?;
        if memory.text.trim().is_empty() {
            return Err(Error::invalid("`text` is empty; send what to remember"));
        }
        check_time(|| "createdAt".into(), Some(memory.created_at))?;
        self.limits.check_tags(&memory.tags)?;
        self.limits
            .check_size("metadata", memory.metadata.as_str().len())?;
        match (memory.vector_under(self.model()), &self.embedder) {
            (Some(vector), Some(embedder)) => embedder.check_length(vector).await,
            _ => Ok(()),
        }
    }

    async fn start_log(&self, key: &LogKey) -> Result<()> {
        // No prompt is made from this log, so its window says only that nothing is dropped.
        let window = Window {
            max_messages: Some(1),
            max_tokens: None,
            overflow: Overflow::Keep,
        };
        let op = Op::begin();
        let log = NewLog::new(op, Record::new(op, (Ttl::Never, window)), Vec::new());
        match self
            .logs
            .publish(key, log, IdUse::NotFound, Cause::Create, None)
            .await
        {
            Err(Error::SessionExists) => Ok(()),
            published => published.map(drop),
        }
    }
}

/// What saves `batch` in a log of `count` memories, of which the `stored` ones have ids of the batch.
fn saving(
    batch: &[Memory],
    stored: &HashMap<&str, Entry>,
    on_known: OnKnown,
    record: &Record,
    count: u32,
) -> Result<Change> {
    let mut change = Change::default();
    // Vectors that belong to no model must be as long as the user's first. Once every memory is
    // gone, any length may be the first.
    let recorded = LogMetadata::of(record).dimensions;
    let mut dimensions = recorded.filter(|_| count > 0);
    for memory in batch {
        match (stored.get(&*memory.id), on_known) {
            (None, _) => change.append.push(memory.draft(None)),
            (Some(_), OnKnown::Refuse) => return Err(Error::MemoryExists),
            (Some(_), OnKnown::Skip) => continue,
            (Some(old), OnKnown::Edit) => {
                let edited = memory.clone().dated(old.created_at);
                change
                    .replace
                    .push((old.clone(), edited.draft(Some(now_ms()))));
            }
            (Some(old), OnKnown::Replace) => change
                .replace
                .push((old.clone(), memory.draft(Some(now_ms())))),
        }
        if let Some(vector) = memory.vector_under(None) {
            vector.check_length(dimensions, None)?;
            dimensions = Some(vector.dimensions());
        }
    }
    change.record = (dimensions != recorded).then(|| Record {
        metadata: Object::of(&LogMetadata { dimensions }),
        ..record.clone()
    });
    Ok(change)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::{parsed, record, refusal, stored};

    fn memory(id: &str, created_at: u64) -> Memory {
        parsed(json!({"id": id, "text": "likes tea", "createdAt": created_at}))
    }

    fn with_vector(id: &str, dimensions: usize) -> Memory {
        Memory {
            vector: Some(parsed(json!(vec![1.0; dimensions]))),
            ..memory(id, 1)
        }
    }

    /// Saves a known memory and a new one, both dated 2. The stored one is dated 1.
    fn save(on_known: OnKnown) -> Result<Change> {
        let known = [("known", stored(&memory("known", 1).draft(None), 1))].into();
        saving(
            &[memory("known", 2), memory("new", 2)],
            &known,
            on_known,
            &record(),
            1,
        )
    }

    fn save_new(batch: &[Memory], record: &Record, count: u32) -> Result<Option<Record>> {
        Ok(saving(batch, &HashMap::new(), OnKnown::Refuse, record, count)?.record)
    }

    #[test]
    fn a_known_id_is_refused_skipped_edited_or_replaced_as_asked() {
        assert!(matches!(save(OnKnown::Refuse), Err(Error::MemoryExists)));
        for (on_known, date) in [
            (OnKnown::Skip, None),
            (OnKnown::Edit, Some(1)),
            (OnKnown::Replace, Some(2)),
        ] {
            let Change {
                replace, append, ..
            } = save(on_known).unwrap();
            assert_eq!(
                replace.first().map(|(_, new)| stored(new, 1).created_at),
                date
            );
            assert_eq!(
                Vec::from_iter(append.iter().map(|new| new.given_id())),
                [Some("new")]
            );
        }
    }

    #[test]
    fn the_first_vector_fixes_the_length_until_every_memory_is_gone() {
        let fixed = save_new(&[with_vector("a", 2)], &record(), 0)
            .unwrap()
            .unwrap();
        assert_eq!(save_new(&[with_vector("b", 2)], &fixed, 1).unwrap(), None);
        assert!(refusal(save_new(&[with_vector("b", 3)], &fixed, 1)).contains("wrong length"));
        let anew = save_new(&[with_vector("b", 3)], &fixed, 0)
            .unwrap()
            .unwrap();
        assert_eq!(LogMetadata::of(&anew).dimensions, Some(3));
    }

    #[test]
    fn vectors_of_one_batch_must_agree_unless_they_are_a_models() {
        let mut batch = [with_vector("a", 2), with_vector("b", 3)];
        assert!(refusal(save_new(&batch, &record(), 0)).contains("wrong length"));
        batch[1].vector_model = Some("model".into());
        assert!(save_new(&batch, &record(), 0).is_ok());
    }
}
