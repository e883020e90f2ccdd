//! Reading a session and its transcript.

use std::collections::HashMap;
use std::sync::Arc;

use super::cache::{Cached, trim};
use super::{Sessions, Snapshot, retrying};
use crate::archive::CopyId;
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::entry::{Entry, Seq, parse_minted_id};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::record::{Record, Window};
use crate::model::write::Guard;
use crate::store::{Side, Tail, TailRead};

/// Entries read along with the head of a session that other replicas write to: enough for a turn.
const LOOKBACK: u32 = 4;
/// The most entries in a page of the transcript.
const PAGE: u32 = 1000;

/// How many of the newest entries a snapshot must hold, if the session has that many.
#[derive(Clone, Copy, Debug)]
pub enum Want {
    Window,
    Newest(u32),
    /// A first guess at what a prompt of this many messages, or of the window's, needs.
    Prompt(Option<u32>),
}

impl Want {
    pub fn count(self, record: &Record) -> u32 {
        self.count_within(record.window)
    }

    fn count_within(self, window: Window) -> u32 {
        match self {
            Self::Window => window.max_messages,
            Self::Newest(count) => count,
            // One more shows where the window ends. A large count is seldom reached: tokens end it first.
            Self::Prompt(count) => count.unwrap_or(window.max_messages).min(127) + 1,
        }
    }
}

pub struct Page {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub has_more: bool,
}

impl Sessions {
    /// The session as it is now. `touch` slides its expiry.
    pub async fn open(&self, key: &SessionKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        retrying(|| async {
            match self.open_hot(key, want, touch).await {
                Err(Error::SessionNotFound) => Box::pin(self.open_archived(key, want)).await,
                hot => hot,
            }
        })
        .await
    }

    /// The session as it is now, for a write to be computed from. An archived one is restored.
    pub async fn open_to_write(&self, key: &SessionKey, want: Want) -> Result<Arc<Snapshot>> {
        match self.open_hot(key, want, true).await {
            Err(Error::SessionNotFound) => Box::pin(self.bring_back(key, want)).await,
            hot => hot,
        }
    }

    pub(super) async fn open_hot(
        &self,
        key: &SessionKey,
        want: Want,
        touch: bool,
    ) -> Result<Arc<Snapshot>> {
        let checked = match self.cache.get(key) {
            Some(cached) => self.refresh(key, cached, want, touch).await?,
            None => None,
        };
        let (mut cached, mut changed) = match checked {
            Some(checked) => checked,
            None => (self.load(key, want, touch).await?, true),
        };
        let wanted = want.count(&cached.snapshot.record);
        let missing = (wanted.min(cached.snapshot.head.count))
            .saturating_sub(cached.snapshot.tail.len() as u32);
        if missing > 0 {
            let snapshot = Arc::make_mut(&mut cached.snapshot);
            let oldest = snapshot.tail.first().map_or(Seq::MAX, |entry| entry.seq);
            let older = self
                .store
                .range(key, &snapshot.head, Side::Before(oldest), missing);
            let older = older.await?;
            snapshot.tail.splice(..0, older);
            changed = true;
        }
        let is_one_off = wanted / 2 > PAGE.max(cached.snapshot.record.window.max_messages);
        if is_one_off || !(changed || wanted > cached.reach) {
            return Ok(cached.snapshot);
        }
        cached.reach = cached.reach.max(wanted);
        trim(&mut cached);
        self.cache.put(key, cached.clone());
        Ok(cached.snapshot)
    }

    async fn fetch_tail(&self, key: &SessionKey, read: TailRead<'_>) -> Result<Tail> {
        self.store.tail(key, read).await?.ok_or_else(|| {
            self.cache.forget(key);
            Error::SessionNotFound
        })
    }

