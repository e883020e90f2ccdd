//! A user as a whole, over every kind of log.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::logs::Logs;
use crate::memories::Memories;
use crate::metrics::METRICS;
use crate::model::UserKey;
use crate::search::Searcher;

pub struct Users {
    pub logs: Arc<Logs>,
    pub memories: Arc<Memories>,
    pub searcher: Arc<Searcher>,
}

#[derive(Serialize, ToSchema)]
pub struct Erased {
    /// Archived ones included.
    sessions: u64,
    memories: u32,
}

impl Users {
    /// Removes all of a user's sessions and memories, and every trace of them.
    pub async fn erase(&self, user: &UserKey) -> Result<Erased> {
        user.require_named()?;
        let memories = self.memories.count(user).await?;
        let erased = self.logs.erase(user).await;
        self.searcher.forget(user);
        let sessions = erased?;
        METRICS.sessions_deleted.inc_by(sessions);
        Ok(Erased { sessions, memories })
    }
}
