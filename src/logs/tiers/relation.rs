//! How a hot log stands to its copy.

use crate::model::{Guard, Head, Record, Transit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Same,
    /// The hot log descends from the copy, or takes its place, or has none.
    Ahead,
    /// The copy descends from the hot log, or took its place: the store has gone back in time.
    Behind,
    /// Each has had writes that the other lacks.
    Diverged,
    /// The hot log was deleted, and the store has brought it back.
    Deleted,
}

impl Relation {
    pub fn of(
        (head, record): (&Head, &Record),
        copy: Option<(&Head, &Record)>,
        deleted_at: Option<u64>,
    ) -> Self {
        if deleted_at >= Some(head.born_at) {
            return Self::Deleted;
        }
        let Some((copy_head, copy_record)) = copy else {
            return Self::Ahead;
        };
        let is_same_log = record.incarnation == copy_record.incarnation;
        let has_same_transcript = is_same_log && head.version == copy_head.version;
        match record.transit {
            None => {}
            Some(Transit::Replacing) if !is_same_log => return Self::Ahead,
            Some(Transit::Created) if !is_same_log => return Self::Behind,
            Some(_) if has_same_transcript => return Self::Behind,
            Some(_) => {}
        }
        // Each copy is begun by marking the hot log with its number, so a log that lacks the mark
        // lost it when the store went back. Whatever was written to it after that is later than
        // all that the copy holds.
        let (descends, is_earlier) = match is_same_log {
            true => (
                head.copy_number >= copy_head.copy_number,
                head.last_seq <= copy_head.last_seq,
            ),
            false => (
                record.replaces && head.born_at > copy_head.born_at,
                head.born_at < copy_head.born_at,
            ),
        };
        if is_same_log && Guard::exactly(head).admits(copy_head) {
            Self::Same
        } else if descends {
            Self::Ahead
        } else if is_earlier && head.written_at <= copy_head.written_at {
            Self::Behind
        } else {
            Self::Diverged
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Relation::*;
    use super::*;
    use crate::model::OpId;
    use crate::samples::record;

    /// A log that was born at 10, after its write number `writes`, made at the time `written_at`.
    fn head(writes: u32, written_at: u64, copy_number: u64) -> Head {
        let version = OpId(written_at);
        Head {
            version,
            last_seq: writes,
            written_at,
            copy_number,
            born_at: 10,
            ..Head::default()
        }
    }

    fn to_copy(hot: Head, hot_record: &Record) -> Relation {
        Relation::of((&hot, hot_record), Some((&head(2, 20, 5), &record())), None)
    }

    #[test]
    fn only_a_log_that_bears_the_copys_number_descends_from_it() {
        assert_eq!(to_copy(head(2, 20, 5), &record()), Same);
        assert_eq!(to_copy(head(2, 20, 4), &record()), Same);
        assert_eq!(to_copy(head(3, 30, 5), &record()), Ahead);
        assert_eq!(to_copy(head(1, 15, 4), &record()), Behind);
        assert_eq!(to_copy(head(2, 30, 4), &record()), Diverged);
        assert_eq!(to_copy(head(9, 30, 4), &record()), Diverged);
        // A writer's clock was behind, but the log is longer than the copy.
        assert_eq!(to_copy(head(3, 16, 4), &record()), Diverged);
    }

    #[test]
    fn another_log_of_the_same_id_overwrites_the_copy_only_if_it_was_asked_to() {
        let other = |replaces| Record {
            incarnation: OpId(99),
            replaces,
            ..record()
        };
        let born = |born_at, written_at| Head {
            born_at,
            ..head(1, written_at, 9)
        };
        assert_eq!(to_copy(born(25, 25), &other(false)), Diverged);
        assert_eq!(to_copy(born(25, 25), &other(true)), Ahead);
        assert_eq!(to_copy(born(5, 6), &other(true)), Behind);
        assert_eq!(to_copy(born(5, 30), &other(true)), Diverged);
    }

    #[test]
    fn a_deletion_ends_only_what_was_born_by_then() {
        let after = |deleted_at| Relation::of((&head(1, 50, 0), &record()), None, deleted_at);
        assert_eq!(
            [Some(10), Some(9), None].map(after),
            [Deleted, Ahead, Ahead]
        );
    }
}
