//! Reading copies.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::deletions::{hash_of_log, hash_of_user};
use super::engine::{Row, statement};
use super::{Archive, CopyId};
use crate::error::{Error, Result};
use crate::json::Object;
use crate::model::{Batch, Head, Listed, LogKey, Position, Record, Side, UserKey};

/// The columns that [`Copy::read`] takes.
macro_rules! copy_columns {
    () => {
        "id, archived, born_at, copy_number, recovered_from, head, record"
    };
}
pub(super) use copy_columns;

/// When the log or the user was last deleted, given their hashes; -1 if neither was lately.
macro_rules! deleted_at {
    ($hashes:literal) => {
        concat!(
            "(SELECT coalesce(max(deleted_at), -1) FROM threadkeep_deletions WHERE hash IN (",
            $hashes,
            "))"
        )
    };
}
pub(super) use deleted_at;

/// A log as the archive has it.
pub struct Copy {
    pub id: CopyId,
    pub head: Head,
    pub record: Bytes,
}

/// What the archive knows of a key.
pub struct Found {
    /// Never one that was deleted.
    pub copy: Option<Copy>,
    pub deleted_at: Option<u64>,
}

impl Copy {
    /// The row's id, and its copy if it has one yet.
    fn read(row: &mut Row) -> Result<(CopyId, Option<Self>)> {
        let (id, archived) = (row.number()?, row.number()? != 0);
        let (born_at, copy_number) = (row.number()? as u64, row.number()? as u64);
        let (recovered_from, head, mut record) = (row.text()?, row.bytes()?, row.bytes()?);
        if head.is_empty() {
            return Ok((id, None));
        }
        if !recovered_from.is_empty() {
            let mut decoded = Record::decode(&record)?;
            let note = Object::of(&serde_json::json!({ "recoveredFrom": recovered_from }));
            decoded.metadata = decoded.metadata.merged(&note);
            record = decoded.encode();
        }
        let head = Head {
            archived,
            born_at,
            copy_number,
            checked_at: 0,
            ..Head::decode(&head)?
        };
        Ok((id, Some(Self { id, head, record })))
    }
}

impl Archive {
    /// Reads a time of deletion and then the columns of a copy.
    pub(super) fn read_found(&self, row: &mut Row) -> Result<(CopyId, Found)> {
        let deleted_at = u64::try_from(row.number()?).ok();
        self.latest_deletion
            .fetch_max(deleted_at.unwrap_or(0), Relaxed);
        let (id, copy) = Copy::read(row)?;
        let copy = copy.filter(|copy| Some(copy.head.born_at) > deleted_at);
        Ok((id, Found { copy, deleted_at }))
    }

    pub async fn find(&self, key: &LogKey) -> Result<Found> {
        // The second half answers where the key has no row.
        let sql = concat!(
            "SELECT ",
            deleted_at!("$4, $5"),
            ", ",
            copy_columns!(),
            " FROM threadkeep_copies WHERE tenant = $1 AND user_id = $2 AND session_id = $3
             UNION ALL SELECT ",
            deleted_at!("$4, $5"),
            ", 0, 0, 0, 0, '', $6, $6 ORDER BY 2 DESC LIMIT 1"
        );
        let (user, hashes) = (&key.user, (hash_of_log(key), hash_of_user(&key.user)));
        let find = statement!(
            sql,
            &*user.tenant,
            &*user.id,
            &*key.id,
            hashes.0,
            hashes.1,
            Bytes::new()
        );
        Ok(self.read_found(&mut self.run(find).await?[0])?.1)
    }

