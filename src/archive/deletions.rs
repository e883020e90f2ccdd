//! Deleting copies. Each deletion leaves a hash and a time, so that a store which goes back to an
//! older state cannot bring the log back.
//!
//! The time is committed before any row is removed. A copy that is being made meanwhile either
//! sees it and gives up, or has its row removed.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Archive;
use super::engine::{Row, Statement, Step, statement};
use crate::error::Result;
use crate::model::{LogKey, UserKey, now_micros, now_ms};

const KEPT_MICROS: u64 = 30 * 86_400 * 1_000_000;
/// A first copy that has been left alone for this long was abandoned by a replica that stopped.
const ABANDONED_MS: u64 = 600_000;

pub(super) fn hash_of_log(key: &LogKey) -> Bytes {
    Bytes::copy_from_slice(&blake3::hash(key.joined().as_bytes()).as_bytes()[..16])
}

/// No log has the empty id.
pub(super) fn hash_of_user(user: &UserKey) -> Bytes {
    hash_of_log(&user.session(""))
}

impl Archive {
    /// The least `born_at` that is later than every deletion that this process knows of, however
    /// the store's clock has moved since.
    pub fn earliest_birth(&self) -> u64 {
        self.latest_deletion.load(Relaxed) + 1
    }

    /// Fails unless the archive answers.
    pub async fn ping(&self) -> Result<()> {
        let sql = "SELECT coalesce(max(deleted_at), 0) FROM threadkeep_deletions";
        let latest = self.run(statement!(sql)).await?[0].number()?;
        self.latest_deletion.fetch_max(latest as u64, Relaxed);
        Ok(())
    }

    /// Deletes the log that was born under this key by the time `at`.
    pub async fn delete(&self, key: &LogKey, at: u64) -> Result<()> {
        // Lists don't look up each log's deletion, so the row leaves them in the same step. It then
        // counts as an unfinished first copy, which the sweep clears away if this replica stops here.
        let sql = "UPDATE threadkeep_copies SET state = 'staged', staged_at = 1, claim = claim + 1
                   WHERE tenant = $1 AND user_id = $2 AND session_id = $3 AND born_at <= $4 AND state = 'live'";
        let unlist = statement!(sql, &*key.user.tenant, &*key.user.id, &*key.id, at);
        self.transact(
            self.deletion_note(hash_of_log(key), at),
            vec![Step::Run(unlist)],
        )
        .await?;
        let sql = "SELECT id, session_id, state FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 AND session_id = $3 AND born_at <= $4";
        let rows = statement!(sql, &*key.user.tenant, &*key.user.id, &*key.id, at);
        self.remove_rows(rows, at).await.map(drop)
    }

    /// Ends all of the user's logs that were born by the time `at`.
    pub async fn note_erasure(&self, user: &UserKey, at: u64) -> Result<()> {
        self.run(self.deletion_note(hash_of_user(user), at))
            .await
            .map(drop)
    }

    /// Removes some of the user's rows. Answers with the id of each, and whether it held a copy.
    pub async fn remove_some(&self, user: &UserKey) -> Result<Vec<(String, bool)>> {
        let sql = "SELECT id, session_id, state FROM threadkeep_copies WHERE tenant = $1 AND user_id = $2 LIMIT 256";
        self.remove_rows(statement!(sql, &*user.tenant, &*user.id), i64::MAX as u64)
            .await
    }

    /// Forgets old deletions, and clears away first copies that were abandoned.
    pub async fn sweep(&self) -> Result<()> {
        let sql = "DELETE FROM threadkeep_deletions WHERE hash IN
                   (SELECT hash FROM threadkeep_deletions WHERE deleted_at < $1 LIMIT 1000) RETURNING deleted_at";
        while !self
            .run(statement!(sql, now_micros() - KEPT_MICROS))
            .await?
            .is_empty()
        {}
        let sql = "SELECT id, session_id, state FROM threadkeep_copies
                   WHERE state = 'staged' AND claim < $1 AND staged_at < $1 LIMIT 1000";
        self.remove_rows(statement!(sql, now_ms() - ABANDONED_MS), 0)
            .await?;
        self.ping().await
    }

    /// The statement that notes a deletion. It always answers with a row.
    fn deletion_note(&self, hash: Bytes, at: u64) -> Statement {
        self.latest_deletion.fetch_max(at, Relaxed);
        let sql = "INSERT INTO threadkeep_deletions AS old VALUES ($1, $2) ON CONFLICT (hash) DO UPDATE
                   SET deleted_at = CASE WHEN old.deleted_at < $2 THEN $2 ELSE old.deleted_at END RETURNING deleted_at";
        statement!(sql, hash, at)
    }

    /// Removes the rows that `select` finds, but for those that by now hold a log born after `at`.
    async fn remove_rows(&self, select: Statement, at: u64) -> Result<Vec<(String, bool)>> {
        let remove = |mut row: Row| async move {
            let (id, name, is_live) = (row.number()?, row.text()?, row.text()? == "live");
            let sql = "UPDATE threadkeep_copies SET claim = claim + 1 WHERE id = $1 AND born_at <= $2 RETURNING id";
            let removed = self.remove_row(id, statement!(sql, id, at)).await?;
            Ok((name, is_live && removed))
        };
        let removals = Vec::from_iter(self.run(select).await?.into_iter().map(remove));
        stream::iter(removals)
            .buffer_unordered(4)
            .try_collect()
            .await
    }
}
