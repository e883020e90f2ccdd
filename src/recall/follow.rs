//! Bringing a user's index up to date with the store, by what changed since the last search.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::OwnedMutexGuard;

use super::Recall;
use super::index::{Doc, Index, LogId};
use super::memory::LogMetadata;
use super::source::{self, Lineage, PAGE};
use crate::entry::{Entry, Seq};
use crate::error::Result;
use crate::ids::{SessionKey, UserKey};
use crate::op::{OpId, now_ms};
use crate::record::Record;
use crate::store::{Guard, Head, Side};
use crate::work::{compute, retrying};

/// The change feed does not tell of a session that Redis evicted; a new listing does.
const RELIST_AFTER: Duration = Duration::from_secs(300);
/// Expiry goes by the store's clock, so a session that is this close to it is asked about.
const CLOCK_SKEW_MS: u64 = 2000;
/// Logs read at once, and logs read before their texts go into the index.
const PARALLEL_READS: usize = 8;
const LOGS_PER_STEP: usize = 32;

pub type Locked = OwnedMutexGuard<UserIndex>;

#[derive(Default)]
pub struct UserIndex {
    pub index: Index,
    pub logs: HashMap<Arc<str>, Followed>,
    /// The length of the user's own vectors, where no model sets one.
    pub given_dimensions: Option<usize>,
    /// The length that the model's vectors had at the last search.
    pub model_dimensions: Option<usize>,
    pub nudged_at: Option<Instant>,
    cursor: Option<String>,
    listed_at: Option<Instant>,
}

/// A log as the index has it.
pub struct Followed {
    pub log: LogId,
    pub key: SessionKey,
    pub tags: Vec<String>,
    seen: Seen,
}

#[derive(Clone, Copy)]
struct Seen {
    head: Head,
    lineage: Lineage,
    /// The newest entry, with the write that made it.
    last: Option<(Seq, OpId)>,
}

/// A log as it is now: what was indexed through the seq `kept`, then `docs`.
struct Update {
    seen: Seen,
    record: Record,
    kept: Seq,
    docs: Vec<Doc>,
}

impl UserIndex {
    pub fn bytes(&self) -> usize {
        let (per_user, per_log) = (1024, 320);
        per_user + per_log * self.logs.len() + self.index.bytes()
    }

    fn apply(&mut self, key: SessionKey, update: Option<Update>) {
        if key.is_memory_log() {
            let metadata = update.as_ref().map(|it| LogMetadata::of(&it.record));
            self.given_dimensions = metadata.and_then(|metadata| metadata.dimensions);
        }
        let known = self.logs.remove(&key.id).map(|followed| followed.log);
        let Some(update) = update else {
            return known.into_iter().for_each(|log| self.index.remove_log(log));
        };
        let log = known.unwrap_or_else(|| self.index.add_log(!key.is_memory_log()));
        self.index.replace_after(log, update.kept, update.docs);
        let followed = Followed {
            log,
            key,
            tags: update.record.tags,
            seen: update.seen,
        };
        self.logs.insert(followed.key.id.clone(), followed);
    }
}

impl Recall {
    /// The user's index, with every write that was answered before this call.
    pub(super) async fn current_index(&self, user: &UserKey) -> Result<Locked> {
        let mut held = self.index_of(user).lock_owned().await;
        let changes = self.store.changes(user, held.cursor.as_deref()).await?;
        let is_fresh = held.listed_at.is_some_and(|at| at.elapsed() < RELIST_AFTER);
        let written = changes.sessions.filter(|_| is_fresh);
        let relists = written.is_none();
        let mut due: HashSet<Arc<str>> = match written {
            Some(ids) => ids.into_iter().map(Arc::from).collect(),
            None => self.differing_logs(user, &mut held).await?,
        };
        // A read may have slid an expiry, which the feed does not tell of.
        let soon = now_ms() + CLOCK_SKEW_MS;
        let may_be_over = |log: &&Followed| log.seen.head.expiry().is_some_and(|at| at <= soon);
        due.extend((held.logs.values().filter(may_be_over)).map(|log| log.key.id.clone()));

        for step in Vec::from_iter(due.iter().cloned()).chunks(LOGS_PER_STEP) {
            let reads = step.iter().map(|id| {
                let seen = held.logs.get(id).map(|followed| followed.seen);
                self.read_log(user.session(id), seen)
            });
            let reads = stream::iter(Vec::from_iter(reads)).buffer_unordered(PARALLEL_READS);
            let updates: Vec<_> = reads.try_collect().await?;
            // Any removal may set off a rebuild, so this never counts as brief.
            held = compute(usize::MAX, move || {
                (updates.into_iter()).for_each(|(key, update)| held.apply(key, update));
                held
            })
            .await;
            self.weigh(user, held.bytes());
        }
        self.follow_vectors(&mut held, |id| relists || due.contains(id))
            .await?;
        self.weigh(user, held.bytes());
        // Last, so that a search that is abandoned half way leaves the rest to the next.
        held.cursor = Some(changes.cursor);
        if relists {
            held.listed_at = Some(Instant::now());
        }
        Ok(held)
    }

