//! Making a log's copy current, and dropping the hot log once it is.

use std::ops::RangeInclusive;

use super::relation::Relation;
use super::{Tiers, count};
use crate::archive::{Claim, CopyId, Increment};
use crate::budget;
use crate::error::{Error, Result};
use crate::logs::idempotency::is_idempotency_record;
use crate::logs::{Cursor, Snapshot};
use crate::model::{
    EVERY_SEQ, EditMark, Entry, Guard, Head, LogKey, LogKind, Mark, Record, Seq, answer_bytes,
};
use crate::retry::retrying;

/// About how many bytes of entries go to the archive in one transaction.
const CHUNK_BYTES: usize = 1 << 20;
/// How many idempotency records a routine copy carries. The last one before a drop carries all.
const ROUTINE_RECEIPTS: u32 = 256;
const ALL_RECEIPTS: u32 = 1 << 20;

/// What becomes of the hot log once its copy is current.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    Keep,
    /// Unless it has had a write since the one that left this head.
    Drop(Head),
}

impl Tiers {
    /// Has the archive hold the log as it is now, or not at all if it has an expiry. Answers with
    /// the head of the lasting log, if that is still in the store.
    pub async fn copy(&self, key: &LogKey, then: Then) -> Result<Option<Head>> {
        let _turn = self.lock(key).await;
        let receipts = if then == Then::Keep {
            ROUTINE_RECEIPTS
        } else {
            ALL_RECEIPTS
        };
        retrying(|| async {
            let Some((id, copied)) = self.try_copy(key, receipts).await? else {
                return Ok(None);
            };
            match then {
                Then::Drop(head) if Guard::exactly(&head).admits(&copied.head) => {
                    self.drop_hot(id, &copied).await.map(|()| None)
                }
                _ => Ok(Some(copied.head)),
            }
        })
        .await
    }

    async fn try_copy(&self, key: &LogKey, receipts: u32) -> Result<Option<(CopyId, Snapshot)>> {
        let checked_at = self.hot.store.check_time();
        let Some(mut hot) = self.hot.read_uncached(key).await? else {
            return Ok(None);
        };
        if !hot.head.is_lasting() && self.archive.find(key).await?.copy.is_none() {
            return Ok(None);
        }
        let (claim, found) = self.archive.claim(key, hot.head.copy_number).await?;
        // Another replica may have made a copy after the log was read. Now none can.
        if (found.copy.as_ref()).is_some_and(|copy| copy.head.copy_number != hot.head.copy_number) {
            hot = self.hot.read_uncached(key).await?.ok_or(Error::Stale)?;
        }
        let (relation, base) = self.compare(&hot, &found).await?;
        match (relation, &base) {
            (Relation::Deleted, _) => {
                if base.is_none() {
                    self.archive.remove(claim).await?;
                }
                return self.drop_deleted(&hot).await.map(|()| None);
            }
            (Relation::Behind, _) => {
                self.hot.delete(key, Guard::exactly(&hot.head)).await?;
                count("behind");
                return Ok(None);
            }
            (Relation::Diverged, Some(copy)) if key.kind == LogKind::Memories => {
                hot = self.merge_memories(copy).await?;
                count("diverged");
            }
            (Relation::Diverged, _) => {
                return self.set_aside(key, claim).await.and(Err(Error::Stale));
            }
            _ if !hot.head.is_lasting() => return self.archive.remove(claim).await.map(|()| None),
            _ => {}
        }

        // Where the head's number does not show that the log descends from the copy, only its
        // present state is known to.
        let exact = (base.as_ref()).is_some_and(|copy| {
            relation != Relation::Ahead && copy.head.copy_number != hot.head.copy_number
        });
        let mark = Mark {
            seen: hot.head,
            exact,
            checked_at,
            copy_number: claim.number,
        };
        let (id, now) = (claim.id, self.marked(key, mark, receipts).await?);
        write_increment(self.archive.increment(claim), base.as_ref(), &now).await?;
        if key.kind == LogKind::Memories {
            self.forget_absence(key).await?;
        }
        count("copied");
        Ok(Some((id, now)))
    }

