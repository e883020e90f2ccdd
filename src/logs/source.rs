//! Where a snapshot's entries and their vectors are kept.

use std::sync::Arc;

use bytes::Bytes;

use crate::archive::{Archive, Copy, CopyId, State};
use crate::error::{Error, Result};
use crate::model::{Entry, Head, LogKey, Seq, Side};
use crate::store::Store;

#[derive(Clone)]
pub enum Source {
    Hot(Arc<dyn Store>),
    Archive { archive: Arc<Archive>, copy: CopyId },
}

impl Source {
    /// [`Error::Stale`] if the log has been edited or moved since it had `head`.
    pub(super) async fn range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let (archive, copy) = match self {
            Self::Hot(store) => return store.range(key, head, side, limit).await,
            Self::Archive { archive, copy } => (archive, *copy),
        };
        let entries = Box::pin(archive.entries(copy, side, limit)).await?;
        let is_live = |found: &Copy| (found.id, found.state) == (copy, State::Live);
        if entries.is_empty() && !Box::pin(archive.copies(key)).await?.iter().any(is_live) {
            return Err(Error::Stale);
        }
        Ok(entries)
    }

    /// The vector that is kept for each of `seqs`, which are in order.
    pub async fn vectors(&self, key: &LogKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
        match self {
            Self::Hot(store) => store.attachments(key, seqs).await,
            Self::Archive { archive, copy } => archive.attachments(*copy, seqs).await,
        }
    }
}

impl super::Logs {
    /// Keeps vectors beside the snapshot's entries. It counts as a change for [`Self::changes`].
    pub async fn keep_vectors(
        &self,
        snapshot: &super::Snapshot,
        vectors: Vec<(Seq, Bytes)>,
    ) -> Result<()> {
        match &snapshot.source {
            Source::Hot(store) => store.attach(&snapshot.key, &snapshot.head, vectors).await,
            Source::Archive { archive, copy } => {
                archive.attach(*copy, vectors).await?;
                self.hot.store.announce(&snapshot.key).await
            }
        }
    }
}
