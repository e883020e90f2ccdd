//! The fields that a caller sets on a session.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use super::input::check_size;
use super::{Change, Idempotency, Sessions, Snapshot, Want, retrying};
use crate::error::{Error, Result};
use crate::json::{Object, bounded, nullable};
use crate::model::ids::{SessionKey, UserKey};
use crate::model::op::{Op, OpId};
use crate::model::record::{Overflow, Record, Title, TitleSource, Ttl};

/// A JSON merge patch: an absent field stays, and `null` clears one or brings back its default.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionPatch {
    #[serde(default, deserialize_with = "nullable")]
    pub title: Option<Option<String>>,
    #[serde(default, deserialize_with = "tags")]
    pub tags: Option<Vec<String>>,
    #[serde(default, deserialize_with = "nullable")]
    pub metadata: Option<Option<Object>>,
    #[serde(default, deserialize_with = "nullable")]
    pub system_prompt: Option<Option<String>>,
    #[serde(default, deserialize_with = "nullable")]
    pub window: Option<Option<WindowPatch>>,
    #[serde(default, deserialize_with = "nullable")]
    pub ttl_seconds: Option<Option<Ttl>>,
    /// Whether `metadata` takes the place of the session's instead of merging into it.
    #[serde(skip)]
    pub replaces_metadata: bool,
}

fn tags<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(bounded(field)?.unwrap_or_default()))
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct WindowPatch {
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_messages: Option<Option<NonZeroU32>>,
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_tokens: Option<Option<NonZeroU32>>,
    #[serde(default, deserialize_with = "nullable")]
    overflow: Option<Option<Overflow>>,
}

impl Sessions {
    pub async fn patch(
        &self,
        key: &SessionKey,
        patch: &SessionPatch,
        if_revision: Option<OpId>,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        retrying(|| async {
            let snapshot = self.open_to_write(key, Want::Newest(0)).await?;
            if self
                .earlier_answer(key, snapshot.head, idempotency)
                .await?
                .is_some()
            {
                return Ok(());
            }
            if if_revision.is_some_and(|revision| revision != snapshot.record.revision) {
                return Err(Error::RevisionMismatch);
            }
            let change = Change {
                record: self.patched(key, &snapshot.record, patch)?,
                ..Change::default()
            };
            self.commit(key, &snapshot, change, idempotency)
                .await
                .map(drop)
        })
        .await?;
        let snapshot = self.open(key, Want::Newest(0), true).await?;
        if patch.window.is_none() || self.tend(key, snapshot.head, false).await == snapshot.head {
            return Ok(snapshot);
        }
        self.open(key, Want::Newest(0), true).await
    }

    /// The record under a new revision, or `None` if the patch changes nothing.
    fn patched(
        &self,
        key: &SessionKey,
        stored: &Record,
        patch: &SessionPatch,
    ) -> Result<Option<Record>> {
        let mut record = stored.clone();
        self.apply_settings(&key.user, &mut record, patch)?;
        if let Some(change) = &patch.metadata {
            let merged = change.as_ref().map(|change| match patch.replaces_metadata {
                true => change.clone(),
                false => record.metadata.merged(change),
            });
            self.set_metadata(&mut record, merged.unwrap_or_default())?;
        }
        let revision = Op::begin().id;
        Ok((record != *stored).then_some(Record { revision, ..record }))
    }

    /// Applies all of the patch but its metadata, which a create and a PATCH read differently.
    pub fn apply_settings(
        &self,
        user: &UserKey,
        record: &mut Record,
        patch: &SessionPatch,
    ) -> Result<()> {
        let limits = &self.config.limits;
        let (default_ttl, default_window) = self.config.session_defaults(&user.tenant);
        if let Some(title) = &patch.title {
            check_size("title", title.as_ref().map_or(0, String::len), limits)?;
            let source = TitleSource::Caller;
            record.title = title.clone().map(|text| Title { text, source });
        }
        if let Some(tags) = &patch.tags {
            check_size("tags", tags.iter().map(|tag| tag.len() + 3).sum(), limits)?;
            record.tags.clone_from(tags);
        }
        if let Some(prompt) = &patch.system_prompt {
            record.system_prompt.clone_from(prompt);
        }
        if let Some(ttl) = patch.ttl_seconds {
            record.ttl = ttl.unwrap_or(default_ttl);
        }
        match patch.window {
            None => {}
            Some(None) => record.window = default_window,
            Some(Some(change)) => {
                let window = &mut record.window;
                if let Some(count) = change.max_messages {
                    window.max_messages =
                        count.map_or(default_window.max_messages, NonZeroU32::get);
                }
                if let Some(budget) = change.max_tokens {
                    window.max_tokens = budget.map(NonZeroU32::get);
                }
                if let Some(overflow) = change.overflow {
                    window.overflow = overflow.unwrap_or(default_window.overflow);
                }
            }
        }
        Ok(())
    }

    pub fn set_metadata(&self, record: &mut Record, metadata: Object) -> Result<()> {
        check_size("metadata", metadata.as_str().len(), &self.config.limits)?;
        record.metadata = metadata;
        Ok(())
    }
}
