//! Removes the rows of sessions that have expired or were retired, a little at a time.

use rusqlite::{Connection, params};

use super::rows::{execute, slot, value};
use super::writes::{delete_entries, retire};
use crate::error::Result;
use crate::model::{Seq, now_ms};
use crate::sqlite::{Access, Database};

/// Rows removed in one step, which takes a few milliseconds.
const STEP: i64 = 1000;
/// What is removed is overwritten through the log, which on a full disk cannot grow.
const STEP_BYTES: i64 = 512 * 1024;

/// Removes part of a retired session's rows, and answers whether none is left.
pub fn clear_some(db: &Connection, session: i64) -> Result<bool> {
    // Row ids are reused, so one that was cleared meanwhile may belong to a new session.
    let sql = "SELECT owner FROM sessions WHERE id = ? AND expires_at = 0";
    let Some(owner) = value::<String>(db, sql, [session])? else {
        return Ok(true);
    };
    let stop = end_of_step(db, session)?;
    delete_entries(db, session, 0, stop.map_or(Seq::MAX, |slot| slot as Seq))?;
    let sql = "DELETE FROM given_ids
               WHERE session = ?1 AND id IN (SELECT id FROM given_ids WHERE session = ?1 LIMIT ?2)";
    if execute(db, sql, [session, STEP])? as i64 == STEP || stop.is_some() {
        return Ok(false);
    }
    let sql = "DELETE FROM receipts WHERE owner = ? AND session = ?";
    execute(db, sql, params![owner, session])?;
    execute(db, "DELETE FROM records WHERE session = ?", [session])?;
    execute(db, "DELETE FROM sessions WHERE id = ?", [session])?;
    Ok(true)
}

/// The slot of the last entry to remove in this step, or `None` if all can go.
fn end_of_step(db: &Connection, session: i64) -> Result<Option<i64>> {
    let sql = "SELECT slot, length(record) FROM entries WHERE slot BETWEEN ? AND ? ORDER BY slot";
    let mut statement = db.prepare_cached(sql)?;
    let mut entries = statement.query([slot(session, 0), slot(session, Seq::MAX)])?;
    let (mut count, mut bytes) = (0, 0);
    while let Some(entry) = entries.next()? {
        (count, bytes) = (count + 1, bytes + entry.get::<_, i64>(1)?);
        if count == STEP || bytes >= STEP_BYTES {
            return Ok(Some(entry.get(0)?));
        }
    }
    Ok(None)
}

/// Removes all of a retired session's rows.
pub async fn clear(database: &Database, session: i64) -> Result<()> {
    while !(database.run("sweep", Access::Write, move |db| clear_some(db, session))).await? {}
    Ok(())
}

/// Removes all that has expired by now.
pub async fn sweep(database: &Database) -> Result<()> {
    while !database.run("sweep", Access::Write, sweep_some).await? {}
    Ok(())
}

fn sweep_some(db: &Connection) -> Result<bool> {
    const SESSIONS: usize = 16;
    let now = now_ms() as i64;
    for _ in 0..SESSIONS {
        let sql = "SELECT id FROM sessions WHERE expires_at < ? LIMIT 1";
        let Some(session) = value(db, sql, [now])? else {
            let sql = "DELETE FROM receipts WHERE (owner, session, name) IN
                       (SELECT owner, session, name FROM receipts WHERE expires_at <= ? LIMIT ?)";
            return Ok((execute(db, sql, [now, STEP])? as i64) < STEP);
        };
        retire(db, session)?;
        if !clear_some(db, session)? {
            break;
        }
    }
    Ok(false)
}