    /// Applies the mark, and answers with the log as its copy is to have it.
    async fn marked(&self, key: &LogKey, mark: Mark, receipts: u32) -> Result<Snapshot> {
        let marked = self.hot.store.mark(key, mark, receipts).await?;
        if !marked.head.is_lasting() {
            return Err(Error::Stale);
        }
        let mut record = Record::decode(&marked.record)?;
        record.transit = None;
        record.receipts = marked.receipts;
        record.receipts.retain(is_idempotency_record);
        let head = Head {
            copy_number: mark.copy_number,
            duties: record.duties(),
            ..marked.head
        };
        Ok(self.hot.snapshot(key, head, record, Vec::new()))
    }

    /// Gives a copy that its log has diverged from an id of its own.
    pub(super) async fn set_aside(&self, key: &LogKey, claim: Claim) -> Result<()> {
        let recovered = key.user.minted_session();
        self.archive.set_aside(claim, &recovered.id).await?;
        count("diverged");
        tracing::warn!(
            tenant = &*key.user.tenant,
            user_id = &*key.user.id,
            session_id = &*key.id,
            recovered_id = &*recovered.id,
            "a session had diverged from its copy, which is now an archived session of its own"
        );
        self.hot.store.announce(&recovered).await
    }

    pub(super) async fn drop_deleted(&self, hot: &Snapshot) -> Result<()> {
        let guard = Guard {
            epoch: Some(hot.head.epoch),
            version: None,
        };
        self.hot.delete(&hot.key, guard).await?;
        count("deleted");
        self.hot.agenda.remove(&hot.key).await
    }

    /// The vectors go along, so that nothing is embedded again.
    async fn drop_hot(&self, copy: CopyId, hot: &Snapshot) -> Result<()> {
        if !self.archive.is_whole(copy, &hot.head).await? {
            let fault = "the archive's copy lacks some of the session's messages, so the session stays in the store";
            return Err(Error::Internal(fault.into()));
        }
        let mut after = 0;
        while let seqs @ &[.., last] = &self.archive.seqs(copy, false, after).await?[..] {
            let vectors = hot.source.vectors_by_seq(&hot.key, seqs).await?;
            if !vectors.is_empty() {
                self.archive.attach(copy, &hot.head, vectors).await?;
            }
            after = last;
        }
        self.hot.delete(&hot.key, Guard::exactly(&hot.head)).await?;
        count("dropped");
        self.census.note(&hot.key, 1);
        self.hot.agenda.remove(&hot.key).await
    }
}

/// Writes what `now` has that `base`, the copy that it descends from, lacks.
async fn write_increment(
    mut increment: Increment<'_>,
    base: Option<&Snapshot>,
    now: &Snapshot,
) -> Result<()> {
    let (edited, copied_through) = base.map_or((Some(EVERY_SEQ), 0), |base| {
        (
            EditMark::of(&base.record).edited(&now.record),
            base.head.last_seq,
        )
    });
    let mut pending: Vec<Entry> = Vec::new();
    for seqs in spans_to_copy(edited.clone(), copied_through, now.head.last_seq) {
        let mut cursor = Cursor::between(seqs.start() - 1, *seqs.end());
        // A copy holds one batch at a time, and may follow a write that stands, so it never waits.
        while let Some(batch) = budget::within(None, cursor.next(now)).await? {
            if answer_bytes(&pending) >= CHUNK_BYTES {
                increment.stage(std::mem::take(&mut pending)).await?;
            }
            pending.extend(batch);
        }
    }
    increment
        .commit(edited, pending, &now.head, now.record.encode())
        .await
}

/// The seqs up to `last_seq` that were edited, and then those that were appended.
fn spans_to_copy(
    edited: Option<RangeInclusive<Seq>>,
    copied_through: Seq,
    last_seq: Seq,
) -> Vec<RangeInclusive<Seq>> {
    let copied_through = copied_through.min(last_seq);
    let edited = edited.map(|seqs| *seqs.start()..=copied_through.min(*seqs.end()));
    let spans = edited.into_iter().chain([copied_through + 1..=last_seq]);
    spans.filter(|seqs| !seqs.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_increment_names_each_seq_at_most_once() {
        assert_eq!(spans_to_copy(Some(2..=3), 5, 8), [2..=3, 6..=8]);
        assert_eq!(spans_to_copy(Some(4..=7), 5, 8), [4..=5, 6..=8]);
        assert_eq!(spans_to_copy(Some(7..=7), 5, 8), [6..=8]);
        assert_eq!(spans_to_copy(Some(EVERY_SEQ), 9, 4), [1..=4]);
        assert!(spans_to_copy(None, 5, 5).is_empty());
    }
}
