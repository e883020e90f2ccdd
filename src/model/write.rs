//! What a store is asked to change, the rules that it follows, and what it answers.

use std::time::Duration;

use bytes::Bytes;

use crate::model::entry::{Draft, Entry, Seq, Stamp};
use crate::model::head::{Head, Life};
use crate::model::op::{Op, OpId};
use crate::model::record::Duties;

/// No receipt outlives this.
pub const LONGEST_RECEIPT: Duration = Duration::from_secs(600);

/// One atomic change: the rewrite if any, then the append.
#[derive(Clone)]
pub struct Write {
    pub op: Op,
    pub guard: Guard,
    /// If a live receipt has this name, nothing is written. Otherwise it is kept with the write,
    /// followed by the new version (u64) and last seq (u32).
    pub receipt: Option<Receipt>,
    pub rewrite: Option<Rewrite>,
    pub append: Vec<Draft>,
    /// Work that no caller asked for moves neither version, activity nor expiry.
    pub background: bool,
    pub max_messages: u32,
    pub max_bytes: u64,
}

/// The state that a change was computed from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub epoch: Option<OpId>,
    pub version: Option<OpId>,
}

impl Guard {
    /// Nothing at all has changed since `head`.
    pub fn exactly(head: &Head) -> Self {
        Self {
            epoch: Some(head.epoch),
            version: Some(head.version),
        }
    }

    pub fn admits(&self, head: &Head) -> bool {
        self.epoch.is_none_or(|epoch| epoch == head.epoch)
            && self.version.is_none_or(|version| version == head.version)
    }
}

/// Anything but an append. It starts a new epoch, and needs a guard on the old one.
#[derive(Clone, Default)]
pub struct Rewrite {
    pub record: Bytes,
    pub life: Life,
    pub duties: Duties,
    /// Each takes the place of the entry with its seq, and that entry's attachment goes.
    pub replace: Vec<Entry>,
    pub remove: Option<Removal>,
    /// How the totals move by `replace` and `remove`.
    pub tokens: i64,
    pub bytes: i64,
}

/// The `count` entries from seq `first` through seq `last`.
#[derive(Clone, Debug)]
pub struct Removal {
    pub first: Seq,
    pub last: Seq,
    pub count: u32,
    /// May be left empty when every entry goes.
    pub given_ids: Vec<String>,
}

/// How a write moves a session's totals.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    pub count: i64,
    pub tokens: i64,
    pub bytes: i64,
}

impl Write {
    pub fn removal(&self) -> Option<&Removal> {
        self.rewrite.as_ref()?.remove.as_ref()
    }

    pub fn growth(&self) -> Growth {
        let mut growth = Growth::default();
        if let Some(rewrite) = &self.rewrite {
            growth.count -= self.removal().map_or(0, |removal| removal.count.into());
            (growth.tokens, growth.bytes) = (rewrite.tokens, rewrite.bytes);
        }
        for draft in &self.append {
            growth.count += 1;
            growth.tokens += i64::from(draft.tokens);
            growth.bytes += draft.message_len as i64;
        }
        growth
    }

    pub fn moves_version(&self) -> bool {
        let edits = |rewrite: &Rewrite| rewrite.remove.is_some() || !rewrite.replace.is_empty();
        !self.background && (!self.append.is_empty() || self.rewrite.as_ref().is_some_and(edits))
    }

    /// The appended entries as they are stored, given the head that this write led to.
    pub fn appended(&self, head: &Head) -> impl Iterator<Item = Entry> {
        let (op, micros) = (self.op.id, head.written_at);
        let seqs = head.last_seq - self.append.len() as Seq..head.last_seq;
        let stamps = seqs.map(move |before| Stamp {
            seq: before + 1,
            op,
            micros,
        });
        (self.append.iter().zip(stamps)).map(|(draft, stamp)| draft.stamped(stamp))
    }
}

impl Head {
    /// The rules of a write at the time `now`, which `write.lua` repeats inside Redis. The store has
    /// looked up the live `receipt` of the write's name, and the seqs that have `taken` its ids.
    pub fn apply(
        self,
        write: &Write,
        now: u64,
        receipt: Option<Vec<u8>>,
        taken: &[Seq],
    ) -> Written {
        let (mut head, growth, removal) = (self, write.growth(), write.removal());
        let is_removed = |seq| removal.is_some_and(|gone| (gone.first..=gone.last).contains(seq));
        let passes = |total: u64, more: i64, limit: u64| more > 0 && total + more as u64 > limit;
        if let Some(value) = receipt {
            return Written::Repeated { head, value };
        } else if !write.guard.admits(&head)
            || head.duties.in_transit() && write.guard.epoch.is_none()
        {
            return Written::Conflict;
        } else if !taken.iter().all(is_removed) {
            return Written::KnownId;
        } else if passes(head.count.into(), growth.count, write.max_messages.into())
            || passes(head.bytes, growth.bytes, write.max_bytes)
        {
            return Written::Full;
        }
        if let Some(rewrite) = &write.rewrite {
            (head.epoch, head.life, head.duties) = (write.op.id, rewrite.life, rewrite.duties);
        }
        head.has_given_ids &= removal.is_none_or(|gone| gone.count != self.count);
        head.has_given_ids |= write.append.iter().any(|draft| draft.given_id().is_some());
        head.written_at = head.written_at.max(write.op.micros);
        head.last_seq += write.append.len() as Seq;
        head.count = head.count.saturating_add_signed(growth.count as i32);
        head.tokens = head.tokens.saturating_add_signed(growth.tokens);
        head.bytes = head.bytes.saturating_add_signed(growth.bytes);
        if write.moves_version() {
            (head.version, head.active_at) = (write.op.id, head.active_at.max(write.op.micros));
        }
        if head.life.seconds != self.life.seconds || !write.background && head.slide_is_due(now) {
            head.slide(now);
        }
        let follows = self.version;
        Written::Applied { head, follows }
    }
}

/// A whole session, to appear in one step. The store sets the head's expiry.
pub struct Image {
    pub head: Head,
    pub record: Bytes,
    pub entries: Vec<Entry>,
}

impl Image {
    /// The entries in pieces small enough that staging one never holds the store for long.
    pub fn chunks(&self) -> impl Iterator<Item = &[Entry]> {
        let (max_entries, max_bytes) = (1000, 1 << 20);
        let mut rest = &self.entries[..];
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fits = |entry: &&Entry| {
                bytes += entry.record().len();
                bytes - entry.record().len() < max_bytes
            };
            let length = rest.iter().take(max_entries).take_while(fits).count();
            rest.split_off(..length).filter(|chunk| !chunk.is_empty())
        })
    }
}

/// A small value that lapses by itself: the answer to an idempotent write, or a lease.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
    pub life: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Written {
    /// `follows` is the version that the write was applied to.
    Applied {
        head: Head,
        follows: OpId,
    },
    /// The receipt was there already, with this value.
    Repeated {
        head: Head,
        value: Vec<u8>,
    },
    /// This very append was applied before its reply was lost, and ended at `last_seq`.
    Resent {
        head: Head,
        version: OpId,
        last_seq: Seq,
    },
    Missing,
    /// The guard failed, or the session to publish exists.
    Conflict,
    /// An id to append is stored already.
    KnownId,
    /// The session would grow past `max_messages` or `max_bytes`.
    Full,
}
