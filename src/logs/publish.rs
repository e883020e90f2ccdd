//! Making a whole log appear.

use std::sync::Arc;

use super::idempotency::{first_answer, write_receipt};
use super::{Cause, Committed, Idempotency, Logs, Snapshot};
use crate::error::{Error, Result};
use crate::model::{Draft, Entry, Head, LogKey, Op, Record, Stamp};
use crate::store::{Claim, Scope};

/// A log that is not in the store yet.
pub struct NewLog {
    /// The write that will publish it.
    pub op: Op,
    pub head: Head,
    pub record: Record,
    pub entries: Vec<Entry>,
}

impl NewLog {
    /// A log of entries that have their stamps already, in the order of their seqs.
    pub fn new(op: Op, record: Record, entries: Vec<Entry>) -> Self {
        let stamped = entries.iter().map(|entry| entry.stamp().micros);
        let head = Head {
            epoch: op.id,
            version: op.id,
            count: entries.len() as u32,
            last_seq: entries.last().map_or(0, |entry| entry.seq),
            tokens: entries.iter().map(|entry| u64::from(entry.tokens)).sum(),
            bytes: entries.iter().map(|entry| entry.message_len() as u64).sum(),
            written_at: stamped.fold(op.micros, u64::max),
            active_at: op.micros,
            has_given_ids: entries.iter().any(|entry| entry.given_id().is_some()),
            ..Head::default()
        };
        Self {
            op,
            head,
            record,
            entries,
        }
    }

    pub fn of_drafts(op: Op, record: Record, drafts: &[Draft]) -> Self {
        let (id, micros) = (op.id, op.micros);
        let stamped = |(draft, seq): (&Draft, _)| {
            draft.stamped(Stamp {
                seq,
                op: id,
                micros,
            })
        };
        Self::new(op, record, drafts.iter().zip(1..).map(stamped).collect())
    }
}

/// What is known of the id that a log is published under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdUse {
    /// It was minted just now, so no log can have it.
    Minted,
    /// A log of this id was looked for just now, and not found.
    NotFound,
    /// A log may have it, and then keeps it.
    Given,
    /// A log may have it, and is then replaced.
    Replacing,
}

impl Logs {
    /// Makes the log appear in one step, and answers with it where that takes no further read.
    /// [`Error::SessionExists`] if its id is taken.
    pub async fn publish(
        &self,
        key: &LogKey,
        new: NewLog,
        id: IdUse,
        cause: Cause,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Committed, Option<Arc<Snapshot>>)> {
        let tiers = self.tiers_of(key).filter(|_| id != IdUse::Minted);
        if let (Some(tiers), IdUse::Given) = (tiers, id)
            && let Some(archived) = tiers.archived_copy(key).await?
        {
            let held = idempotency.and_then(|key| key.held_in(&archived.record));
            let first = first_answer(
                idempotency,
                held.ok_or(Error::SessionExists)?,
                archived.head,
            )?;
            return Ok((first, None));
        }
        let (op, limits, overwrite) = (new.op, &self.hot.limits, id == IdUse::Replacing);
        if new.head.count > limits.max_session_messages || new.head.bytes > limits.max_session_bytes
        {
            return Err(limits.session_full());
        }
        let receipt = idempotency.map(|key| write_receipt(Some(key), op, 0, true));
        let (written, snapshot) = match tiers {
            Some(tiers) => tiers.publish(key, new, overwrite, receipt, cause).await?,
            None => {
                self.hot
                    .publish(key, new, overwrite, receipt, cause)
                    .await?
            }
        };
        let created = |head| Committed {
            created: true,
            ..Committed::at(head)
        };
        let committed = Committed::of(written, op, idempotency, limits, created)?;
        Ok((committed.ok_or(Error::SessionExists)?, snapshot))
    }

    /// Ties a create's key to one of the user's ids: the one proposed, or that of a first request.
    pub async fn reserve_id(&self, proposed: &LogKey, idempotency: &Idempotency) -> Result<LogKey> {
        let (user, claim) = (&proposed.user, idempotency.receipt(proposed.id.as_bytes()));
        let reserve = |mode| self.hot.store.claim(Scope::User(user), claim.clone(), mode);
        let Some(held) = reserve(Claim::IfAbsent).await? else {
            return Ok(proposed.clone());
        };
        let first = user.session(&String::from_utf8_lossy(Idempotency::any_answer_in(&held)));
        if idempotency.answer_in(&held).is_ok() {
            return Ok(first);
        }
        // A key is free again once its session has ended, or if its create failed.
        let is_in_use = match self.claim(&first, claim.clone(), Claim::ReadOnly).await {
            Err(Error::SessionNotFound) => (self.find(&first).await?)
                .is_some_and(|archived| idempotency.held_in(&archived.record).is_some()),
            held => held?.is_some(),
        };
        if is_in_use {
            return Err(Error::KeyReused);
        }
        reserve(Claim::Overwrite).await?;
        Ok(proposed.clone())
    }
}
