//! Changes to sessions. Each runs inside a transaction that the database's thread opened.

use rusqlite::{Connection, params};

use super::rows::{self, Row, execute, owner, slot};
use crate::error::Result;
use crate::model::{
    Entry, Head, Image, LogKey, Receipt, Rewrite, Seq, UserKey, Write, Written, now_micros, now_ms,
};

/// How long a staged session may wait for its next chunk before the sweep takes it.
const STAGING_MS: u64 = 600_000;

pub fn apply(db: &Connection, key: &LogKey, write: &Write, trusted_since: u64) -> Result<Written> {
    let Some(row) = rows::find(db, key)? else {
        return Ok(Written::Missing);
    };
    let receipt = write.receipt.as_ref();
    let ids = write.append.iter().filter_map(|draft| draft.given_id());
    let taken = ids.filter_map(|id| rows::seq_of(db, row.id, id).transpose());
    let taken = taken.collect::<Result<Vec<_>>>()?;
    let held = rows::held(db, &key.user, row.id, receipt)?;
    let written = row.head.apply(write, now_ms(), trusted_since, held, &taken);
    if let Written::Applied { head, .. } = written {
        (write.rewrite.iter()).try_for_each(|rewrite| apply_rewrite(db, &row, rewrite))?;
        insert_entries(db, row.id, &Vec::from_iter(write.appended(&head)))?;
        store_head(db, key, &row, &head)?;
        keep_outcome(db, key, &Row { head, ..row }, receipt)?;
    }
    Ok(written)
}

fn apply_rewrite(db: &Connection, row: &Row, rewrite: &Rewrite) -> Result<()> {
    store_record(db, row.id, &rewrite.record)?;
    for entry in &rewrite.replace {
        let slot = slot(row.id, entry.seq);
        let sql = "UPDATE entries SET record = ? WHERE slot = ?";
        execute(db, sql, params![&entry.record()[..], slot])?;
        execute(db, "DELETE FROM attachments WHERE slot = ?", [slot])?;
    }
    let Some(removal) = &rewrite.remove else {
        return Ok(());
    };
    delete_entries(db, row.id, removal.first, removal.last)?;
    if removal.count == row.head.count {
        execute(db, "DELETE FROM given_ids WHERE session = ?", [row.id])?;
    }
    for id in &removal.given_ids {
        let sql = "DELETE FROM given_ids WHERE session = ? AND id = ?";
        execute(db, sql, params![row.id, id])?;
    }
    Ok(())
}

pub fn delete_entries(db: &Connection, session: i64, first: Seq, last: Seq) -> Result<()> {
    let slots = [slot(session, first), slot(session, last)];
    execute(db, "DELETE FROM entries WHERE slot BETWEEN ? AND ?", slots)?;
    let sql = "DELETE FROM attachments WHERE slot BETWEEN ? AND ?";
    execute(db, sql, slots).map(drop)
}

pub fn insert_entries(db: &Connection, session: i64, entries: &[Entry]) -> Result<()> {
    for entry in entries {
        let values = params![slot(session, entry.seq), &entry.record()[..]];
        execute(db, "INSERT INTO entries VALUES (?, ?)", values)?;
        if let Some(id) = entry.given_id() {
            let values = params![session, id, entry.seq];
            execute(db, "INSERT INTO given_ids VALUES (?, ?, ?)", values)?;
        }
    }
    Ok(())
}

fn store_record(db: &Connection, session: i64, record: &[u8]) -> Result<()> {
    let sql = "REPLACE INTO records VALUES (?, ?)";
    execute(db, sql, params![session, record]).map(drop)
}

pub fn store_head(db: &Connection, key: &LogKey, row: &Row, head: &Head) -> Result<()> {
    let sql = "UPDATE sessions SET head = ?, listed_at = ? WHERE id = ?";
    let listed_at = key.is_listed().then_some(head.active_at as i64);
    execute(db, sql, params![head.encode(), listed_at, row.id])?;
    // Naming the column rewrites its index entry, so it is named only when it changes.
    if head.expires_at != row.head.expires_at {
        let sql = "UPDATE sessions SET expires_at = ? WHERE id = ?";
        execute(db, sql, params![head.expiry().map(|at| at as i64), row.id])?;
    }
    if head.archived != row.head.archived {
        execute(
            db,
            "UPDATE sessions SET archived = ? WHERE id = ?",
            params![head.archived, row.id],
        )?;
    }
    Ok(())
}

