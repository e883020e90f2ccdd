//! Keeps deletes possible on a full disk.
//!
//! A commit goes to the log, and the database file grows only later, at a checkpoint. If there is
//! no space by then, the log can never be reused and every write fails, deletes too. So the file
//! is grown before each commit.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use rusqlite::Connection;

use crate::error::{Error, Result};

const STEP_BYTES: usize = 256 * 1024;

/// Pads `file`, which is open to append, to the size that the open transaction gives the database.
/// SQLite takes its size from the header, and ignores the padding.
pub fn reserve(connection: &Connection, file: &File) -> Result<()> {
    let number =
        |pragma| (connection.prepare_cached(pragma)?).query_one([], |row| row.get::<_, u32>(0));
    let needed = u64::from(number("PRAGMA page_count")?) * u64::from(number("PRAGMA page_size")?);
    pad(file, needed).map_err(|error| match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            Error::StoreFull(format!("the database file: {error}"))
        }
        _ => Error::Unavailable(format!("the database file: {error}")),
    })
}

fn pad(mut file: &File, needed: u64) -> io::Result<()> {
    // A write that finds too little space still takes what there is, which may be enough.
    while file.metadata()?.len() < needed {
        if file.write(&vec![0; STEP_BYTES])? == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
    }
    Ok(())
}

/// Moves the log into the database, so that the next transaction writes it from its start.
pub fn reuse_log(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?)
}
