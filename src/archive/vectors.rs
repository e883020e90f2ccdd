//! The embeddings of archived entries. Each is in its entry's row, and so goes when that does.

use std::collections::HashMap;

use bytes::Bytes;

use super::engine::{Step, statement};
use super::{Archive, CopyId};
use crate::error::{Error, Result};
use crate::model::{Head, Seq};

/// Seqs further apart than this are read by two statements.
const WIDEST_GAP: Seq = 64;

impl Archive {
    /// [`Error::Stale`] if the copy no longer has `head`.
    pub async fn attach(
        &self,
        copy: CopyId,
        head: &Head,
        vectors: Vec<(Seq, Bytes)>,
    ) -> Result<()> {
        let sql = "UPDATE threadkeep_copies SET claim = claim WHERE id = $1 AND copy_number = $2 RETURNING id";
        let attached = self.transact(
            statement!(sql, copy, head.copy_number),
            vec![Step::SetVectors(copy, vectors)],
        );
        attached.await?.then_some(()).ok_or(Error::Stale)
    }

    /// The first seqs after one whose entries have a vector, or else those that have none.
    pub async fn seqs(&self, copy: CopyId, with_vector: bool, after: Seq) -> Result<Vec<Seq>> {
        macro_rules! select {
            ($vector:literal) => {
                concat!("SELECT seq FROM threadkeep_entries WHERE copy_id = $1 AND seq > $2 AND vector IS ", $vector, " ORDER BY seq LIMIT 256")
            };
        }
        let sql = if with_vector {
            select!("NOT NULL")
        } else {
            select!("NULL")
        };
        let rows = self.run(statement!(sql, copy, after)).await?.into_iter();
        rows.map(|mut row| Ok(row.number()? as Seq)).collect()
    }

    /// What is attached at each of `seqs`, which are in order.
    pub async fn attachments(&self, copy: CopyId, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
        let sql = "SELECT seq, vector FROM threadkeep_entries
                   WHERE copy_id = $1 AND seq BETWEEN $2 AND $3 AND vector IS NOT NULL";
        let mut found = HashMap::new();
        for run in seqs.chunk_by(|earlier, later| later - earlier <= WIDEST_GAP) {
            for mut row in self
                .run(statement!(sql, copy, run[0], run[run.len() - 1]))
                .await?
            {
                found.insert(row.number()?, row.bytes()?);
            }
        }
        Ok(seqs.iter().map(|&seq| found.remove(&seq.into())).collect())
    }
}
