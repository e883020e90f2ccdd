//! Export: each session is written out as it is read, in the state that it had at the start.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::Transfer;
use super::document::{CLOSING, write_memory, write_opening};
use crate::budget::{self, Allowance};
use crate::error::{Error, Result};
use crate::logs::{Cursor, Logs, Snapshot, Want};
use crate::model::{Batch, EditMark, LogKey, Position, Seq, UserKey, answer_bytes};
use crate::retry::retrying;

/// A session's document on its way out.
struct Document {
    logs: Arc<Logs>,
    snapshot: Arc<Snapshot>,
    cursor: Cursor,
    /// The last seq that was written, and the last that the document will have.
    written: Seq,
    last_seq: Seq,
}

impl Document {
    /// Also answers with its first piece. Nothing has been sent until then, so a change to the
    /// session only starts it again.
    async fn open(logs: &Arc<Logs>, key: &LogKey) -> Result<(Bytes, Self)> {
        retrying(|| async {
            let snapshot = logs.open(key, Want::NO_ENTRIES, false).await?;
            let (mut out, last_seq) = (Vec::new(), snapshot.head.last_seq);
            budget::reserve(snapshot.answer_len()).await?;
            write_opening(&mut out, key, &snapshot);
            let cursor = Cursor::between(0, last_seq);
            let mut document = Self {
                logs: logs.clone(),
                snapshot,
                cursor,
                written: 0,
                last_seq,
            };
            Ok((document.write_piece(out).await?, document))
        })
        .await
    }

    async fn write_piece(&mut self, mut out: Vec<u8>) -> Result<Bytes> {
        let mut entries = Vec::new();
        while entries.is_empty()
            && let Some(batch) = self.cursor.next(&self.snapshot).await?
        {
            entries = batch;
        }
        let bytes = answer_bytes(&entries);
        // Envelopes take a full batch a little past the size that needs no share.
        if bytes > 2 * Batch::BYTES {
            budget::reserve(bytes).await?;
        }
        out.reserve_exact(bytes + CLOSING.len());
        for entry in entries {
            out.extend((self.written > 0).then_some(b','));
            entry.write_json(&mut out);
            self.written = entry.seq;
        }
        if self.cursor.is_done() {
            out.extend(CLOSING);
        }
        Ok(budget::attach(out))
    }

    /// The document outlasts any change that leaves its unwritten entries as they were.
    async fn next_piece(mut self) -> Result<Option<(Bytes, Self)>> {
        while !self.cursor.is_done() {
            match self.write_piece(Vec::new()).await {
                Err(Error::Stale) => {}
                piece => return Ok(Some((piece?, self))),
            }
            let then = &self.snapshot;
            let now = self.logs.find(&then.key).await?.ok_or(Error::Stale)?;
            let edited = EditMark::of(&then.record).edited(&now.record);
            let is_spoilt = edited
                .is_some_and(|seqs| *seqs.end() > self.written && *seqs.start() <= self.last_seq);
            // A failover can lose appends without a new epoch.
            let went_back =
                now.head.epoch == then.head.epoch && now.source.is_hot() && then.source.is_hot();
            if is_spoilt || went_back || now.head.last_seq < self.last_seq {
                return Err(Error::Stale);
            }
            self.snapshot = now;
        }
        Ok(None)
    }
}

impl Transfer {
    /// One session's document, on one line. It breaks off if what is left of it is edited.
    pub async fn export_session(
        &self,
        key: &LogKey,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let (first, document) = Document::open(&self.logs, key).await?;
        let rest = stream::try_unfold(document, Document::next_piece);
        Ok(stream::iter([Ok(first)]).chain(metered(rest)))
    }

    /// All of a user's sessions as JSON Lines, last active first, and then the memories.
    pub async fn export_user(
        self: Arc<Self>,
        user: UserKey,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        user.require_named()?;
        let positions = self.positions(&user).await?;
        let memories = self.clone().memories(user.clone());
        let document = move |position: Position| {
            let (transfer, key) = (self.clone(), user.session(&position.id));
            async move {
                let chunks = match transfer.export_session(&key).await {
                    Err(Error::SessionNotFound) => None,
                    found => Some(found?),
                };
                Ok::<_, Error>(stream::iter(chunks).flatten())
            }
        };
        Ok(metered(
            stream::iter(positions)
                .then(document)
                .try_flatten()
                .chain(memories),
        ))
    }

    fn memories(self: Arc<Self>, user: UserKey) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold(0, move |after| {
            let (memories, user) = (self.memories.clone(), user.clone());
            async move {
                let Some((page, last)) = memories.after(&user, after).await? else {
                    return Ok(None);
                };
                let mut out = Vec::new();
                page.iter()
                    .for_each(|memory| write_memory(&mut out, memory));
                Ok(Some((budget::attach(out), last)))
            }
        })
    }

    /// A write moves a session to the top of the list, past a reader who is halfway down. So it
    /// is read again until it shows
    /// nothing new, or nothing but the newly created.
    async fn positions(&self, user: &UserKey) -> Result<Vec<Position>> {
        const MOST_PASSES: usize = 4;
        let mut found = HashMap::new();
        for pass in 0..MOST_PASSES {
            let before = found.len();
            let mut sessions = self.logs.list_all(user);
            while let Some(next) = sessions.next().await? {
                found.insert(next.listed.position.id, next.listed.head.active_at);
            }
            // An export is whole, or fails.
            sessions.failure.map_or(Ok(()), Err)?;
            if pass > 0 && found.len() == before {
                break;
            }
        }
        let position = |(id, active_at)| Position { active_at, id };
        let mut positions: Vec<_> = found.into_iter().map(position).collect();
        positions.sort_unstable_by(|earlier, later| later.cmp(earlier));
        Ok(positions)
    }
}

/// Keeps a body's reads within the allowance of its request, whose handler returns before them.
fn metered<S: Stream>(body: S) -> impl Stream<Item = S::Item> {
    let allowance = Allowance::current();
    stream::unfold(Box::pin(body), move |mut body| {
        budget::within(allowance.clone(), async {
            Some((body.next().await?, body))
        })
    })
}
