//! Appending to a transcript, and replacing it.

use std::collections::HashMap;

use super::input::{NewEntry, Prepared, prepare};
use super::{Change, Committed, Idempotency, Sessions, Snapshot, Want, retrying};
use crate::error::{Error, Result};
use crate::model::entry::{Draft, Entry, Seq, minted_id, parse_minted_id};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::op::OpId;
use crate::model::record::Overflow;
use crate::model::write::{Guard, Written};
use crate::store::Side;

#[derive(Clone, Copy, Default)]
pub struct Append<'a> {
    /// Creates the session if it is absent.
    pub create: bool,
    /// Drops whatever follows the batch's last known entry.
    pub rewind: bool,
    pub if_version: Option<OpId>,
    pub idempotency: Option<&'a Idempotency>,
}

pub struct Appended {
    /// One for each entry of the batch.
    pub ids: Vec<String>,
    pub committed: Committed,
}

impl Sessions {
    /// Adds the batch's new entries in one piece, and replaces the known ones in place.
    pub async fn append(
        &self,
        key: &SessionKey,
        batch: Vec<NewEntry>,
        how: Append<'_>,
    ) -> Result<Appended> {
        let batch = prepare(batch, &self.config.limits).await?;
        let committed = retrying(|| async {
            let outcome = self.try_append(key, &batch, how).await;
            self.or_create(outcome, key, &batch, how).await
        });
        Ok(self.tended(key, committed.await?, batch).await)
    }

    /// Makes the batch the whole transcript, creating the session if it is absent.
    pub async fn replace(
        &self,
        key: &SessionKey,
        batch: Vec<NewEntry>,
        how: Append<'_>,
    ) -> Result<Appended> {
        let how = Append {
            create: true,
            ..how
        };
        let batch = prepare(batch, &self.config.limits).await?;
        let committed = retrying(|| async {
            let outcome = self.try_replace(key, &batch, how).await;
            self.or_create(outcome, key, &batch, how).await
        });
        Ok(self.tended(key, committed.await?, batch).await)
    }

    async fn tended(
        &self,
        key: &SessionKey,
        mut committed: Committed,
        batch: Vec<Prepared>,
    ) -> Appended {
        let has_user_message = batch.iter().any(Prepared::is_user_message);
        committed.head = self.tend(key, committed.head, has_user_message).await;
        appended(committed, batch)
    }

    async fn or_create(
        &self,
        outcome: Result<Committed>,
        key: &SessionKey,
        batch: &[Prepared],
        how: Append<'_>,
    ) -> Result<Committed> {
        match outcome {
            Err(Error::SessionNotFound) if how.create && how.if_version.is_some() => {
                Err(Error::VersionMismatch)
            }
            Err(Error::SessionNotFound) if how.create => {
                Box::pin(self.create_by_write(key, batch, how.idempotency)).await
            }
            outcome => outcome,
        }
    }

    async fn try_append(
        &self,
        key: &SessionKey,
        batch: &[Prepared],
        how: Append<'_>,
    ) -> Result<Committed> {
        // The store knows the ids that callers gave, but not the ones that were minted.
        if !given_ids(batch).any(|id| parse_minted_id(id).is_some()) {
            let guard = Guard {
                epoch: None,
                version: how.if_version,
            };
            let write = self.plain_write(guard, drafts(batch), how.idempotency);
            match self.send(key, write).await? {
                Written::Missing | Written::Conflict | Written::KnownId => {}
                written => return self.outcome(written, how.idempotency, Committed::at),
            }
        }
        Box::pin(self.try_merge(key, batch, how)).await
    }

    async fn try_merge(
        &self,
        key: &SessionKey,
        batch: &[Prepared],
        how: Append<'_>,
    ) -> Result<Committed> {
        let snapshot = self
            .open_to_write(key, Want::Newest(batch.len() as u32 + 2))
            .await?;
        if let Some(first) = self
            .earlier_answer(key, snapshot.head, how.idempotency)
            .await?
        {
            return Ok(first);
        }
        check_version(&snapshot.head, how.if_version)?;
        let known = self
            .find(key, &snapshot, &given_ids(batch).collect::<Vec<_>>())
            .await?;
        let mut change = merged(batch, &known, &snapshot)?;
        if let Some(last) = known
            .values()
            .map(|entry| entry.seq)
            .max()
            .filter(|_| how.rewind)
        {
            change.remove = self.entries_between(key, &snapshot, last, Seq::MAX).await?;
        }
        change.exact = how.rewind || how.if_version.is_some();
        self.commit(key, &snapshot, change, how.idempotency).await
    }

