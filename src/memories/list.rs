//! Reading memories by the page.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Memories;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::limits::check_limit;
use crate::logs::Cursor;
use crate::model::{Batch, ENVELOPE_BYTES, Entry, Memory, Seq, Side, UserKey, message_bytes};
use crate::retry::retrying;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MemoryQuery {
    #[param(minimum = 1, maximum = 1000, default = 50)]
    pub limit: Option<u32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
    /// Only memories with this tag.
    pub tag: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemoryPage {
    /// Newest first.
    pub memories: Vec<Memory>,
    #[schema(required)]
    pub next_cursor: Option<String>,
}

impl Memories {
    pub async fn list(&self, user: &UserKey, query: &MemoryQuery) -> Result<MemoryPage> {
        let limit = check_limit(query.limit, 50, 1000)? as usize;
        let cursor = query.cursor.as_deref().map_or(Ok(Seq::MAX), str::parse);
        let before = cursor.map_err(|_| {
            Error::invalid("`cursor` is not the `nextCursor` of a list; omit it to start")
        })?;
        retrying(|| self.page(user, before, limit, query.tag.as_ref())).await
    }

    async fn page(
        &self,
        user: &UserKey,
        before: Seq,
        limit: usize,
        tag: Option<&String>,
    ) -> Result<MemoryPage> {
        let mut page = MemoryPage {
            memories: Vec::new(),
            next_cursor: None,
        };
        let Some(log) = self.log(user).await? else {
            return Ok(page);
        };
        let max_bytes = self.limits.max_answer_bytes.get();
        let mut cursor = Cursor::new(
            Side::Before(before),
            tag.map_or(limit as u32 + 1, |_| u32::MAX),
        );
        let (mut bytes, mut last_taken) = (ENVELOPE_BYTES, None);
        while let Some(batch) = cursor.next(&log).await? {
            for (seq, memory, size) in read_all(batch).await?.into_iter().rev() {
                if tag.is_some_and(|tag| !memory.tags.contains(tag)) {
                    continue;
                }
                bytes += size + 1;
                if last_taken.is_some() && (page.memories.len() == limit || bytes > max_bytes) {
                    page.next_cursor = last_taken.as_ref().map(Seq::to_string);
                    return Ok(page);
                }
                log.reserve_for(bytes, max_bytes).await?;
                page.memories.push(memory);
                last_taken = Some(seq);
            }
        }
        Ok(page)
    }

    /// The next few memories after a seq, oldest first, and the last one's seq. `None` at the end.
    pub async fn after(&self, user: &UserKey, seq: Seq) -> Result<Option<(Vec<Memory>, Seq)>> {
        let entries = retrying(|| async {
            match self.log(user).await? {
                Some(log) => Ok(log
                    .page(Side::After(seq), log.head.page(), Batch::BYTES)
                    .await?
                    .entries),
                None => Ok(Vec::new()),
            }
        });
        let read = read_all(entries.await?).await?;
        let last = read.last().map(|&(seq, ..)| seq);
        Ok(last.map(|last| {
            (
                read.into_iter().map(|(_, memory, _)| memory).collect(),
                last,
            )
        }))
    }
}

/// Each memory with its seq, and its size in an answer.
async fn read_all(entries: Vec<Entry>) -> Result<Vec<(Seq, Memory, usize)>> {
    let read = |entry: &Entry| {
        let memory = Memory::read(entry)?;
        // A vector is stored in under 6 bytes for each number, and shown in up to 16.
        let size = entry.answer_len() * if memory.vector.is_some() { 3 } else { 1 };
        Ok((entry.seq, memory, size))
    };
    compute(message_bytes(&entries), move || {
        entries.iter().map(read).collect()
    })
    .await
}