    async fn load(&self, key: &SessionKey, want: Want, touch: bool) -> Result<Cached> {
        METRICS.cache_reads.get_or_create(&[("copy", "none")]).inc();
        let entries = want.count_within(self.config.session_defaults(&key.user.tenant).1);
        let read = TailRead {
            entries,
            known: None,
            touch,
        };
        let tail = self.fetch_tail(key, read).await?;
        let record = Record::decode(&tail.record.unwrap_or_default())?;
        let snapshot = Snapshot::new(key, tail.head, record, tail.entries);
        if snapshot.record.transit.is_some() {
            Box::pin(self.finish_move(key, &snapshot)).await?;
            return Err(Error::Stale);
        }
        self.watch(key);
        Ok(Cached {
            snapshot: Arc::new(snapshot),
            reach: entries,
            contended: false,
        })
    }

    /// Checks a copy against the store, and adds what was appended since. Answers with the copy
    /// and whether it changed, or `None` if it is of no more use.
    async fn refresh(
        &self,
        key: &SessionKey,
        mut cached: Cached,
        want: Want,
        touch: bool,
    ) -> Result<Option<(Cached, bool)>> {
        let known = cached.snapshot.head;
        let wanted = want.count(&cached.snapshot.record);
        let too_short = cached.snapshot.tail.len() < wanted.min(known.count) as usize;
        let lookback = if cached.contended { LOOKBACK } else { 0 };
        let read = TailRead {
            entries: if too_short { wanted } else { lookback },
            known: Some(&known),
            touch,
        };
        let Tail {
            head, mut entries, ..
        } = self.fetch_tail(key, read).await?;
        if too_short && head.epoch == known.epoch && !entries.is_empty() {
            METRICS.cache_reads.get_or_create(&[("copy", "none")]).inc();
            let snapshot = Arc::make_mut(&mut cached.snapshot);
            (snapshot.head, snapshot.tail) = (head, entries);
            return Ok(Some((cached, true)));
        }
        if Guard::exactly(&known).admits(&head) {
            METRICS
                .cache_reads
                .get_or_create(&[("copy", "current")])
                .inc();
            let changed = std::mem::take(&mut cached.contended) || head != known;
            if head != known {
                Arc::make_mut(&mut cached.snapshot).head = head;
            }
            return Ok(Some((cached, changed)));
        }
        let appended = head.count.saturating_sub(known.count);
        if head.epoch != known.epoch || appended == 0 || appended > cached.reach {
            return Ok(None);
        }
        // One entry of overlap shows that the copy is a true prefix: a failover can lose writes.
        let needed = (appended + 1).min(head.count);
        if entries.len() < needed as usize {
            entries = (self.store.range(key, &head, Side::Before(Seq::MAX), needed)).await?;
        }
        let new = entries.split_off(entries.len().saturating_sub(appended as usize));
        let ours = cached.snapshot.tail.last();
        if ours.is_some_and(|ours| entries.last().map(Entry::record) != Some(ours.record())) {
            return Ok(None);
        }
        METRICS
            .cache_reads
            .get_or_create(&[("copy", "behind")])
            .inc();
        let snapshot = Arc::make_mut(&mut cached.snapshot);
        snapshot.head = head;
        snapshot.tail.extend(new);
        cached.contended = true;
        Ok(Some((cached, true)))
    }

    /// A page of the transcript: the newest, unless `side` says otherwise.
    pub async fn page(
        &self,
        key: &SessionKey,
        side: Option<Side>,
        limit: u32,
        touch: bool,
    ) -> Result<Page> {
        let Some(side) = side else {
            let snapshot = self.open(key, Want::Newest(limit), touch).await?;
            return Ok(Page {
                entries: snapshot.newest(limit).to_vec(),
                has_more: snapshot.head.count > limit,
            });
        };
        let mut entries = retrying(|| async {
            let snapshot = self.open(key, Want::Newest(0), touch).await?;
            self.range(key, &snapshot, side, limit + 1).await
        })
        .await?;
        let has_more = entries.len() > limit as usize;
        match side {
            Side::Before(_) if has_more => drop(entries.remove(0)),
            _ => entries.truncate(limit as usize),
        }
        Ok(Page { entries, has_more })
    }

