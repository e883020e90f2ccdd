//! A bounded in-process copy of recently used sessions. It is never trusted by itself: each read
//! checks its head against the store's.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::{Mutex, MutexGuard};

use super::Snapshot;
use crate::model::{LogKey, UserKey};

const SHARDS: usize = 8;
/// Keeping a copy in step with this many writes costs more than reading it again.
const MOST_UNREAD_WRITES: u32 = 16;

#[derive(Clone)]
pub struct Cached {
    pub snapshot: Arc<Snapshot>,
    /// The most entries that a reader has wanted lately. The tail is kept about this long.
    pub reach: u32,
    /// Whether the last check found another replica's write.
    pub contended: bool,
}

pub struct Cache {
    shards: [Mutex<Shard>; SHARDS],
    hasher: foldhash::quality::RandomState,
}

struct Shard {
    /// Least recently used first.
    sessions: LinkedHashMap<LogKey, Slot>,
    weight: usize,
    budget: usize,
}

struct Slot {
    cached: Cached,
    weight: usize,
    unread_writes: u32,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        let shard = |_| Shard {
            sessions: LinkedHashMap::new(),
            weight: 0,
            budget: budget / SHARDS,
        };
        Self {
            shards: std::array::from_fn(shard).map(Mutex::new),
            hasher: Default::default(),
        }
    }

    fn shard(&self, key: &LogKey) -> MutexGuard<'_, Shard> {
        self.shards[self.hasher.hash_one(key) as usize % SHARDS].lock()
    }

    pub fn get(&self, key: &LogKey) -> Option<Cached> {
        let mut shard = self.shard(key);
        let slot = shard.sessions.to_back(key)?;
        slot.unread_writes = 0;
        Some(slot.cached.clone())
    }

    pub fn put(&self, key: &LogKey, mut cached: Cached) {
        let mut shard = self.shard(key);
        let weight = fit(&mut cached, shard.budget);
        let slot = Slot {
            cached,
            weight,
            unread_writes: 0,
        };
        let replaced = shard.sessions.insert(key.clone(), slot);
        shard.reweigh(replaced.map_or(0, |slot| slot.weight), weight);
    }

    /// Brings the copy up to date with a write of our own, if `applies` to it.
    pub fn update(
        &self,
        key: &LogKey,
        applies: impl FnOnce(&Snapshot) -> bool,
        change: impl FnOnce(&mut Snapshot),
    ) {
        let mut shard = self.shard(key);
        let budget = shard.budget;
        let found = shard.sessions.to_back(key);
        let Some(slot) = found.filter(|slot| applies(&slot.cached.snapshot)) else {
            return;
        };
        slot.unread_writes += 1;
        if slot.unread_writes > MOST_UNREAD_WRITES {
            return shard.remove(key);
        }
        change(Arc::make_mut(&mut slot.cached.snapshot));
        trim(&mut slot.cached);
        let after = fit(&mut slot.cached, budget);
        let before = std::mem::replace(&mut slot.weight, after);
        shard.reweigh(before, after);
    }

    pub fn forget(&self, key: &LogKey) {
        self.shard(key).remove(key);
    }

    pub fn forget_user(&self, user: &UserKey) {
        for shard in &self.shards {
            let (mut shard, mut removed) = (shard.lock(), 0);
            shard.sessions.retain(|key, slot| {
                removed += if key.user == *user { slot.weight } else { 0 };
                key.user != *user
            });
            shard.reweigh(removed, 0);
        }
    }
}

impl Shard {
    fn remove(&mut self, key: &LogKey) {
        let removed = self.sessions.remove(key);
        self.reweigh(removed.map_or(0, |slot| slot.weight), 0);
    }

    fn reweigh(&mut self, removed: usize, added: usize) {
        self.weight = self.weight + added - removed;
        while self.weight > self.budget
            && let Some((_, slot)) = self.sessions.pop_front()
        {
            self.weight -= slot.weight;
        }
    }
}

/// Lets go of entries beyond the reach, a few at a time.
pub fn trim(cached: &mut Cached) {
    let spare = cached
        .snapshot
        .tail
        .len()
        .saturating_sub(cached.reach as usize);
    if spare > 8 {
        Arc::make_mut(&mut cached.snapshot).tail.drain(..spare);
    }
}

