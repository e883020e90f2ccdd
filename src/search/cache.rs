//! The users' indexes that this process holds, bounded in size and in age.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use super::Settings;
use super::follow::UserIndex;
use crate::metrics::METRICS;
use crate::model::UserKey;

const SWEEP_EVERY: Duration = Duration::from_secs(1);

type SharedIndex = Arc<tokio::sync::Mutex<UserIndex>>;

pub struct Indexes {
    held: Mutex<Held>,
    most_bytes: usize,
    longest_idle: Duration,
}

struct Held {
    by_user: LruCache<UserKey, Slot>,
    bytes: usize,
}

struct Slot {
    index: SharedIndex,
    bytes: usize,
    used_at: Instant,
}

impl Indexes {
    pub fn start(config: &Settings) -> Arc<Self> {
        let indexes = Arc::new(Self {
            held: Mutex::new(Held {
                by_user: LruCache::new_unbounded(),
                bytes: 0,
            }),
            most_bytes: config.cache_bytes,
            longest_idle: Duration::from_secs(config.idle_seconds),
        });
        tokio::spawn(sweep(Arc::downgrade(&indexes)));
        indexes
    }

    pub fn of(&self, user: &UserKey) -> SharedIndex {
        let by_user = &mut self.held.lock().by_user;
        let used_at = Instant::now();
        if let Some(slot) = by_user.get_mut(user) {
            slot.used_at = used_at;
            return slot.index.clone();
        }
        let index = SharedIndex::default();
        let slot = Slot {
            index: index.clone(),
            bytes: 0,
            used_at,
        };
        by_user.insert(user.clone(), slot);
        index
    }

    /// Records an index's size, and makes room by dropping those that were searched longest ago.
    /// The last one stays even if it is too large, or every search would build it again.
    pub fn weigh(&self, user: &UserKey, bytes: usize) {
        let held = &mut *self.held.lock();
        if let Some(slot) = held.by_user.get_mut(user) {
            held.bytes = held.bytes + bytes - std::mem::replace(&mut slot.bytes, bytes);
            slot.used_at = Instant::now();
        }
        held.shed_while(|held, _| held.bytes > self.most_bytes && held.by_user.len() > 1);
    }

    pub fn forget(&self, user: &UserKey) {
        let held = &mut *self.held.lock();
        let slot = held.by_user.remove(user);
        held.release(slot);
    }
}

impl Held {
    fn shed_while(&mut self, must_go: impl Fn(&Self, &Slot) -> bool) {
        while (self.by_user.iter().next()).is_some_and(|(_, oldest)| must_go(self, oldest)) {
            let oldest = self.by_user.remove_lru();
            self.release(oldest.map(|(_, slot)| slot));
        }
        self.release(None);
    }

    /// Frees a slot that was taken out, and reports the size of the rest.
    fn release(&mut self, slot: Option<Slot>) {
        if let Some(slot) = slot {
            self.bytes -= slot.bytes;
            tokio::task::spawn_blocking(|| drop(slot.index));
        }
        METRICS.search_index_bytes.set(self.bytes as i64);
    }
}

/// An index learns of deletions only when it is searched, so an idle one must not stay for ever:
/// it may hold the text of a user who was erased through another replica.
async fn sweep(indexes: Weak<Indexes>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(indexes) = indexes.upgrade() else {
            return;
        };
        let is_idle = |_: &Held, slot: &Slot| slot.used_at.elapsed() >= indexes.longest_idle;
        indexes.held.lock().shed_while(is_idle);
    }
}
