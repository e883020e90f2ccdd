//! Export: each session is read whole and consistent, then written out a little at a time.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::document::{CLOSING, write_memory, write_opening};
use super::{LARGE_BYTES, Transfer};
use crate::error::{Error, Result};
use crate::logs::Want;
use crate::model::{LogKey, Position, Seq, Side, UserKey};
use crate::retry::retrying;

const CHUNK_BYTES: usize = 128 * 1024;
const MEMORY_PAGE: u32 = 100;

impl Transfer {
    /// One session's document, on one line.
    pub async fn export_session(
        &self,
        key: &LogKey,
    ) -> Result<impl Iterator<Item = Bytes> + use<>> {
        let (snapshot, entries, turn) = retrying(|| async {
            let open = || self.logs.open(key, Want::NO_ENTRIES, false);
            let (mut snapshot, mut turn) = (open().await?, None);
            if snapshot.head.bytes > LARGE_BYTES as u64 {
                turn = self.large_out.clone().acquire_owned().await.ok();
                snapshot = open().await?;
            }
            let entries = snapshot.between(0, Seq::MAX).await?;
            Ok((snapshot, entries, turn))
        })
        .await?;

        let mut opening = Vec::new();
        write_opening(&mut opening, key, &snapshot);
        let (mut entries, mut next) = (entries.into_iter().enumerate(), Some(opening));
        Ok(std::iter::from_fn(move || {
            let _held_to_the_end = &turn;
            let mut out = next.take()?;
            for (at, entry) in &mut entries {
                out.extend((at > 0).then_some(b','));
                entry.write_json(&mut out);
                if out.len() >= CHUNK_BYTES {
                    next = Some(Vec::new());
                    return Some(out.into());
                }
            }
            out.extend(CLOSING);
            Some(out.into())
        }))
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
                Ok::<_, Error>(stream::iter(chunks.into_iter().flatten().map(Ok)))
            }
        };
        Ok(stream::iter(positions)
            .then(document)
            .try_flatten()
            .chain(memories))
    }

    fn memories(self: Arc<Self>, user: UserKey) -> impl Stream<Item = Result<Bytes>> {
        stream::try_unfold(0, move |after| {
            let (memories, user) = (self.memories.clone(), user.clone());
            async move {
                let page = memories.range(&user, Side::After(after), MEMORY_PAGE);
                let (page, mut out) = (page.await?, Vec::new());
                for (_, memory) in &page {
                    write_memory(&mut out, memory);
                }
                Ok(page.last().map(|&(seq, _)| (out.into(), seq)))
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
