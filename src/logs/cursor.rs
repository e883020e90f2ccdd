//! Going through a snapshot's entries a batch at a time, so that no read is larger than it must be.

use super::Snapshot;
use crate::budget;
use crate::error::Result;
use crate::model::{Batch, Entry, Seq, Side};

/// A read asks for at least this many, since a few large entries may be behind a high average.
const FEWEST_ENTRIES: u32 = 128;

pub struct Cursor {
    side: Side,
    /// The most entries that are still to come.
    left: u32,
    /// The last seq that is wanted.
    through: Seq,
    next_bytes: Option<usize>,
}

impl Cursor {
    /// Up to `limit` entries next to a seq.
    pub fn new(side: Side, limit: u32) -> Self {
        Self {
            side,
            left: limit,
            through: Seq::MAX,
            next_bytes: None,
        }
    }

    /// The entries with a seq past `after`, up to `through`.
    pub fn between(after: Seq, through: Seq) -> Self {
        Self {
            through,
            ..Self::new(Side::After(after), through.saturating_sub(after))
        }
    }

    /// The size of the next entry, if the last batch ended because of it.
    pub fn next_bytes(&self) -> Option<usize> {
        self.next_bytes
    }

    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    /// The next batch, oldest first. A large entry comes by itself, under a share of the budget,
    /// and the batch before it may be empty.
    pub async fn next(&mut self, snapshot: &Snapshot) -> Result<Option<Vec<Entry>>> {
        if self.is_done() {
            return Ok(None);
        }
        let (limit, max_bytes) = match self.next_bytes {
            Some(bytes) if bytes > Batch::BYTES => (1, bytes),
            _ => (
                self.left.min(snapshot.head.page().max(FEWEST_ENTRIES)),
                Batch::BYTES,
            ),
        };
        budget::reserve(max_bytes).await?;
        let Batch {
            mut entries,
            next_bytes,
        } = snapshot.batch(self.side, limit, max_bytes).await?;
        let has_ended = next_bytes.is_none() && entries.len() < limit as usize;
        self.next_bytes = next_bytes;
        self.left = if has_ended {
            0
        } else {
            self.left - entries.len() as u32
        };
        match (self.side, entries.first().zip(entries.last())) {
            (_, None) => {}
            (Side::Before(_), Some((first, _))) => self.side = Side::Before(first.seq),
            (Side::After(_), Some((_, last))) => {
                let through = self.through.min(snapshot.head.last_seq);
                self.left = self.left.min(through.saturating_sub(last.seq));
                self.side = Side::After(last.seq);
            }
        }
        entries.retain(|entry| entry.seq <= self.through);
        Ok(Some(entries))
    }
}
