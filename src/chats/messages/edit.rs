//! Changing and removing stored messages.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Messages, with_title};
use crate::chats::input::{NewEntry, Prepared};
use crate::cpu::compute;
use crate::error::Result;
use crate::json::{Object, nullable};
use crate::limits::Limits;
use crate::logs::{Change, Committed, Conditions, Snapshot, Want};
use crate::model::{Entry, LogKey, Seq};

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
    /// Empty for [`Selection::All`], and for a repeat: its record holds no text.
    pub entries: Vec<Entry>,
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
            let entries = match selection {
                Selection::One(id) => vec![session.find_one(id).await?],
                Selection::From(id) => {
                    let after = session.find_one(id).await?.seq - 1;
                    session.between(after, Seq::MAX).await?
                }
                Selection::Last(count) => session.newest(count).to_vec(),
                Selection::All => Vec::new(),
            };
            let change = Change {
                remove: entries.clone(),
                clear: matches!(selection, Selection::All),
                exact: !matches!(selection, Selection::One(_)),
                ..Change::default()
            };
            Ok((change, entries))
        };
        let (committed, entries) = self
            .logs()
            .delete_entries(key, want, conditions, |session| {
                with_title(session.clone(), decide(session))
            })
            .await?;
        let entries = entries.unwrap_or_default();
        Ok(Removed { committed, entries })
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
