//! Bringing a copy up to date.
//!
//! An attempt first claims the log's row, which gives it a number and voids every earlier attempt.
//! So the copy that it was shown is the one that it changes. Readers see none of its entries until
//! it commits, however many transactions they took.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::deletions::{hash_of_log, hash_of_user};
use super::engine::{Statement, Step, statement};
use super::reads::{copy_columns, deleted_at};
use super::{Archive, CopyId, Found};
use crate::error::{Error, Result};
use crate::model::{Entry, Head, LogKey, Seq, now_ms};

/// An attempt that added entries this recently is left to finish, or long ones never would.
const BUSY_MS: u64 = 3000;

pub struct Claim {
    pub id: CopyId,
    pub number: u64,
    key: LogKey,
    /// Whether the row has entries that an unfinished attempt left, or that are of a deleted log.
    has_leftovers: bool,
    /// The last seq that readers can see.
    visible_through: Seq,
}

/// The entries of one attempt on their way into a copy.
pub struct Increment<'a> {
    archive: &'a Archive,
    claim: Claim,
    has_staged: bool,
}

impl Archive {
    /// Begins an attempt with a number above `above`. [`Error::Stale`] while a long one is running.
    pub async fn claim(&self, key: &LogKey, above: u64) -> Result<(Claim, Found)> {
        let sql = concat!(
            "INSERT INTO threadkeep_copies AS old (tenant, user_id, session_id, state, staged_at, active_at, head, record, claim)
             VALUES ($1, $2, $3, 'staged', 0, 0, $4, $4, $5)
             ON CONFLICT (tenant, user_id, session_id) DO UPDATE
                 SET claim = CASE WHEN old.claim < $5 THEN $5 ELSE old.claim + 1 END
                 WHERE abs(old.staged_at - $6) > $7
             RETURNING claim, staged_at, state, ", deleted_at!("$8, $9"), ", ", copy_columns!()
        );
        // Starting from the time keeps numbers from repeating once a row has been removed.
        let (user, now) = (&key.user, now_ms());
        let claim = statement!(
            sql,
            &*user.tenant,
            &*user.id,
            &*key.id,
            Bytes::new(),
            now.max(above + 1),
            now,
            BUSY_MS,
            hash_of_log(key),
            hash_of_user(user)
        );
        let mut row = self.run(claim).await?.pop().ok_or(Error::Stale)?;
        let (number, was_staging, was_live) = (
            row.number()? as u64,
            row.number()? != 0,
            row.text()? == "live",
        );
        let (id, found) = self.read_found(&mut row)?;
        let claim = Claim {
            id,
            number,
            key: key.clone(),
            has_leftovers: was_staging || was_live && found.copy.is_none(),
            visible_through: found.copy.as_ref().map_or(0, |copy| copy.head.last_seq),
        };
        Ok((claim, found))
    }

    pub fn increment(&self, claim: Claim) -> Increment<'_> {
        Increment {
            archive: self,
            claim,
            has_staged: false,
        }
    }

    /// Makes the claimed copy an archived session of its own, under `id`.
    pub async fn set_aside(&self, claim: Claim, id: &str) -> Result<()> {
        let sql = "UPDATE threadkeep_copies SET recovered_from = session_id, session_id = $3, archived = 1, claim = claim + 1
                   WHERE id = $1 AND claim = $2 RETURNING id";
        let moved = self
            .run(statement!(sql, claim.id, claim.number, id))
            .await?;
        (!moved.is_empty()).then_some(()).ok_or(Error::Stale)
    }

    /// Removes the claimed row, and any copy that it holds.
    pub async fn remove(&self, claim: Claim) -> Result<()> {
        let sql = "UPDATE threadkeep_copies SET claim = claim + 1 WHERE id = $1 AND claim = $2 RETURNING id";
        let removed = self.remove_row(claim.id, statement!(sql, claim.id, claim.number));
        removed.await?.then_some(()).ok_or(Error::Stale)
    }

    pub(super) async fn remove_row(&self, id: CopyId, lock: Statement) -> Result<bool> {
        let steps = [
            statement!(
                "DELETE FROM threadkeep_entries WHERE copy_id IN ($1, $2)",
                id,
                -id
            ),
            statement!("DELETE FROM threadkeep_copies WHERE id = $1", id),
        ];
        self.transact(lock, steps.map(Step::Run).into()).await
    }
}

impl Increment<'_> {
    /// Adds entries, in order, where no reader sees them yet. Those that will replace visible ones
    /// wait under the negative of the copy's id.
    pub async fn stage(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        let Claim {
            id,
            visible_through,
            ..
        } = self.claim;
        let new = entries.split_off(entries.partition_point(|entry| entry.seq <= visible_through));
        let sql =
            "UPDATE threadkeep_copies SET staged_at = $3 WHERE id = $1 AND claim = $2 RETURNING id";
        let lock = statement!(sql, id, self.claim.number, now_ms());
        self.transact(
            lock,
            vec![Step::AddEntries(-id, entries), Step::AddEntries(id, new)],
        )
        .await?;
        self.has_staged = true;
        Ok(())
    }

    /// Adds the last entries, and shows readers the new copy: what was added, in place of all that
    /// the old one held among the seqs `edited`. [`Error::Stale`] if the log has been deleted.
    pub async fn commit(
        mut self,
        edited: Option<RangeInclusive<Seq>>,
        entries: Vec<Entry>,
        head: &Head,
        record: Bytes,
    ) -> Result<()> {
        let Claim {
            id,
            number,
            visible_through,
            ..
        } = self.claim;
        let mut steps = Vec::new();
        if let Some(seqs) = edited.filter(|_| visible_through > 0) {
            let sql = "DELETE FROM threadkeep_entries WHERE copy_id = $1 AND seq BETWEEN $2 AND $3";
            steps.push(Step::Run(statement!(
                sql,
                id,
                *seqs.start(),
                visible_through.min(*seqs.end())
            )));
        }
        if self.has_staged {
            let sql = "UPDATE threadkeep_entries SET copy_id = $1 WHERE copy_id = $2";
            steps.push(Step::Run(statement!(sql, id, -id)));
        }
        steps.extend((!entries.is_empty()).then_some(Step::AddEntries(id, entries)));
        let sql = concat!(
            "UPDATE threadkeep_copies SET state = 'live', staged_at = 0, copy_number = $2, born_at = $3, archived = $4,
                 active_at = $5, head = $6, record = $7, recovered_from = ''
             WHERE id = $1 AND claim = $2 AND $3 > ", deleted_at!("$8, $9"), " RETURNING id"
        );
        let (key, encoded) = (&self.claim.key, Bytes::from(head.encode()));
        let lock = statement!(
            sql,
            id,
            number,
            head.born_at,
            u32::from(head.archived),
            head.active_at,
            encoded,
            record,
            hash_of_log(key),
            hash_of_user(&key.user)
        );
        self.transact(lock, steps).await
    }

    async fn transact(&mut self, lock: Statement, mut steps: Vec<Step>) -> Result<()> {
        let Claim {
            id,
            visible_through,
            ..
        } = self.claim;
        if std::mem::take(&mut self.claim.has_leftovers) {
            let sql = "DELETE FROM threadkeep_entries WHERE copy_id = $1 AND seq > $2";
            steps.splice(
                ..0,
                [
                    statement!(sql, id, visible_through),
                    statement!(sql, -id, 0u32),
                ]
                .map(Step::Run),
            );
        }
        self.archive
            .transact(lock, steps)
            .await?
            .then_some(())
            .ok_or(Error::Stale)
    }
}
