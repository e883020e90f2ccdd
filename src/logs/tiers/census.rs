//! How many of a user's sessions only the archive has. The store counts its own as it creates one.
//!
//! Counting takes longer the more there are, so each replica keeps its count for a while, and
//! moves it by the drops, restores and deletes that it makes itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use super::Tiers;
use crate::error::Result;
use crate::model::{LogKey, UserKey};

const USERS: usize = 16_384;
const RECOUNT_AFTER: Duration = Duration::from_secs(10);
/// How long a create waits for a rough count before it does without the archive.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Census(Mutex<LruCache<UserKey, Arc<Tally>>>);

#[derive(Default)]
struct Tally {
    cold: AtomicI64,
    counted: tokio::sync::Mutex<Option<(Instant, Precision)>>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Precision {
    /// One query, which also counts the copies of hot sessions.
    AtMost,
    Exact,
}

impl Census {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(USERS)))
    }

    /// Notes that a log has become cold (1), or is cold no more (-1).
    pub fn note(&self, key: &LogKey, change: i64) {
        if let Some(tally) = self.0.lock().peek(&key.user).filter(|_| key.is_listed()) {
            tally.cold.fetch_add(change, Relaxed);
        }
    }

    pub fn forget(&self, user: &UserKey) {
        self.0.lock().remove(user);
    }

    fn of(&self, user: &UserKey) -> Arc<Tally> {
        let mut tallies = self.0.lock();
        tallies.get(user).cloned().unwrap_or_else(|| {
            let tally = Arc::<Tally>::default();
            tallies.insert(user.clone(), tally.clone());
            tally
        })
    }
}

impl Tiers {
    /// While the archive is down, the last count stands.
    pub async fn cold_sessions(&self, user: &UserKey, precision: Precision) -> u32 {
        let tally = self.census.of(user);
        let mut counted = tally.counted.lock().await;
        let suffices = |(at, was): (Instant, _)| at.elapsed() < RECOUNT_AFTER && was >= precision;
        if !counted.is_some_and(suffices) && self.require_answers().is_ok() {
            let before = tally.cold.load(Relaxed);
            let count = match precision {
                Precision::Exact => self.count_cold(user).await.ok(),
                Precision::AtMost => {
                    let count = tokio::time::timeout(PATIENCE, self.archive.count(user));
                    count.await.ok().and_then(Result::ok)
                }
            };
            if let Some(count) = count {
                tally.cold.fetch_add(i64::from(count) - before, Relaxed);
            }
            *counted = Some((Instant::now(), precision));
        }
        tally.cold.load(Relaxed).max(0) as u32
    }

    async fn count_cold(&self, user: &UserKey) -> Result<u32> {
        let (mut count, mut after) = (0, String::new());
        while let ids @ [.., last] = &self.archive.ids(user, &after).await?[..] {
            let heads = self
                .hot
                .store
                .heads(user, &Vec::from_iter(ids.iter().map(String::as_str)))
                .await?;
            count += heads.iter().filter(|head| head.is_none()).count() as u32;
            after.clone_from(last);
        }
        Ok(count)
    }
}
