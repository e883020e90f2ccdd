//! Appending to a transcript.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::TryFutureExt;

use super::Messages;
use crate::budget;
use crate::chats::input::{NewEntry, Prepared, drafts, prepare};
use crate::error::{Error, Result};
use crate::logs::{Change, Committed, Conditions, Cursor, Idempotency, Snapshot, Want};
use crate::model::{Draft, Entry, LogKey, Overflow, Seq, minted_id, parse_minted_id};
use crate::retry::retrying;

#[derive(Clone, Copy)]
pub struct Append<'a> {
    /// Creates the session if it is absent.
    pub create: bool,
    /// Drops whatever follows the batch's last known entry.
    pub rewind: bool,
    pub conditions: Conditions<'a>,
}

pub struct Appended {
    /// One for each entry of the batch.
    pub ids: Vec<String>,
    pub committed: Committed,
}

impl Messages {
    /// Adds the batch's new entries in one piece, and replaces the known ones in place.
    pub async fn append(
        &self,
        key: &LogKey,
        batch: Vec<NewEntry>,
        how: Append<'_>,
    ) -> Result<Appended> {
        let batch = prepare(batch, &self.sessions.rules.limits).await?;
        let write = || self.append_prepared(key, &batch, how);
        let committed = self
            .write_batch(key, &batch, how.create, how.conditions, write)
            .await?;
        Ok(appended(committed, batch))
    }

