//! What a store is asked to change, the rules that it follows, and what it answers.

use std::time::Duration;

use bytes::Bytes;

use super::op::not_before;
use super::{Draft, Duties, Entry, Head, Life, Op, OpId, Seq, Stamp};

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
    /// Whether the log must have been checked against its copy since the store may last have gone
    /// back in time.
    pub needs_check: bool,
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
    /// Whether `replace` changes any message, rather than only `meta` or a count of tokens.
    pub changes_text: bool,
    /// Sets or clears the user's flag.
    pub archived: Option<bool>,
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

    /// Whether the session moves to the top of its user's list.
    pub fn moves_activity(&self) -> bool {
        let edits = |rewrite: &Rewrite| rewrite.remove.is_some() || rewrite.changes_text;
        !self.background && (!self.append.is_empty() || self.rewrite.as_ref().is_some_and(edits))
    }

    /// What becomes of the `archived` flag: new messages clear it.
    pub fn sets_archived(&self) -> Option<bool> {
        let asked = self.rewrite.as_ref().and_then(|rewrite| rewrite.archived);
        asked.or((!self.append.is_empty()).then_some(false))
    }

    /// The appended entries as they are stored, given the head that this write led to.
    pub fn appended(&self, head: &Head) -> impl Iterator<Item = Entry> {
        let (op, micros) = (self.op.id, head.written_at);
        let stamp = move |seq| Stamp { seq, op, micros };
        let seqs = head.last_seq - self.append.len() as Seq..head.last_seq;
        (self.append.iter().zip(seqs)).map(move |(draft, before)| draft.stamped(stamp(before + 1)))
    }
}

impl Head {
    /// The rules of a write at the time `now`, which `write.lua` repeats inside Redis. The store has
    /// looked up the value `held` under its receipt's name, and the seqs that have `taken` its ids.
    pub fn apply(
        self,
        write: &Write,
        now: u64,
        trusted_since: u64,
        held: Option<Vec<u8>>,
        taken: &[Seq],
    ) -> Written {
        let (mut head, growth, removal) = (self, write.growth(), write.removal());
        let is_removed = |seq| removal.is_some_and(|gone| (gone.first..=gone.last).contains(seq));
        let passes = |total: u64, more: i64, limit: u64| more > 0 && total + more as u64 > limit;
        let is_barred = head.duties.in_transit() && write.guard.epoch.is_none();
        if let Some(value) = held {
            return Written::Repeated { head, value };
        } else if write.needs_check && head.checked_at < trusted_since {
            return Written::Unchecked;
        } else if is_barred || !write.guard.admits(&head) {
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
        head.written_at = not_before(head.written_at, write.op.micros);
        head.last_seq += write.append.len() as Seq;
        head.count = head.count.saturating_add_signed(growth.count as i32);
        head.tokens = head.tokens.saturating_add_signed(growth.tokens);
        head.bytes = head.bytes.saturating_add_signed(growth.bytes);
        if write.moves_version() {
            head.version = write.op.id;
        }
        if write.moves_activity() {
            head.active_at = head.active_at.max(write.op.micros);
        }
        head.archived = write.sets_archived().unwrap_or(head.archived);
        if head.life.seconds != self.life.seconds || !write.background && head.slide_is_due(now) {
            head.slide(now);
        }
        let follows = self.version;
        Written::Applied { head, follows }
    }
}

/// A note in a head of how its log stands to the archive. It is no write: epoch and version stay.
#[derive(Clone, Copy)]
pub struct Mark {
    /// The head that the note was worked out from.
    pub seen: Head,
    /// Whether the note is void if the log has had any write since.
    pub exact: bool,
    pub checked_at: u64,
    pub copy_number: u64,
}

impl Mark {
    /// The marked head, unless it is of another log or has gone back in time. `mark.lua` repeats this.
    pub fn applied_to(&self, head: Head) -> Option<Head> {
        let stands = head.born_at == self.seen.born_at
            && head.copy_number >= self.seen.copy_number
            && (!self.exact || Guard::exactly(&self.seen).admits(&head));
        stands.then_some(Head {
            checked_at: head.checked_at.max(self.checked_at),
            copy_number: head.copy_number.max(self.copy_number),
            ..head
        })
    }
}

/// A whole log, to appear in one step. The store sets the head's expiry and, unless the log comes
/// from a copy, raises its `born_at` to the present.
pub struct Image {
    pub op: OpId,
    pub head: Head,
    pub record: Bytes,
    pub entries: Vec<Entry>,
    /// A new id is [`Written::Full`] if the store lists this many sessions of the user already.
    pub max_sessions: u32,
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
    /// The write `needs_check`, and the log has not had it.
    Unchecked,
    /// The guard failed, or the session to publish exists.
    Conflict,
    /// An id to append is stored already.
    KnownId,
    /// The session would grow past `max_messages` or `max_bytes`, or its user past `max_sessions`.
    Full,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Fields;

    const NOW: u64 = 1_000_000;
    const OP: OpId = OpId(77);

