//! A session's transcript: reading it here, and writing it in `append`, `replace` and `edit`.

mod append;
mod edit;
mod replace;

use std::sync::Arc;

pub use self::append::{Append, Appended};
pub use self::edit::{EntryPatch, Selection};
use super::{Sessions, title};
use crate::budget;
use crate::error::Result;
use crate::logs::{Change, Committed, Conditions, Logs, Page, Snapshot, Want};
use crate::model::{Entry, LogKey, Seq, Side, answer_bytes, newest_within};
use crate::retry::retrying;

pub struct Messages {
    pub sessions: Sessions,
}

/// The change that was `decided` for the session, and what follows from it for the title.
async fn with_title<T>(
    session: Arc<Snapshot>,
    decided: impl Future<Output = Result<(Change, T)>>,
) -> Result<(Change, T)> {
    let (mut change, found) = decided.await?;
    Box::pin(title::follow(&session, &mut change)).await?;
    Ok((change, found))
}

impl Messages {
    fn logs(&self) -> &Logs {
        &self.sessions.logs
    }

    /// [`Logs::mutate`], with the title kept in step with the messages.
    async fn mutate<T, F: Future<Output = Result<(Change, T)>>>(
        &self,
        key: &LogKey,
        want: Want,
        conditions: Conditions<'_>,
        decide: impl Fn(Arc<Snapshot>) -> F,
    ) -> Result<(Committed, Option<T>)> {
        self.logs()
            .mutate(key, want, conditions, |session| {
                with_title(session.clone(), decide(session))
            })
            .await
    }

    fn max_answer_bytes(&self) -> usize {
        self.sessions.rules.limits.max_answer_bytes.get()
    }

    /// A page of the transcript: the newest, unless `side` says otherwise.
    pub async fn page(
        &self,
        key: &LogKey,
        side: Option<Side>,
        limit: u32,
        touch: bool,
    ) -> Result<Page> {
        let Some(side) = side else {
            let session = self.logs().open(key, Want::Newest(limit), touch).await?;
            let entries = newest_within(session.newest(limit), self.max_answer_bytes());
            budget::reserve(answer_bytes(entries)).await?;
            return Ok(Page {
                entries: entries.to_vec(),
                has_more: session.head.count as usize > entries.len(),
            });
        };
        retrying(|| async {
            let session = self.logs().open(key, Want::NO_ENTRIES, touch).await?;
            session.page(side, limit, self.max_answer_bytes()).await
        })
        .await
    }

    pub async fn get(&self, key: &LogKey, id: &str, touch: bool) -> Result<Entry> {
        retrying(|| async {
            self.logs()
                .open(key, Want::NO_ENTRIES, touch)
                .await?
                .find_one(id)
                .await
        })
        .await
    }

    /// The entries that a write has just added, of which the last has the seq `last`.
    async fn read_back(&self, key: &LogKey, count: u32, last: Seq) -> Result<Vec<Entry>> {
        retrying(|| async {
            let session = self.logs().open(key, Want::Newest(count), true).await?;
            session.between(last - count, last).await
        })
        .await
    }
}