/// Drops the entries of a copy that would take over half of its shard. Its head is kept, so that
/// the next read knows that the log is large, and uses a connection for large transfers.
/// Answers with the copy's weight.
fn fit(cached: &mut Cached, budget: usize) -> usize {
    let mut weight = cached.snapshot.weight();
    if weight > budget / 2 {
        let snapshot = Arc::make_mut(&mut cached.snapshot);
        (snapshot.tail, snapshot.front) = (Vec::new(), None);
        weight = cached.snapshot.weight();
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::logs::{NewLog, Source};
    use crate::samples::{OP, config, draft, record, user};

    const ROOMY: usize = 1 << 24;

    async fn copy_of(key: &LogKey, entries: usize) -> Cached {
        let settings = config("store.url = 'memory:'").store;
        let source = Source::Hot(crate::store::open(&settings).await.unwrap().0);
        let log = NewLog::of_drafts(OP, record(), &vec![draft("user", "hello"); entries]);
        let snapshot = Arc::new(Snapshot::new(
            key,
            source,
            log.head,
            log.record,
            log.entries,
        ));
        Cached {
            snapshot,
            reach: 10,
            contended: false,
        }
    }

    #[tokio::test]
    async fn a_copy_that_is_written_and_never_read_is_dropped() {
        let (cache, key) = (Cache::new(ROOMY), user("ann").session("a"));
        cache.put(&key, copy_of(&key, 1).await);
        for (writes, is_kept) in [
            (MOST_UNREAD_WRITES, true),
            (MOST_UNREAD_WRITES, true),
            (MOST_UNREAD_WRITES + 1, false),
        ] {
            (0..writes).for_each(|_| cache.update(&key, |_| true, |_| {}));
            assert_eq!(cache.get(&key).is_some(), is_kept);
        }
    }

    #[tokio::test]
    async fn a_write_that_applies_trims_the_tail_to_the_newest_entries_in_reach() {
        let (cache, key) = (Cache::new(ROOMY), user("ann").session("a"));
        cache.put(&key, copy_of(&key, 30).await);
        for (applies, oldest) in [(false, 1), (true, 21)] {
            cache.update(&key, |_| applies, |_| {});
            assert_eq!(cache.get(&key).unwrap().snapshot.tail[0].seq, oldest);
        }
    }

    #[tokio::test]
    async fn a_tail_that_would_crowd_out_others_is_left_out_but_its_head_stays() {
        let key = user("ann").session("a");
        let copy = copy_of(&key, 100).await;
        let cache = Cache::new(SHARDS * copy.snapshot.weight());
        cache.put(&key, copy);
        let kept = cache.get(&key).unwrap().snapshot;
        assert_eq!((kept.head.count, kept.tail.len()), (100, 0));
    }

    #[tokio::test]
    async fn a_full_cache_keeps_the_copy_that_is_in_use() {
        let keys = Vec::from_iter((0..100).map(|id| user("ann").session(&id.to_string())));
        let copy = copy_of(&keys[0], 1).await;
        let cache = Cache::new(SHARDS * 2 * copy.snapshot.weight());
        for key in &keys {
            cache.put(key, copy.clone());
            assert!(cache.get(&keys[0]).is_some());
        }
        assert!(keys.iter().filter_map(|key| cache.get(key)).count() <= SHARDS * 2);
    }

    #[tokio::test]
    async fn forgetting_a_user_leaves_the_others() {
        let (cache, keys) = (
            Cache::new(ROOMY),
            ["ann", "bob"].map(|id| user(id).session("a")),
        );
        let copy = copy_of(&keys[0], 1).await;
        keys.iter().for_each(|key| cache.put(key, copy.clone()));
        cache.forget_user(&user("ann"));
        assert_eq!(keys.map(|key| cache.get(&key).is_some()), [false, true]);
        let weight: usize = cache.shards.iter().map(|shard| shard.lock().weight).sum();
        assert_eq!(weight, copy.snapshot.weight());
    }
}