    /// Up to `limit` entries next to a seq, of the copy that has `head`, while they fit in `max_bytes`.
    /// [`Error::Stale`] if a newer copy has taken its place, or it is gone.
    pub async fn entries(
        &self,
        copy: CopyId,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch> {
        // Entries past the head's last seq belong to a copy that is still being made.
        // Neither database loads a record for its `length`, so only those that fit are read.
        macro_rules! select {
            ($side:literal, $order:literal) => {
                concat!(
                    "SELECT size, coalesce((SELECT record FROM threadkeep_entries
                         WHERE copy_id = $1 AND seq = weighed.seq AND weighed.total <= $6), $7)
                     FROM (SELECT seq, size, CAST(sum(size) OVER (ORDER BY ", $order, ") AS BIGINT) AS total FROM (
                         SELECT seq, CAST(length(record) AS BIGINT) AS size FROM threadkeep_entries
                         WHERE copy_id = $1 AND seq <= $3 AND ", $side, " AND EXISTS
                             (SELECT 1 FROM threadkeep_copies WHERE id = $1 AND copy_number = $2)
                         ORDER BY ", $order, " LIMIT $5) AS page) AS weighed
                     WHERE total - size <= $6 ORDER BY ", $order
                )
            };
        }
        let (sql, seq) = match side {
            Side::After(seq) => (select!("seq > $4", "seq"), seq),
            Side::Before(seq) => (select!("seq < $4", "seq DESC"), seq),
        };
        let select = statement!(
            sql,
            copy,
            head.copy_number,
            head.last_seq,
            seq,
            limit,
            max_bytes as u64,
            Bytes::new()
        );
        let rows = self.run(select).await?;
        let stands = "SELECT id FROM threadkeep_copies WHERE id = $1 AND copy_number = $2";
        if rows.is_empty()
            && self
                .run(statement!(stands, copy, head.copy_number))
                .await?
                .is_empty()
        {
            return Err(Error::Stale);
        }
        let sized = |mut row: Row| Ok((row.number()? as usize, row.bytes()?));
        Batch::of(side, max_bytes, rows.into_iter().map(sized))
    }

    /// The user's sessions after a position, last active first, or only those whose flag is
    /// `archived`. The list goes on if [`Listed::is_full`].
    pub async fn list(
        &self,
        user: &UserKey,
        archived: Option<bool>,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<(Listed, CopyId)>> {
        macro_rules! select {
            ($flag:literal) => {
                concat!(
                    "SELECT session_id, ", copy_columns!(), " FROM (
                         SELECT *, sum(length(record)) OVER (ORDER BY active_at DESC, session_id DESC) AS total FROM (
                             SELECT * FROM threadkeep_copies
                             WHERE tenant = $1 AND user_id = $2 AND state = 'live' AND session_id <> $3
                               AND (active_at, session_id) < ($4, $5) AND born_at > ", deleted_at!("$6"), $flag, "
                             ORDER BY active_at DESC, session_id DESC LIMIT $7) AS page) AS weighed
                     WHERE total - length(record) < $8 ORDER BY active_at DESC, session_id DESC"
                )
            };
        }
        let sql = match archived {
            Some(true) => select!(" AND archived = 1"),
            Some(false) => select!(" AND archived = 0"),
            None => select!(""),
        };
        // A cursor is the caller's text, and PostgreSQL refuses NUL.
        let before = after.map_or(i64::MAX, |after| after.active_at as i64);
        let id = after.map_or(String::new(), |after| after.id.replace('\0', ""));
        let (memories, page_bytes) = (user.memory_log().id, Listed::PAGE_BYTES as u64);
        let list = statement!(
            sql,
            &*user.tenant,
            &*user.id,
            &*memories,
            before,
            &*id,
            hash_of_user(user),
            limit,
            page_bytes
        );
        let listed = |mut row: Row| {
            let id = row.text()?;
            let Copy {
                id: copy,
                head,
                record,
            } = Copy::read(&mut row)?
                .1
                .ok_or_else(|| Error::damaged("archive row"))?;
            let position = Position {
                active_at: head.active_at,
                id,
            };
            Ok((
                Listed {
                    position,
                    head,
                    record,
                },
                copy,
            ))
        };
        self.run(list).await?.into_iter().map(listed).collect()
    }

    /// How many copies of sessions the user has.
    pub async fn count(&self, user: &UserKey) -> Result<u32> {
        let sql = "SELECT count(*) FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 AND state = 'live' AND session_id <> $3";
        let count = statement!(sql, &*user.tenant, &*user.id, &*user.memory_log().id);
        Ok(self.run(count).await?[0].number()? as u32)
    }

    /// The ids of some of those, in order, from the one that follows `after`.
    pub async fn ids(&self, user: &UserKey, after: &str) -> Result<Vec<String>> {
        let sql = "SELECT session_id FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 AND state = 'live' AND session_id <> $3
                     AND session_id > $4 ORDER BY session_id LIMIT 500";
        let ids = statement!(sql, &*user.tenant, &*user.id, &*user.memory_log().id, after);
        self.run(ids).await?.iter_mut().map(Row::text).collect()
    }

    /// Whether the copy holds as many entries as its head counts.
    pub async fn is_whole(&self, copy: CopyId, head: &Head) -> Result<bool> {
        let sql = "SELECT count(*) FROM threadkeep_entries WHERE copy_id = $1 AND seq <= $2";
        Ok(
            self.run(statement!(sql, copy, head.last_seq)).await?[0].number()?
                == i64::from(head.count),
        )
    }

    /// The keys of some copies, of any user.
    pub async fn some_keys(&self) -> Result<Vec<LogKey>> {
        let sql = "SELECT tenant, user_id, session_id FROM threadkeep_copies LIMIT 64";
        let key = |mut row: Row| {
            let (tenant, id) = (row.text()?.into(), row.text()?.into());
            Ok(UserKey { tenant, id }.session(&row.text()?))
        };
        self.run(statement!(sql))
            .await?
            .into_iter()
            .map(key)
            .collect()
    }
}
