//! Changing a log: open it, decide, commit, and start again if it changed meanwhile.

use std::sync::Arc;

use super::idempotency::first_answer;
use super::tiers::Then;
use super::{Change, Check, Committed, Idempotency, Logs, Snapshot, Want};
use crate::error::{Error, Result};
use crate::logging::warn_put_off;
use crate::model::{Draft, Guard, Head, LogKey, OpId, Ttl};
use crate::retry::retrying;
use crate::store::Claim;

/// What a caller may ask of any write.
#[derive(Clone, Copy, Default)]
pub struct Conditions<'a> {
    pub if_version: Option<OpId>,
    pub idempotency: Option<&'a Idempotency>,
}

impl<'a> Conditions<'a> {
    pub fn once(idempotency: Option<&'a Idempotency>) -> Self {
        Self {
            if_version: None,
            idempotency,
        }
    }
}

impl Logs {
    /// Commits the change that `decide` works out from the log as it is. Also answers with what
    /// else `decide` found, unless the request is a repeat and so changed nothing.
    pub async fn mutate<T, F: Future<Output = Result<(Change, T)>>>(
        &self,
        key: &LogKey,
        want: Want,
        Conditions {
            if_version,
            idempotency,
        }: Conditions<'_>,
        decide: impl Fn(Arc<Snapshot>) -> F,
    ) -> Result<(Committed, Option<T>)> {
        retrying(|| async {
            let snapshot = self.open_to_write(key, want).await?;
            let decided = match if_version.is_none_or(|version| version == snapshot.head.version) {
                true => decide(snapshot.clone()).await,
                false => Err(Error::VersionMismatch),
            };
            match decided {
                Ok((mut change, found)) => {
                    change.exact |= if_version.is_some();
                    let gets_expiry =
                        (change.record.as_ref()).is_some_and(|it| it.ttl != Ttl::Never);
                    if gets_expiry && snapshot.head.is_lasting() {
                        Box::pin(self.prepare_to_remove_copy()).await?;
                    }
                    // The store itself recognises a repeat, and then applies nothing.
                    let committed = self.hot.commit(&snapshot, change, idempotency).await?;
                    if snapshot.head.is_lasting() && !committed.head.is_lasting() {
                        Box::pin(self.remove_copy(key)).await;
                    }
                    Ok((committed, Some(found).filter(|_| !committed.is_repeat)))
                }
                Err(failure) if failure.is_server_error() => Err(failure),
                // The first request's own write may be the reason why its repeat is refused.
                Err(refusal) => {
                    let earlier = self.earlier_answer(&snapshot, idempotency).await?;
                    Ok((earlier.ok_or(refusal)?, None))
                }
            }
        })
        .await
    }

    /// Appends new entries to a hot log without reading it. `None` if that was not possible, and
    /// [`Self::mutate`] must find out why.
    pub async fn append(
        &self,
        key: &LogKey,
        drafts: Vec<Draft>,
        conditions: Conditions<'_>,
    ) -> Result<Option<Committed>> {
        let guard = Guard {
            epoch: None,
            version: conditions.if_version,
        };
        (self.hot)
            .write(
                key,
                self.hot.appending(guard, drafts),
                conditions.idempotency,
            )
            .await
    }

    /// Like [`Self::mutate`], for a caller's deletion of entries. A lasting log loses them in the
    /// archive too before this answers, and is left as it is while the archive is down.
    pub async fn delete_entries<T, F: Future<Output = Result<(Change, T)>>>(
        &self,
        key: &LogKey,
        want: Want,
        conditions: Conditions<'_>,
        decide: impl Fn(Arc<Snapshot>) -> F,
    ) -> Result<(Committed, Option<T>)> {
        let Some(tiers) = &self.tiers else {
            return self.mutate(key, want, conditions, decide).await;
        };
        let decide_if_reachable = |log: Arc<Snapshot>| {
            let (is_lasting, is_unchecked) = (log.head.is_lasting(), log.check == Check::PutOff);
            let decided = decide(log);
            async move {
                if is_lasting || is_unchecked {
                    tiers.archive.ping().await?;
                }
                // The archive is back, and a merge with its copy could undo the deletion.
                if is_unchecked {
                    return Err(Error::Stale);
                }
                decided.await
            }
        };
        let (committed, found) = self
            .mutate(key, want, conditions, decide_if_reachable)
            .await?;
        if committed.head.is_lasting() {
            tiers.copy(key, Then::Keep).await?;
            let copy = tiers.find_cold(key).await?;
            if copy.is_some_and(|copy| copy.head.written_at < committed.head.written_at) {
                let cause = "it lost the deletion before that was copied";
                return Err(Error::Unavailable(cause.into()));
            }
        }
        Ok((committed, found))
    }

    /// Comes before a write that puts a log with an expiry in the place of a lasting one. If the log
    /// expired while the archive is down, its copy would bring it back.
    pub(super) async fn prepare_to_remove_copy(&self) -> Result<()> {
        match &self.tiers {
            Some(tiers) => tiers.archive.ping().await,
            None => Ok(()),
        }
    }

    /// Follows such a write, since the log might expire before its visit.
    pub(super) async fn remove_copy(&self, key: &LogKey) {
        if let Some(tiers) = &self.tiers {
            self.hot.agenda.add(key).await;
            if let Err(error) = tiers.copy(key, Then::Keep).await {
                warn_put_off(key, "copy", &error);
            }
        }
    }

    /// Commits a change that no caller asked for. [`Error::Stale`] if the log has moved on from
    /// `snapshot`. Answers with the head as it then is.
    pub async fn commit_in_background(
        &self,
        snapshot: &Snapshot,
        mut change: Change,
    ) -> Result<Head> {
        change.background = true;
        Ok(self.hot.commit(snapshot, change, None).await?.head)
    }

    /// The first answer, if a request with this key has written to the log.
    pub async fn earlier_answer(
        &self,
        snapshot: &Snapshot,
        key: Option<&Idempotency>,
    ) -> Result<Option<Committed>> {
        let Some(idempotency) = key else {
            return Ok(None);
        };
        let held = match self
            .claim(&snapshot.key, idempotency.receipt(&[]), Claim::ReadOnly)
            .await
        {
            Err(Error::SessionNotFound) => (self.find(&snapshot.key).await?)
                .and_then(|cold| idempotency.held_in(&cold.record).map(<[u8]>::to_vec)),
            held => held?,
        };
        held.map(|value| first_answer(key, &value, snapshot.head))
            .transpose()
    }
}