    async fn try_replace(
        &self,
        key: &SessionKey,
        batch: &[Prepared],
        how: Append<'_>,
    ) -> Result<Committed> {
        let snapshot = self.open_to_write(key, Want::Newest(0)).await?;
        if let Some(first) = self
            .earlier_answer(key, snapshot.head, how.idempotency)
            .await?
        {
            return Ok(first);
        }
        check_version(&snapshot.head, how.if_version)?;
        // Apps that save whole lists mostly add to them. The entries that open both lists stay,
        // and with them their dates and their summary.
        let with_ids = batch
            .iter()
            .take_while(|new| new.entry.id.is_some())
            .count();
        let stored = self
            .range(key, &snapshot, Side::After(0), with_ids as u32)
            .await?;
        let same_id = |(new, old): &(&Prepared, Entry)| new.entry.id.as_deref() == Some(&old.id());
        let kept: Vec<_> = batch.iter().zip(stored).take_while(same_id).collect();
        let mut change = Change {
            append: drafts(&batch[kept.len()..]),
            exact: true,
            ..Change::default()
        };
        match kept.last() {
            Some((_, last)) => {
                change.remove = self
                    .entries_between(key, &snapshot, last.seq, Seq::MAX)
                    .await?
            }
            None => change.clear = true,
        }
        change.replace = kept
            .iter()
            .filter_map(|(new, old)| replacement(new, old))
            .collect();
        self.commit(key, &snapshot, change, how.idempotency).await
    }
}

/// What a batch does to a transcript that holds the `known` ones of its entries.
fn merged(batch: &[Prepared], known: &HashMap<&str, Entry>, snapshot: &Snapshot) -> Result<Change> {
    let stored = |new: &Prepared| known.get(new.entry.id.as_deref()?);
    let first_new = batch
        .iter()
        .rposition(|new| stored(new).is_some())
        .map_or(0, |last| last + 1);
    let mut change = Change {
        append: drafts(&batch[first_new..]),
        ..Change::default()
    };
    let may_have_dropped = snapshot.record.window.overflow == Overflow::Drop;
    for (index, new) in batch[..first_new].iter().enumerate() {
        match stored(new) {
            Some(old) => change.replace.extend(replacement(new, old)),
            None if may_have_dropped && new.entry.id.is_some() => {}
            None => return Err(Error::OutOfOrder { index }),
        }
    }
    Ok(change)
}

fn replacement(new: &Prepared, old: &Entry) -> Option<(Entry, Draft)> {
    Some((old.clone(), new.replacing(old)?))
}

fn given_ids(batch: &[Prepared]) -> impl Iterator<Item = &str> {
    batch.iter().filter_map(|new| new.entry.id.as_deref())
}

pub(super) fn drafts(batch: &[Prepared]) -> Vec<Draft> {
    batch.iter().map(|new| new.draft.clone()).collect()
}

pub(super) fn check_version(head: &Head, expected: Option<OpId>) -> Result<()> {
    let matches = expected.is_none_or(|version| version == head.version);
    matches.then_some(()).ok_or(Error::VersionMismatch)
}

/// New entries end the batch and end the transcript, so a minted id follows from its place.
fn appended(committed: Committed, batch: Vec<Prepared>) -> Appended {
    let from_end = (0..batch.len() as Seq).rev();
    let id = |(new, from_end): (Prepared, Seq)| {
        let minted = || minted_id(committed.version, committed.last_seq - from_end);
        new.entry.id.unwrap_or_else(minted)
    };
    let ids = batch.into_iter().zip(from_end).map(id).collect();
    Appended { ids, committed }
}
