//! Search over a user's memories and messages.
//!
//! The store is the only source of truth. [`index`] is a cache of it, which `follow` brings up to
//! date before each `search`; `backlog` has the [`embedder`] make vectors in the background.

mod backlog;
mod cache;
mod follow;
pub mod index;
mod search;
mod source;
mod vectors;

use std::sync::{Arc, Weak};

use serde::Deserialize;

use self::backlog::Backlog;
use self::cache::Indexes;
pub use self::search::{Found, Hit, MOST_HITS, Search, Shown};
pub use self::source::{LogState, Logs};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::llm::embedder::Embedder;
use crate::model::entry::Seq;
use crate::model::ids::{SessionKey, UserKey};
use crate::store::Store;

/// Each field is described in `config/default.toml`.
#[derive(Deserialize)]
pub struct Settings {
    pub cache_bytes: usize,
    pub idle_seconds: u64,
}

pub struct Recall {
    store: Arc<dyn Store>,
    embedder: Option<Arc<Embedder>>,
    backlog: Option<Arc<Backlog>>,
    indexes: Arc<Indexes>,
}

impl Recall {
    pub fn new(store: Arc<dyn Store>, config: &Config) -> Result<Self> {
        let embedder = Embedder::new(&config.embedding).map_err(Error::Invalid)?;
        let embedder = embedder.map(Arc::new);
        Ok(Self {
            backlog: (embedder.clone()).map(|embedder| Backlog::new(store.clone(), embedder)),
            store,
            embedder,
            indexes: Indexes::start(&config.search),
        })
    }

    pub fn start_embedding(&self, logs: Weak<dyn Logs>) {
        if let Some(backlog) = &self.backlog {
            backlog.start(logs);
        }
    }

    /// The name of the embedding model, if there is one.
    pub fn model(&self) -> Option<&str> {
        self.embedder.as_ref().map(|embedder| &*embedder.name)
    }

    /// The length of the model's vectors, if there is a model and it can be asked.
    pub async fn model_dimensions(&self) -> Option<usize> {
        let embedder = self.embedder.as_ref()?;
        embedder.promptly(embedder.learn_dimensions()).await.ok()
    }

    /// Notes that entries past the seq `after` were written, and may need vectors.
    pub fn wrote(&self, key: &SessionKey, after: Seq) {
        if let Some(backlog) = self.backlog.as_ref().filter(|_| !key.user.is_anonymous()) {
            backlog.add(key.clone(), after);
        }
    }

    /// Drops this process's copy of the user's texts.
    pub fn forget(&self, user: &UserKey) {
        self.indexes.forget(user);
    }
}
