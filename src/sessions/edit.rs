//! Changing and removing stored messages.

use serde::Deserialize;
use utoipa::ToSchema;

use super::append::check_version;
use super::input::{NewEntry, Prepared, check_size};
use super::{Change, Committed, Idempotency, Sessions, Want, compute, retrying};
use crate::error::Result;
use crate::json::{Object, nullable};
use crate::model::entry::{Entry, Seq};
use crate::model::ids::SessionKey;
use crate::model::op::OpId;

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

impl Sessions {
    pub async fn edit(
        &self,
        key: &SessionKey,
        id: &str,
        patch: &EntryPatch,
        if_version: Option<OpId>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Entry> {
        retrying(|| async {
            let snapshot = self.open_to_write(key, Want::Newest(0)).await?;
            let stored = self.find_one(key, &snapshot, id).await?;
            if self
                .earlier_answer(key, snapshot.head, idempotency)
                .await?
                .is_some()
            {
                return Ok(stored);
            }
            check_version(&snapshot.head, if_version)?;
            let entry = self.patched_entry(&stored, patch)?;
            let prepared = compute(entry.message.as_str().len(), || Prepared::new(entry)).await;
            let draft = prepared.replacing(&stored);
            let edited = draft.as_ref().map(|draft| draft.stamped(stored.stamp()));
            let change = Change {
                replace: draft
                    .map(|draft| (stored.clone(), draft))
                    .into_iter()
                    .collect(),
                exact: if_version.is_some(),
                ..Change::default()
            };
            self.commit(key, &snapshot, change, idempotency).await?;
            Ok(edited.unwrap_or(stored))
        })
        .await
    }

    fn patched_entry(&self, stored: &Entry, patch: &EntryPatch) -> Result<NewEntry> {
        let merged = |change: &Object| Object::trusted(stored.meta().into()).merged(change);
        let meta =
            (patch.meta.as_ref()).map(|change| change.as_ref().map(merged).unwrap_or_default());
        check_size(
            "meta",
            meta.as_ref().map_or(0, |meta| meta.as_str().len()),
            &self.config.limits,
        )?;
        Ok(NewEntry {
            message: (patch.message.clone()).unwrap_or_else(|| Object::trusted(stored.message())),
            meta,
            tokens: patch.tokens,
            ..NewEntry::default()
        })
    }

    pub async fn remove(
        &self,
        key: &SessionKey,
        selection: Selection<'_>,
        if_version: Option<OpId>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Removed> {
        let newest = if let Selection::Last(count) = selection {
            count
        } else {
            0
        };
        retrying(|| async {
            let snapshot = self.open_to_write(key, Want::Newest(newest)).await?;
            if let Some(committed) = self.earlier_answer(key, snapshot.head, idempotency).await? {
                let entries = Vec::new();
                return Ok(Removed { committed, entries });
            }
            check_version(&snapshot.head, if_version)?;
            let entries = match selection {
                Selection::One(id) => vec![self.find_one(key, &snapshot, id).await?],
                Selection::From(id) => {
                    let after = self.find_one(key, &snapshot, id).await?.seq - 1;
                    self.entries_between(key, &snapshot, after, Seq::MAX)
                        .await?
                }
                Selection::Last(count) => snapshot.newest(count).to_vec(),
                Selection::All => Vec::new(),
            };
            let change = Change {
                remove: entries.clone(),
                clear: matches!(selection, Selection::All),
                exact: if_version.is_some() || !matches!(selection, Selection::One(_)),
                ..Change::default()
            };
            let committed = self.commit(key, &snapshot, change, idempotency).await?;
            Ok(Removed { committed, entries })
        })
        .await
    }
}
