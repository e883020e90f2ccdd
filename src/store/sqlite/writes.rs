//! Changes to sessions. Each runs inside a transaction that the database's thread opened.

use rusqlite::{Connection, params};

use super::rows::{self, Row, execute, owner, slot};
use crate::error::Result;
use crate::model::entry::{Entry, Seq, Stamp};
use crate::model::head::Head;
use crate::model::ids::{SessionKey, UserKey};
use crate::model::op::now_ms;
use crate::model::write::{Receipt, Removal, Rewrite, Write, Written};

/// How long a staged session may wait for its next chunk before the sweep takes it.
const STAGING_MS: u64 = 600_000;

pub fn apply(db: &Connection, key: &SessionKey, write: &Write) -> Result<Written> {
    let Some(row) = rows::find(db, key)? else {
        return Ok(Written::Missing);
    };
    if let Some(refusal) = refusal(db, key, &row, write)? {
        return Ok(refusal);
    }
    let (mut head, growth, now) = (row.head, write.growth(), now_ms());
    if let Some(rewrite) = &write.rewrite {
        apply_rewrite(db, &row, rewrite)?;
        (head.epoch, head.life, head.duties) = (write.op.id, rewrite.life, rewrite.duties);
    }
    head.written_at = head.written_at.max(write.op.micros);
    for draft in &write.append {
        head.last_seq += 1;
        head.has_given_ids |= draft.given_id().is_some();
        let entry = draft.stamped(Stamp {
            seq: head.last_seq,
            op: write.op.id,
            micros: head.written_at,
        });
        insert_entries(db, row.id, &[entry])?;
    }
    head.count = head.count.saturating_add_signed(growth.count as i32);
    head.tokens = head.tokens.saturating_add_signed(growth.tokens);
    head.bytes = head.bytes.saturating_add_signed(growth.bytes);
    if write.moves_version() {
        head.version = write.op.id;
        head.active_at = head.active_at.max(write.op.micros);
    }
    if head.life != row.head.life || (!write.background && head.slide_is_due(now)) {
        head.slide(now);
    }
    store_head(db, key, &row, &head)?;
    keep_outcome(db, key, &Row { head, ..row }, write.receipt.as_ref())?;
    let follows = row.head.version;
    Ok(Written::Applied { head, follows })
}

fn refusal(db: &Connection, key: &SessionKey, row: &Row, write: &Write) -> Result<Option<Written>> {
    if let Some(repeated) = repeated(db, key, row, write.receipt.as_ref())? {
        return Ok(Some(repeated));
    }
    let is_barred = row.head.duties.in_transit() && write.guard.epoch.is_none();
    if is_barred || !write.guard.admits(&row.head) {
        return Ok(Some(Written::Conflict));
    }
    let goes = |seq| (write.removal()).is_some_and(|gone| (gone.first..=gone.last).contains(&seq));
    for id in write.append.iter().filter_map(|draft| draft.given_id()) {
        if rows::seq_of(db, row.id, id)?.is_some_and(|seq| !goes(seq)) {
            return Ok(Some(Written::KnownId));
        }
    }
    let growth = write.growth();
    let passes = |total: u64, more: i64, limit: u64| more > 0 && total + more as u64 > limit;
    let full = passes(
        row.head.count.into(),
        growth.count,
        write.max_messages.into(),
    ) || passes(row.head.bytes, growth.bytes, write.max_bytes);
    Ok(full.then_some(Written::Full))
}

fn repeated(
    db: &Connection,
    key: &SessionKey,
    row: &Row,
    receipt: Option<&Receipt>,
) -> Result<Option<Written>> {
    let Some(receipt) = receipt else {
        return Ok(None);
    };
    let (head, value) = (
        row.head,
        rows::receipt(db, &key.user, row.id, &receipt.name)?,
    );
    Ok(value.map(|value| Written::Repeated { head, value }))
}

fn apply_rewrite(db: &Connection, row: &Row, rewrite: &Rewrite) -> Result<()> {
    store_record(db, row.id, &rewrite.record)?;
    for entry in &rewrite.replace {
        let slot = slot(row.id, entry.seq);
        let sql = "UPDATE entries SET record = ? WHERE slot = ?";
        execute(db, sql, params![&entry.record()[..], slot])?;
        execute(db, "DELETE FROM attachments WHERE slot = ?", [slot])?;
    }
    (rewrite.remove.iter()).try_for_each(|removal| remove(db, row, removal))
}

