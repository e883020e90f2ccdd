//! Reading a session that the hot store doesn't have.

use std::sync::Arc;

use super::Tiers;
use crate::archive::{Copy, State};
use crate::error::{Error, Result};
use crate::logs::{Snapshot, Want};
use crate::model::{Head, LogKey, Record, Seq, Side};

impl Tiers {
    /// The session wherever it is, once any move that it is in has ended.
    pub(super) async fn open(&self, key: &LogKey) -> Result<Arc<Snapshot>> {
        match self.hot.open(key, Want::NO_ENTRIES, false).await {
            Err(Error::SessionNotFound) => self.open_archived(key, Want::NO_ENTRIES).await,
            Ok(marked) if marked.record.transit.is_some() => {
                self.finish_move(&marked).await.and(Err(Error::Stale))
            }
            hot => hot,
        }
    }

    /// Follows a miss in the hot store. [`Error::Stale`] if the session has gone back there since.
    pub(in crate::logs) async fn open_archived(
        &self,
        key: &LogKey,
        want: Want,
    ) -> Result<Arc<Snapshot>> {
        let copies = self.archive.copies(key).await?;
        if let Some(mut snapshot) = self.live_among(key, &copies)? {
            let wanted = want.count(&snapshot.record).min(snapshot.head.count);
            snapshot.tail = snapshot.range(Side::Before(Seq::MAX), wanted).await?;
            return Ok(Arc::new(snapshot));
        }
        // It may have been restored between the two looks. It is gone only if the hot store still
        // lacks it, and it has not moved again.
        if (copies.iter()).any(|copy| matches!(copy.state, State::Restored(_))) {
            match self.hot.open(key, Want::NO_ENTRIES, false).await {
                Err(Error::SessionNotFound) if self.archive.copies(key).await? == copies => {}
                Ok(_) | Err(Error::SessionNotFound) => return Err(Error::Stale),
                Err(error) => return Err(error),
            }
        }
        Err(Error::SessionNotFound)
    }

    /// The session as the archive has it, whatever the hot store holds.
    pub(in crate::logs) async fn archived_copy(&self, key: &LogKey) -> Result<Option<Snapshot>> {
        self.live_among(key, &self.archive.copies(key).await?)
    }

    fn live_among(&self, key: &LogKey, copies: &[Copy]) -> Result<Option<Snapshot>> {
        let Some(copy) = copies.iter().find(|copy| copy.state == State::Live) else {
            return Ok(None);
        };
        let (head, record) = (Head::decode(&copy.head)?, Record::decode(&copy.record)?);
        Ok(Some(Snapshot::new(
            key,
            self.source(copy.id),
            head,
            record,
            Vec::new(),
        )))
    }
}
