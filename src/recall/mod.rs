//! Search over a user's memories and messages.
//!
//! The store is the only source of truth. [`index`] is a cache of it, which `follow` brings up to
//! date before each `search`; `backlog` has the [`embedder`] make vectors in the background.

mod backlog;
mod embedded;
pub mod embedder;
mod follow;
pub mod index;
pub mod memory;
mod search;
mod source;
pub mod vector;

use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use self::backlog::Backlog;
use self::embedder::Embedder;
use self::follow::UserIndex;
pub use self::search::{Found, Hit, MOST_HITS, Search, Shown};
use crate::config::Config;
use crate::entry::Seq;
use crate::error::{Error, Result};
use crate::ids::{SessionKey, UserKey};
use crate::metrics::METRICS;
use crate::store::Store;

type SharedIndex = Arc<tokio::sync::Mutex<UserIndex>>;

pub struct Recall {
    store: Arc<dyn Store>,
    embedder: Option<Arc<Embedder>>,
    backlog: Option<Arc<Backlog>>,
    indexes: Mutex<Indexes>,
    cache_bytes: usize,
}

struct Indexes {
    /// Each with its size when it was last searched.
    by_user: LruCache<UserKey, (SharedIndex, usize)>,
    bytes: usize,
}

impl Recall {
    pub fn new(store: Arc<dyn Store>, config: &Config) -> Result<Self> {
        let embedder = Embedder::new(&config.embedding).map_err(Error::Invalid)?;
        let embedder = embedder.map(Arc::new);
        Ok(Self {
            backlog: (embedder.clone()).map(|embedder| Backlog::start(store.clone(), embedder)),
            store,
            embedder,
            indexes: Mutex::new(Indexes {
                by_user: LruCache::new_unbounded(),
                bytes: 0,
            }),
            cache_bytes: config.search.cache_bytes,
        })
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
        let mut indexes = self.indexes.lock();
        indexes.bytes -= indexes.by_user.remove(user).map_or(0, |(_, bytes)| bytes);
        METRICS.search_index_bytes.set(indexes.bytes as i64);
    }

    fn index_of(&self, user: &UserKey) -> SharedIndex {
        let mut indexes = self.indexes.lock();
        if let Some((index, _)) = indexes.by_user.get(user) {
            return index.clone();
        }
        let index = SharedIndex::default();
        indexes.by_user.insert(user.clone(), (index.clone(), 0));
        index
    }

    /// Records an index's size, and makes room by dropping those that were searched longest ago.
    /// The last one stays even if it is too large, or every search would build it again.
    fn weigh(&self, user: &UserKey, bytes: usize) {
        let indexes = &mut *self.indexes.lock();
        if let Some((_, known)) = indexes.by_user.get_mut(user) {
            indexes.bytes = indexes.bytes + bytes - std::mem::replace(known, bytes);
        }
        while indexes.bytes > self.cache_bytes && indexes.by_user.len() > 1 {
            let (_, (index, bytes)) = indexes.by_user.remove_lru().expect("there are two");
            indexes.bytes -= bytes;
            tokio::task::spawn_blocking(|| drop(index));
        }
        METRICS.search_index_bytes.set(indexes.bytes as i64);
    }
}
