//! Reading a session that the hot store doesn't have.

use std::sync::Arc;

use crate::archive::{Copy, CopyId, State};
use crate::error::{Error, Result};
use crate::model::entry::{Entry, Seq};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::record::Record;
use crate::sessions::{Sessions, Snapshot, Want};
use crate::store::Side;

impl Sessions {
    /// Follows a miss in the hot store. [`Error::Stale`] if the session has gone back there since.
    pub(in crate::sessions) async fn open_archived(
        &self,
        key: &SessionKey,
        want: Want,
    ) -> Result<Arc<Snapshot>> {
        let archive = &self.shelf_of(key).ok_or(Error::SessionNotFound)?.archive;
        let copies = archive.copies(key).await?;
        if let Some(copy) = copies.iter().find(|copy| copy.state == State::Live) {
            let mut snapshot = snapshot_of(key, copy)?;
            let wanted = want.count(&snapshot.record).min(snapshot.head.count);
            if wanted > 0 {
                let newest = Side::Before(Seq::MAX);
                snapshot.tail = self.archived_range(key, copy.id, newest, wanted).await?;
            }
            return Ok(Arc::new(snapshot));
        }
        // It may have been restored between the two looks. It is gone only if the hot store still
        // lacks it, and it has not moved again.
        if (copies.iter()).any(|copy| matches!(copy.state, State::Restored(_))) {
            match self.open_hot(key, Want::Newest(0), false).await {
                Err(Error::SessionNotFound) if archive.copies(key).await? == copies => {}
                Ok(_) | Err(Error::SessionNotFound) => return Err(Error::Stale),
                Err(error) => return Err(error),
            }
        }
        Err(Error::SessionNotFound)
    }

    /// The session as the archive has it, whatever the hot store holds.
    pub(in crate::sessions) async fn archived_copy(
        &self,
        key: &SessionKey,
    ) -> Result<Option<Snapshot>> {
        let Some(shelf) = self.shelf_of(key) else {
            return Ok(None);
        };
        let copies = shelf.archive.copies(key).await?;
        let live = copies.iter().find(|copy| copy.state == State::Live);
        live.map(|copy| snapshot_of(key, copy)).transpose()
    }

    /// [`Error::Stale`] if the copy is no longer the session.
    pub(in crate::sessions) async fn archived_range(
        &self,
        key: &SessionKey,
        copy: CopyId,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let archive = &self.require_shelf()?.archive;
        let entries = archive.entries(copy, side, limit).await?;
        let stands = |found: &Copy| (found.id, found.state) == (copy, State::Live);
        if entries.is_empty() && !archive.copies(key).await?.iter().any(stands) {
            return Err(Error::Stale);
        }
        Ok(entries)
    }
}

fn snapshot_of(key: &SessionKey, copy: &Copy) -> Result<Snapshot> {
    let (head, record) = (Head::decode(&copy.head)?, Record::decode(&copy.record)?);
    Ok(Snapshot::new(key, head, record, Vec::new()).archived_as(Some(copy.id)))
}
