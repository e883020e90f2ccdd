//! The one way to change a hot log. Each change keeps the cache in step and is announced.

use std::sync::Arc;

use super::Hot;
use crate::error::{Error, Result};
use crate::logs::cache::Cached;
use crate::logs::idempotency::write_receipt;
use crate::logs::{Cause, Change, Check, Committed, Event, Idempotency, NewLog, Snapshot};
use crate::metrics::METRICS;
use crate::model::{Draft, Guard, Head, Image, LogKey, Op, Receipt, Seq, Stamp, Write, Written};

impl Hot {
    /// Applies `change` in one step. [`Error::Stale`] if the log has moved on from `snapshot`.
    pub async fn commit(
        &self,
        snapshot: &Snapshot,
        mut change: Change,
        idempotency: Option<&Idempotency>,
    ) -> Result<Committed> {
        let head = snapshot.head;
        let rewrite = change.rewrite(&head, &snapshot.record);
        if rewrite.is_none() && change.append.is_empty() && idempotency.is_none() {
            return Ok(Committed::at(head));
        }
        let guard = Guard {
            epoch: Some(head.epoch),
            version: (change.exact || change.clear).then_some(head.version),
        };
        let mut write = self.appending(guard, change.append);
        (write.rewrite, write.background) = (rewrite, change.background);
        write.needs_check &= snapshot.check == Check::Required;
        let committed = self.write(&snapshot.key, write, idempotency).await?;
        committed.ok_or(Error::Stale)
    }

    /// A plain append.
    pub fn appending(&self, guard: Guard, append: Vec<Draft>) -> Write {
        Write {
            op: Op::begin(),
            guard,
            receipt: None,
            rewrite: None,
            append,
            background: false,
            needs_check: self.agenda.has_archive,
            max_messages: self.limits.max_session_messages,
            max_bytes: self.limits.max_session_bytes,
        }
    }

    /// `None` if the log is missing or unchecked, the guard fails, or an id to append is stored already.
    pub async fn write(
        &self,
        key: &LogKey,
        mut write: Write,
        idempotency: Option<&Idempotency>,
    ) -> Result<Option<Committed>> {
        let Write {
            op,
            background,
            ref rewrite,
            ref append,
            ..
        } = write;
        let added = append.len() as Seq;
        let removed = write.removal().map_or(0, |removal| removal.count);
        let replaced = rewrite.iter().flat_map(|rewrite| &rewrite.replace);
        let first_replaced = replaced.map(|entry| entry.seq).min();
        let appended = rewrite.is_none().then(|| append.clone());
        let needs_receipt = idempotency.is_some() || rewrite.is_some();
        write.receipt = needs_receipt.then(|| write_receipt(idempotency, op, removed, false));
        let growth = write.growth();
        let written = self.store.write(key, write).await?;
        if let Written::Applied { head, follows } = written {
            match appended {
                None => self.cache.forget(key),
                Some(drafts) => {
                    let precedes = |copy: &Snapshot| {
                        (copy.head.epoch, copy.head.version) == (head.epoch, follows)
                    };
                    self.cache.update(key, precedes, |copy| {
                        let (op, micros) = (op.id, head.written_at);
                        let stamped =
                            |(draft, seq): (&Draft, Seq)| draft.stamped(Stamp { seq, op, micros });
                        (copy.tail)
                            .extend(drafts.iter().zip(copy.head.last_seq + 1..).map(stamped));
                        copy.head = head;
                    });
                }
            }
            let first_new = first_replaced.or((added > 0).then(|| head.last_seq - added + 1));
            let cause = if background {
                Cause::Background
            } else {
                Cause::Write
            };
            let new_text_after = first_new.map(|first| first - 1);
            self.wrote(
                Event {
                    key,
                    head,
                    cause,
                    new_text_after,
                },
                growth.count,
                growth.bytes,
            );
        }
        let applied = |head| Committed {
            removed,
            ..Committed::at(head)
        };
        let committed = Committed::of(written, op, idempotency, &self.limits, applied)?;
        // A repeat counts too: the first request's replica may have died before this step.
        if let Some(committed) = &committed {
            self.agenda.wrote(key, &committed.head).await;
        }
        Ok(committed)
    }

    /// Makes a whole log appear in one step. Also answers with it, if it did.
    pub async fn publish(
        &self,
        key: &LogKey,
        NewLog {
            head,
            record,
            entries,
            max_sessions,
            op,
        }: NewLog,
        overwrite: bool,
        receipt: Option<Receipt>,
        cause: Cause,
    ) -> Result<(Written, Option<Arc<Snapshot>>)> {
        let reach = record.window.page();
        let tail = entries[entries.len().saturating_sub(reach as usize)..].to_vec();
        let image = Image {
            op: op.id,
            head: Head {
                life: record.ttl.into(),
                duties: record.duties(),
                ..head
            },
            record: record.encode(),
            entries,
            max_sessions,
        };
        let written = self.store.publish(key, image, overwrite, receipt).await?;
        if let Written::Applied { head, .. }
        | Written::Resent { head, .. }
        | Written::Repeated { head, .. } = &written
            && self.agenda.wants(key, head)
        {
            self.agenda.add(key).await;
        }
        let Written::Applied { head, .. } = written else {
            return Ok((written, None));
        };
        let snapshot = Arc::new(self.snapshot(key, head, record, tail));
        // A large import must not push the chats in use out of the cache.
        match cause == Cause::Create {
            true => self.cache.put(
                key,
                Cached {
                    snapshot: snapshot.clone(),
                    reach,
                    contended: false,
                },
            ),
            false => self.cache.forget(key),
        }
        let new_text_after = (head.count > 0).then_some(0);
        self.wrote(
            Event {
                key,
                head,
                cause,
                new_text_after,
            },
            head.count.into(),
            head.bytes as i64,
        );
        Ok((written, Some(snapshot)))
    }

    /// Whether there was a log to delete. [`Error::Stale`] if the guard fails.
    pub async fn delete(&self, key: &LogKey, guard: Guard) -> Result<bool> {
        let deleted = self.store.delete(key, guard).await;
        self.cache.forget(key);
        deleted
    }

    /// Announces a write that added `more` entries and `more_bytes`. It also records the log's
    /// size, and warns as that passes a quarter, a half and three quarters of a limit.
    fn wrote(&self, event: Event<'_>, more: i64, more_bytes: i64) {
        self.announce(event);
        let Event { key, head, .. } = event;
        METRICS.session_messages.observe(head.count.into());
        METRICS.session_bytes.observe(head.bytes as f64);
        let passed = |total: u64, more: i64, limit: u64| {
            let quarter = (limit / 4).max(1);
            total / quarter > total.saturating_add_signed(-more) / quarter
        };
        let limits = &self.limits;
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
