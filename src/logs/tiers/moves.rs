//! Archive and restore, and the creates and deletes that must reckon with the archive.

use std::sync::Arc;

use super::Tiers;
use super::finish::{as_archived, vectors_to_carry};
use crate::archive::{Copy, CopyId, State};
use crate::error::{Error, Result};
use crate::logs::{Cause, NewLog, Snapshot, Source, Want};
use crate::metrics::METRICS;
use crate::model::{Guard, Head, LogKey, Op, Receipt, Record, Seq, Transit, Written};
use crate::retry::retrying;

const VECTORS_AT_ONCE: usize = 256;

impl Tiers {
    /// Copies the session, verifies the copy, and only then removes the hot one.
    pub async fn move_to_archive(&self, key: &LogKey) -> Result<Arc<Snapshot>> {
        let _turn = self.stripe(key).moving.lock().await;
        retrying(|| async {
            let snapshot = self.open(key).await?;
            if snapshot.is_archived() {
                return Ok(snapshot);
            }
            let copy = self.archive.stage(key).await?;
            // Waits for creates that began before the copy was staged, and so skipped the archive.
            drop(self.stripe(key).creating.write().await);
            let moved = self.move_into(copy, key, &snapshot).await;
            if moved.is_err() {
                // Failing that, the sweep takes it.
                let _ = (self.archive.end(copy, State::Staged, State::Discarded)).await;
            }
            moved
        })
        .await
    }

    async fn move_into(
        &self,
        copy: CopyId,
        key: &LogKey,
        snapshot: &Snapshot,
    ) -> Result<Arc<Snapshot>> {
        let archive = &self.archive;
        let copied = self.copy_after(snapshot, copy, 0).await?;
        let is_ours = |found: &&Copy| found.id == copy;
        let Some(copied) = copied else {
            return Err(match archive.copies(key).await?.iter().find(is_ours) {
                Some(ours) if ours.state == State::Staged => Error::Internal(
                    "the archive's copy differs from the session, which stays where it is".into(),
                ),
                _ => Error::Stale,
            });
        };
        // Appends went on meanwhile. The mark stops them, and the few that came are copied next.
        let leaving = Transit::Leaving { copy, copied };
        let marked = self.mark(snapshot, Some(leaving)).await?;
        match self.finish_move(&marked).await {
            Ok(_) | Err(Error::Stale) => {}
            Err(error) => return Err(error),
        }

        let copies = archive.copies(key).await?;
        let state = copies.iter().find(is_ours).map(|ours| ours.state);
        if !matches!(state, Some(State::Live | State::Restored(_))) {
            return Err(Error::Stale);
        }
        for earlier in copies.iter().filter(|found| found.id < copy) {
            if let State::Restored(_) = earlier.state {
                (archive.end(earlier.id, earlier.state, State::Discarded)).await?;
            }
        }
        METRICS.sessions_archived.inc();
        let (head, record) = as_archived(&marked);
        Ok(Arc::new(Snapshot::new(
            key,
            self.source(copy),
            head,
            record,
            Vec::new(),
        )))
    }

    /// Follows a miss in the hot store, and brings the session back there.
    pub(in crate::logs) async fn restore(&self, key: &LogKey) -> Result<()> {
        // Most misses are of new sessions, which needn't wait for a turn.
        self.open_archived(key, Want::NO_ENTRIES).await?;
        let _turn = self.stripe(key).moving.lock().await;
        let archived = self.open_archived(key, Want::NO_ENTRIES).await?;
        let (op, &Source::Archive { copy, .. }) = (Op::begin(), &archived.source) else {
            return Err(Error::Stale);
        };
        let record = Record {
            transit: Some(Transit::Returning { copy, by: op.id }),
            ..Record::clone(&archived.record)
        };
        let head = Head {
            epoch: op.id,
            written_at: archived.head.written_at.max(op.micros),
            ..archived.head
        };
        let entries = archived.between(0, Seq::MAX).await?;
        if entries.len() != head.count as usize {
            return Err(Error::damaged("archive copy"));
        }
        let seqs = Vec::from_iter(entries.iter().map(|entry| entry.seq));
        let new = NewLog {
            op,
            head,
            record,
            entries,
        };
        if let (_, Some(marked)) = self
            .hot
            .publish(key, new, false, None, Cause::Arrival)
            .await?
        {
            METRICS.sessions_restored.inc();
            // What a failure leaves behind is embedded again.
            let _ = self.return_vectors(&archived, &marked.head, &seqs).await;
            self.finish_move(&marked).await?;
        }
        Ok(())
    }

    async fn return_vectors(&self, archived: &Snapshot, marked: &Head, seqs: &[Seq]) -> Result<()> {
        for some in seqs.chunks(VECTORS_AT_ONCE) {
            if let Some(vectors) = vectors_to_carry(archived, some).await? {
                self.hot
                    .store
                    .attach(&archived.key, marked, vectors)
                    .await?;
            }
        }
        Ok(())
    }

    /// Publishes under an id that the archive may hold.
    pub(in crate::logs) async fn publish(
        &self,
        key: &LogKey,
        mut session: NewLog,
        overwrite: bool,
        receipt: Option<Receipt>,
        cause: Cause,
    ) -> Result<(Written, Option<Arc<Snapshot>>)> {
        let creating = self.stripe(key).creating.read().await;
        if !self.archive.may_hold(key) {
            return self
                .hot
                .publish(key, session, overwrite, receipt, cause)
                .await;
        }
        drop(creating);
        // A copy may yet go live before the session appears, so it appears marked.
        let incarnation = session.record.incarnation;
        session.record.transit = Some(match overwrite {
            true => Transit::Replacing,
            false => Transit::Created,
        });
        let (mut written, marked) = self
            .hot
            .publish(key, session, overwrite, receipt, cause)
            .await?;
        let (Written::Applied { head, .. } | Written::Resent { head, .. }) = &mut written else {
            return Ok((written, None));
        };
        let finished = match marked {
            Some(marked) => self.finish_move(&marked).await,
            None => Err(Error::Stale),
        };
        let finished = match finished {
            Err(Error::Stale) => retrying(|| self.open(key)).await,
            finished => finished?.map(Arc::new).ok_or(Error::SessionNotFound),
        };
        match finished {
            Ok(now) if now.record.incarnation == incarnation => {
                if now.head.version == head.version {
                    *head = now.head;
                }
                Ok((written, Some(now)))
            }
            Ok(_) | Err(Error::SessionNotFound) if overwrite => Ok((written, None)),
            Ok(_) | Err(Error::SessionNotFound) => Ok((Written::Conflict, None)),
            Err(error) => Err(error),
        }
    }

    /// Whether there was a session to delete. A restore may run between the two removals, so they
    /// repeat until the archive is found empty after the hot one.
    pub(in crate::logs) async fn delete(&self, key: &LogKey) -> Result<bool> {
        let mut deleted = false;
        loop {
            deleted |= self.hot.delete(key, Guard::default()).await?;
            let copies = self.archive.copies(key).await?;
            if copies.is_empty() {
                return Ok(deleted);
            }
            for Copy { id, state, .. } in copies {
                let ended = self.archive.end(id, state, State::Discarded).await?;
                deleted |= ended && state == State::Live;
            }
        }
    }
}