/// Starts a session that has no name yet.
pub fn stage(db: &Connection, user: &UserKey) -> Result<i64> {
    let sql = "INSERT INTO sessions (owner, expires_at, head) VALUES (?, ?, x'')";
    let expires_at = (now_ms() + STAGING_MS) as i64;
    execute(db, sql, params![owner(user), expires_at])?;
    Ok(db.last_insert_rowid())
}

/// Gives the staged session `id` its name, and the image's head and record. Also answers with the
/// session that is left to clear away: the one that it replaced, or itself if it was refused.
pub fn publish(
    db: &Connection,
    id: i64,
    key: &LogKey,
    image: &Image,
    overwrite: bool,
    receipt: Option<&Receipt>,
) -> Result<(Written, Option<i64>)> {
    let existing = rows::find_any(db, key)?;
    if let Some(row @ Row { head, .. }) = existing.filter(Row::is_live) {
        let held = rows::held(db, &key.user, row.id, receipt)?;
        let repeated = held.map(|value| Written::Repeated { head, value });
        if let Some(refusal) = repeated.or((!overwrite).then_some(Written::Conflict)) {
            return retire(db, id).map(|()| (refusal, Some(id)));
        }
    }
    if existing.is_none() && key.is_listed() {
        let sql = "SELECT count FROM session_counts WHERE owner = ?";
        if rows::value(db, sql, [owner(&key.user)])?.unwrap_or(0) >= image.max_sessions {
            return retire(db, id).map(|()| (Written::Full, Some(id)));
        }
    }
    let replaced = existing.map(|row| row.id);
    replaced.map(|session| retire(db, session)).transpose()?;
    let (mut head, follows) = (image.head, image.head.version);
    head.slide(now_ms());
    if head.copy_number == 0 {
        head.born_at = head.born_at.max(now_micros());
    }
    let listed_at = key.is_listed().then_some(head.active_at as i64);
    let expiry = head.expiry().map(|at| at as i64);
    let sql = "UPDATE sessions SET name = ?, head = ?, listed_at = ?, expires_at = ?, archived = ?
               WHERE id = ?";
    let values = params![
        &*key.id,
        head.encode(),
        listed_at,
        expiry,
        head.archived,
        id
    ];
    execute(db, sql, values)?;
    store_record(db, id, &image.record)?;
    keep_outcome(db, key, &Row { id, head }, receipt)?;
    Ok((Written::Applied { head, follows }, replaced))
}

/// Ends a session at once, whatever its size. `sweep::clear` then removes its rows.
pub fn retire(db: &Connection, session: i64) -> Result<()> {
    let sql = "UPDATE sessions SET name = NULL, listed_at = NULL, expires_at = 0 WHERE id = ?";
    execute(db, sql, [session]).map(drop)
}

/// Retires the sessions that an earlier process was staging when it stopped.
pub fn retire_staged(db: &Connection) -> Result<()> {
    let sql = "UPDATE sessions SET expires_at = 0 WHERE expires_at < ? AND name IS NULL";
    execute(db, sql, [(now_ms() + STAGING_MS) as i64]).map(drop)
}

fn keep_outcome(db: &Connection, key: &LogKey, row: &Row, receipt: Option<&Receipt>) -> Result<()> {
    let Some(mut receipt) = receipt.cloned() else {
        return Ok(());
    };
    receipt.value.extend(row.head.version.0.to_be_bytes());
    receipt.value.extend(row.head.last_seq.to_be_bytes());
    keep_receipt(db, &key.user, row.id, &receipt)
}

pub fn keep_receipt(db: &Connection, user: &UserKey, session: i64, it: &Receipt) -> Result<()> {
    let expires_at = (now_ms() + it.life.as_millis() as u64) as i64;
    let values = params![owner(user), session, it.name, it.value, expires_at];
    execute(db, "REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", values).map(drop)
}
