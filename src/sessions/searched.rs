//! Sessions as search reads them: alike in the hot store and in the archive.

use std::collections::HashMap;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};

use super::{Sessions, Tier, Want};
use crate::archive::CopyId;
use crate::error::{Error, Result};
use crate::model::entry::{Entry, Seq};
use crate::model::head::Head;
use crate::model::ids::{SessionKey, UserKey};
use crate::search::{Found, LogState, Logs, Search};
use crate::store::Side;

impl Sessions {
    pub async fn search(&self, user: &UserKey, search: Search) -> Result<Found> {
        self.recall.search(self, user, search, None).await
    }

    /// The vectors that some entries have, so that a session that moves is not embedded again.
    pub(super) async fn vectors_to_carry(
        &self,
        key: &SessionKey,
        archived: Option<CopyId>,
        entries: &[Seq],
    ) -> Result<Option<Vec<(Seq, Bytes)>>> {
        if self.recall.model().is_none() {
            return Ok(None);
        }
        let stored = self.vectors(key, archived, entries).await?;
        let found = (entries.iter().zip(stored)).filter_map(|(&seq, it)| Some((seq, it?)));
        Ok(Some(Vec::from_iter(found)).filter(|found| !found.is_empty()))
    }
}

#[async_trait]
impl Logs for Sessions {
    async fn heads(&self, user: &UserKey) -> Result<HashMap<String, Head>> {
        (self.all_listed(user, Tier::Hot))
            .chain(self.all_listed(user, Tier::Archive))
            .map_ok(|listed| (listed.position.id, listed.head))
            .try_collect()
            .await
    }

    async fn state(&self, key: &SessionKey) -> Result<Option<LogState>> {
        let snapshot = match self.open(key, Want::Newest(0), false).await {
            Err(Error::SessionNotFound) => return Ok(None),
            snapshot => snapshot?,
        };
        Ok(Some(LogState {
            head: snapshot.head,
            record: snapshot.record.clone(),
            archived: snapshot.archived,
        }))
    }

    async fn entries_after(
        &self,
        key: &SessionKey,
        state: &LogState,
        after: Seq,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        self.stored_range(key, &state.head, state.archived, Side::After(after), limit)
            .await
    }

    async fn vectors(
        &self,
        key: &SessionKey,
        archived: Option<CopyId>,
        seqs: &[Seq],
    ) -> Result<Vec<Option<Bytes>>> {
        match archived.zip(self.archive()) {
            None => self.store.attachments(key, seqs).await,
            Some((copy, archive)) => archive.attachments(copy, seqs).await,
        }
    }

    async fn keep_vectors(
        &self,
        key: &SessionKey,
        state: &LogState,
        vectors: Vec<(Seq, Bytes)>,
    ) -> Result<()> {
        let Some((copy, archive)) = state.archived.zip(self.archive()) else {
            return self.store.attach(key, &state.head, vectors).await;
        };
        archive.attach(copy, vectors).await?;
        self.store.announce(key).await
    }
}