    fn head() -> Head {
        Head {
            epoch: OpId(1),
            version: OpId(2),
            count: 2,
            last_seq: 5,
            bytes: 4,
            written_at: 900,
            expires_at: NOW + 1,
            life: Life {
                seconds: 60,
                grace_ms: 500,
            },
            has_given_ids: true,
            ..Head::default()
        }
    }

    fn draft(message: &str) -> Draft {
        Draft::new(Fields {
            message,
            tokens: 3,
            ..Fields::default()
        })
    }

    fn append(count: usize) -> Write {
        Write {
            op: Op {
                id: OP,
                micros: 800,
            },
            guard: Guard::default(),
            receipt: None,
            rewrite: None,
            append: vec![draft("{}"); count],
            background: false,
            needs_check: false,
            max_messages: 4,
            max_bytes: 100,
        }
    }

    fn removing(first: Seq, count: u32) -> Write {
        let remove = Some(Removal {
            first,
            last: 5,
            count,
            given_ids: Vec::new(),
        });
        let rewrite = Rewrite {
            life: head().life,
            remove,
            ..Rewrite::default()
        };
        Write {
            rewrite: Some(rewrite),
            ..append(0)
        }
    }

    fn applied(write: &Write) -> Head {
        match head().apply(write, NOW, 0, None, &[]) {
            Written::Applied {
                head,
                follows: OpId(2),
            } => head,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_append_keeps_the_epoch_and_its_stamps_do_not_follow_a_clock_that_lags() {
        let new = applied(&append(2));
        assert_eq!(
            (new.epoch, new.version, new.count, new.tokens),
            (OpId(1), OP, 4, 6)
        );
        assert_eq!((new.active_at, new.expires_at), (800, NOW + 60_500));
        let stamps = Vec::from_iter(
            append(2)
                .appended(&new)
                .map(|it| (it.seq, it.stamp().micros)),
        );
        assert_eq!(stamps, [(6, 900), (7, 900)]);
    }

    #[test]
    fn refusals_come_in_the_order_repeat_conflict_known_id_full() {
        let (head, mut write, value) = (head(), append(3), vec![1]);
        write.guard.version = Some(OpId(9));
        let repeated = head.apply(&write, NOW, 0, Some(value.clone()), &[4]);
        assert_eq!(repeated, Written::Repeated { head, value });
        assert_eq!(head.apply(&write, NOW, 0, None, &[4]), Written::Conflict);
        write.guard = Guard::exactly(&head);
        assert_eq!(head.apply(&write, NOW, 0, None, &[4]), Written::KnownId);
        assert_eq!(head.apply(&write, NOW, 0, None, &[]), Written::Full);
    }

    #[test]
    fn a_log_last_checked_before_the_store_may_have_gone_back_takes_no_write() {
        let write = Write {
            needs_check: true,
            ..append(1)
        };
        let checked_at = |checked_at| {
            Head {
                checked_at,
                ..head()
            }
            .apply(&write, NOW, 7, None, &[])
        };
        assert_eq!(checked_at(6), Written::Unchecked);
        assert!(matches!(checked_at(7), Written::Applied { .. }));
    }

    #[test]
    fn a_removal_frees_its_ids_and_passes_any_limit() {
        let write = Write {
            max_messages: 0,
            ..removing(5, 1)
        };
        assert!(matches!(
            head().apply(&write, NOW, 0, None, &[5]),
            Written::Applied { .. }
        ));
        assert_eq!(head().apply(&write, NOW, 0, None, &[4]), Written::KnownId);
        assert!(applied(&write).has_given_ids);
        assert!(!applied(&removing(1, 2)).has_given_ids);
    }

    #[test]
    fn background_work_moves_the_expiry_only_with_a_new_ttl() {
        let with_life = |seconds, grace_ms| {
            let mut write = Write {
                background: true,
                ..removing(5, 1)
            };
            write.rewrite.as_mut().unwrap().life = Life { seconds, grace_ms };
            applied(&write)
        };
        let new = with_life(60, 100);
        assert_eq!(
            (new.epoch, new.version, new.expires_at),
            (OP, OpId(2), NOW + 1)
        );
        assert_eq!(with_life(1, 100).expires_at, NOW + 1100);
        assert_eq!(with_life(0, 0).expiry(), None);
    }

    #[test]
    fn chunks_end_at_a_thousand_entries_or_once_they_pass_a_mebibyte() {
        let sizes = |count, bytes| {
            let stamp = Stamp {
                seq: 1,
                op: OP,
                micros: 0,
            };
            let entries = vec![draft(&"x".repeat(bytes)).stamped(stamp); count];
            let image = Image {
                op: OP,
                head: head(),
                record: Bytes::new(),
                entries,
                max_sessions: 1,
            };
            Vec::from_iter(image.chunks().map(<[_]>::len))
        };
        assert_eq!(sizes(2001, 1), [1000, 1000, 1]);
        assert_eq!(sizes(3, 600_000), [2, 1]);
        assert_eq!(sizes(2, 2 << 20), [1, 1]);
        assert!(sizes(0, 1).is_empty());
    }
}
