//! Bringing a session into being, and ending it.

use std::sync::Arc;

use super::append::drafts;
use super::cache::Cached;
use super::idempotency::{first_answer, write_receipt};
use super::input::{NewEntry, Prepared, prepare};
use super::settings::SessionPatch;
use super::upkeep::opening_title;
use super::{Committed, Idempotency, Sessions, Snapshot, Want};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::entry::{Draft, Entry, Stamp};
use crate::model::head::Head;
use crate::model::ids::{SessionKey, UserKey, check_id, minted_only};
use crate::model::op::Op;
use crate::model::record::Record;
use crate::model::write::{Image, Receipt, Written};
use crate::store::{Claim, Scope};

/// A session that is not in the store yet.
pub struct Unpublished {
    /// The write that will publish it.
    pub op: Op,
    pub head: Head,
    pub record: Record,
    pub entries: Vec<Entry>,
}

impl Unpublished {
    /// A session of entries that have their stamps already, in the order of their seqs.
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

impl Sessions {
    pub async fn create(
        &self,
        user: &UserKey,
        id: Option<&str>,
        settings: SessionPatch,
        batch: Vec<NewEntry>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let batch = prepare(batch, &self.config.limits).await?;
        let op = Op::begin();
        let mut record = Record::new(op, self.config.session_defaults(&user.tenant));
        self.apply_settings(user, &mut record, &settings)?;
        // Not a patch: a null in a new session's metadata is a value like any other.
        self.set_metadata(&mut record, settings.metadata.flatten().unwrap_or_default())?;
        let session = Unpublished::of_drafts(op, record, &drafts(&batch));
        self.publish_new(user, id, session, idempotency).await
    }

    /// Publishes a session under the id that the caller chose, or a minted one.
    pub async fn publish_new(
        &self,
        user: &UserKey,
        id: Option<&str>,
        session: Unpublished,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let mut key = match id {
            Some(_) if user.is_anonymous() => return Err(minted_only()),
            Some(id) => check_id("sessionId", id, self.config.limits.max_id_bytes)
                .map(|()| user.session(id))?,
            None => user.minted_session(),
        };
        // The archive cannot hold an id that was minted just now.
        let mut is_fresh = id.is_none();
        let idempotency = idempotency.map(|key| key.of_create());
        if let Some(idempotency) = &idempotency {
            let claimed = self.claim_create(key.clone(), idempotency).await?;
            (is_fresh, key) = (is_fresh && claimed == key, claimed);
        }
        let receipt = idempotency.map(|key| write_receipt(Some(&key), session.op, 0, true));
        let (written, published) = if is_fresh {
            self.publish(&key, session, false, receipt).await?
        } else if let Some(archived) = self.archived_copy(&key).await? {
            return repeated_create(archived, idempotency.as_ref());
        } else {
            self.publish_named(&key, session, false, receipt).await?
        };
        if let Written::Conflict = written {
            return Err(Error::SessionExists);
        }
        let version = self
            .outcome(written, idempotency.as_ref(), Committed::at)?
            .version;
        let mut snapshot = match published {
            Some(snapshot) if self.tend(&key, snapshot.head, false).await == snapshot.head => {
                return Ok(snapshot);
            }
            _ => self.open(&key, Want::Newest(0), true).await?,
        };
        Arc::make_mut(&mut snapshot).head.version = version;
        Ok(snapshot)
    }

    /// Ties the key to a session of the user's: the one proposed, or the one of a first request.
    async fn claim_create(
        &self,
        proposed: SessionKey,
        idempotency: &Idempotency,
    ) -> Result<SessionKey> {
        let (user, claim) = (&proposed.user, idempotency.receipt(proposed.id.as_bytes()));
        let held = self
            .store
            .claim(Scope::User(user), claim.clone(), Claim::IfAbsent);
        let Some(held) = held.await? else {
            return Ok(proposed);
        };
        let first = user.session(&String::from_utf8_lossy(Idempotency::any_answer_in(&held)));
        if idempotency.answer_in(&held).is_ok() {
            return Ok(first);
        }
        // A key is free again once its session has ended, or if its create failed.
        match self
            .store
            .claim(Scope::Session(&first), claim.clone(), Claim::Peek)
            .await
        {
            Ok(Some(_)) => return Err(Error::KeyReused),
            Ok(None) => {}
            Err(Error::SessionNotFound) => {
                let archived = self.archived_copy(&first).await?;
                if archived.is_some_and(|session| idempotency.held_in(&session.record).is_some()) {
                    return Err(Error::KeyReused);
                }
            }
            Err(error) => return Err(error),
        }
        self.store
            .claim(Scope::User(user), claim, Claim::Overwrite)
            .await?;
        Ok(proposed)
    }

