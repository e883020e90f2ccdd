//! Wipes what `secure_delete` misses: old pages in the log, and the copies of rows that SQLite
//! leaves in a page's unused middle when it rebalances a tree. `VACUUM` would too, but it stops
//! all other work for as long as it takes to write the database again.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::error::{Error, Result};

/// Takes a millisecond or two to look through, and is a multiple of every page size.
pub const STEP_BYTES: u64 = 2 << 20;

/// Moves the log's pages into the file, and cuts the log to nothing. It hardly waits for another
/// program's read, such as a backup's, since every request would wait with it.
pub fn empty_log(db: &Connection) -> Result<()> {
    db.busy_timeout(Duration::from_millis(2))?;
    let blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    db.busy_timeout(super::LOCK_WAIT)?;
    let blocked: bool = blocked?;
    (!blocked).then_some(()).ok_or(Error::Busy(
        "the rows are deleted, but another program's read keeps their text in the database's log",
    ))
}

/// Wipes the step of the file that starts at `offset`. Answers whether more follow.
pub fn wipe(db: &Connection, mut file: &File, offset: u64) -> Result<bool> {
    let layout = Layout::of(db)?;
    let mut bytes = read(file, offset)?;
    if layout.leftovers(&bytes).next().is_some() {
        let lock = lock_with_empty_log(db)?;
        bytes = read(file, offset)?;
        for gap in layout.leftovers(&bytes) {
            // Only bytes that SQLite never reads change, so a torn write harms nothing.
            (file.seek(SeekFrom::Start(offset + gap.start as u64)))
                .and_then(|_| file.write_all(&vec![0; gap.len()]))
                .map_err(failed)?;
        }
        file.sync_data().map_err(failed)?;
        // Pages in a cache could bring the bytes back. A write makes other processes drop theirs.
        super::mark_format(&lock)?;
        lock.commit()?;
        db.execute_batch("PRAGMA shrink_memory")?;
    }
    Ok(bytes.len() as u64 == STEP_BYTES)
}

/// While this is held, the file is the whole database, and no process changes it.
fn lock_with_empty_log(db: &Connection) -> Result<Transaction<'_>> {
    let log = format!("{}-wal", db.path().unwrap_or_default());
    for _ in 0..100 {
        empty_log(db)?;
        let lock = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        if std::fs::metadata(&log).map_err(failed)?.len() == 0 {
            return Ok(lock);
        }
    }
    Err(Error::Busy("other processes keep the database too busy"))
}

fn read(mut file: &File, offset: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(STEP_BYTES as usize);
    (file.seek(SeekFrom::Start(offset)))
        .and_then(|_| file.take(STEP_BYTES).read_to_end(&mut bytes))
        .map_err(failed)?;
    Ok(bytes)
}

fn failed(error: std::io::Error) -> Error {
    Error::Unavailable(format!("SQLite's file: {error}"))
}

/// See "B-tree Pages" in <https://www.sqlite.org/fileformat2.html>.
struct Layout {
    page_bytes: usize,
    /// A page of another kind starts with a page number, or with a pointer map's code of up to 5.
    /// A first byte above this is therefore a tree page's type.
    highest_other_byte: u8,
}

impl Layout {
    fn of(db: &Connection) -> Result<Self> {
        let pragma = |name: &str| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        let pointer_maps = if pragma("auto_vacuum")? == 0 { 0 } else { 5 };
        // The file may grow a little while the step waits for its lock.
        let pages = pragma("page_count")?.saturating_add(1 << 20);
        Ok(Self {
            page_bytes: pragma("page_size")? as usize,
            highest_other_byte: ((pages >> 24) as u8).max(pointer_maps),
        })
    }

    /// The unused middles that are not blank.
    fn leftovers(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let pages = bytes.chunks_exact(self.page_bytes).enumerate();
        pages.filter_map(|(at, page)| {
            let header_bytes = match page[0] {
                kind if kind <= self.highest_other_byte => return None,
                0x02 | 0x05 => 12,
                0x0a | 0x0d => 8,
                _ => return None,
            };
            let field = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
            let gap = header_bytes + 2 * field(3)..field(5);
            let start = at * self.page_bytes;
            let is_blank = page
                .get(gap.clone())?
                .iter()
                .fold(0, |all, byte| all | byte)
                == 0;
            (!is_blank).then(|| start + gap.start..start + gap.end)
        })
    }
}
