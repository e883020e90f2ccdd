//! Messages as callers send them, checked and counted on their way to a store.

use std::collections::HashSet;

use serde::Deserialize;
use utoipa::ToSchema;

use super::compute;
use crate::error::{Error, Result};
use crate::json::Object;
use crate::limits::Limits;
use crate::message::{self, Facts, Kind};
use crate::model::entry::{Draft, Entry, Fields};
use crate::model::ids::check_id;

/// The last millisecond of the year 9999.
pub const LATEST_TIME: u64 = 253_402_300_799_999;

/// A message in an envelope of the caller's choosing.
#[derive(Default, Deserialize, ToSchema)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "an entry object"
)]
pub struct NewEntry {
    /// An id that is stored already replaces that entry in place.
    pub id: Option<String>,
    pub message: Object,
    pub meta: Option<Object>,
    /// Used in place of the service's own count.
    pub tokens: Option<u32>,
    pub created_at: Option<u64>,
    /// Ignored, so that an entry which was read can be sent back as it is.
    #[serde(rename = "seq")]
    pub ignored_seq: Option<u64>,
}

/// A checked entry, with its draft for the case that it is new.
pub struct Prepared {
    pub entry: NewEntry,
    pub draft: Draft,
    facts: Vec<u8>,
}

impl Prepared {
    pub fn new(entry: NewEntry) -> Self {
        let analysis = message::analyze(entry.message.as_str());
        let draft = Draft::new(Fields {
            id: entry.id.as_deref(),
            tokens: entry.tokens.unwrap_or(analysis.tokens),
            created_at: entry.created_at,
            meta: entry.meta.as_ref().map(Object::as_str),
            facts: &analysis.facts,
            message: entry.message.as_str(),
        });
        let facts = analysis.facts;
        Self {
            entry,
            draft,
            facts,
        }
    }

    pub fn is_user_message(&self) -> bool {
        Facts::read(&self.facts).kind() == Kind::User
    }

    /// What takes the place of `stored`, or `None` if it would be no different.
    pub fn replacing(&self, stored: &Entry) -> Option<Draft> {
        let message = self.entry.message.as_str();
        let same_message = stored.message_is(message);
        let stored_meta = stored.meta();
        let meta = self
            .entry
            .meta
            .as_ref()
            .map_or(&*stored_meta, Object::as_str);
        let tokens = match self.entry.tokens {
            None if same_message => stored.tokens,
            _ => self.draft.tokens,
        };
        (!same_message || meta != stored_meta || tokens != stored.tokens).then(|| {
            Draft::new(Fields {
                id: stored.given_id(),
                tokens,
                created_at: Some(stored.created_at),
                meta: Some(meta),
                facts: &self.facts,
                message,
            })
        })
    }
}

/// The batch of a write that takes `messages` or `entries`; `None` if it has neither.
pub fn batch(
    messages: Option<Vec<Object>>,
    entries: Option<Vec<NewEntry>>,
) -> Result<Option<Vec<NewEntry>>> {
    let envelop = |message| NewEntry {
        message,
        ..NewEntry::default()
    };
    match (messages, entries) {
        (Some(_), Some(_)) => Err(Error::invalid("send `messages` or `entries`, not both")),
        (Some(messages), None) => Ok(Some(messages.into_iter().map(envelop).collect())),
        (None, entries) => Ok(entries),
    }
}

/// Checks the batch of one write, and counts its tokens.
pub async fn prepare(batch: Vec<NewEntry>, limits: &Limits) -> Result<Vec<Prepared>> {
    if batch.len() > limits.max_messages_per_write {
        return Err(Error::invalid(format!(
            "a write takes at most {} `messages` or `entries`; send these {} in several",
            limits.max_messages_per_write,
            batch.len()
        )));
    }
    check_entries(&batch, limits)?;
    let bytes = batch.iter().map(|entry| entry.message.as_str().len()).sum();
    Ok(compute(bytes, || batch.into_iter().map(Prepared::new).collect()).await)
}

pub fn check_entries(batch: &[NewEntry], limits: &Limits) -> Result<()> {
    let mut ids = HashSet::new();
    for (at, entry) in batch.iter().enumerate() {
        if let Some(id) = &entry.id {
            let field = format!("entries[{at}].id");
            if id.is_empty() {
                return Err(Error::invalid(format!(
                    "`{field}` is empty; omit it, or with the AI SDK set `generateMessageId`"
                )));
            }
            check_id(&field, id, limits.max_message_id_bytes)?;
            if !ids.insert(id) {
                return Err(Error::invalid(format!("`{field}` is in the batch twice")));
            }
        }
        check_time(|| format!("entries[{at}].createdAt"), entry.created_at)?;
        let meta = entry.meta.as_ref().map_or("", Object::as_str);
        check_size("meta", meta.len(), limits)?;
    }
    Ok(())
}

pub fn check_time(field: impl FnOnce() -> String, time: Option<u64>) -> Result<()> {
    if time.is_some_and(|time| time > LATEST_TIME) {
        let cure = "is past the year 9999; send Unix milliseconds";
        return Err(Error::invalid(format!("`{}` {cure}", field())));
    }
    Ok(())
}

pub fn check_size(field: &'static str, bytes: usize, limits: &Limits) -> Result<()> {
    let limit = limits.max_metadata_bytes;
    (bytes <= limit)
        .then_some(())
        .ok_or(Error::FieldTooLarge { field, limit })
}

/// The size of a page.
pub fn check_limit(limit: Option<u32>, default: u32, most: u32) -> Result<u32> {
    let limit = Some(limit.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| Error::invalid(format!("`limit` must be from 1 to {most}")))
}
