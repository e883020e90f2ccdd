//! A new session that starts as a copy of another.

use std::sync::Arc;

use super::{Idempotency, Sessions, Snapshot, Unpublished, Want, retrying};
use crate::error::Result;
use crate::model::entry::Seq;
use crate::model::ids::SessionKey;
use crate::model::op::Op;
use crate::model::record::{Record, Summary};

impl Sessions {
    /// Copies the settings, and the entries as they are up to the one with the id `through`.
    pub async fn fork(
        &self,
        key: &SessionKey,
        id: Option<&str>,
        through: Option<&str>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        let fork = retrying(|| async {
            let snapshot = self.open(key, Want::Newest(0), true).await?;
            let last_seq = match through {
                Some(id) => self.find_one(key, &snapshot, id).await?.seq,
                None => snapshot.head.last_seq,
            };
            let entries = self.entries_between(key, &snapshot, 0, last_seq).await?;
            let op = Op::begin();
            let mut fork = Unpublished::new(op, forked(&snapshot.record, op, last_seq), entries);
            // The summary may cover seqs whose messages are gone. New ones must not take them.
            fork.head.last_seq = last_seq;
            Ok(fork)
        });
        self.publish_new(&key.user, id, fork.await?, idempotency)
            .await
    }
}

fn forked(source: &Record, op: Op, last_seq: Seq) -> Record {
    let ends_in_time = |summary: &Option<Summary>| {
        summary
            .clone()
            .filter(|summary| summary.through_seq <= last_seq)
    };
    let summary = ends_in_time(&source.summary);
    Record {
        title: source.title.clone(),
        tags: source.tags.clone(),
        metadata: source.metadata.clone(),
        system_prompt: source.system_prompt.clone(),
        dropped: source.dropped,
        prefix_changed_at: match summary == source.summary {
            true => source.prefix_changed_at.min(last_seq),
            false => last_seq,
        },
        summary,
        upcoming: ends_in_time(&source.upcoming),
        ..Record::new(op, (source.ttl, source.window))
    }
}
