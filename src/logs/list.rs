//! Listing a user's sessions, last active first.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};

use super::{Logs, Snapshot, Source, Want};
use crate::error::{Error, Result};
use crate::model::{Listed, Position, Record, UserKey};
use crate::retry::retrying;

#[derive(Clone, Copy)]
pub enum Tier {
    Hot,
    Archive,
}

impl Logs {
    /// The sessions after a position. The first page that is read holds `expected` of them, and
    /// later ones are larger.
    pub fn list(
        &self,
        user: &UserKey,
        tier: Tier,
        after: Option<Position>,
        expected: u32,
    ) -> impl Stream<Item = Result<(Listed, Source)>> {
        const LARGEST_PAGE: u32 = 500;
        let pages = stream::try_unfold(Some((after, expected)), move |next| async move {
            let Some((after, size)) = next else {
                return Ok::<_, Error>(None);
            };
            let size = size.min(LARGEST_PAGE);
            let page = self.page(user, tier, after.as_ref(), size).await?;
            let last = page.get(size as usize - 1);
            let next = last.map(|(last, _)| (Some(last.position.clone()), size * 4));
            Ok(Some((stream::iter(page.into_iter().map(Ok)), next)))
        });
        pages.try_flatten()
    }

    /// The sessions of both tiers. One that is restored during the call may be missing.
    pub fn list_all(&self, user: &UserKey) -> impl Stream<Item = Result<Listed>> {
        let [hot, archived] =
            [Tier::Hot, Tier::Archive].map(|tier| self.list(user, tier, None, u32::MAX));
        futures_util::StreamExt::chain(hot, archived).map_ok(|(listed, _)| listed)
    }

    /// A listed session with its record. One in transit counts only if its move ends in the hot store.
    pub async fn describe(
        &self,
        user: &UserKey,
        listed: &Listed,
        source: Source,
    ) -> Result<Option<Snapshot>> {
        let key = user.session(&listed.position.id);
        if !listed.head.duties.in_transit() {
            let record = Record::decode(&listed.record)?;
            return Ok(Some(Snapshot::new(
                &key,
                source,
                listed.head,
                record,
                Vec::new(),
            )));
        }
        match retrying(|| self.open_hot(&key, Want::NO_ENTRIES, false)).await {
            Err(Error::SessionNotFound) => Ok(None),
            hot => Ok(Some(Arc::unwrap_or_clone(hot?))),
        }
    }

    async fn page(
        &self,
        user: &UserKey,
        tier: Tier,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<(Listed, Source)>> {
        Ok(match (tier, &self.tiers) {
            (Tier::Hot, _) => {
                let page = self.hot.store.list(user, after, limit).await?.into_iter();
                page.map(|listed| (listed, Source::Hot(self.hot.store.clone())))
                    .collect()
            }
            (Tier::Archive, Some(tiers)) => {
                let page = tiers.archive.list(user, after, limit).await?.into_iter();
                page.map(|(listed, copy)| (listed, tiers.source(copy)))
                    .collect()
            }
            (Tier::Archive, None) => Vec::new(),
        })
    }
}
