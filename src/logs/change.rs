//! What a use case decides to change, and what follows from that for the log's record.

use crate::message::{Facts, Kind};
use crate::model::{Draft, Entry, Head, Record, Removal, Rewrite};

/// A change computed from a snapshot. It commits only in that snapshot's epoch.
#[derive(Default)]
pub struct Change {
    /// The record to store, if the use case changed it.
    pub record: Option<Record>,
    /// Stored entries, each with what takes its place.
    pub replace: Vec<(Entry, Draft)>,
    /// Stored entries that follow one another. Their outlines will do.
    pub remove: Vec<Entry>,
    /// Removes every entry, which needn't be read for it. Implies `exact`.
    pub clear: bool,
    pub append: Vec<Draft>,
    /// Sets or clears the user's flag.
    pub archived: Option<bool>,
    /// Whether an append since the snapshot also makes the change stale.
    pub exact: bool,
    /// No caller asked for it: it moves neither version, activity nor expiry, and withdraws nothing.
    pub background: bool,
}

impl Change {
    /// A change of the record alone.
    pub fn of_record(record: Record) -> Self {
        Self {
            record: Some(record),
            ..Self::default()
        }
    }

    /// All but the append, as a store takes it, for the log that has `head` and the record `before`.
    pub(super) fn rewrite(&mut self, head: &Head, before: &Record) -> Option<Rewrite> {
        let (mut tokens, mut bytes) = (0, 0);
        let remove = if self.clear && head.count > 0 {
            (tokens, bytes) = (-(head.tokens as i64), -(head.bytes as i64));
            Some(Removal {
                first: 1,
                last: head.last_seq,
                count: head.count,
                given_ids: Vec::new(),
            })
        } else {
            let ids = self.remove.iter().filter_map(Entry::given_id);
            (self.remove.first().zip(self.remove.last())).map(|(first, last)| Removal {
                first: first.seq,
                last: last.seq,
                count: self.remove.len() as u32,
                given_ids: ids.map(str::to_owned).collect(),
            })
        };
        for old in self
            .remove
            .iter()
            .chain(self.replace.iter().map(|(old, _)| old))
        {
            tokens -= i64::from(old.tokens);
            bytes -= old.message_len() as i64;
        }
        let mut replace = Vec::new();
        let (mut reworded, mut changes_text) = (Vec::new(), false);
        for (old, draft) in &self.replace {
            let new = draft.stamped(old.stamp());
            tokens += i64::from(new.tokens);
            bytes += new.message_len() as i64;
            // Apps rewrite their system prompt often, and no summary is made from it.
            let is_prompt =
                |entry: &Entry| entry.seq == 1 && Facts::of(entry).kind() == Kind::System;
            let matters = !(new.same_message(old) || is_prompt(old) && is_prompt(&new));
            changes_text |= !new.same_message(old);
            reworded.extend(matters.then_some(old.seq));
            replace.push(new);
        }

        let first_removed = remove.as_ref().map(|removal| removal.first);
        let removed = remove.iter().flat_map(|it| [it.first, it.last]);
        let touched = replace.iter().map(|entry| entry.seq).chain(removed);
        let span = touched.clone().min().zip(touched.max());
        if self.record.is_none() && span.is_none() && !self.clear && self.archived.is_none() {
            return None;
        }
        let mut record = (self.record.take()).unwrap_or_else(|| before.clone());
        if let Some((lowest, highest)) = span {
            record.edits.note(lowest, highest);
        }
        if !self.background {
            let emptied = remove
                .as_ref()
                .is_some_and(|removal| removal.count == head.count);
            if self.clear || (emptied && record.dropped.messages == 0) {
                record.withdraw_all();
            } else if let Some(seq) = reworded.into_iter().chain(first_removed).min() {
                record.withdraw_from(seq);
            }
            if record.summary != before.summary || record.system_prompt != before.system_prompt {
                record.prefix_changed_at = head.last_seq;
            }
        }
        Some(Rewrite {
            record: record.encode(),
            life: record.ttl.into(),
            changes_text,
            archived: self.archived,
            duties: record.duties(),
            replace,
            remove,
            tokens,
            bytes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::logs::NewLog;
    use crate::model::Seq;
    use crate::samples::{OP, draft, record, stored, summarized, summary};

    /// A system prompt and five user messages.
    fn log() -> NewLog {
        let mut drafts = vec![draft("user", "hello"); 6];
        drafts[0] = draft("system", "be brief");
        NewLog::of_drafts(OP, record(), &drafts)
    }

    fn rewritten(mut change: Change, before: &Record) -> (Rewrite, Record) {
        let rewrite = change.rewrite(&log().head, before).unwrap();
        let record = Record::decode(&rewrite.record).unwrap();
        (rewrite, record)
    }

    fn replacing(seq: Seq, draft: Draft) -> Change {
        let replace = vec![(log().entries.remove(seq as usize - 1), draft)];
        Change {
            replace,
            ..Change::default()
        }
    }

    fn removing(first: usize, last: usize) -> Change {
        let remove = log().entries[first - 1..last].to_vec();
        Change {
            remove,
            ..Change::default()
        }
    }

    #[test]
    fn a_plain_append_rewrites_nothing() {
        let mut change = Change {
            append: vec![draft("user", "more")],
            ..Change::default()
        };
        assert!(change.rewrite(&log().head, &record()).is_none());
    }

    #[test]
    fn a_replacement_keeps_its_place_and_moves_the_totals_by_the_difference() {
        let (old, new) = (
            stored(&draft("user", "hello"), 3),
            draft("user", "hello to you all"),
        );
        let (rewrite, record) = rewritten(replacing(3, new.clone()), &record());
        assert_eq!(rewrite.replace[0].id(), old.id());
        assert_eq!(rewrite.tokens, i64::from(new.tokens - old.tokens));
        assert_eq!(rewrite.bytes, " to you all".len() as i64);
        assert_eq!(record.edits.since(0), Some(3..=3));
    }

    #[test]
    fn rewording_withdraws_only_the_summaries_that_cover_the_message() {
        for (seq, kept) in [
            (2, (None, None)),
            (4, (summary(2), None)),
            (5, (summary(2), summary(4))),
        ] {
            let (_, after) = rewritten(replacing(seq, draft("user", "bye")), &summarized(2, 4));
            assert_eq!((after.summary, after.upcoming), kept, "seq {seq}");
        }
    }

    #[test]
    fn a_new_system_prompt_or_the_same_words_withdraw_no_summary() {
        for change in [
            replacing(1, draft("system", "be kind")),
            replacing(2, draft("user", "hello")),
        ] {
            assert_eq!(rewritten(change, &summarized(2, 4)).1.summary, summary(2));
        }
    }

    #[test]
    fn a_removal_withdraws_the_summary_unless_the_service_made_it() {
        let (rewrite, after) = rewritten(removing(2, 3), &summarized(3, 4));
        let removal = rewrite.remove.unwrap();
        assert_eq!((removal.first, removal.last, removal.count), (2, 3, 2));
        assert_eq!((after.summary, after.prefix_changed_at), (None, 6));

        let dropping = Change {
            background: true,
            ..removing(2, 3)
        };
        let (_, after) = rewritten(dropping, &summarized(3, 4));
        assert_eq!((after.summary, after.prefix_changed_at), (summary(3), 0));
    }

    #[test]
    fn only_a_clear_withdraws_the_summary_of_dropped_messages() {
        let mut before = summarized(2, 4);
        before.dropped.messages = 1;
        assert_eq!(rewritten(removing(1, 6), &before).1.summary, summary(2));

        let (rewrite, after) = rewritten(
            Change {
                clear: true,
                ..Change::default()
            },
            &before,
        );
        assert_eq!((after.summary, after.dropped.messages), (None, 0));
        assert_eq!(rewrite.remove.unwrap().count, 6);
        assert_eq!(rewrite.tokens, -(log().head.tokens as i64));
    }
}
