//! Messages as callers send them, checked and counted on their way to a store.

use std::collections::HashSet;

use serde::Deserialize;
use utoipa::ToSchema;

use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::json::Object;
use crate::limits::{Limits, check_time};
use crate::message::{self, Facts, Kind};
use crate::model::{Draft, Entry, Fields, check_id};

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

impl NewEntry {
    fn fields<'a>(&'a self, tokens: u32, facts: &'a [u8]) -> Fields<'a> {
        Fields {
            id: self.id.as_deref(),
            tokens,
            created_at: self.created_at,
            meta: self.meta.as_ref().map(Object::as_str),
            facts,
            message: self.message.as_str(),
        }
    }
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
        let tokens = entry.tokens.unwrap_or(analysis.tokens);
        let draft = Draft::new(entry.fields(tokens, &analysis.facts));
        let facts = analysis.facts;
        Self {
            entry,
            draft,
            facts,
        }
    }

    pub fn draft_without_id(&self) -> Draft {
        Draft::new(Fields {
            id: None,
            ..self.entry.fields(self.draft.tokens, &self.facts)
        })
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

pub fn drafts(batch: &[Prepared]) -> Vec<Draft> {
    batch.iter().map(|new| new.draft.clone()).collect()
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

fn check_entries(batch: &[NewEntry], limits: &Limits) -> Result<()> {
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
        limits.check_size("meta", meta.len())?;
    }
    Ok(())
}
