//! Reading a snapshot's entries: from its tail where that has them, and otherwise from its source.
//! Each read is [`Error::Stale`] if the log has been edited since the snapshot.

use std::collections::HashMap;

use super::{Cursor, Snapshot, Source};
use crate::budget;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::message::Facts;
use crate::model::{
    Batch, ENVELOPE_BYTES, Entry, Seq, Side, answer_bytes, message_bytes, parse_minted_id,
};

/// Where the service's own look at a few entries ends early.
const RANGE_BYTES: usize = 16 << 20;

pub struct Page {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub has_more: bool,
}

impl Snapshot {
    /// One read, or none if the tail has the entries.
    pub(super) async fn batch(&self, side: Side, limit: u32, max_bytes: usize) -> Result<Batch> {
        let (tail, count) = (&self.tail, limit as usize);
        let (held, suffices) = match side {
            Side::Before(seq) => {
                let end = self.rank(seq.saturating_sub(1));
                (&tail[end.saturating_sub(count)..end], end >= count)
            }
            Side::After(seq) => {
                let start = self.rank(seq);
                let reaches = tail.first().is_some_and(|first| first.seq - 1 <= seq);
                (&tail[start..tail.len().min(start + count)], reaches)
            }
        };
        if suffices || self.is_complete() {
            return Ok(Batch {
                entries: held.to_vec(),
                next_bytes: None,
            });
        }
        self.source
            .range(&self.key, &self.head, side, limit, max_bytes)
            .await
    }

    /// Up to `limit` entries next to a seq, as many as fit in an answer of `max_bytes`, and at
    /// least one.
    pub async fn page(&self, side: Side, limit: u32, max_bytes: usize) -> Result<Page> {
        self.page_beside(0, side, limit, max_bytes).await
    }

    /// The same, for an answer that holds `bytes` of entries already.
    async fn page_beside(
        &self,
        mut bytes: usize,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Page> {
        let is_backwards = matches!(side, Side::Before(_));
        let mut cursor = Cursor::new(side, limit.saturating_add(1));
        let mut entries = Vec::new();
        let has_room = |count, bytes, more| {
            count < limit as usize && (bytes == 0 || bytes + more <= max_bytes)
        };
        let has_more = 'reading: loop {
            if let Some(next) = cursor.next_bytes() {
                if !has_room(entries.len(), bytes, next + ENVELOPE_BYTES) {
                    break true;
                }
                self.reserve_for(bytes + next, max_bytes).await?;
            }
            let Some(mut batch) = cursor.next(self).await? else {
                break false;
            };
            if is_backwards {
                batch.reverse();
            }
            for entry in batch {
                if !has_room(entries.len(), bytes, entry.answer_len()) {
                    break 'reading true;
                }
                bytes += entry.answer_len();
                entries.push(entry);
            }
        };
        if is_backwards {
            entries.reverse();
        }
        budget::reserve(bytes).await?;
        Ok(Page { entries, has_more })
    }

    /// Up to `limit` entries next to a seq, oldest first. Large ones end it early, so only an
    /// empty range is the end of the log.
    pub async fn range(&self, side: Side, limit: u32) -> Result<Vec<Entry>> {
        Ok(self.page(side, limit, RANGE_BYTES).await?.entries)
    }

    /// Reads back until the tail has `wanted` entries or fills an answer of `max_bytes`.
    pub(super) async fn lengthen_tail(&mut self, wanted: u32, max_bytes: usize) -> Result<()> {
        let missing = (wanted.min(self.head.count)).saturating_sub(self.tail.len() as u32);
        if missing > 0 {
            let oldest = Side::Before(self.tail.first().map_or(Seq::MAX, |entry| entry.seq));
            let older = self
                .page_beside(answer_bytes(&self.tail), oldest, missing, max_bytes)
                .await?;
            self.tail.splice(..0, older.entries);
        }
        Ok(())
    }

    /// Takes a share of the budget for a read that has come to `bytes`, and may go on to `at_most`.
    pub async fn reserve_for(&self, bytes: usize, at_most: usize) -> Result<()> {
        if bytes <= Batch::BYTES {
            return Ok(());
        }
        let likely = self.head.bytes as usize + self.head.count as usize * 2 * ENVELOPE_BYTES;
        // The head does not count `meta`, which may be most of a log.
        let whole = if bytes <= likely { likely } else { usize::MAX };
        budget::reserve(whole.min(at_most).max(bytes)).await
    }

