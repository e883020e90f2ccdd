//! Ending a log, or all of a user's, in the store and in the archive.
//!
//! The archive comes first. Once it has noted a deletion, whatever the store still holds of the
//! log is never copied, and is dropped when it is next compared.

use std::collections::HashSet;

use futures_util::future::try_join_all;

use super::{Idempotency, Logs};
use crate::error::{Error, Result};
use crate::logging::warn_put_off;
use crate::model::{Guard, Head, LogKey, LogKind, UserKey};
use crate::retry::retrying;
use crate::store::{Claim, Scope, TailRead};

/// Sessions that are deleted side by side.
const AT_ONCE: u32 = 32;

impl Logs {
    /// Whether there was a log to delete. A repeat gets the first answer, and leaves alone any
    /// log that has been made under the id since.
    pub async fn delete(&self, key: &LogKey, idempotency: Option<&Idempotency>) -> Result<bool> {
        if self.tiers.is_none() && idempotency.is_none() {
            return self.delete_hot(key).await;
        }
        let hot = self.hot_head(key).await?;
        let head = match (hot, &self.tiers) {
            (None, Some(tiers)) => tiers.archive.find(key).await?.copy.map(|copy| copy.head),
            _ => hot,
        };
        let born_at = head.map(|head| head.born_at);
        if let Some(idempotency) = idempotency {
            let first = self.first_target(key, idempotency, born_at).await?;
            if born_at.is_some() && first != born_at {
                return Ok(first.is_some());
            }
            return self
                .delete_born(key, hot, born_at)
                .await
                .map(|_| first.is_some());
        }
        self.delete_born(key, hot, born_at).await
    }

    async fn delete_born(
        &self,
        key: &LogKey,
        hot: Option<Head>,
        born_at: Option<u64>,
    ) -> Result<bool> {
        if let Some(tiers) = &self.tiers {
            let at = self.hot.store.clock(key).await?.max(born_at.unwrap_or(0));
            let has_no_copy =
                |head: Head| !head.is_lasting() && head.copy_number == 0 && tiers.is_checked(&head);
            if !hot.is_some_and(has_no_copy) {
                tiers.archive.delete(key, at).await?;
                tiers
                    .census
                    .note(key, -i64::from(hot.is_none() && born_at.is_some()));
            } else if tiers.require_answers().is_ok()
                && let Err(error) = tiers.archive.delete(key, at).await
            {
                warn_put_off(key, "deletion", &error);
            }
        }
        Ok(self.delete_hot(key).await? || born_at.is_some())
    }

    async fn delete_hot(&self, key: &LogKey) -> Result<bool> {
        let deleted = self.hot.delete(key, Guard::default()).await?;
        self.hot.agenda.remove(key).await.map(|()| deleted)
    }

    /// The record is not read, so that a log whose record is damaged can be deleted.
    async fn hot_head(&self, key: &LogKey) -> Result<Option<Head>> {
        match retrying(|| self.hot.store.tail(key, TailRead::NO_ENTRIES)).await {
            Err(Error::Internal(_)) => Ok(None),
            tail => Ok(tail?.map(|tail| tail.head)),
        }
    }

    /// When the log that the first request with this key found was born, if it found one.
    async fn first_target(
        &self,
        key: &LogKey,
        idempotency: &Idempotency,
        found: Option<u64>,
    ) -> Result<Option<u64>> {
        let idempotency = idempotency.of_delete(&key.id);
        let receipt = idempotency.receipt(&found.map_or(Vec::new(), |at| at.to_be_bytes().into()));
        let held = self
            .hot
            .store
            .claim(Scope::Absent(&key.user), receipt, Claim::IfAbsent);
        Ok(match held.await? {
            Some(held) => idempotency
                .answer_in(&held)?
                .try_into()
                .ok()
                .map(u64::from_be_bytes),
            None => found,
        })
    }

    /// Deletes all of the user's logs, and every trace of them but a hash. Answers with how many
    /// sessions there were.
    pub async fn erase(&self, user: &UserKey) -> Result<u64> {
        let (store, memories) = (&self.hot.store, user.memory_log());
        let archive = self.tiers.as_ref().map(|tiers| &tiers.archive);
        let (mut sessions, mut erased_at) = (HashSet::new(), 0);
        let mut at = match archive {
            Some(archive) => store.clock(&memories).await?.max(archive.earliest_birth()),
            None => 0,
        };
        // A restore may run meanwhile, so the archive must be found empty after the store was.
        loop {
            let listed = store.list(user, None, None, AT_ONCE).await?;
            at = listed.iter().fold(at, |at, one| at.max(one.head.born_at));
            if let Some(archive) = archive.filter(|_| at > erased_at) {
                archive.note_erasure(user, at).await?;
                erased_at = at;
            }
            let mut found = Vec::from_iter(listed.into_iter().map(|one| (one.position.id, true)));
            if found.is_empty() {
                self.delete_hot(&memories).await?;
                if let Some(archive) = archive {
                    found = archive.remove_some(user).await?;
                }
            }
            if found.is_empty() {
                break;
            }
            let keys = Vec::from_iter(found.iter().map(|(id, _)| user.session(id)));
            try_join_all(keys.iter().map(|key| self.delete_hot(key))).await?;
            let counted = keys
                .into_iter()
                .zip(found)
                .filter(|(key, (_, existed))| *existed && key.kind == LogKind::Chat);
            sessions.extend(counted.map(|(key, _)| key.id));
        }
        if let Some(tiers) = &self.tiers {
            tiers.census.forget(user);
            tiers.archive.scrub().await?;
        }
        self.hot.cache.forget_user(user);
        store.erase(user).await.map(|()| sessions.len() as u64)
    }
}
