//! Bringing a user's index up to date with the store, by what changed since the last search.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::OwnedMutexGuard;

use super::Searcher;
use super::index::{Doc, Index, LogId};
use crate::budget;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::logs::{Cursor, Snapshot, Source};
use crate::model::{
    EVERY_SEQ, EditMark, Entry, Guard, Head, LogKey, LogKind, LogMetadata, OpId, Seq, Side,
    UserKey, answer_bytes, now_ms,
};
use crate::retry::retrying;

/// The change feed does not tell of a session that Redis evicted; a new listing does.
const RELIST_AFTER: Duration = Duration::from_secs(300);
/// Expiry goes by the store's clock, so a session that is this close to it is asked about.
const CLOCK_SKEW_MS: u64 = 2000;
/// Logs read at once, and logs read before their texts go into the index.
const PARALLEL_READS: usize = 8;
const LOGS_PER_STEP: usize = 32;
/// Past this much of one log, searches take turns at reading.
const LONG_READ_BYTES: usize = 1 << 20;

pub type Locked = OwnedMutexGuard<UserIndex>;

#[derive(Default)]
pub struct UserIndex {
    pub index: Index,
    pub logs: HashMap<Arc<str>, Followed>,
    /// The length of the user's own vectors, where no model sets one.
    pub given_dimensions: Option<usize>,
    /// The length that the model's vectors had at the last search.
    pub model_dimensions: Option<usize>,
    pub announced_at: Option<Instant>,
    cursor: Option<String>,
    listed_at: Option<Instant>,
}

/// A log as the index has it.
pub struct Followed {
    pub log: LogId,
    pub key: LogKey,
    pub tags: Vec<String>,
    pub source: Source,
    seen: Seen,
}

#[derive(Clone, Copy)]
struct Seen {
    head: Head,
    edits: EditMark,
    /// The newest entry, with the write that made it.
    last: Option<(Seq, OpId)>,
}

impl Followed {
    pub fn head(&self) -> Head {
        self.seen.head
    }
}

impl Seen {
    fn last_outside(self, spans: &[RangeInclusive<Seq>]) -> Option<(Seq, OpId)> {
        (self.last).filter(|(seq, _)| !spans.iter().any(|seqs| seqs.contains(seq)))
    }
}

/// A log as it is now: what was indexed, but for the spans of seqs that were read.
struct Update {
    state: Arc<Snapshot>,
    last: Option<(Seq, OpId)>,
    spans: Vec<(RangeInclusive<Seq>, Vec<Doc>)>,
}

impl UserIndex {
    pub fn bytes(&self) -> usize {
        let (per_user, per_log) = (1024, 320);
        per_user + per_log * self.logs.len() + self.index.bytes()
    }

    /// The logs that a listing does not show to be as they were indexed.
    fn differing_logs(&mut self, listed: HashMap<String, Head>) -> HashSet<Arc<str>> {
        let mut differing: HashSet<Arc<str>> = self.logs.keys().cloned().collect();
        for (id, head) in listed {
            match self.logs.get_mut(&*id) {
                Some(log) if Guard::exactly(&log.seen.head).admits(&head) => {
                    log.seen.head = head;
                    differing.remove(&*id)
                }
                _ => differing.insert(id.into()),
            };
        }
        differing
    }

    fn apply(&mut self, key: LogKey, update: Option<Update>) {
        if key.kind == LogKind::Memories {
            let metadata = update.as_ref().map(|it| LogMetadata::of(&it.state.record));
            self.given_dimensions = metadata.and_then(|metadata| metadata.dimensions);
        }
        let known = self.logs.remove(&key.id).map(|followed| followed.log);
        let Some(update) = update else {
            return known.into_iter().for_each(|log| self.index.remove_log(log));
        };
        let log = known.unwrap_or_else(|| self.index.add_log(key.kind == LogKind::Chat));
        for (seqs, docs) in update.spans {
            self.index.replace(log, seqs, docs);
        }
        let followed = Followed {
            log,
            key,
            tags: update.state.record.tags.clone(),
            source: update.state.source.clone(),
            seen: Seen {
                head: update.state.head,
                edits: EditMark::of(&update.state.record),
                last: update.last,
            },
        };
        self.logs.insert(followed.key.id.clone(), followed);
    }
}