    /// Creates the session that a write of messages did not find.
    pub(super) async fn create_by_write(
        &self,
        key: &SessionKey,
        batch: &[Prepared],
        idempotency: Option<&Idempotency>,
    ) -> Result<Committed> {
        key.require_creatable()?;
        let op = Op::begin();
        let record = Record::new(op, self.config.session_defaults(&key.user.tenant));
        let session = Unpublished::of_drafts(op, record, &drafts(batch));
        let receipt = idempotency.map(|key| write_receipt(Some(key), op, 0, true));
        let (written, _) = self.publish_named(key, session, false, receipt).await?;
        self.outcome(written, idempotency, |head| Committed {
            created: true,
            ..Committed::at(head)
        })
    }

    /// Makes a whole session appear in one step. Also answers with it, if it did.
    pub async fn publish(
        &self,
        key: &SessionKey,
        session: Unpublished,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<(Written, Option<Arc<Snapshot>>)> {
        let Unpublished {
            head,
            mut record,
            entries,
            ..
        } = session;
        if record.title.is_none() {
            record.title = opening_title(&entries).await;
        }
        let limits = &self.config.limits;
        if head.count > limits.max_session_messages || head.bytes > limits.max_session_bytes {
            return Err(self.session_full());
        }
        let reach = record.window.max_messages;
        let tail = entries[entries.len().saturating_sub(reach as usize)..].to_vec();
        let image = Image {
            head: Head {
                life: self.traced(record.stored_ttl().into()),
                duties: record.duties(),
                ..head
            },
            record: record.encode(),
            entries,
        };
        let written = self.store.publish(key, image, overwrite, receipt).await?;
        let Written::Applied { head, .. } = written else {
            return Ok((written, None));
        };
        METRICS
            .sessions_created
            .inc_by((!key.is_memory_log()).into());
        if head.count > 0 {
            self.recall.wrote(key, 0);
        }
        self.observe_size(key, &head, head.count.into(), head.bytes as i64);
        let cached = Cached {
            snapshot: Arc::new(Snapshot::new(key, head, record, tail)),
            reach,
            contended: false,
        };
        self.watch_new(key);
        if !head.duties.in_transit() {
            self.cache.put(key, cached.clone());
        }
        Ok((written, Some(cached.snapshot)))
    }

    /// Publishes an imported session. Answers `false` if its id is taken, unless it may `replace`.
    pub async fn adopt(
        &self,
        key: &SessionKey,
        session: Unpublished,
        replace: bool,
    ) -> Result<bool> {
        if !replace && self.archived_copy(key).await?.is_some() {
            return Ok(false);
        }
        let (written, _) = self.publish_named(key, session, replace, None).await?;
        // A large import must not push the chats in use out of the cache.
        self.cache.forget(key);
        Ok(!matches!(written, Written::Conflict))
    }

    /// Whether there was a session to delete.
    pub async fn delete(&self, key: &SessionKey) -> Result<bool> {
        let deleted = self.delete_everywhere(key).await?;
        METRICS.sessions_deleted.inc_by(deleted.into());
        Ok(deleted)
    }
}

/// Answers a create whose id the archive holds: a conflict, unless the same request made it.
fn repeated_create(
    mut archived: Snapshot,
    idempotency: Option<&Idempotency>,
) -> Result<Arc<Snapshot>> {
    let held = idempotency.and_then(|key| key.held_in(&archived.record));
    let value = held.ok_or(Error::SessionExists)?;
    archived.head.version = first_answer(idempotency, value, archived.head)?.version;
    Ok(Arc::new(archived))
}