    /// The logs that a listing does not show to be as they were indexed.
    async fn differing_logs(
        &self,
        user: &UserKey,
        held: &mut UserIndex,
    ) -> Result<HashSet<Arc<str>>> {
        let mut differing: HashSet<Arc<str>> = held.logs.keys().cloned().collect();
        differing.insert(user.memory_log().id);
        let mut after = None;
        loop {
            let page = self.store.list(user, after.as_ref(), PAGE).await?;
            after = (page.get(PAGE as usize - 1)).map(|last| last.position.clone());
            for listed in page {
                let id = &*listed.position.id;
                match held.logs.get_mut(id) {
                    Some(log) if Guard::exactly(&log.seen.head).admits(&listed.head) => {
                        log.seen.head = listed.head;
                        differing.remove(id)
                    }
                    _ => differing.insert(id.into()),
                };
            }
            if after.is_none() {
                return Ok(differing);
            }
        }
    }

    async fn read_log(
        &self,
        key: SessionKey,
        seen: Option<Seen>,
    ) -> Result<(SessionKey, Option<Update>)> {
        let update = retrying(|| self.try_read_log(&key, seen)).await?;
        Ok((key, update))
    }

    async fn try_read_log(&self, key: &SessionKey, seen: Option<Seen>) -> Result<Option<Update>> {
        let Some((head, record)) = source::state(&*self.store, key).await? else {
            return Ok(None);
        };
        let kept = match seen {
            Some(seen) => self.still_standing(key, seen, &head, &record).await?,
            None => 0,
        };
        let mut last = seen
            .and_then(|seen| seen.last)
            .filter(|&(seq, _)| seq <= kept);
        let (mut docs, mut after) = (Vec::new(), kept);
        while after < head.last_seq {
            let page = self.store.range(key, &head, Side::After(after), PAGE);
            let page = page.await?;
            last = (page.last().map(|entry| (entry.seq, entry.stamp().op))).or(last);
            after = (page.get(PAGE as usize - 1)).map_or(Seq::MAX, |entry| entry.seq);
            docs.extend(source::docs(key, page, self.embedder.as_deref()).await);
        }
        let lineage = Lineage::of(&record);
        Ok(Some(Update {
            seen: Seen {
                head,
                lineage,
                last,
            },
            record,
            kept,
            docs,
        }))
    }

    /// The seq through which the log is as it was seen.
    async fn still_standing(
        &self,
        key: &SessionKey,
        seen: Seen,
        head: &Head,
        record: &Record,
    ) -> Result<Seq> {
        if Guard::exactly(&seen.head).admits(head) {
            return Ok(head.last_seq);
        }
        let kept = (seen.lineage.unchanged_through(record)).min(seen.head.last_seq);
        let Some((seq, op)) = seen.last.filter(|&(seq, _)| seq <= kept) else {
            return Ok(kept);
        };
        // A failover can lose writes, whose seqs are then used again.
        let found = self.store.range(key, head, Side::After(seq - 1), 1).await?;
        let stands = |entry: &Entry| (entry.seq, entry.stamp().op) == (seq, op);
        Ok(if found.first().is_some_and(stands) {
            kept
        } else {
            0
        })
    }
}
