//! Where a snapshot's entries and their vectors are kept.

use std::sync::Arc;

use bytes::Bytes;

use crate::archive::{Archive, CopyId};
use crate::error::Result;
use crate::model::{Batch, Head, LogKey, Seq, Side};
use crate::store::Store;

#[derive(Clone)]
pub enum Source {
    Hot(Arc<dyn Store>),
    Archive { archive: Arc<Archive>, copy: CopyId },
}

impl Source {
    pub fn is_hot(&self) -> bool {
        matches!(self, Self::Hot(_))
    }

    /// `Error::Stale` if the log has been edited, dropped or copied again since it had `head`.
    pub(super) async fn range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch> {
        match self {
            Self::Hot(store) => store.range(key, head, side, limit, max_bytes).await,
            Self::Archive { archive, copy } => {
                Box::pin(archive.entries(*copy, head, side, limit, max_bytes)).await
            }
        }
    }

    /// The vectors of those of `seqs` that have one.
    pub(super) async fn vectors_by_seq(
        &self,
        key: &LogKey,
        seqs: &[Seq],
    ) -> Result<Vec<(Seq, Bytes)>> {
        let stored = seqs.iter().zip(self.vectors(key, seqs).await?);
        Ok(Vec::from_iter(
            stored.filter_map(|(&seq, it)| Some((seq, it?))),
        ))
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
                archive.attach(*copy, &snapshot.head, vectors).await?;
                self.hot.store.announce(&snapshot.key).await
            }
        }
    }
}
