//! The ways in which a session begins: a create, a fork, a first write, an import.

use std::sync::Arc;

use super::Sessions;
use crate::chats::input::{NewEntry, drafts, prepare};
use crate::chats::{SessionPatch, title};
use crate::error::{Error, Result};
use crate::logs::{Cause, Committed, IdUse, Idempotency, NewLog, Snapshot};
use crate::metrics::METRICS;
use crate::model::{Draft, LogKey, Op, Record, Seq, Summary, UserKey, check_id, minted_only};
use crate::retry::retrying;

impl Sessions {
    pub async fn create(
        &self,
        user: &UserKey,
        id: Option<&str>,
        settings: SessionPatch,
        batch: Vec<NewEntry>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let batch = prepare(batch, &self.rules.limits).await?;
        let op = Op::begin();
        let record = self.rules.new_record(user, op, settings)?;
        let new = NewLog::of_drafts(op, record, &drafts(&batch));
        self.create_as(user, id, new, idempotency).await
    }

    /// Copies the settings, and the entries as they are up to the one with the id `through`.
    pub async fn fork(
        &self,
        key: &LogKey,
        id: Option<&str>,
        through: Option<&str>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let fork = retrying(|| async {
            let source = self.describe(key).await?;
            let last_seq = match through {
                Some(id) => source.find_one(id).await?.seq,
                None => source.head.last_seq,
            };
            let entries = source.between(0, last_seq).await?;
            let op = Op::begin();
            let mut fork = NewLog::new(op, forked(&source.record, op, last_seq), entries);
            // The summary may cover seqs whose messages are gone. New ones must not take them.
            fork.head.last_seq = last_seq;
            Ok(fork)
        });
        self.create_as(&key.user, id, fork.await?, idempotency)
            .await
    }

    /// Creates the session that a write of messages did not find.
    pub(in crate::chats) async fn create_by_write(
        &self,
        key: &LogKey,
        drafts: &[Draft],
        idempotency: Option<&Idempotency>,
    ) -> Result<Committed> {
        key.require_creatable()?;
        let op = Op::begin();
        let record = self
            .rules
            .new_record(&key.user, op, SessionPatch::default())?;
        let new = NewLog::of_drafts(op, record, drafts);
        match self
            .publish(key, new, IdUse::NotFound, Cause::Create, idempotency)
            .await
        {
            Err(Error::SessionExists) => Err(Error::Stale),
            published => Ok(published?.0),
        }
    }

    /// Stores an imported session. Answers `false` if its id is taken, unless it may `replace`.
    pub async fn import(
        &self,
        key: &LogKey,
        new: NewLog,
        replace: bool,
        archived: bool,
    ) -> Result<bool> {
        let id = if replace {
            IdUse::Replacing
        } else {
            IdUse::Given
        };
        match self.publish(key, new, id, Cause::Arrival, None).await {
            Err(Error::SessionExists) => return Ok(false),
            published => published?,
        };
        if archived && self.logs.can_archive() {
            self.archive(key).await?;
        }
        Ok(true)
    }

    /// Stores a session under the id that the caller chose, or a minted one.
    async fn create_as(
        &self,
        user: &UserKey,
        id: Option<&str>,
        new: NewLog,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let proposed = match id {
            Some(_) if user.is_anonymous() => return Err(minted_only()),
            Some(id) => check_id("sessionId", id, self.rules.limits.max_id_bytes)
                .map(|()| user.session(id))?,
            None => user.minted_session(),
        };
        let idempotency = idempotency.map(|key| key.of_create());
        let key = match &idempotency {
            Some(idempotency) => self.logs.reserve_id(&proposed, idempotency).await?,
            None => proposed.clone(),
        };
        let id = if id.is_none() && key == proposed {
            IdUse::Minted
        } else {
            IdUse::Given
        };
        let (committed, published) = self
            .publish(&key, new, id, Cause::Create, idempotency.as_ref())
            .await?;
        let mut session = match published {
            Some(new) if self.after_write(&key, new.head, false).await == new.head => {
                return Ok(new);
            }
            _ => self.describe(&key).await?,
        };
        Arc::make_mut(&mut session).head.version = committed.version;
        Ok(session)
    }

    async fn publish(
        &self,
        key: &LogKey,
        mut new: NewLog,
        id: IdUse,
        cause: Cause,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Committed, Option<Arc<Snapshot>>)> {
        if new.record.title.is_none() {
            new.record.title = title::of_new_session(&new.entries).await;
        }
        let (committed, session) = self.logs.publish(key, new, id, cause, idempotency).await?;
        METRICS
            .sessions_created
            .inc_by((!committed.is_repeat).into());
        Ok((committed, session))
    }
}

fn forked(source: &Record, op: Op, last_seq: Seq) -> Record {
    let ends_in_time = |summary: &Option<Summary>| {
        summary
            .clone()
            .filter(|summary| summary.through_seq <= last_seq)
    };
    let summary = ends_in_time(&source.summary);
    Record {
        title: source.title.clone(),
        tags: source.tags.clone(),
        metadata: source.metadata.clone(),
        system_prompt: source.system_prompt.clone(),
        dropped: source.dropped,
        asked: source.asked,
        reads_before_user: source.reads_before_user,
        prefix_changed_at: match summary == source.summary {
            true => source.prefix_changed_at.min(last_seq),
            false => last_seq,
        },
        summary,
        upcoming: ends_in_time(&source.upcoming),
        ..Record::new(op, (source.ttl, source.window))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::OpId;
    use crate::samples::{OP, record, summarized, summary};

    #[test]
    fn a_fork_has_the_settings_of_its_source_and_an_identity_of_its_own() {
        let settings = Record {
            tags: vec!["trip".into()],
            system_prompt: Some("be brief".into()),
            ..record()
        };
        let mut source = settings.clone();
        source.edits.note(1, 2);
        let op = Op {
            id: OpId(8),
            micros: OP.micros + 5000,
        };
        let expected = Record {
            incarnation: op.id,
            revision: op.id,
            created_at: source.created_at + 5,
            ..settings
        };
        assert_eq!(forked(&source, op, 3), expected);
    }

    #[test]
    fn a_fork_keeps_only_the_summaries_that_end_within_it() {
        for (last_seq, kept) in [
            (3, (None, None)),
            (4, (summary(4), None)),
            (6, (summary(4), summary(6))),
        ] {
            let fork = forked(&summarized(4, 6), OP, last_seq);
            assert_eq!((fork.summary, fork.upcoming), kept, "through {last_seq}");
        }
    }

    #[test]
    fn a_fork_that_loses_the_summary_has_a_new_start_of_its_prompt() {
        for (changed_at, last_seq, expected) in [(1, 3, 3), (1, 5, 1), (9, 5, 5)] {
            let source = Record {
                prefix_changed_at: changed_at,
                ..summarized(4, 6)
            };
            assert_eq!(forked(&source, OP, last_seq).prefix_changed_at, expected);
        }
    }
}
