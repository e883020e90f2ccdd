//! The embeddings of archived entries. Each is in its entry's row, and so goes when that does.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Archive, CopyId, Value};
use crate::error::Result;
use crate::model::Seq;

/// Seqs further apart than this are read by two statements.
const WIDEST_GAP: Seq = 64;

impl Archive {
    pub async fn attach(&self, copy: CopyId, vectors: Vec<(Seq, Bytes)>) -> Result<()> {
        self.engine.attach(copy, vectors).await
    }

    /// What is attached at each of `seqs`, which are in order.
    pub async fn attachments(&self, copy: CopyId, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
        let sql = "SELECT seq, vector FROM threadkeep_entries
                   WHERE copy_id = $1 AND seq BETWEEN $2 AND $3 AND vector IS NOT NULL";
        let mut found = HashMap::new();
        for run in seqs.chunk_by(|earlier, later| later - earlier <= WIDEST_GAP) {
            let parameters = [copy, run[0].into(), run[run.len() - 1].into()].map(Value::from);
            for mut row in self.engine.run(sql, parameters.into()).await? {
                found.insert(row.number()?, row.bytes()?);
            }
        }
        Ok(seqs.iter().map(|&seq| found.remove(&seq.into())).collect())
    }
}
