//! Queries, and the helpers that the writes share with them.

use bytes::Bytes;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, params};

use crate::error::Result;
use crate::model::{
    Batch, Head, HeldReceipt, Listed, LogKey, Position, Receipt, Seq, Side, UserKey, now_ms,
};

/// A session's row id and head.
#[derive(Clone, Copy)]
pub struct Row {
    pub id: i64,
    pub head: Head,
}

impl Row {
    pub fn is_live(&self) -> bool {
        self.head.expiry().is_none_or(|expiry| expiry >= now_ms())
    }
}

/// Neither a tenant nor a user id holds a control character.
pub fn owner(user: &UserKey) -> String {
    [&user.tenant, "\u{1f}", &user.id].concat()
}

pub fn slot(session: i64, seq: Seq) -> i64 {
    session << 32 | i64::from(seq)
}

pub fn execute(db: &Connection, sql: &str, values: impl Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(values)?)
}

pub fn value<T: FromSql>(db: &Connection, sql: &str, values: impl Params) -> Result<Option<T>> {
    let mut query = db.prepare_cached(sql)?;
    Ok(query.query_row(values, |row| row.get(0)).optional()?)
}

/// The row under this name, even if it has expired.
pub fn find_any(db: &Connection, key: &LogKey) -> Result<Option<Row>> {
    let sql = "SELECT id, head FROM sessions WHERE owner = ? AND name = ?";
    let mut query = db.prepare_cached(sql)?;
    let mut rows = query.query_and_then(params![owner(&key.user), &*key.id], |row| {
        let (id, head): (i64, Vec<u8>) = row.try_into()?;
        Head::decode(&head).map(|head| Row { id, head })
    })?;
    rows.next().transpose()
}

pub fn find(db: &Connection, key: &LogKey) -> Result<Option<Row>> {
    Ok(find_any(db, key)?.filter(Row::is_live))
}

pub fn record(db: &Connection, session: i64) -> Result<Option<Bytes>> {
    let sql = "SELECT record FROM records WHERE session = ?";
    Ok(value::<Vec<u8>>(db, sql, [session])?.map(Bytes::from))
}

pub fn entries(
    db: &Connection,
    row: &Row,
    side: Side,
    limit: u32,
    max_bytes: usize,
) -> Result<Batch> {
    // A bound LIMIT would make SQLite plan the query again at each run.
    // `length` does not load a record.
    let up = "SELECT length(record), iif(length(record) > ?, x'', record) FROM entries
              WHERE slot > ? AND slot <= ? ORDER BY slot";
    let down = "SELECT length(record), iif(length(record) > ?, x'', record) FROM entries
                WHERE slot > ? AND slot <= ? ORDER BY slot DESC";
    let (sql, after, through) = match side {
        Side::After(seq) => (up, seq, row.head.last_seq),
        Side::Before(seq) => (down, 0, row.head.last_seq.min(seq.saturating_sub(1))),
    };
    let mut query = db.prepare_cached(sql)?;
    let values = [max_bytes as i64, slot(row.id, after), slot(row.id, through)];
    let records = query.query_and_then(values, |row| {
        let (size, record): (u32, Vec<u8>) = row.try_into()?;
        Ok((size as usize, record.into()))
    })?;
    Batch::of(side, max_bytes, records.take(limit as usize))
}

pub fn seq_of(db: &Connection, session: i64, id: &str) -> Result<Option<Seq>> {
    let sql = "SELECT seq FROM given_ids WHERE session = ? AND id = ?";
    value(db, sql, params![session, id])
}

pub fn attachment(db: &Connection, session: i64, seq: Seq) -> Result<Option<Bytes>> {
    let sql = "SELECT value FROM attachments WHERE slot = ?";
    Ok(value::<Vec<u8>>(db, sql, [slot(session, seq)])?.map(Bytes::from))
}

/// The live value under the name of `receipt`, if there is one.
pub fn held(
    db: &Connection,
    user: &UserKey,
    session: i64,
    receipt: Option<&Receipt>,
) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT value FROM receipts
               WHERE owner = ? AND session = ? AND name = ? AND expires_at > ?";
    let now = now_ms() as i64;
    let find = |it: &Receipt| value(db, sql, params![owner(user), session, it.name, now]);
    receipt.map_or(Ok(None), find)
}

pub fn list(
    db: &Connection,
    user: &UserKey,
    archived: Option<bool>,
    after: Option<&Position>,
    limit: u32,
) -> Result<Vec<Listed>> {
    // SQLite uses the partial index only if the statement itself names the value.
    let flag = archived.map(|flag| format!("AND archived = {}", u8::from(flag)));
    let mut query = db.prepare_cached(&format!(
        "SELECT name, head, record FROM sessions JOIN records ON records.session = sessions.id
         WHERE owner = ? AND (listed_at, name) < (?, ?) AND (expires_at IS NULL OR expires_at >= ?)
         {} ORDER BY listed_at DESC, name DESC",
        flag.unwrap_or_default()
    ))?;
    let (before, name) = after.map_or((i64::MAX, ""), |after| (after.active_at as i64, &after.id));
    let values = params![owner(user), before, name, now_ms() as i64];
    let rows = query.query_map(values, |row| row.try_into())?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    for row in rows.take(limit as usize) {
        let (id, head, record): (_, Vec<u8>, Vec<u8>) = row?;
        bytes += record.len();
        page.push(Listed::decode(id, &head, record.into())?);
        if bytes >= Listed::PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}

pub fn receipts(
    db: &Connection,
    user: &UserKey,
    session: i64,
    limit: u32,
) -> Result<Vec<HeldReceipt>> {
    let sql = "SELECT name, value, expires_at FROM receipts WHERE owner = ? AND session = ?";
    let mut statement = db.prepare_cached(sql)?;
    let receipts = statement.query_and_then(params![owner(user), session], |row| {
        Ok(HeldReceipt {
            name: row.get(0)?,
            value: row.get(1)?,
            lapses_at: row.get::<_, i64>(2)? as u64,
        })
    });
    receipts?.take(limit as usize).collect()
}