    /// All entries with a seq past `after`, up to `through`, however large.
    pub async fn between(&self, after: Seq, through: Seq) -> Result<Vec<Entry>> {
        let (mut cursor, mut entries, mut bytes) = (Cursor::between(after, through), Vec::new(), 0);
        while let Some(batch) = cursor.next(self).await? {
            bytes += answer_bytes(&batch);
            entries.extend(batch);
            if !cursor.is_done() {
                self.reserve_for(bytes + cursor.next_bytes().unwrap_or(0), usize::MAX)
                    .await?;
            }
        }
        Ok(entries)
    }

    /// The [outlines](Entry::outline) of all that `cursor` gives, oldest first.
    pub async fn outlines(&self, mut cursor: Cursor) -> Result<Vec<Entry>> {
        let mut outlines = Vec::new();
        while let Some(batch) = cursor.next(self).await? {
            outlines.extend(outlines_of(batch).await);
        }
        outlines.sort_unstable_by_key(|entry| entry.seq);
        Ok(outlines)
    }

    /// Fails unless the log is still in the snapshot's epoch.
    pub(super) async fn confirm_epoch(&self) -> Result<()> {
        self.source
            .range(&self.key, &self.head, Side::Before(1), 0, 0)
            .await
            .map(drop)
    }

    pub async fn find_one(&self, id: &str) -> Result<Entry> {
        self.find(&[id])
            .await?
            .remove(id)
            .ok_or(Error::MessageNotFound)
    }

    /// The entries that have these ids.
    pub async fn find<'a>(&self, ids: &[&'a str]) -> Result<HashMap<&'a str, Entry>> {
        let mut sought: HashMap<&str, &'a str> = ids.iter().map(|&id| (id, id)).collect();
        let mut found = HashMap::new();
        // Answers with the size of what it took.
        let mut take = |sought: &mut HashMap<&str, &'a str>, entries: &[Entry]| {
            let mut bytes = 0;
            for entry in entries.iter().rev() {
                if sought.is_empty() {
                    break;
                }
                if let Some(id) = sought.remove(&*entry.id()) {
                    bytes += entry.answer_len();
                    found.insert(id, entry.clone());
                }
            }
            bytes
        };
        let mut bytes = take(&mut sought, &self.tail);
        if !sought.is_empty() && !self.is_complete() {
            for mut cursor in self
                .places_of(Vec::from_iter(sought.values().copied()))
                .await?
            {
                while !sought.is_empty()
                    && let Some(batch) = cursor.next(self).await?
                {
                    bytes += take(&mut sought, &batch);
                    if !sought.is_empty() {
                        self.reserve_for(bytes, usize::MAX).await?;
                    }
                }
            }
            if !sought.is_empty() && self.head.has_given_ids {
                // The index was read apart from the snapshot, so an absence counts only in its epoch.
                self.confirm_epoch().await?;
            }
        }
        budget::reserve(bytes).await?;
        Ok(found)
    }

    /// Where the entries with these ids are, if the log has them.
    async fn places_of(&self, ids: Vec<&str>) -> Result<Vec<Cursor>> {
        let given = match &self.source {
            _ if !self.head.has_given_ids => Vec::new(),
            Source::Hot(store) => store.locate(&self.key, &ids).await?,
            // The archive keeps no index of ids.
            Source::Archive { .. } => {
                return Ok(vec![Cursor::new(Side::Before(Seq::MAX), u32::MAX)]);
            }
        };
        let minted = ids.iter().map(|id| parse_minted_id(id).map(|(_, seq)| seq));
        let mut seqs: Vec<Seq> = given.into_iter().chain(minted).flatten().collect();
        seqs.retain(|seq| (1..=self.head.last_seq).contains(seq));
        seqs.sort_unstable();
        let runs = seqs.chunk_by(|earlier, later| later - earlier <= 8);
        Ok(runs
            .map(|run| Cursor::between(run[0] - 1, run[run.len() - 1]))
            .collect())
    }
}

pub(super) async fn outlines_of(entries: Vec<Entry>) -> Vec<Entry> {
    let outline = |entry: &Entry| {
        Facts::of(entry);
        entry.outline()
    };
    let to_parse = if entries.iter().any(Facts::are_outdated) {
        message_bytes(&entries)
    } else {
        0
    };
    compute(to_parse, move || entries.iter().map(outline).collect()).await
}
