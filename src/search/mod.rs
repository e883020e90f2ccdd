//! Search over a user's memories and messages.
//!
//! The logs are the only source of truth. `index` is a cache of them, which `follow` brings up to
//! date before each `query`.

mod cache;
mod docs;
mod follow;
mod index;
mod query;
mod vectors;

use std::sync::Arc;

use serde::Deserialize;

use self::cache::Indexes;
pub use self::docs::docs;
pub use self::query::{Found, Hit, MOST_HITS, Search, Shown};
use crate::llm::embedder::Embedder;
use crate::logs::Logs;
use crate::model::UserKey;

/// Each field is described in `config/default.toml`.
#[derive(Deserialize)]
pub struct Settings {
    cache_bytes: usize,
    idle_seconds: u64,
}

pub struct Searcher {
    logs: Arc<Logs>,
    embedder: Option<Arc<Embedder>>,
    indexes: Arc<Indexes>,
}

impl Searcher {
    pub fn new(logs: Arc<Logs>, embedder: Option<Arc<Embedder>>, settings: &Settings) -> Self {
        let indexes = Indexes::start(settings);
        Self {
            logs,
            embedder,
            indexes,
        }
    }

    /// Drops this process's copy of the user's texts.
    pub fn forget(&self, user: &UserKey) {
        self.indexes.forget(user);
    }
}