fn remove(db: &Connection, row: &Row, removal: &Removal) -> Result<()> {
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
    execute(
        db,
        "DELETE FROM attachments WHERE slot BETWEEN ? AND ?",
        slots,
    )?;
    Ok(())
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
    execute(
        db,
        "REPLACE INTO records VALUES (?, ?)",
        params![session, record],
    )
    .map(drop)
}

fn listed_at(key: &SessionKey, head: &Head) -> Option<i64> {
    key.is_listed().then_some(head.active_at as i64)
}

pub fn store_head(db: &Connection, key: &SessionKey, row: &Row, head: &Head) -> Result<()> {
    let sql = "UPDATE sessions SET head = ?, listed_at = ? WHERE id = ?";
    execute(
        db,
        sql,
        params![head.encode(), listed_at(key, head), row.id],
    )?;
    // Naming the column rewrites its index entry, so it is named only when it changes.
    if head.expires_at != row.head.expires_at {
        let values = params![head.expiry().map(|time| time as i64), row.id];
        execute(
            db,
            "UPDATE sessions SET expires_at = ? WHERE id = ?",
            values,
        )?;
    }
    Ok(())
}

/// Starts a session that has no name yet.
pub fn stage(db: &Connection, user: &UserKey) -> Result<i64> {
    let sql = "INSERT INTO sessions (owner, expires_at, head) VALUES (?, ?, x'')";
    execute(
        db,
        sql,
        params![owner(user), (now_ms() + STAGING_MS) as i64],
    )?;
    Ok(db.last_insert_rowid())
}

pub struct Publication {
    pub key: SessionKey,
    pub head: Head,
    pub record: bytes::Bytes,
    pub overwrite: bool,
    pub receipt: Option<Receipt>,
}

/// Gives a staged session its name. Also answers with the session that is left without one.
pub fn publish(
    db: &Connection,
    id: i64,
    publication: &Publication,
) -> Result<(Written, Option<i64>)> {
    let Publication { key, receipt, .. } = publication;
    let existing = rows::find_any(db, key)?;
    if let Some(existing) = existing.filter(Row::is_live) {
        let conflict = (!publication.overwrite).then_some(Written::Conflict);
        if let Some(refusal) = repeated(db, key, &existing, receipt.as_ref())?.or(conflict) {
            retire(db, id)?;
            return Ok((refusal, Some(id)));
        }
    }
    if let Some(existing) = existing {
        retire(db, existing.id)?;
    }
    let mut head = publication.head;
    head.slide(now_ms());
    let expiry = head.expiry().map(|time| time as i64);
    execute(
        db,
        "UPDATE sessions SET name = ?, head = ?, listed_at = ?, expires_at = ? WHERE id = ?",
        params![&*key.id, head.encode(), listed_at(key, &head), expiry, id],
    )?;
    store_record(db, id, &publication.record)?;
    keep_outcome(db, key, &Row { id, head }, receipt.as_ref())?;
    let follows = head.version;
    Ok((
        Written::Applied { head, follows },
        existing.map(|row| row.id),
    ))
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

fn keep_outcome(
    db: &Connection,
    key: &SessionKey,
    row: &Row,
    receipt: Option<&Receipt>,
) -> Result<()> {
    let Some(mut receipt) = receipt.cloned() else {
        return Ok(());
    };
    receipt.value.extend(row.head.version.0.to_be_bytes());
    receipt.value.extend(row.head.last_seq.to_be_bytes());
    keep_receipt(db, &key.user, row.id, &receipt)
}

pub fn keep_receipt(
    db: &Connection,
    user: &UserKey,
    session: i64,
    receipt: &Receipt,
) -> Result<()> {
    let expires_at = (now_ms() + receipt.life.as_millis() as u64) as i64;
    let values = params![
        owner(user),
        session,
        receipt.name,
        receipt.value,
        expires_at
    ];
    execute(db, "REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", values).map(drop)
}
