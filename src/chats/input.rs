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
    /// Ignored, as `seq` is.
    #[serde(rename = "outline")]
    pub ignored_outline: Option<Object>,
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

    pub fn kind(&self) -> Kind {
        Facts::read(&self.facts).kind()
    }

    pub fn is_user_message(&self) -> bool {
        self.kind() == Kind::User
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::{config, new_entry, parsed, refusal, stored};

    fn saying(text: &str) -> NewEntry {
        new_entry(Some("a"), "user", text)
    }

    /// What takes the place of "hello", which has a date, a `meta` and a count of its caller's.
    fn replaced_by(new: NewEntry) -> Option<Entry> {
        let meta = Some(parsed(json!({"liked": true})));
        let old = NewEntry {
            tokens: Some(500),
            created_at: Some(42),
            meta,
            ..saying("hello")
        };
        let old = stored(&Prepared::new(old).draft, 1);
        Some(stored(&Prepared::new(new).replacing(&old)?, 1))
    }

    #[test]
    fn the_same_message_without_tokens_keeps_the_callers_count() {
        assert!(replaced_by(saying("hello")).is_none());
        let meta = Some(Object::default());
        let entry = replaced_by(NewEntry {
            meta,
            ..saying("hello")
        })
        .unwrap();
        assert_eq!((entry.tokens, &*entry.meta()), (500, "{}"));
    }

    #[test]
    fn a_new_count_alone_replaces_the_entry() {
        let entry = replaced_by(NewEntry {
            tokens: Some(9),
            ..saying("hello")
        });
        assert_eq!(entry.unwrap().tokens, 9);
    }

    #[test]
    fn a_new_message_is_counted_again_and_keeps_the_id_date_and_meta() {
        let entry = replaced_by(NewEntry {
            created_at: Some(43),
            ..saying("bye")
        })
        .unwrap();
        assert_eq!(entry.tokens, Prepared::new(saying("bye")).draft.tokens);
        assert_eq!(
            (&*entry.id(), entry.created_at, &*entry.meta()),
            ("a", 42, r#"{"liked":true}"#)
        );
    }

    #[test]
    fn a_write_takes_messages_or_entries_but_not_both() {
        assert!(batch(None, None).unwrap().is_none());
        assert_eq!(
            batch(Some(vec![Object::default()]), None)
                .unwrap()
                .unwrap()
                .len(),
            1
        );
        assert!(refusal(batch(Some(Vec::new()), Some(Vec::new()))).contains("not both"));
    }

    #[tokio::test]
    async fn a_bad_batch_is_refused_with_its_cause() {
        let limits = config("limits.max_messages_per_write = 2").limits;
        let late = NewEntry {
            created_at: Some(u64::MAX),
            ..saying("x")
        };
        for (batch, cause) in [
            (
                vec![saying("x"), saying("y")],
                "`entries[1].id` is in the batch twice",
            ),
            (
                vec![new_entry(Some(""), "user", "x")],
                "`entries[0].id` is empty",
            ),
            (vec![late], "`entries[0].createdAt` is past"),
            (vec![saying("x"), saying("y"), saying("z")], "at most 2"),
        ] {
            let refusal = refusal(prepare(batch, &limits).await);
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