    /// Up to `limit` of the snapshot's entries next to a seq, from its tail where that has them.
    pub async fn range(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let (tail, count) = (&snapshot.tail, limit as usize);
        let (held, suffices) = match side {
            Side::Before(seq) => {
                let end = snapshot.rank(seq.saturating_sub(1));
                (&tail[end.saturating_sub(count)..end], end >= count)
            }
            Side::After(seq) => {
                let start = snapshot.rank(seq);
                let reaches = tail.first().is_some_and(|first| first.seq - 1 <= seq);
                (&tail[start..tail.len().min(start + count)], reaches)
            }
        };
        if suffices || snapshot.is_complete() {
            return Ok(held.to_vec());
        }
        self.stored_range(key, &snapshot.head, snapshot.archived, side, limit)
            .await
    }

    /// The same from where the session is kept: the hot store, or its `archived` copy.
    pub(super) async fn stored_range(
        &self,
        key: &SessionKey,
        head: &Head,
        archived: Option<CopyId>,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        match archived {
            None => self.store.range(key, head, side, limit).await,
            Some(copy) => Box::pin(self.archived_range(key, copy, side, limit)).await,
        }
    }

    /// All of the snapshot's entries with a seq past `after`, up to `through`.
    pub async fn entries_between(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        mut after: Seq,
        through: Seq,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let through = through.min(snapshot.head.last_seq);
        while after < through {
            let limit = snapshot.head.page().min(through - after);
            let page = self.range(key, snapshot, Side::After(after), limit).await?;
            after = page.last().map_or(through, |entry| entry.seq);
            entries.extend(page.into_iter().filter(|entry| entry.seq <= through));
        }
        Ok(entries)
    }

    pub async fn entry(&self, key: &SessionKey, id: &str, touch: bool) -> Result<Entry> {
        retrying(|| async {
            let snapshot = self.open(key, Want::Newest(0), touch).await?;
            self.find_one(key, &snapshot, id).await
        })
        .await
    }

    pub async fn find_one(&self, key: &SessionKey, snapshot: &Snapshot, id: &str) -> Result<Entry> {
        let mut found = self.find(key, snapshot, &[id]).await?;
        found.remove(id).ok_or(Error::MessageNotFound)
    }

    /// The snapshot's entries that have these ids.
    pub async fn find<'a>(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        ids: &[&'a str],
    ) -> Result<HashMap<&'a str, Entry>> {
        let mut sought: HashMap<&str, &'a str> = ids.iter().map(|&id| (id, id)).collect();
        let mut found = HashMap::new();
        let mut take = |sought: &mut HashMap<&str, &'a str>, entries: &[Entry]| {
            for entry in entries.iter().rev() {
                if sought.is_empty() {
                    break;
                }
                found.extend(sought.remove(&*entry.id()).map(|id| (id, entry.clone())));
            }
        };
        take(&mut sought, &snapshot.tail);
        if sought.is_empty() || snapshot.is_complete() {
            return Ok(found);
        }
        if snapshot.archived.is_some() && snapshot.head.has_given_ids {
            // The archive keeps no index of ids.
            let (mut before, size) = (Seq::MAX, snapshot.head.page());
            while before > 0 && !sought.is_empty() {
                let page = self
                    .range(key, snapshot, Side::Before(before), size)
                    .await?;
                before = page.first().map_or(0, |entry| entry.seq);
                take(&mut sought, &page);
            }
            return Ok(found);
        }
        let ids: Vec<&str> = sought.values().copied().collect();
        let given = match snapshot.head.has_given_ids {
            true => self.store.locate(key, &ids).await?,
            false => Vec::new(),
        };
        let minted = ids.iter().map(|id| parse_minted_id(id).map(|(_, seq)| seq));
        let mut seqs: Vec<Seq> = given.into_iter().chain(minted).flatten().collect();
        seqs.retain(|seq| (1..=snapshot.head.last_seq).contains(seq));
        seqs.sort_unstable();
        for run in seqs.chunk_by(|earlier, later| later - earlier <= 8) {
            let entries = self.entries_between(key, snapshot, run[0] - 1, run[run.len() - 1]);
            take(&mut sought, &entries.await?);
        }
        if !sought.is_empty() && snapshot.head.has_given_ids {
            // The index was read apart from the snapshot, so an absence counts only in its epoch.
            self.store
                .range(key, &snapshot.head, Side::Before(1), 0)
                .await?;
        }
        Ok(found)
    }
}
