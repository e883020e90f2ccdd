//! Reading memories by the page.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Memories;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::limits::check_limit;
use crate::model::{Entry, Memory, Seq, Side, UserKey, message_bytes};
use crate::retry::retrying;

/// Memories read at a time in search of a tag.
const FILTER_PAGE: u32 = 500;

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
        let mut before = cursor.map_err(|_| {
            Error::invalid("`cursor` is not the `nextCursor` of a list; omit it to start")
        })?;
        let size = (query.tag.as_ref()).map_or(limit as u32 + 1, |_| FILTER_PAGE);
        let mut found = Vec::new();
        while found.len() <= limit {
            let page = self.range(user, Side::Before(before), size).await?;
            let is_last = page.len() < size as usize;
            before = page.first().map_or(0, |&(seq, _)| seq);
            let is_tagged = |(_, memory): &(Seq, Memory)| {
                (query.tag.as_ref()).is_none_or(|tag| memory.tags.contains(tag))
            };
            found.extend(page.into_iter().rev().filter(is_tagged));
            if is_last {
                break;
            }
        }
        let next_cursor = (found.len() > limit).then(|| found[limit - 1].0.to_string());
        let memories = found.into_iter().take(limit).map(|(_, memory)| memory);
        Ok(MemoryPage {
            memories: memories.collect(),
            next_cursor,
        })
    }

    /// Up to `limit` memories next to a seq, oldest first, each with its own.
    pub async fn range(
        &self,
        user: &UserKey,
        side: Side,
        limit: u32,
    ) -> Result<Vec<(Seq, Memory)>> {
        let entries = retrying(|| async {
            match self.log(user).await? {
                Some(log) => log.range(side, limit).await,
                None => Ok(Vec::new()),
            }
        });
        let entries = entries.await?;
        let bytes = message_bytes(&entries);
        let read = |entry: &Entry| Ok((entry.seq, Memory::read(entry)?));
        compute(bytes, move || entries.iter().map(read).collect()).await
    }
}
