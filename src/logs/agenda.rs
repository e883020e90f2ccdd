//! Which logs are due a visit, in which they are copied to the archive, and dropped once idle.
//!
//! The agenda is in the store, so due work outlives any replica. A write puts its log there
//! before it is answered.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::error::Result;
use crate::logging::warn_put_off;
use crate::model::defaults::Defaults;
use crate::model::{Head, LogKey};
use crate::store::{Store, TailRead};

const REMEMBERED: usize = 65_536;

pub struct Agenda {
    pub store: Arc<dyn Store>,
    defaults: Arc<Defaults>,
    pub has_archive: bool,
    /// From a write to its visit. The rest of `archive.copy_after_seconds` is for the visit itself.
    pub delay: Duration,
    /// Logs that are known to be on the agenda, each until the time of its visit.
    added: Mutex<LruCache<LogKey, Instant>>,
    /// Logs that are still to be put there.
    put_off: Mutex<HashSet<LogKey>>,
}

impl Agenda {
    pub fn new(
        store: Arc<dyn Store>,
        defaults: Arc<Defaults>,
        has_archive: bool,
        copy_after: Duration,
    ) -> Self {
        Self {
            store,
            defaults,
            has_archive,
            delay: copy_after * 3 / 5,
            added: Mutex::new(LruCache::new(REMEMBERED)),
            put_off: Mutex::default(),
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.has_archive || self.defaults.idle_seconds.is_some()
    }

    /// Whether a visit has anything to do for a log in this state.
    pub fn wants(&self, key: &LogKey, head: &Head) -> bool {
        (self.has_archive && head.is_lasting())
            || self.defaults.outlasts_idle(&key.user, head.life.seconds)
    }

    /// Follows a write. Most need no call, since the log's visit is known to be still to come.
    pub async fn wrote(&self, key: &LogKey, head: &Head) {
        if self.wants(key, head)
            && (self.added.lock().get(key)).is_none_or(|&until| until <= Instant::now())
        {
            Box::pin(self.add(key)).await;
        }
    }

    /// The write stands whatever happens here. In a Cluster, the agenda's node may be down alone.
    pub async fn add(&self, key: &LogKey) {
        let asked_at = Instant::now();
        let wait = self
            .store
            .schedule(key, self.delay)
            .await
            .unwrap_or_else(|error| {
                warn_put_off(key, "agenda", &error);
                self.put_off(key.clone());
                self.delay
            });
        self.added.lock().insert(key.clone(), asked_at + wait);
    }

    /// Like [`Self::add`], for a request that must not wait for the agenda's node.
    pub fn add_later(&self, key: &LogKey) {
        self.added.lock().remove(key);
        self.put_off(key.clone());
    }

    /// Follows the end of a hot log, so that the agenda does not keep its name.
    pub async fn remove(&self, key: &LogKey) -> Result<()> {
        if !self.is_in_use() {
            return Ok(());
        }
        self.store.unschedule(key).await?;
        // A new log may have been put there just before.
        if !matches!(self.store.tail(key, TailRead::NO_ENTRIES).await, Ok(None)) {
            self.add(key).await;
        }
        Ok(())
    }

    /// Has this process put the log on the agenda soon, or else visit it without the store's help.
    pub fn put_off(&self, key: LogKey) {
        let mut keys = self.put_off.lock();
        if keys.len() < REMEMBERED {
            keys.insert(key);
        }
    }

    /// The logs that were put off. Each later write of one tries the store again.
    pub fn take_put_off(&self) -> HashSet<LogKey> {
        let keys = std::mem::take(&mut *self.put_off.lock());
        let mut added = self.added.lock();
        keys.iter().for_each(|key| _ = added.remove(key));
        keys
    }
}
