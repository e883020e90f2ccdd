//! Comparing a hot log with its copy, once the store may have gone back in time.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::relation::Relation;
use super::{Then, Tiers};
use crate::archive::Found;
use crate::error::{Error, Result};
use crate::logs::Snapshot;
use crate::model::{Head, HeldReceipt, LogKey, Mark, Receipt, Side, now_ms};
use crate::store::{Claim, Scope};

impl Tiers {
    pub fn is_checked(&self, head: &Head) -> bool {
        head.checked_at >= self.hot.store.trusted_since()
    }

    /// Marks the log as checked, or else puts right how it differs from its copy and answers
    /// [`Error::Stale`].
    pub async fn check(&self, hot: &Snapshot) -> Result<()> {
        self.require_answers()?;
        let (key, checked_at) = (&hot.key, self.hot.store.check_time());
        let found = self.archive.find(key).await?;
        let (relation, copy) = self.compare(hot, &found).await?;
        match relation {
            Relation::Deleted => return self.drop_deleted(hot).await.and(Err(Error::Stale)),
            Relation::Behind | Relation::Diverged => {
                return self.copy(key, Then::Keep).await.and(Err(Error::Stale));
            }
            Relation::Same | Relation::Ahead => {}
        }
        // It has just been restored, and must know a repeat before it takes any write.
        if let Some(copy) = copy.as_ref().filter(|_| hot.head.checked_at == 0) {
            self.return_receipts(key, &copy.record.receipts).await?;
        }
        let same = copy.as_ref().filter(|_| relation == Relation::Same);
        let copy_number = same.map_or(0, |copy| copy.head.copy_number);
        let exact = copy_number > hot.head.copy_number;
        let mark = Mark {
            seen: hot.head,
            exact,
            checked_at,
            copy_number,
        };
        self.hot.store.mark(key, mark, 0).await?;
        // The store may have lost the log's visit too.
        if copy.is_some() || self.hot.agenda.wants(key, &hot.head) {
            self.hot.agenda.add_later(key);
        }
        Ok(())
    }

    /// How the hot log stands to what was `found` in the archive, and the copy if there is one.
    pub(super) async fn compare(
        &self,
        hot: &Snapshot,
        found: &Found,
    ) -> Result<(Relation, Option<Snapshot>)> {
        let copy = found
            .copy
            .as_ref()
            .map(|copy| self.snapshot(&hot.key, copy))
            .transpose()?;
        let copied = copy.as_ref().map(|copy| (&copy.head, &*copy.record));
        let relation = Relation::of((&hot.head, &hot.record), copied, found.deleted_at);
        let Some(behind) = copy.as_ref().filter(|copy| {
            relation == Relation::Behind && copy.record.incarnation == hot.record.incarnation
        }) else {
            return Ok((relation, copy));
        };
        // `Behind` rests on the writers' clocks. Two writes that took one seq disprove it.
        let newest = Side::Before(hot.head.last_seq + 1);
        let (ours, theirs) = (hot.range(newest, 1).await?, behind.range(newest, 1).await?);
        let differ = (ours.first().zip(theirs.first()))
            .is_some_and(|(a, b)| a.seq == b.seq && a.stamp().op != b.stamp().op);
        Ok((if differ { Relation::Diverged } else { relation }, copy))
    }

    pub(super) async fn return_receipts(
        &self,
        key: &LogKey,
        receipts: &[HeldReceipt],
    ) -> Result<()> {
        let claim = |held: &HeldReceipt| {
            let life_ms = held.lapses_at.checked_sub(now_ms()).filter(|&ms| ms > 0)?;
            let (name, value) = (held.name.clone(), held.value.clone());
            let receipt = Receipt {
                name,
                value,
                life: Duration::from_millis(life_ms),
            };
            Some(
                self.hot
                    .store
                    .claim(Scope::Session(key), receipt, Claim::IfAbsent),
            )
        };
        for some in receipts.chunks(64) {
            try_join_all(some.iter().filter_map(claim))
                .await
                .map_err(Error::stale_if_missing)?;
        }
        Ok(())
    }
}
