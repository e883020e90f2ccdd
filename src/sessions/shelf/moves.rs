//! Archive and restore, and the creates and deletes that must reckon with the archive.

use std::sync::Arc;

use super::settle::as_archived;
use crate::archive::{Copy, CopyId, State};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::entry::Seq;
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::op::Op;
use crate::model::record::{Record, Transit};
use crate::model::write::{Guard, Image, Receipt, Written};
use crate::sessions::{Sessions, Snapshot, Unpublished, Want, retrying};

const VECTORS_AT_ONCE: usize = 256;

impl Sessions {
    /// Copies the session, verifies the copy, and only then removes the hot one.
    pub async fn move_to_archive(&self, key: &SessionKey) -> Result<Arc<Snapshot>> {
        let shelf = self.require_shelf()?;
        let _turn = shelf.stripe(key).moving.lock().await;
        retrying(|| async {
            let snapshot = self.open(key, Want::Newest(0), false).await?;
            if snapshot.archived.is_some() {
                return Ok(snapshot);
            }
            let copy = shelf.archive.stage(key).await?;
            // Creates that saw no copy have ended once this is had, and met the hot session.
            drop(shelf.stripe(key).creating.write().await);
            let moved = self.move_into(copy, key, &snapshot).await;
            if moved.is_err() {
                // Failing that, the sweep takes it.
                let _ = (shelf.archive.end(copy, State::Staged, State::Discarded)).await;
            }
            moved
        })
        .await
    }

    async fn move_into(
        &self,
        copy: CopyId,
        key: &SessionKey,
        snapshot: &Snapshot,
    ) -> Result<Arc<Snapshot>> {
        let archive = &self.require_shelf()?.archive;
        let copied = self.copy_after(key, snapshot, copy, 0).await?;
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
        let marked = self.mark(key, snapshot, Some(leaving)).await?;
        match self.finish_move(key, &marked).await {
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
        let archived = Snapshot::new(key, head, record, Vec::new());
        Ok(Arc::new(archived.archived_as(Some(copy))))
    }

    /// The session in the hot store, wherever it was.
    pub async fn restore(&self, key: &SessionKey) -> Result<Arc<Snapshot>> {
        retrying(|| self.open_to_write(key, Want::Newest(0))).await
    }

    /// Follows a miss in the hot store. Answers with the session once it is there again.
    pub(in crate::sessions) async fn bring_back(
        &self,
        key: &SessionKey,
        want: Want,
    ) -> Result<Arc<Snapshot>> {
        // Most misses are of new sessions, which needn't wait for a turn.
        self.open_archived(key, Want::Newest(0)).await?;
        let _turn = self.require_shelf()?.stripe(key).moving.lock().await;
        let archived = self.open_archived(key, Want::Newest(0)).await?;
        let (op, copy) = (Op::begin(), archived.archived.ok_or(Error::Stale)?);
        let record = Record {
            transit: Some(Transit::Returning { copy, by: op.id }),
            ..Record::clone(&archived.record)
        };
        let head = Head {
            epoch: op.id,
            written_at: archived.head.written_at.max(op.micros),
            duties: record.duties(),
            ..archived.head
        };
        let entries = self.entries_between(key, &archived, 0, Seq::MAX).await?;
        if entries.len() != head.count as usize {
            return Err(Error::damaged("archive copy"));
        }
        let seqs = Vec::from_iter(entries.iter().map(|entry| entry.seq));
        let image = Image {
            head,
            record: record.encode(),
            entries,
        };
        if let Written::Applied { head, .. } = self.store.publish(key, image, false, None).await? {
            METRICS.sessions_restored.inc();
            self.watch_new(key);
            // What a failure leaves behind is embedded again.
            let _ = self.return_vectors(key, copy, &head, &seqs).await;
            let marked = Snapshot::new(key, head, record, Vec::new());
            self.finish_move(key, &marked).await?;
            self.recall.wrote(key, 0);
        }
        match self.open_hot(key, want, true).await {
            Err(Error::SessionNotFound) => Err(Error::Stale),
            hot => hot,
        }
    }

    async fn return_vectors(
        &self,
        key: &SessionKey,
        copy: CopyId,
        marked: &Head,
        seqs: &[Seq],
    ) -> Result<()> {
        for some in seqs.chunks(VECTORS_AT_ONCE) {
            if let Some(vectors) = self.vectors_to_carry(key, Some(copy), some).await? {
                self.store.attach(key, marked, vectors).await?;
            }
        }
        Ok(())
    }

    /// Like [`Self::publish`], for an id that the archive may hold.
    pub(in crate::sessions) async fn publish_named(
        &self,
        key: &SessionKey,
        mut session: Unpublished,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<(Written, Option<Arc<Snapshot>>)> {
        let Some(shelf) = self.shelf_of(key) else {
            return self.publish(key, session, overwrite, receipt).await;
        };
        let creating = shelf.stripe(key).creating.read().await;
        if !shelf.archive.may_hold(key) {
            return self.publish(key, session, overwrite, receipt).await;
        }
        drop(creating);
        // A copy may yet go live before the session appears, so it appears marked.
        let incarnation = session.record.incarnation;
        session.record.transit = Some(match overwrite {
            true => Transit::Replacing,
            false => Transit::Created,
        });
        let (mut written, marked) = self.publish(key, session, overwrite, receipt).await?;
        let (Written::Applied { head, .. } | Written::Resent { head, .. }) = &mut written else {
            return Ok((written, None));
        };
        let settled = match marked {
            Some(marked) => self.finish_move(key, &marked).await,
            None => Err(Error::Stale),
        };
        let settled = match settled {
            Err(Error::Stale) => self.open(key, Want::Newest(0), false).await,
            settled => settled?.map(Arc::new).ok_or(Error::SessionNotFound),
        };
        match settled {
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
    pub(in crate::sessions) async fn delete_everywhere(&self, key: &SessionKey) -> Result<bool> {
        let mut deleted = false;
        loop {
            deleted |= self.store.delete(key, Guard::default()).await?;
            self.cache.forget(key);
            let Some(shelf) = self.shelf_of(key) else {
                return Ok(deleted);
            };
            let copies = shelf.archive.copies(key).await?;
            if copies.is_empty() {
                return Ok(deleted);
            }
            for Copy { id, state, .. } in copies {
                let ended = shelf.archive.end(id, state, State::Discarded).await?;
                deleted |= ended && state == State::Live;
            }
        }
    }
}
