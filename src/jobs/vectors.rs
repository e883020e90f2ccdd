//! Embeds the texts that have no vector of the present model.

use std::sync::Arc;

use super::calls::{Calls, Urgency};
use super::runner::{Job, JobError, Trigger};
use crate::error::{Error, Result};
use crate::llm::embedder::Embedder;
use crate::logs::{Logs, Want};
use crate::model::{EditMark, LogKey, Side};
use crate::search;

/// Entries that one log gets through before the others have a turn.
const TURN: u32 = 256;

pub struct Vectors {
    pub logs: Arc<Logs>,
    pub embedder: Arc<Embedder>,
    pub calls: Arc<Calls>,
}

impl Job for Vectors {
    const NAME: &'static str = "vectors";

    async fn is_due(&self, _: &LogKey, _: Trigger) -> Result<bool> {
        Ok(true)
    }

    async fn run(
        &self,
        key: &LogKey,
        trigger: Trigger,
        _: u32,
    ) -> Result<Option<Trigger>, JobError> {
        let (embedder, open) = (&*self.embedder, || {
            self.logs.open(key, Want::NO_ENTRIES, false)
        });
        let tenant = &key.user.tenant;
        // The length tells which stored vectors still count.
        if embedder.dimensions().is_none() {
            (self
                .calls
                .make(tenant, Urgency::Background, embedder.learn_dimensions()))
            .await?;
        }
        let log = open().await?;
        let limit = TURN.min(log.head.page());
        let entries = log.range(Side::After(trigger.after), limit).await?;
        let next = (entries.last().map(|last| last.seq)).filter(|&seq| seq < log.head.last_seq);
        let mut docs = search::docs(key.kind, entries, Some(embedder)).await;
        docs.retain(|doc| doc.vector.is_none());
        let seqs = Vec::from_iter(docs.iter().map(|doc| doc.seq));
        let mut stored = log.source.vectors(key, &seqs).await?.into_iter();
        docs.retain(|doc| {
            (stored.next().flatten()).is_none_or(|it| embedder.decode(&doc.text, &it).is_none())
        });
        for batch in docs.chunks(embedder.settings.batch_size.get()) {
            let texts = Vec::from_iter(batch.iter().map(|doc| &*doc.text));
            let call = self
                .calls
                .make(tenant, Urgency::Background, embedder.embed(&texts));
            let vectors: Vec<_> = (batch.iter().zip(call.await?))
                .filter_map(|(doc, vector)| Some((doc.seq, embedder.encode(&doc.text, &vector?))))
                .collect();
            // A title, an edit or a move may have begun a new epoch during the call.
            let now = open().await?;
            let edited = EditMark::of(&log.record).edited(&now.record);
            if edited.is_some_and(|edited| vectors.iter().any(|(seq, _)| edited.contains(seq))) {
                return Err(Error::Stale.into());
            }
            if !vectors.is_empty() {
                self.logs.keep_vectors(&now, vectors).await?;
            }
        }
        Ok(next.map(|after| Trigger { after, ..trigger }))
    }
}
