//! Making a whole log appear.

use std::sync::Arc;

use super::idempotency::write_receipt;
use super::tiers::Precision;
use super::{Cause, Committed, Idempotency, Logs, Snapshot};
use crate::error::{Error, Result};
use crate::model::{Draft, Entry, Head, LogKey, Op, Receipt, Record, Stamp, Ttl, Written};
use crate::store::{Claim, Scope};

/// A log that is not in the store yet.
#[derive(Clone)]
pub struct NewLog {
    /// The write that will publish it.
    pub op: Op,
    pub head: Head,
    pub record: Record,
    pub entries: Vec<Entry>,
    /// As in [`crate::model::Image`].
    pub max_sessions: u32,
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
            max_sessions: u32::MAX,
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
        mut new: NewLog,
        id: IdUse,
        cause: Cause,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Committed, Option<Arc<Snapshot>>)> {
        new.head.checked_at = self.hot.store.check_time();
        // Finding the log also drops one that was deleted, and that the store has brought back.
        if id == IdUse::Given
            && self.tiers.is_some()
            && let Some(existing) = self.find(key).await?
        {
            let first = self.earlier_answer(&existing, idempotency).await?;
            return Ok((first.ok_or(Error::SessionExists)?, None));
        }
        let (op, limits, overwrite) = (new.op, &self.hot.limits, id == IdUse::Replacing);
        if new.head.count > limits.max_session_messages || new.head.bytes > limits.max_session_bytes
        {
            return Err(limits.session_full());
        }
        let receipt = idempotency.map(|key| write_receipt(Some(key), op, 0, true));
        let is_lasting = new.record.ttl == Ttl::Never;
        if overwrite && !is_lasting {
            self.prepare_to_remove_copy().await?;
        }
        new.record.replaces = overwrite;
        new.head.born_at = (self.tiers.as_ref()).map_or(0, |tiers| tiers.archive.earliest_birth());
        let (written, snapshot) = self
            .publish_if_room(key, new, overwrite, receipt, cause)
            .await?;
        if overwrite && !is_lasting {
            self.remove_copy(key).await;
        }
        let created = |head| Committed {
            created: true,
            ..Committed::at(head)
        };
        let committed = Committed::of(written, op, idempotency, limits, created)?;
        Ok((committed.ok_or(Error::SessionExists)?, snapshot))
    }

    /// [`Error::SessionsFull`] if the user's sessions in both tiers are at their limit.
    async fn publish_if_room(
        &self,
        key: &LogKey,
        mut new: NewLog,
        overwrite: bool,
        receipt: Option<Receipt>,
        cause: Cause,
    ) -> Result<(Written, Option<Arc<Snapshot>>)> {
        let limit = self.hot.limits.max_sessions_per_user;
        new.max_sessions = limit;
        if let Some(tiers) = self.tiers.as_ref().filter(|_| key.is_listed())
            && let cold @ 1.. = Box::pin(tiers.cold_sessions(&key.user, Precision::AtMost)).await
        {
            let roughly = NewLog {
                max_sessions: limit.saturating_sub(cold),
                ..new.clone()
            };
            match self
                .hot
                .publish(key, roughly, overwrite, receipt.clone(), cause)
                .await?
            {
                (Written::Full, _) => {}
                published => return Ok(published),
            }
            new.max_sessions = if overwrite && tiers.find_cold(key).await?.is_some() {
                tiers.census.note(key, -1);
                u32::MAX
            } else {
                limit.saturating_sub(
                    Box::pin(tiers.cold_sessions(&key.user, Precision::Exact)).await,
                )
            };
        }
        match self
            .hot
            .publish(key, new, overwrite, receipt, cause)
            .await?
        {
            (Written::Full, _) => Err(Error::SessionsFull { limit }),
            published => Ok(published),
        }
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
        // A key is free again once its session has ended, or if its create failed. Until
        // then the session has its receipt, which is of another request and so is refused.
        if let Some(session) = self.find(&first).await? {
            self.earlier_answer(&session, Some(idempotency)).await?;
        }
        reserve(Claim::Overwrite).await?;
        Ok(proposed.clone())
    }
}
