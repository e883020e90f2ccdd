//! Copies of sessions. A copy's state only ever moves forward, each time by one statement, so
//! of two replicas that race for a step, one wins and the other can tell.

use std::hash::BuildHasher;

use bytes::Bytes;

use super::{Archive, Row, Value, of_user};
use crate::error::Result;
use crate::model::{Entry, Head, Listed, LogKey, OpId, Position, Seq, Side, UserKey, now_ms};

/// Never reused.
pub type CopyId = i64;

/// A staged copy this old was left by a replica that stopped.
const ABANDONED_MS: u64 = 600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Being written; no read finds it.
    Staged,
    /// Complete. Reads are served from it.
    Live,
    /// The session went back to the hot store, by this write. The row stays, without any text, so
    /// that a read which missed in the store just before the move knows to try the store again.
    Restored(OpId),
    Discarded,
}

impl State {
    fn value(self) -> Value {
        match self {
            Self::Staged => "staged".into(),
            Self::Live => "live".into(),
            Self::Restored(by) => Value::Text(format!("restored {by}")),
            Self::Discarded => "discarded".into(),
        }
    }

    fn parse(text: &str) -> Self {
        match (text, text.strip_prefix("restored ")) {
            ("staged", _) => Self::Staged,
            ("live", _) => Self::Live,
            (_, Some(by)) => Self::Restored(OpId::parse(by)),
            _ => Self::Discarded,
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Copy {
    pub id: CopyId,
    pub state: State,
    /// Both are empty unless the copy is or just was live.
    pub head: Bytes,
    pub record: Bytes,
}

impl Archive {
    /// Starts a copy.
    pub async fn stage(&self, key: &LogKey) -> Result<CopyId> {
        if let Some(known) = &self.known {
            known.write().insert(self.hasher.hash_one(key));
        }
        let sql = "INSERT INTO threadkeep_copies
                       (tenant, user_id, session_id, state, staged_at, active_at, head, record)
                   VALUES ($1, $2, $3, 'staged', $4, 0, $5, $5) RETURNING id";
        let more = [(*key.id).into(), (now_ms() as i64).into(), nothing()];
        let mut rows = self.engine.run(sql, of_user(&key.user, more)).await?;
        rows.swap_remove(0).number()
    }

    /// Adds entries to a staged copy, and answers whether they read back as they were sent.
    pub async fn add(&self, copy: CopyId, entries: &[Entry]) -> Result<bool> {
        let Some(first) = entries.first() else {
            return Ok(true);
        };
        self.engine.add(copy, entries).await?;
        let stored = self.entries(copy, Side::After(first.seq - 1), entries.len() as u32);
        Ok((stored.await?.iter().map(Entry::record)).eq(entries.iter().map(Entry::record)))
    }

    /// Makes a staged copy the session. Answers whether it is live, by this call or an earlier one.
    pub async fn make_live(&self, copy: CopyId, head: &Head, record: Bytes) -> Result<bool> {
        let sql =
            "UPDATE threadkeep_copies SET state = 'live', active_at = $2, head = $3, record = $4
                   WHERE id = $1 AND state IN ('staged', 'live') RETURNING id";
        let parameters = vec![
            copy.into(),
            (head.active_at as i64).into(),
            Value::Bytes(head.encode().into()),
            Value::Bytes(record),
        ];
        Ok(!self.engine.run(sql, parameters).await?.is_empty())
    }

    /// Ends a copy that is in the state `from`, and removes its text. Answers whether it is in the
    /// state `to`, by this call or an earlier one.
    pub async fn end(&self, copy: CopyId, from: State, to: State) -> Result<bool> {
        let sql = "UPDATE threadkeep_copies SET state = $3
                   WHERE id = $1 AND state IN ($2, $3) RETURNING id";
        let parameters = vec![copy.into(), from.value(), to.value()];
        let ended = !self.engine.run(sql, parameters).await?.is_empty();
        if ended {
            self.clear(copy).await?;
        }
        Ok(ended)
    }

    /// The key's copies in any state, oldest first.
    pub async fn copies(&self, key: &LogKey) -> Result<Vec<Copy>> {
        if !self.may_hold(key) {
            return Ok(Vec::new());
        }
        let sql = "SELECT id, state, head, record FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 AND session_id = $3 ORDER BY id";
        let copy = |mut row: Row| {
            Ok(Copy {
                id: row.number()?,
                state: State::parse(&row.text()?),
                head: row.bytes()?,
                record: row.bytes()?,
            })
        };
        let rows = self.engine.run(sql, of_user(&key.user, [(*key.id).into()]));
        rows.await?.into_iter().map(copy).collect()
    }

    /// Up to `limit` entries next to a seq, oldest first. None at all once the copy has ended.
    pub async fn entries(&self, copy: CopyId, side: Side, limit: u32) -> Result<Vec<Entry>> {
        macro_rules! select {
            ($rest:literal) => {
                concat!(
                    "SELECT record FROM threadkeep_entries WHERE copy_id = $1 AND EXISTS
                     (SELECT 1 FROM threadkeep_copies WHERE id = $1 AND state IN ('staged', 'live'))",
                    $rest
                )
            };
        }
        let (sql, seq): (_, Seq) = match side {
            Side::After(seq) => (select!(" AND seq > $2 ORDER BY seq LIMIT $3"), seq),
            Side::Before(seq) => (select!(" AND seq < $2 ORDER BY seq DESC LIMIT $3"), seq),
        };
        let parameters = [copy, seq.into(), limit.into()].map(Value::from);
        let rows = self.engine.run(sql, parameters.into()).await?.into_iter();
        let entries = rows.map(|mut row| Entry::decode(row.bytes()?));
        match side {
            Side::After(_) => entries.collect(),
            Side::Before(_) => entries.rev().collect(),
        }
    }

    /// The user's live copies after a position, last active first. Fewer than `limit` is the end.
    pub async fn list(
        &self,
        user: &UserKey,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<(Listed, CopyId)>> {
        let sql = "SELECT id, session_id, head, record FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 AND state = 'live'
                     AND (active_at, session_id) < ($3, $4)
                   ORDER BY active_at DESC, session_id DESC LIMIT $5";
        // A cursor is the caller's text, and PostgreSQL refuses NUL.
        let before = after.map_or(i64::MAX, |after| after.active_at as i64);
        let id = after.map_or(String::new(), |after| after.id.replace('\0', ""));
        let more = [before.into(), Value::Text(id), i64::from(limit).into()];
        let listed = |mut row: Row| {
            let (copy, id, head) = (row.number()?, row.text()?, row.bytes()?);
            Ok((Listed::decode(id, &head, row.bytes()?)?, copy))
        };
        let rows = self.engine.run(sql, of_user(user, more)).await?;
        rows.into_iter().map(listed).collect()
    }

    /// Removes some of the user's copies. Answers with how many were live, or `None` if there were
    /// none at all.
    pub async fn remove_some(&self, user: &UserKey) -> Result<Option<u64>> {
        let sql = "SELECT id, state FROM threadkeep_copies
                   WHERE tenant = $1 AND user_id = $2 LIMIT 32";
        let remove = async |mut row: Row| {
            let (copy, state) = (row.number()?, State::parse(&row.text()?));
            let ended = self.end(copy, state, State::Discarded).await?;
            Result::<_>::Ok(u64::from(ended && state == State::Live))
        };
        let rows = self.engine.run(sql, of_user(user, [])).await?;
        let live = futures_util::future::try_join_all(rows.into_iter().map(remove)).await?;
        Ok(live.into_iter().reduce(|sum, one| sum + one))
    }

    pub async fn scrub(&self) -> Result<()> {
        match self.known {
            // The database is the store's, which scrubs it as the last step of an erase.
            Some(_) => Ok(()),
            None => self.engine.scrub().await,
        }
    }

    /// Clears away what replicas left when they stopped in the middle of a move.
    pub async fn sweep(&self) -> Result<()> {
        let sql = "SELECT id, state FROM threadkeep_copies WHERE state <> 'live' AND staged_at > 0
                   AND (state <> 'staged' OR staged_at < $1) LIMIT 1000";
        let abandoned = (now_ms() - ABANDONED_MS) as i64;
        for mut row in self.engine.run(sql, vec![abandoned.into()]).await? {
            match (row.number()?, State::parse(&row.text()?)) {
                (copy, State::Staged) => {
                    self.end(copy, State::Staged, State::Discarded).await?;
                }
                (copy, _) => self.clear(copy).await?,
            }
        }
        Ok(())
    }

    /// Removes the text of a copy that has ended, in steps that hold up no other work.
    async fn clear(&self, copy: CopyId) -> Result<()> {
        const STEP: usize = 500;
        let sql = "DELETE FROM threadkeep_entries WHERE copy_id = $1 AND seq IN
                   (SELECT seq FROM threadkeep_entries WHERE copy_id = $1 LIMIT $2) RETURNING seq";
        let step = || {
            self.engine
                .run(sql, vec![copy.into(), (STEP as i64).into()])
        };
        let any_left = "SELECT seq FROM threadkeep_entries WHERE copy_id = $1 LIMIT 1";
        // A short step proves nothing: another replica may have taken part of it.
        while step().await?.len() == STEP
            || !(self.engine.run(any_left, vec![copy.into()]).await?).is_empty()
        {}
        let sql =
            "DELETE FROM threadkeep_copies WHERE id = $1 AND state = 'discarded' RETURNING id";
        if self.engine.run(sql, vec![copy.into()]).await?.is_empty() {
            let sql = "UPDATE threadkeep_copies SET staged_at = 0, head = $2, record = $2
                       WHERE id = $1 AND state <> 'discarded'";
            self.engine.run(sql, vec![copy.into(), nothing()]).await?;
        }
        Ok(())
    }
}

fn nothing() -> Value {
    Value::Bytes(Bytes::new())
}
