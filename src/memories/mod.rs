//! The use cases on a user's memories, which are the entries of one log that never expires.

mod list;
mod save;

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

pub use self::list::{MemoryPage, MemoryQuery};
pub use self::save::OnKnown;
use crate::budget;
use crate::error::{Error, Result};
use crate::json::{Object, bounded};
use crate::limits::Limits;
use crate::llm::embedder::Embedder;
use crate::logs::{Change, Conditions, Idempotency, Logs, Snapshot, Want};
use crate::model::{Memory, Numbers, UserKey, now_ms};
use crate::retry::retrying;

pub struct Memories {
    pub logs: Arc<Logs>,
    pub embedder: Option<Arc<Embedder>>,
    pub limits: Limits,
}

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

impl Memories {
    pub async fn add(
        &self,
        user: &UserKey,
        mut new: NewMemory,
        idempotency: Option<&Idempotency>,
    ) -> Result<Memory> {
        // A repeat must arrive at the id that the first request was given.
        let unique = idempotency.map_or_else(uuid::Uuid::new_v4, Idempotency::uuid);
        let id = new.id.take().unwrap_or_else(|| format!("mem_{unique}"));
        Ok(self
            .save_one(user, id, new, OnKnown::Refuse, idempotency)
            .await?
            .0)
    }

    /// Creates or replaces a memory. Also answers with whether it is new.
    pub async fn put(
        &self,
        user: &UserKey,
        id: String,
        new: NewMemory,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Memory, bool)> {
        if new.id.as_ref().is_some_and(|given| *given != id) {
            return Err(Error::invalid("`id` is not the id in the path; omit it"));
        }
        self.save_one(user, id, new, OnKnown::Edit, idempotency)
            .await
    }

    async fn save_one(
        &self,
        user: &UserKey,
        id: String,
        new: NewMemory,
        on_known: OnKnown,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Memory, bool)> {
        let memory = Memory {
            id,
            text: new.text,
            tags: new.tags.unwrap_or_default(),
            metadata: new.metadata.unwrap_or_default(),
            created_at: now_ms(),
            vector_model: new.vector.as_ref().and(self.model()).map(str::to_owned),
            vector: new.vector,
        };
        budget::reserve(memory.text.len()).await?;
        let stored_at = self.save(user, std::slice::from_ref(&memory), on_known, idempotency);
        Ok(match stored_at.await?[0] {
            None => (memory, true),
            Some(created_at) => (memory.dated(created_at), false),
        })
    }

    pub async fn get(&self, user: &UserKey, id: &str) -> Result<Memory> {
        let found = retrying(|| async {
            let log = self.log(user).await?.ok_or(Error::MemoryNotFound)?;
            log.find(&[id])
                .await?
                .remove(id)
                .ok_or(Error::MemoryNotFound)
        });
        Memory::read(&found.await?)
    }

    pub async fn delete(
        &self,
        user: &UserKey,
        id: &str,
        idempotency: Option<&Idempotency>,
    ) -> Result<()> {
        user.require_named()?;
        let decide = |log: Arc<Snapshot>| async move {
            let remove = log.find(&[id]).await?.into_values().collect();
            Ok((
                Change {
                    remove,
                    ..Change::default()
                },
                (),
            ))
        };
        let (key, conditions) = (user.memory_log(), Conditions::once(idempotency));
        match self
            .logs
            .delete_entries(&key, Want::NO_ENTRIES, conditions, decide)
            .await
        {
            Err(Error::SessionNotFound) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    pub async fn count(&self, user: &UserKey) -> Result<u32> {
        Ok(self.log(user).await?.map_or(0, |log| log.head.count))
    }

    async fn log(&self, user: &UserKey) -> Result<Option<Arc<Snapshot>>> {
        user.require_named()?;
        self.logs.find(&user.memory_log()).await
    }

    fn model(&self) -> Option<&str> {
        self.embedder.as_ref().map(|embedder| &*embedder.name)
    }
}
