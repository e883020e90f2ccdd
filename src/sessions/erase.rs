//! Removing all of a user's sessions and memories, and every trace of them.

use futures_util::future::try_join_all;
use serde::Serialize;
use utoipa::ToSchema;

use super::Sessions;
use crate::error::Result;
use crate::metrics::METRICS;
use crate::model::ids::UserKey;
use crate::model::write::Guard;

/// Sessions deleted side by side.
const BATCH: u32 = 32;

#[derive(Serialize, ToSchema)]
pub struct Erased {
    /// Archived ones included.
    sessions: u64,
    memories: u32,
}

impl Sessions {
    pub async fn erase(&self, user: &UserKey) -> Result<Erased> {
        user.require_named()?;
        let mut erased = 0;
        // As in a delete, the archive must be found empty after the hot store was.
        loop {
            erased += self.erase_hot(user).await?;
            let Some(archive) = self.archive() else {
                break;
            };
            let Some(live) = archive.remove_some(user).await? else {
                self.unwatch(user).await?;
                archive.scrub().await?;
                break;
            };
            erased += live;
        }
        METRICS.sessions_deleted.inc_by(erased);
        let memories = self.erase_memories(user).await?;
        self.cache.forget_user(user);
        self.store.erase(user).await?;
        Ok(Erased {
            sessions: erased,
            memories,
        })
    }

    async fn erase_hot(&self, user: &UserKey) -> Result<u64> {
        let mut erased = 0;
        loop {
            let listed = self.store.list(user, None, BATCH).await?;
            if listed.is_empty() {
                return Ok(erased);
            }
            let keys = Vec::from_iter(listed.iter().map(|one| user.session(&one.position.id)));
            let deleted = (keys.iter()).map(|key| self.store.delete(key, Guard::default()));
            let deleted = try_join_all(deleted).await?;
            erased += deleted.into_iter().map(u64::from).sum::<u64>();
        }
    }
}
