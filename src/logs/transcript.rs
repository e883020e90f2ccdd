//! Reading a snapshot's entries: from its tail where that has them, and otherwise from its source.
//! Each read is [`Error::Stale`] if the log has been edited since the snapshot.

use std::collections::HashMap;

use super::{Snapshot, Source};
use crate::error::{Error, Result};
use crate::model::{Entry, Seq, Side, parse_minted_id};

impl Snapshot {
    /// Up to `limit` entries next to a seq, oldest first.
    pub async fn range(&self, side: Side, limit: u32) -> Result<Vec<Entry>> {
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
            return Ok(held.to_vec());
        }
        self.source.range(&self.key, &self.head, side, limit).await
    }

    /// All entries with a seq past `after`, up to `through`.
    pub async fn between(&self, mut after: Seq, through: Seq) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let through = through.min(self.head.last_seq);
        while after < through {
            let limit = self.head.page().min(through - after);
            let page = self.range(Side::After(after), limit).await?;
            after = page.last().map_or(through, |entry| entry.seq);
            entries.extend(page.into_iter().filter(|entry| entry.seq <= through));
        }
        Ok(entries)
    }

    /// Fails unless the log is still in the snapshot's epoch.
    pub(super) async fn confirm_epoch(&self) -> Result<()> {
        self.source
            .range(&self.key, &self.head, Side::Before(1), 0)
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
        let mut take = |sought: &mut HashMap<&str, &'a str>, entries: &[Entry]| {
            for entry in entries.iter().rev() {
                if sought.is_empty() {
                    break;
                }
                found.extend(sought.remove(&*entry.id()).map(|id| (id, entry.clone())));
            }
        };
        take(&mut sought, &self.tail);
        if sought.is_empty() || self.is_complete() {
            return Ok(found);
        }
        let ids: Vec<&str> = sought.values().copied().collect();
        let given = match &self.source {
            _ if !self.head.has_given_ids => Vec::new(),
            Source::Hot(store) => store.locate(&self.key, &ids).await?,
            // The archive keeps no index of ids.
            Source::Archive { .. } => {
                let mut before = Seq::MAX;
                while before > 0 && !sought.is_empty() {
                    let page = self.range(Side::Before(before), self.head.page()).await?;
                    before = page.first().map_or(0, |entry| entry.seq);
                    take(&mut sought, &page);
                }
                return Ok(found);
            }
        };
        let minted = ids.iter().map(|id| parse_minted_id(id).map(|(_, seq)| seq));
        let mut seqs: Vec<Seq> = given.into_iter().chain(minted).flatten().collect();
        seqs.retain(|seq| (1..=self.head.last_seq).contains(seq));
        seqs.sort_unstable();
        for run in seqs.chunk_by(|earlier, later| later - earlier <= 8) {
            take(
                &mut sought,
                &self.between(run[0] - 1, run[run.len() - 1]).await?,
            );
        }
        if !sought.is_empty() && self.head.has_given_ids {
            // The index was read apart from the snapshot, so an absence counts only in its epoch.
            self.confirm_epoch().await?;
        }
        Ok(found)
    }
}
