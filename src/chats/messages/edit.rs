//! Changing and removing stored messages.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Messages, with_title};
use crate::budget;
use crate::chats::input::{NewEntry, Prepared};
use crate::cpu::compute;
use crate::error::Result;
use crate::json::{Object, nullable};
use crate::limits::Limits;
use crate::logs::{Change, Committed, Conditions, Cursor, Snapshot, Want};
use crate::model::{Entry, LogKey, Seq, Side, answer_bytes, newest_within};

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EntryPatch {
    /// Replaces the message.
    pub message: Option<Object>,
    /// Merged into the entry's; `null` clears it.
    #[serde(default, deserialize_with = "nullable")]
    pub meta: Option<Option<Object>>,
    /// Used in place of the service's own count.
    pub tokens: Option<u32>,
}

/// Which messages to remove.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    One(&'a str),
    /// This one and all that follow it.
    From(&'a str),
    Last(u32),
    All,
}

pub struct Removed {
    pub committed: Committed,
    /// The newest that fit in an answer, for [`Selection::Last`]. Empty for a repeat, whose record
    /// holds no text.
    pub entries: Vec<Entry>,
    pub has_more: bool,
}

impl Messages {
    pub async fn edit(
        &self,
        key: &LogKey,
        id: &str,
        patch: &EntryPatch,
        conditions: Conditions<'_>,
    ) -> Result<Entry> {
        let decide = |session: Arc<Snapshot>| async move {
            let stored = session.find_one(id).await?;
            let entry = patch.applied_to(&stored, &self.sessions.rules.limits)?;
            let prepared = compute(entry.message.as_str().len(), || Prepared::new(entry)).await;
            let Some(draft) = prepared.replacing(&stored) else {
                return Ok((Change::default(), stored));
            };
            let edited = draft.stamped(stored.stamp());
            budget::reserve(edited.answer_len()).await?;
            Ok((
                Change {
                    replace: vec![(stored, draft)],
                    ..Change::default()
                },
                edited,
            ))
        };
        match self
            .mutate(key, Want::NO_ENTRIES, conditions, decide)
            .await?
        {
            (_, Some(edited)) => Ok(edited),
            (_, None) => self.get(key, id, true).await,
        }
    }

    pub async fn remove(
        &self,
        key: &LogKey,
        selection: Selection<'_>,
        conditions: Conditions<'_>,
    ) -> Result<Removed> {
        let want = match selection {
            Selection::Last(count) => Want::Newest(count),
            _ => Want::NO_ENTRIES,
        };
        let decide = |session: Arc<Snapshot>| async move {
            let mut shown = Vec::new();
            let remove = match selection {
                Selection::One(id) => vec![session.find_one(id).await?],
                Selection::From(id) => {
                    let after = session.find_one(id).await?.seq - 1;
                    session.outlines(Cursor::between(after, Seq::MAX)).await?
                }
                Selection::Last(count) => {
                    shown = newest_within(session.newest(count), self.max_answer_bytes()).to_vec();
                    budget::reserve(answer_bytes(&shown)).await?;
                    let before = Side::Before(shown.first().map_or(0, |entry| entry.seq));
                    let older = session.outlines(Cursor::new(before, count - shown.len() as u32));
                    [older.await?, shown.clone()].concat()
                }
                Selection::All => Vec::new(),
            };
            let has_more = remove.len() > shown.len();
            let change = Change {
                remove,
                clear: matches!(selection, Selection::All),
                exact: !matches!(selection, Selection::One(_)),
                ..Change::default()
            };
            Ok((change, (shown, has_more)))
        };
        let (committed, entries) = self
            .logs()
            .delete_entries(key, want, conditions, |session| {
                with_title(session.clone(), decide(session))
            })
            .await?;
        let (entries, has_more) = entries.unwrap_or_default();
        Ok(Removed {
            committed,
            entries,
            has_more,
        })
    }
}

impl EntryPatch {
    fn applied_to(&self, stored: &Entry, limits: &Limits) -> Result<NewEntry> {
        let merged = |change: &Object| Object::trusted(stored.meta().into()).merged(change);
        let meta =
            (self.meta.as_ref()).map(|change| change.as_ref().map(merged).unwrap_or_default());
        limits.check_size("meta", meta.as_ref().map_or(0, |meta| meta.as_str().len()))?;
        Ok(NewEntry {
            message: (self.message.clone()).unwrap_or_else(|| Object::trusted(stored.message())),
            meta,
            tokens: self.tokens,
            ..NewEntry::default()
        })
    }
}
