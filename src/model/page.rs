//! How a read names a part of a transcript, or of a user's list of sessions.

use bytes::Bytes;

use super::{Entry, Head, Seq};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Before(Seq),
    After(Seq),
}

/// Entries next to a seq, as one read of a store gives them.
#[derive(Default)]
pub struct Batch {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The size of the next entry's record, if it was left out for that.
    pub next_bytes: Option<usize>,
}

impl Batch {
    /// The most that one read moves, unless it is of a single entry whose size is known.
    pub const BYTES: usize = 256 * 1024;

    /// Takes records with their sizes, nearest first, while they fit in `max_bytes` together.
    pub fn of(
        side: Side,
        mut max_bytes: usize,
        records: impl Iterator<Item = Result<(usize, Bytes)>>,
    ) -> Result<Self> {
        let mut batch = Self::default();
        for record in records {
            let (size, record) = record?;
            if size > max_bytes {
                batch.next_bytes = Some(size);
                break;
            }
            max_bytes -= size;
            batch.entries.push(Entry::decode(record)?);
        }
        if matches!(side, Side::Before(_)) {
            batch.entries.reverse();
        }
        Ok(batch)
    }
}

/// A place in a user's list, which runs from the greatest position down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub active_at: u64,
    pub id: String,
}

pub struct Listed {
    pub position: Position,
    pub head: Head,
    pub record: Bytes,
}

impl Listed {
    /// A page of a list ends with the session whose record takes it to this many bytes.
    pub const PAGE_BYTES: usize = 1 << 20;

    /// Whether more may follow a page that was asked to hold `limit` sessions.
    pub fn is_full<'a>(page: impl ExactSizeIterator<Item = &'a Self>, limit: u32) -> bool {
        page.len() >= limit as usize
            || page.map(|it| it.record.len()).sum::<usize>() >= Self::PAGE_BYTES
    }

    pub fn decode(id: String, head: &[u8], record: Bytes) -> Result<Self> {
        let head = Head::decode(head)?;
        let active_at = head.active_at;
        Ok(Self {
            position: Position { active_at, id },
            head,
            record,
        })
    }
}
