//! A session as a whole: reading it, changing its settings and its summary, archiving and deleting it.

mod after_write;
mod create;
mod list;

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

pub use self::list::ListQuery;
use super::{SessionPatch, SessionRules, Windows};
use crate::error::{Error, Result};
use crate::logs::{Change, Conditions, Idempotency, Logs, Snapshot, Want};
use crate::metrics::METRICS;
use crate::model::{LogKey, OpId, Record, Seq, Summary};

#[derive(Clone)]
pub struct Sessions {
    pub logs: Arc<Logs>,
    pub windows: Windows,
    pub rules: SessionRules,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSummary {
    text: String,
    /// The last message that the text covers.
    through_seq: Seq,
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
}

impl Sessions {
    /// The session with its newest entries. `touch` slides its expiry.
    pub async fn read(&self, key: &LogKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        self.logs.open(key, want, touch).await
    }

    /// The session without its entries.
    pub async fn describe(&self, key: &LogKey) -> Result<Arc<Snapshot>> {
        self.read(key, Want::NO_ENTRIES, true).await
    }

    pub async fn patch(
        &self,
        key: &LogKey,
        patch: &SessionPatch,
        if_revision: Option<OpId>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let decide = |session: Arc<Snapshot>| async move {
            if if_revision.is_some_and(|revision| revision != session.record.revision) {
                return Err(Error::RevisionMismatch);
            }
            let record = self.rules.patched(&key.user, &session.record, patch)?;
            Ok((
                Change {
                    record,
                    ..Change::default()
                },
                (),
            ))
        };
        let (committed, _) = self
            .logs
            .mutate(key, Want::NO_ENTRIES, Conditions::once(idempotency), decide)
            .await?;
        if patch.window.is_some() {
            self.after_write(key, committed.head, false).await;
        }
        self.describe(key).await
    }

    pub async fn set_summary(
        &self,
        key: &LogKey,
        new: &NewSummary,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        self.rules.limits.check_size("text", new.text.len())?;
        if new.text.trim().is_empty() {
            return Err(Error::invalid("`text` is empty; send the summary"));
        }
        let decide = |session: Arc<Snapshot>| async move {
            if new.through_seq > session.head.last_seq {
                return Err(Error::invalid(format!(
                    "`throughSeq` is past the last message; send at most {}",
                    session.head.last_seq
                )));
            }
            let (text, through_seq) = (new.text.clone(), new.through_seq);
            let record = Record {
                summary: Some(Summary { text, through_seq }),
                upcoming: None,
                ..Record::clone(&session.record)
            };
            Ok((Change::of_record(record), ()))
        };
        let if_version = new.if_version.as_deref().map(OpId::parse);
        self.logs
            .mutate(
                key,
                Want::NO_ENTRIES,
                Conditions {
                    if_version,
                    idempotency,
                },
                decide,
            )
            .await?;
        self.describe(key).await
    }

    pub async fn archive(&self, key: &LogKey) -> Result<Arc<Snapshot>> {
        self.logs.archive(key).await?;
        METRICS.sessions_archived.inc();
        self.describe(key).await
    }

    pub async fn restore(&self, key: &LogKey) -> Result<Arc<Snapshot>> {
        self.logs.unarchive(key).await?;
        self.describe(key).await
    }

    /// Whether there was a session to delete.
    pub async fn delete(&self, key: &LogKey, idempotency: Option<&Idempotency>) -> Result<bool> {
        let deleted = self.logs.delete(key, idempotency).await?;
        METRICS.sessions_deleted.inc_by(deleted.into());
        Ok(deleted)
    }
}
