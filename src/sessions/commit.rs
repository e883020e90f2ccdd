//! The one way from a use case's decision to the store.

use super::idempotency::{first_answer, write_receipt};
use super::{Idempotency, Sessions, Snapshot};
use crate::error::{Error, Result};
use crate::message::{Facts, Kind};
use crate::metrics::METRICS;
use crate::model::entry::{Draft, Entry, Seq, Stamp};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::op::{Op, OpId};
use crate::model::record::Record;
use crate::model::write::{Guard, Receipt, Removal, Rewrite, Write, Written};

/// A change computed from a snapshot. It commits only in that snapshot's epoch.
#[derive(Default)]
pub struct Change {
    /// The record to store, if the use case changed it.
    pub record: Option<Record>,
    /// Stored entries, each with what takes its place.
    pub replace: Vec<(Entry, Draft)>,
    /// Stored entries that follow one another.
    pub remove: Vec<Entry>,
    /// Removes every entry, which needn't be read for it. Implies `exact`.
    pub clear: bool,
    pub append: Vec<Draft>,
    /// Whether an append since the snapshot also makes the change stale.
    pub exact: bool,
    /// No caller asked for it: it moves neither version, activity nor expiry, and withdraws nothing.
    pub background: bool,
}

/// What a write answers with. For a repeat, all but `head` is the first answer.
#[derive(Clone, Copy, Debug)]
pub struct Committed {
    pub head: Head,
    pub version: OpId,
    pub last_seq: Seq,
    pub removed: u32,
    pub created: bool,
}

impl Committed {
    pub(super) fn at(head: Head) -> Self {
        Self {
            head,
            version: head.version,
            last_seq: head.last_seq,
            removed: 0,
            created: false,
        }
    }
}

impl Change {
    fn rewrite(&mut self, snapshot: &Snapshot) -> Option<Rewrite> {
        let head = &snapshot.head;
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
        let mut reworded = Vec::new();
        for (old, draft) in &self.replace {
            let new = draft.stamped(old.stamp());
            tokens += i64::from(new.tokens);
            bytes += new.message_len() as i64;
            // Apps rewrite their system prompt often, and no summary is made from it.
            let is_prompt =
                |entry: &Entry| entry.seq == 1 && Facts::of(entry).kind() == Kind::System;
            let matters = !(new.same_message(old) || is_prompt(old) && is_prompt(&new));
            reworded.extend(matters.then_some(old.seq));
            replace.push(new);
        }

        let first_removed = remove.as_ref().map(|removal| removal.first);
        let removed = remove.iter().flat_map(|it| [it.first, it.last]);
        let touched = replace.iter().map(|entry| entry.seq).chain(removed);
        let span = touched.clone().min().zip(touched.max());
        if self.record.is_none() && span.is_none() && !self.clear {
            return None;
        }
        let mut record = (self.record.take()).unwrap_or_else(|| Record::clone(&snapshot.record));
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
            let before = &snapshot.record;
            if record.summary != before.summary || record.system_prompt != before.system_prompt {
                record.prefix_changed_at = head.last_seq;
            }
        }
        Some(Rewrite {
            record: record.encode(),
            life: record.ttl.into(),
            duties: record.duties(),
            replace,
            remove,
            tokens,
            bytes,
        })
    }
}

impl Sessions {
    /// Applies `change` in one step. [`Error::Stale`] if the session has moved on from `snapshot`.
    pub async fn commit(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        mut change: Change,
        idempotency: Option<&Idempotency>,
    ) -> Result<Committed> {
        let rewrite = change.rewrite(snapshot);
        if rewrite.is_none() && change.append.is_empty() && idempotency.is_none() {
            return Ok(Committed::at(snapshot.head));
        }
        let guard = Guard {
            epoch: Some(snapshot.head.epoch),
            version: (change.exact || change.clear).then_some(snapshot.head.version),
        };
        let mut write = self.plain_write(guard, change.append, idempotency);
        (write.rewrite, write.background) = (rewrite, change.background);
        let removed = write.removal().map_or(0, |removal| removal.count);
        if write.rewrite.is_some() {
            write.receipt = Some(write_receipt(idempotency, write.op, removed, false));
        }
        let written = self.send(key, write).await?;
        let committed = self.outcome(written, idempotency, Committed::at)?;
        if !change.background {
            self.nudge(key, committed.head, true);
        }
        Ok(Committed {
            removed: committed.removed.max(removed),
            ..committed
        })
    }

