//! A user as a whole, over every kind of log.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::jobs::Jobs;
use crate::logs::Logs;
use crate::memories::Memories;
use crate::metrics::METRICS;
use crate::model::UserKey;
use crate::search::Searcher;

pub struct Users {
    pub logs: Arc<Logs>,
    pub memories: Arc<Memories>,
    pub searcher: Arc<Searcher>,
    pub jobs: Arc<Jobs>,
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
        let sessions = self.logs.delete_sessions(user).await?;
        METRICS.sessions_deleted.inc_by(sessions);
        let memories = self.memories.delete_all(user).await?;
        self.searcher.forget(user);
        self.jobs.forget(user);
        self.logs.wipe(user).await?;
        Ok(Erased { sessions, memories })
    }
}
