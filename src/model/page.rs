//! How a read names a part of a transcript, or of a user's list of sessions.

use bytes::Bytes;

use super::{Head, Seq};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Before(Seq),
    After(Seq),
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