    pub(super) fn plain_write(
        &self,
        guard: Guard,
        append: Vec<Draft>,
        idempotency: Option<&Idempotency>,
    ) -> Write {
        let op = Op::begin();
        let receipt: Option<Receipt> =
            idempotency.map(|key| write_receipt(Some(key), op, 0, false));
        Write {
            op,
            guard,
            receipt,
            rewrite: None,
            append,
            background: false,
            max_messages: self.config.limits.max_session_messages,
            max_bytes: self.config.limits.max_session_bytes,
        }
    }

    /// Hands a write to the store, and keeps the in-process copy in step with it.
    pub(super) async fn send(&self, key: &SessionKey, mut write: Write) -> Result<Written> {
        if let Some(rewrite) = &mut write.rewrite {
            rewrite.life = self.traced(rewrite.life);
        }
        let (op, growth) = (write.op.id, write.growth());
        let appended = write.rewrite.is_none().then(|| write.append.clone());
        let replaced = write.rewrite.iter().flat_map(|rewrite| &rewrite.replace);
        let first_replaced = replaced.map(|entry| entry.seq).min();
        let added = write.append.len() as Seq;
        let written = self.store.write(key, write).await?;
        let Written::Applied { head, follows } = written else {
            return Ok(written);
        };
        if let Some(first) = first_replaced.or((added > 0).then(|| head.last_seq - added + 1)) {
            self.recall.wrote(key, first - 1);
        }
        self.watch(key);
        self.observe_size(key, &head, growth.count, growth.bytes);
        let Some(drafts) = appended else {
            self.cache.forget(key);
            return Ok(written);
        };
        let precedes =
            |copy: &Snapshot| (copy.head.epoch, copy.head.version) == (head.epoch, follows);
        self.cache.update(key, precedes, |copy| {
            let micros = head.written_at;
            let stamped = |(draft, seq): (&Draft, Seq)| draft.stamped(Stamp { seq, op, micros });
            copy.tail
                .extend(drafts.iter().zip(copy.head.last_seq + 1..).map(stamped));
            copy.head = head;
        });
        Ok(written)
    }

    pub(super) fn outcome(
        &self,
        written: Written,
        idempotency: Option<&Idempotency>,
        applied: impl FnOnce(Head) -> Committed,
    ) -> Result<Committed> {
        match written {
            Written::Applied { head, .. } => Ok(applied(head)),
            Written::Repeated { head, value } => first_answer(idempotency, &value, head),
            Written::Resent {
                head,
                version,
                last_seq,
            } => Ok(Committed {
                version,
                last_seq,
                ..applied(head)
            }),
            Written::Missing | Written::Conflict | Written::KnownId => Err(Error::Stale),
            Written::Full => Err(self.session_full()),
        }
    }

    pub(super) fn session_full(&self) -> Error {
        Error::SessionFull {
            messages: self.config.limits.max_session_messages,
            bytes: self.config.limits.max_session_bytes,
        }
    }

    /// Records the session's size, and warns as it passes a quarter, a half and three quarters of
    /// a limit.
    pub(super) fn observe_size(&self, key: &SessionKey, head: &Head, more: i64, more_bytes: i64) {
        METRICS.session_messages.observe(head.count.into());
        METRICS.session_bytes.observe(head.bytes as f64);
        let passed = |total: u64, more: i64, limit: u64| {
            let quarter = (limit / 4).max(1);
            total / quarter > total.saturating_add_signed(-more) / quarter
        };
        let limits = &self.config.limits;
        if passed(head.count.into(), more, limits.max_session_messages.into())
            || passed(head.bytes, more_bytes, limits.max_session_bytes)
        {
            tracing::warn!(
                request_id = crate::logging::request_id(),
                tenant = &*key.user.tenant,
                user_id = &*key.user.id,
                session_id = &*key.id,
                messages = head.count,
                bytes = head.bytes,
                "a session is growing towards its limit"
            );
        }
    }
}
