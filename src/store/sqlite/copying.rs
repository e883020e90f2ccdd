//! Marks and the agenda in the embedded store.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, params};

use super::rows::{self, execute, value};
use super::{SqliteStore, writes};
use crate::error::{Error, Result};
use crate::model::{Head, LogKey, Mark, UserKey, now_micros, now_ms};
use crate::sqlite::Access;
use crate::store::{Copying, Due, Marked, Visit};

/// An even time. The end of a lease is odd, which tells a visit that is under way from one to come.
fn after(delay: Duration) -> i64 {
    (now_ms() as i64 + delay.as_millis() as i64) & !1
}

fn until(time: i64) -> Duration {
    Duration::from_millis((time as u64).saturating_sub(now_ms()))
}

#[async_trait]
impl Copying for SqliteStore {
    fn trusted_since(&self) -> u64 {
        self.started_at
    }

    fn check_time(&self) -> u64 {
        self.started_at.max(now_ms())
    }

    async fn clock(&self, _: &LogKey) -> Result<u64> {
        Ok(now_micros())
    }

    async fn heads(&self, user: &UserKey, ids: &[&str]) -> Result<Vec<Option<Head>>> {
        let keys = Vec::from_iter(ids.iter().map(|id| user.session(id)));
        let read = move |db: &Connection| {
            (keys
                .iter()
                .map(|key| Ok(rows::find(db, key)?.map(|row| row.head))))
            .collect()
        };
        self.database.run("list", Access::Read, read).await
    }

    async fn mark(&self, key: &LogKey, mark: Mark, receipts: u32) -> Result<Marked> {
        let (found, recent, key) = (key.clone(), self.recent.clone(), key.clone());
        let work = move |db: &Connection| {
            let row = rows::find(db, &found)?;
            let Some((row, head)) = row.and_then(|row| Some((row, mark.applied_to(row.head)?)))
            else {
                return Ok(None);
            };
            writes::store_head(db, &found, &row, &head)?;
            Ok(Some(Marked {
                head,
                record: rows::record(db, row.id)?.unwrap_or_default(),
                receipts: rows::receipts(db, &found.user, row.id, receipts)?,
            }))
        };
        let then =
            move |marked: &Option<Marked>| recent.saw(key, marked.as_ref().map(|it| it.head));
        let marked = self.database.run_then("mark", Access::Write, work, then);
        marked.await?.ok_or(Error::Stale)
    }

    async fn schedule(&self, key: &LogKey, delay: Duration) -> Result<Duration> {
        let log = key.joined();
        let work = move |db: &Connection| {
            let sql = "INSERT INTO agenda VALUES (?1, ?2)
                       ON CONFLICT DO UPDATE SET due_at = min(due_at & ~1, ?2) RETURNING due_at";
            value(db, sql, params![log, after(delay)])
        };
        let due_at = self.database.run("agenda", Access::Write, work).await?;
        Ok(until(due_at.unwrap_or(0)))
    }

    async fn unschedule(&self, key: &LogKey) -> Result<()> {
        let log = key.joined();
        let work = move |db: &Connection| execute(db, "DELETE FROM agenda WHERE log = ?", [&log]);
        self.database
            .run("agenda", Access::Write, work)
            .await
            .map(drop)
    }

    fn shards(&self) -> u32 {
        1
    }

    async fn take_due(
        &self,
        _: u32,
        limit: u32,
        horizon: Duration,
        lease: Duration,
    ) -> Result<Due> {
        let work = move |db: &Connection| {
            let (due_by, leased_until) = (after(horizon), after(lease) | 1);
            let sql = "SELECT count(*), coalesce(min(due_at), ?1) FROM agenda WHERE due_at <= ?1";
            let (backlog, oldest): (i64, i64) = db
                .prepare_cached(sql)?
                .query_one([due_by], |row| row.try_into())?;
            let mut take = db.prepare_cached(
                "UPDATE agenda SET due_at = ?2 WHERE log IN
                     (SELECT log FROM agenda WHERE due_at <= ?1 ORDER BY due_at LIMIT ?3) RETURNING log",
            )?;
            let logs = take.query_map([due_by, leased_until, limit.into()], |row| row.get(0))?;
            let logs: Vec<String> = logs.collect::<Result<_, _>>()?;
            let keys = logs.iter().filter_map(|log| LogKey::split(log));
            let leased_until = leased_until as u64;
            Ok(Due {
                taken: keys.map(|key| Visit { key, leased_until }).collect(),
                backlog: backlog as u64,
                overdue: Duration::from_millis(now_ms().saturating_sub(oldest as u64)),
            })
        };
        self.database.run("agenda", Access::Write, work).await
    }

    async fn finish(&self, visit: &Visit, next: Option<Duration>) -> Result<()> {
        let (log, leased_until) = (visit.key.joined(), visit.leased_until as i64);
        let work = move |db: &Connection| {
            let sql = "DELETE FROM agenda WHERE log = ? AND due_at = ?";
            if let (1, Some(delay)) = (execute(db, sql, params![log, leased_until])?, next) {
                execute(
                    db,
                    "INSERT INTO agenda VALUES (?, ?)",
                    params![log, after(delay)],
                )?;
            }
            Ok(())
        };
        self.database.run("agenda", Access::Write, work).await
    }

    /// The cursor is the id of the last row.
    async fn scan(&self, cursor: Option<String>) -> Result<(Vec<LogKey>, Option<String>)> {
        let after: i64 = cursor.and_then(|id| id.parse().ok()).unwrap_or(0);
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached(
                "SELECT id, owner || char(31) || name FROM sessions
                 WHERE id > ? AND name IS NOT NULL ORDER BY id LIMIT 1000",
            )?;
            let rows = query.query_map([after], |row| row.try_into())?;
            let rows: Vec<(i64, String)> = rows.collect::<Result<_, _>>()?;
            let keys = rows.iter().filter_map(|(_, log)| LogKey::split(log));
            Ok((keys.collect(), rows.last().map(|(id, _)| id.to_string())))
        };
        self.database.run("scan", Access::Read, read).await
    }

    async fn scanned_for(&self) -> Result<String> {
        let read = |db: &Connection| value(db, "SELECT settings FROM scanned", []);
        Ok(self
            .database
            .run("start", Access::Read, read)
            .await?
            .unwrap_or_default())
    }

    async fn set_scanned_for(&self, settings: &str) -> Result<()> {
        let settings = settings.to_owned();
        let work =
            move |db: &Connection| execute(db, "UPDATE scanned SET settings = ?", [&settings]);
        self.database
            .run("start", Access::Write, work)
            .await
            .map(drop)
    }
}
