//! Opening a hot log: from the cache, checked against the store's head.

use std::sync::Arc;

use super::Hot;
use crate::error::{Error, Result};
use crate::logs::cache::{Cached, trim};
use crate::logs::{Snapshot, Want};
use crate::metrics::METRICS;
use crate::model::{Batch, Entry, Guard, LogKey, Record, Seq, Side};
use crate::store::{Tail, TailRead};

/// Entries read along with the head of a session that other replicas write to: enough for a turn.
const LOOKBACK: u32 = 4;
/// The most entries in a page of the transcript.
const PAGE: u32 = 1000;

impl Hot {
    /// The log as the store has it. `touch` slides its expiry.
    pub async fn open(&self, key: &LogKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        let checked = match self.cache.get(key) {
            Some(cached) => self.refresh(key, cached, want, touch).await?,
            None => None,
        };
        let (mut cached, mut changed) = match checked {
            Some(checked) => checked,
            None => (self.load(key, want, touch).await?, true),
        };
        let wanted = want.count(&cached.snapshot.record);
        if cached.snapshot.tail.len() < wanted.min(cached.snapshot.head.count) as usize {
            let snapshot = Arc::make_mut(&mut cached.snapshot);
            Box::pin(snapshot.lengthen_tail(wanted, self.limits.max_answer_bytes.get())).await?;
            changed = true;
        }
        let is_one_off = !matches!(want, Want::LongPrompt(_))
            && wanted / 2 > PAGE.max(cached.snapshot.record.window.page());
        if is_one_off || !(changed || wanted > cached.reach) {
            return Ok(cached.snapshot);
        }
        cached.reach = cached.reach.max(wanted);
        trim(&mut cached);
        self.cache.put(key, cached.clone());
        Ok(cached.snapshot)
    }

    /// The log's head and record, past the cache, for work that no caller is waiting to read.
    pub async fn read_uncached(&self, key: &LogKey) -> Result<Option<Snapshot>> {
        let snapshot = |tail: Tail| {
            let record = Record::decode(&tail.record.unwrap_or_default())?;
            Ok(self.snapshot(key, tail.head, record, Vec::new()))
        };
        self.store
            .tail(key, TailRead::NO_ENTRIES)
            .await?
            .map(snapshot)
            .transpose()
    }

    async fn fetch_tail(&self, key: &LogKey, read: TailRead<'_>) -> Result<Tail> {
        self.store.tail(key, read).await?.ok_or_else(|| {
            self.cache.forget(key);
            Error::SessionNotFound
        })
    }

    async fn load(&self, key: &LogKey, want: Want, touch: bool) -> Result<Cached> {
        count_read("none");
        let entries = want.count_within(self.defaults.of(&key.user.tenant).1);
        let read = TailRead {
            entries,
            known: None,
            touch,
        };
        let tail = self.fetch_tail(key, read).await?;
        let record = Record::decode(&tail.record.unwrap_or_default())?;
        Ok(Cached {
            snapshot: Arc::new(self.snapshot(key, tail.head, record, tail.entries)),
            reach: entries,
            contended: false,
        })
    }

    /// Checks a copy against the store, and adds what was appended since. Answers with the copy
    /// and whether it changed, or `None` if it is of no more use.
    async fn refresh(
        &self,
        key: &LogKey,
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
            count_read("none");
            let snapshot = Arc::make_mut(&mut cached.snapshot);
            (snapshot.head, snapshot.tail) = (head, entries);
            return Ok(Some((cached, true)));
        }
        if Guard::exactly(&known).admits(&head) {
            count_read("current");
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
            let newest = self
                .store
                .range(key, &head, Side::Before(Seq::MAX), needed, Batch::BYTES);
            match newest.await? {
                batch if batch.next_bytes.is_some() => return Ok(None),
                batch => entries = batch.entries,
            }
        }
        let new = entries.split_off(entries.len().saturating_sub(appended as usize));
        let ours = cached.snapshot.tail.last();
        if ours.is_some_and(|ours| entries.last().map(Entry::record) != Some(ours.record())) {
            return Ok(None);
        }
        count_read("behind");
        let snapshot = Arc::make_mut(&mut cached.snapshot);
        snapshot.head = head;
        snapshot.tail.extend(new);
        cached.contended = true;
        Ok(Some((cached, true)))
    }
}

fn count_read(copy: &'static str) {
    METRICS.cache_reads.get_or_create(&[("copy", copy)]).inc();
}
