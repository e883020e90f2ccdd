//! Finishing the move of a marked session. Any replica may, at any time, and several at once:
//! each step is conditional on the copy's state or on the marked epoch.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::Tiers;
use crate::archive::{CopyId, State};
use crate::error::{Error, Result};
use crate::logs::idempotency::is_idempotency_record;
use crate::logs::{Change, Snapshot};
use crate::model::{
    Guard, Head, HeldReceipt, Life, LogKey, Receipt, Record, Seq, Side, Transit, Ttl, now_ms,
};
use crate::store::{Claim, Scope};

impl Tiers {
    /// Leaves the session either in the hot store, unmarked, or out of it. Answers with it if it
    /// stays. [`Error::Stale`] if another has finished the move first.
    pub(in crate::logs) async fn finish_move(&self, marked: &Snapshot) -> Result<Option<Snapshot>> {
        let (archive, key) = (&self.archive, &marked.key);
        let stays = match marked.record.transit {
            None => return Err(Error::Stale),
            Some(Transit::Leaving { copy, copied }) => {
                if self.copy_after(marked, copy, copied).await?.is_none() {
                    archive.end(copy, State::Staged, State::Discarded).await?;
                }
                let (head, mut record) = as_archived(marked);
                record.receipts = self.hot.store.receipts(key).await?;
                record.receipts.retain(is_idempotency_record);
                // The receipts of a session that has left would be none, or another session's.
                marked.confirm_epoch().await?;
                !archive.make_live(copy, &head, record.encode()).await?
            }
            // If the copy was deleted or restored meanwhile, what was read from it is stale.
            Some(Transit::Returning { copy, by }) => {
                let stays = archive.end(copy, State::Live, State::Restored(by)).await?;
                if stays {
                    self.return_receipts(key, &marked.record.receipts).await?;
                }
                stays
            }
            Some(Transit::Created) => {
                (archive.copies(key).await?.iter()).all(|copy| copy.state != State::Live)
            }
            Some(Transit::Replacing) => {
                self.discard_replaced(marked).await?;
                true
            }
        };
        if stays {
            return self.mark(marked, None).await.map(Some);
        }
        self.hot
            .delete(key, Guard::exactly(&marked.head))
            .await
            .map(|_| None)
    }

    async fn return_receipts(&self, key: &LogKey, receipts: &[HeldReceipt]) -> Result<()> {
        let claim = |held: &HeldReceipt| {
            let life_ms = held.lapses_at.checked_sub(now_ms()).filter(|&ms| ms > 0)?;
            let receipt = Receipt {
                name: held.name.clone(),
                value: held.value.clone(),
                life: Duration::from_millis(life_ms),
            };
            Some(
                self.hot
                    .store
                    .claim(Scope::Session(key), receipt, Claim::IfAbsent),
            )
        };
        for some in receipts.chunks(64) {
            match try_join_all(some.iter().filter_map(claim)).await {
                Err(Error::SessionNotFound) => return Err(Error::Stale),
                claimed => claimed?,
            };
        }
        Ok(())
    }

    async fn discard_replaced(&self, marked: &Snapshot) -> Result<()> {
        let archive = &self.archive;
        let copies = archive.copies(&marked.key).await?;
        // The mark still stands, so none of those copies is of the new session.
        marked.confirm_epoch().await?;
        for copy in copies {
            if !archive.end(copy.id, copy.state, State::Discarded).await? {
                return Err(Error::Stale);
            }
        }
        Ok(())
    }

    /// Adds the snapshot's entries past a seq to a copy. Answers with the last seq that the copy
    /// then holds, or `None` if they did not read back.
    pub(super) async fn copy_after(
        &self,
        snapshot: &Snapshot,
        copy: CopyId,
        mut copied: Seq,
    ) -> Result<Option<Seq>> {
        let archive = &self.archive;
        while copied < snapshot.head.last_seq {
            let page = snapshot.range(Side::After(copied), snapshot.head.page());
            let page = page.await?;
            if !archive.add(copy, &page).await? {
                return Ok(None);
            }
            let seqs = Vec::from_iter(page.iter().map(|entry| entry.seq));
            if let Some(vectors) = vectors_to_carry(snapshot, &seqs).await? {
                archive.attach(copy, vectors).await?;
            }
            copied = page.last().map_or(snapshot.head.last_seq, |last| last.seq);
        }
        Ok(Some(copied))
    }

    /// Sets or clears the mark, in the snapshot's epoch. Answers with the session as it then is.
    pub(super) async fn mark(
        &self,
        snapshot: &Snapshot,
        transit: Option<Transit>,
    ) -> Result<Snapshot> {
        let record = Record {
            transit,
            receipts: Vec::new(),
            ..Record::clone(&snapshot.record)
        };
        let change = Change {
            background: true,
            ..Change::of_record(record.clone())
        };
        let head = self.hot.commit(snapshot, change, None).await?.head;
        Ok(self.hot.snapshot(&snapshot.key, head, record, Vec::new()))
    }
}

/// The vectors that some entries have, so that a session that moves is not embedded again.
pub(super) async fn vectors_to_carry(
    from: &Snapshot,
    seqs: &[Seq],
) -> Result<Option<Vec<(Seq, Bytes)>>> {
    let stored = from.source.vectors(&from.key, seqs).await?;
    let found = (seqs.iter().zip(stored)).filter_map(|(&seq, it)| Some((seq, it?)));
    Ok(Some(Vec::from_iter(found)).filter(|found| !found.is_empty()))
}

/// The marked session as the archive will hold it. The same for whoever computes it, since it depends on the marked session alone.
pub(super) fn as_archived(marked: &Snapshot) -> (Head, Record) {
    let mut record = Record::clone(&marked.record);
    record.transit = None;
    if record.ttl != Ttl::Never {
        (record.ttl, record.revision) = (Ttl::Never, marked.head.epoch);
    }
    let head = Head {
        expires_at: 0,
        life: Life::default(),
        duties: record.duties(),
        ..marked.head
    };
    (head, record)
}