impl Searcher {
    /// The user's index, with every write that was answered before this call. While the
    /// archive is down it holds only what is hot, and comes with that failure.
    pub(super) async fn current_index(&self, user: &UserKey) -> Result<(Locked, Option<Error>)> {
        // The search that has the index may be waiting for a share of the budget.
        drop(budget::release());
        let mut held = self.indexes.of(user).lock_owned().await;
        let changes = self.logs.changes(user, held.cursor.as_deref()).await?;
        let is_fresh = held.listed_at.is_some_and(|at| at.elapsed() < RELIST_AFTER);
        let written = changes.sessions.filter(|_| is_fresh);
        let (relists, mut failure) = (written.is_none(), None);
        let mut due: HashSet<Arc<str>> = match written {
            Some(ids) => ids.into_iter().map(Arc::from).collect(),
            None => {
                let (mut listing, mut heads) = (self.logs.list_all(user), HashMap::new());
                while let Some(next) = listing.next().await? {
                    heads.insert(next.listed.position.id, next.listed.head);
                }
                failure = listing.failure;
                let mut differing = held.differing_logs(heads);
                differing.insert(user.memory_log().id);
                // A session that moved during the listing may be missing from it.
                let moved = self.logs.changes(user, Some(&changes.cursor)).await?;
                differing.extend(moved.sessions.into_iter().flatten().map(Arc::from));
                differing
            }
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
            let mut updates = Vec::new();
            for (key, update) in reads.collect::<Vec<_>>().await {
                match update {
                    // What the index has of it may have been deleted since.
                    Err(down @ Error::ArchiveUnavailable(_)) => {
                        failure = Some(down);
                        updates.push((key, None));
                    }
                    update => updates.push((key, update?)),
                }
            }
            // Any removal may set off a rebuild, so this never counts as brief.
            held = compute(usize::MAX, move || {
                (updates.into_iter()).for_each(|(key, update)| held.apply(key, update));
                held
            })
            .await;
            self.indexes.weigh(user, held.bytes());
        }
        match self
            .follow_vectors(&mut held, |id| relists || due.contains(id))
            .await
        {
            Err(down @ Error::ArchiveUnavailable(_)) => failure = Some(down),
            outcome => outcome?,
        }
        self.indexes.weigh(user, held.bytes());
        // Last, so that a search that is abandoned half way leaves the rest to the next.
        held.cursor = Some(changes.cursor);
        if relists || failure.is_some() {
            held.listed_at = failure.is_none().then(Instant::now);
        }
        Ok((held, failure))
    }

    async fn read_log(&self, key: LogKey, seen: Option<Seen>) -> (LogKey, Result<Option<Update>>) {
        let update = retrying(|| self.try_read_log(&key, seen)).await;
        (key, update)
    }

    async fn try_read_log(&self, key: &LogKey, seen: Option<Seen>) -> Result<Option<Update>> {
        let Some(state) = self.logs.find(key).await? else {
            return Ok(None);
        };
        let unread = match seen {
            Some(seen) => unread_spans(seen, &state).await?,
            None => vec![EVERY_SEQ],
        };
        let mut last = seen.and_then(|seen| seen.last_outside(&unread));
        let mut spans = Vec::new();
        for seqs in unread {
            let (mut docs, mut bytes) = (Vec::new(), 0);
            let mut cursor =
                Cursor::between(seqs.start() - 1, state.head.last_seq.min(*seqs.end()));
            while let Some(page) = cursor.next(&state).await? {
                bytes += answer_bytes(&page);
                let with_next = bytes + cursor.next_bytes().unwrap_or(0);
                if with_next > LONG_READ_BYTES {
                    state.reserve_for(with_next, usize::MAX).await?;
                }
                let newest = page.last().map(|entry| (entry.seq, entry.stamp().op));
                last = last.into_iter().chain(newest).max_by_key(|&(seq, _)| seq);
                docs.extend(super::docs(key.kind, page, self.embedder.as_deref()).await);
            }
            spans.push((seqs, docs));
        }
        Ok(Some(Update { state, last, spans }))
    }
}

/// The seqs that were edited or appended since the log was seen.
async fn unread_spans(seen: Seen, state: &Snapshot) -> Result<Vec<RangeInclusive<Seq>>> {
    let Snapshot { head, record, .. } = state;
    if Guard::exactly(&seen.head).admits(head) {
        return Ok(Vec::new());
    }
    let appended = seen.head.last_seq.min(head.last_seq) + 1;
    let spans = match seen.edits.edited(record) {
        Some(edited) if *edited.end() >= appended - 1 => {
            vec![appended.min(*edited.start())..=Seq::MAX]
        }
        edited => edited.into_iter().chain([appended..=Seq::MAX]).collect(),
    };
    let Some((seq, op)) = seen.last_outside(&spans) else {
        return Ok(spans);
    };
    // A failover can lose writes, whose seqs are then used again.
    let found = state.outlines(Cursor::new(Side::After(seq - 1), 1)).await?;
    let stands = |entry: &Entry| (entry.seq, entry.stamp().op) == (seq, op);
    Ok(match found.first().is_some_and(stands) {
        true => spans,
        false => vec![EVERY_SEQ],
    })
}