    /// Adds every entry of the batch as a new one: an entry whose id is taken gets a minted id.
    /// Answers with them as they are stored, so a repeat gets the ids that the first request did.
    pub async fn add(
        &self,
        key: &LogKey,
        batch: Vec<NewEntry>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Vec<Entry>> {
        let batch = &prepare(batch, &self.sessions.rules.limits).await?;
        let conditions = Conditions::once(idempotency);
        let decide = |session: Arc<Snapshot>| async move {
            let taken = session.find(&Vec::from_iter(given_ids(batch))).await?;
            let draft = |new: &Prepared| match new.entry.id.as_deref() {
                Some(id) if taken.contains_key(id) => new.draft_without_id(),
                _ => new.draft.clone(),
            };
            Ok(Change {
                append: batch.iter().map(draft).collect(),
                ..Change::default()
            })
        };
        let write = || self.append_or_mutate(key, batch, conditions, decide);
        // The answer's share is taken first, since a write that stands must not be answered with 503.
        budget::reserve(batch.iter().map(|new| new.draft.bytes.len()).sum()).await?;
        let committed = self
            .write_batch(key, batch, false, conditions, write)
            .await?;
        budget::within(
            None,
            self.read_back(key, batch.len() as u32, committed.last_seq),
        )
        .await
    }

    /// Runs `write`, or else creates the session with the batch if it is absent and `create` is set.
    pub(super) async fn write_batch<F: Future<Output = Result<Committed>>>(
        &self,
        key: &LogKey,
        batch: &[Prepared],
        create: bool,
        conditions: Conditions<'_>,
        write: impl Fn() -> F,
    ) -> Result<Committed> {
        let committed = retrying(|| async {
            match write().await {
                Err(Error::SessionNotFound) if create => match conditions.if_version {
                    Some(_) => Err(Error::VersionMismatch),
                    None => {
                        Box::pin(self.sessions.create_by_write(
                            key,
                            &drafts(batch),
                            conditions.idempotency,
                        ))
                        .await
                    }
                },
                outcome => outcome,
            }
        });
        let mut committed = committed.await?;
        let has_user_message = batch.iter().any(Prepared::is_user_message);
        committed.head = self
            .sessions
            .after_write(key, committed.head, has_user_message)
            .await;
        Ok(committed)
    }

    async fn append_prepared(
        &self,
        key: &LogKey,
        batch: &[Prepared],
        how: Append<'_>,
    ) -> Result<Committed> {
        let decide = |session: Arc<Snapshot>| async move {
            let known = session.find(&Vec::from_iter(given_ids(batch))).await?;
            let mut change = merged(batch, &known, session.record.window.overflow)?;
            let last_known = known.values().map(|entry| entry.seq).max();
            if let Some(last) = last_known.filter(|_| how.rewind) {
                change.remove = session.outlines(Cursor::between(last, Seq::MAX)).await?;
            }
            change.exact = how.rewind;
            Ok(change)
        };
        self.append_or_mutate(key, batch, how.conditions, decide)
            .await
    }

    /// Appends with no read if the whole batch is new, and otherwise does what `decide` says.
    async fn append_or_mutate<F: Future<Output = Result<Change>>>(
        &self,
        key: &LogKey,
        batch: &[Prepared],
        conditions: Conditions<'_>,
        decide: impl Fn(Arc<Snapshot>) -> F,
    ) -> Result<Committed> {
        // The store knows the ids that callers gave, but not the ones that were minted.
        if !given_ids(batch).any(|id| parse_minted_id(id).is_some())
            && let Some(committed) = self.logs().append(key, drafts(batch), conditions).await?
        {
            return Ok(committed);
        }
        let want = Want::Newest(batch.len() as u32 + 2);
        let decide = |session| decide(session).map_ok(|change| (change, ()));
        Ok(Box::pin(self.mutate(key, want, conditions, decide))
            .await?
            .0)
    }
}

/// What a batch does to a transcript that holds the `known` ones of its entries.
fn merged(batch: &[Prepared], known: &HashMap<&str, Entry>, overflow: Overflow) -> Result<Change> {
    let stored = |new: &Prepared| known.get(new.entry.id.as_deref()?);
    let first_new = batch
        .iter()
        .rposition(|new| stored(new).is_some())
        .map_or(0, |last| last + 1);
    let mut change = Change {
        append: drafts(&batch[first_new..]),
        ..Change::default()
    };
    let may_have_dropped = overflow == Overflow::Drop;
    for (index, new) in batch[..first_new].iter().enumerate() {
        match stored(new) {
            Some(old) => change.replace.extend(replacement(new, old)),
            None if may_have_dropped && new.entry.id.is_some() => {}
            None => return Err(Error::OutOfOrder { index }),
        }
    }
    Ok(change)
}

pub(super) fn replacement(new: &Prepared, old: &Entry) -> Option<(Entry, Draft)> {
    Some((old.clone(), new.replacing(old)?))
}

pub(super) fn given_ids(batch: &[Prepared]) -> impl Iterator<Item = &str> {
    batch.iter().filter_map(|new| new.entry.id.as_deref())
}

/// New entries end the batch and end the transcript, so a minted id follows from its place.
pub(super) fn appended(committed: Committed, batch: Vec<Prepared>) -> Appended {
    let from_end = (0..batch.len() as Seq).rev();
    let id = |(new, from_end): (Prepared, Seq)| {
        let minted = || {
            minted_id(
                committed.version,
                committed.last_seq.saturating_sub(from_end),
            )
        };
        new.entry.id.unwrap_or_else(minted)
    };
    let ids = batch.into_iter().zip(from_end).map(id).collect();
    Appended { ids, committed }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Head;
    use crate::samples::{OP, new_entry, stored};

    fn batch(entries: &[(Option<&str>, &str)]) -> Vec<Prepared> {
        let prepared = |&(id, text)| Prepared::new(new_entry(id, "user", text));
        entries.iter().map(prepared).collect()
    }

    /// Merges into a transcript that holds "one" under the id `a`, and "two" under `b`.
    fn merge(entries: &[(Option<&str>, &str)], overflow: Overflow) -> Result<Change> {
        let old = batch(&[(Some("a"), "one"), (Some("b"), "two")]);
        let known = [
            ("a", stored(&old[0].draft, 1)),
            ("b", stored(&old[1].draft, 2)),
        ];
        merged(&batch(entries), &known.into(), overflow)
    }

    #[test]
    fn changed_entries_are_replaced_and_new_ones_appended() {
        let entries = [
            (Some("a"), "one"),
            (Some("b"), "2"),
            (Some("c"), "3"),
            (None, "4"),
        ];
        let change = merge(&entries, Overflow::Keep).unwrap();
        assert_eq!(
            Vec::from_iter(change.replace.iter().map(|(old, _)| old.seq)),
            [2]
        );
        assert_eq!(
            Vec::from_iter(change.append.iter().map(Draft::given_id)),
            [Some("c"), None]
        );
    }

    #[test]
    fn a_new_entry_before_a_stored_one_is_refused() {
        for (id, overflow) in [(Some("c"), Overflow::Keep), (None, Overflow::Drop)] {
            let outcome = merge(
                &[(Some("a"), "one"), (id, "new"), (Some("b"), "two")],
                overflow,
            );
            assert!(matches!(outcome, Err(Error::OutOfOrder { index: 1 })));
        }
    }

    #[test]
    fn an_entry_that_may_have_been_dropped_does_not_come_back() {
        let change = merge(
            &[(Some("gone"), "zero"), (Some("a"), "one")],
            Overflow::Drop,
        )
        .unwrap();
        assert!(change.append.is_empty() && change.replace.is_empty());
    }

    #[test]
    fn minted_ids_count_back_from_the_last_seq_of_the_write() {
        let committed = Committed {
            head: Head::default(),
            version: OP.id,
            last_seq: 9,
            removed: 0,
            created: false,
            is_repeat: false,
        };
        let ids = appended(
            committed,
            batch(&[(None, "x"), (Some("c"), "y"), (None, "z")]),
        )
        .ids;
        assert_eq!(ids, [minted_id(OP.id, 7), "c".into(), minted_id(OP.id, 9)]);
    }
}
