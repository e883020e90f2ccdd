//! The fields that a caller sets on a session.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::Deserialize;
use utoipa::ToSchema;

use crate::error::Result;
use crate::json::{Object, bounded, nullable};
use crate::limits::Limits;
use crate::model::defaults::Defaults;
use crate::model::{Op, Overflow, Record, Title, TitleSource, Ttl, UserKey};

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

impl WindowPatch {
    pub fn sets_max_messages(self) -> bool {
        self.max_messages.flatten().is_some()
    }
}

/// Turns what a caller sets into a record, within the limits and over the tenant's defaults.
#[derive(Clone)]
pub struct SessionRules {
    pub limits: Limits,
    pub defaults: Arc<Defaults>,
}

impl SessionRules {
    /// A new session's record. In its metadata, unlike in a patch, a null is a value like any other.
    pub fn new_record(&self, user: &UserKey, op: Op, mut settings: SessionPatch) -> Result<Record> {
        let mut record = Record::new(op, self.defaults.of(&user.tenant));
        settings.replaces_metadata = true;
        self.apply(user, &mut record, &settings).map(|()| record)
    }

    /// The record under a new revision, or `None` if the patch changes nothing.
    pub fn patched(
        &self,
        user: &UserKey,
        stored: &Record,
        patch: &SessionPatch,
    ) -> Result<Option<Record>> {
        let mut record = stored.clone();
        self.apply(user, &mut record, patch)?;
        let revision = Op::begin().id;
        Ok((record != *stored).then_some(Record { revision, ..record }))
    }

    fn apply(&self, user: &UserKey, record: &mut Record, patch: &SessionPatch) -> Result<()> {
        let limits = &self.limits;
        let (default_ttl, default_window) = self.defaults.of(&user.tenant);
        if let Some(title) = &patch.title {
            limits.check_size("title", title.as_ref().map_or(0, String::len))?;
            let source = TitleSource::Caller;
            record.title = title.clone().map(|text| Title::new(text, source));
        }
        if let Some(tags) = &patch.tags {
            limits.check_tags(tags)?;
            record.tags.clone_from(tags);
        }
        if let Some(change) = &patch.metadata {
            let merged = change.as_ref().map(|change| match patch.replaces_metadata {
                true => change.clone(),
                false => record.metadata.merged(change),
            });
            record.metadata = merged.unwrap_or_default();
            limits.check_size("metadata", record.metadata.as_str().len())?;
        }
        if let Some(prompt) = &patch.system_prompt {
            // One that was stored under a higher limit may be sent back as it is.
            if *prompt != record.system_prompt {
                limits.check_system_prompt(prompt.as_ref().map_or(0, String::len))?;
            }
            record.system_prompt.clone_from(prompt);
        }
        if let Some(ttl) = patch.ttl_seconds {
            record.ttl = ttl.unwrap_or(default_ttl);
        }
        if matches!(record.ttl, Ttl::Seconds(ttl) if self.defaults.outlasts_idle(user, ttl)) {
            record.ttl = Ttl::Never;
        }
        match patch.window {
            None => {}
            Some(None) => record.window = default_window,
            Some(Some(change)) => {
                let window = &mut record.window;
                if let Some(count) = change.max_messages {
                    window.max_messages =
                        count.map(NonZeroU32::get).or(default_window.max_messages);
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
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::{OP, config, parsed, refusal, user};

    fn rules() -> SessionRules {
        let config = config("limits.max_metadata_bytes = 20");
        let defaults = Arc::new(Defaults {
            shared: config.session,
            tenants: config.tenants,
            idle_seconds: None,
        });
        SessionRules {
            limits: config.limits,
            defaults,
        }
    }

    fn created(settings: Value) -> Record {
        rules()
            .new_record(&user("ann"), OP, parsed(settings))
            .unwrap()
    }

    fn patched(stored: &Record, patch: Value) -> Result<Option<Record>> {
        rules().patched(&user("ann"), stored, &parsed(patch))
    }

    #[test]
    fn only_a_patch_that_changes_something_makes_a_revision() {
        let stored = created(json!({"title": "Trip", "tags": ["a"]}));
        assert_eq!(patched(&stored, json!({"title": "Trip"})).unwrap(), None);
        let after = patched(&stored, json!({"title": "Tour"})).unwrap().unwrap();
        assert_ne!(after.revision, stored.revision);
        assert_eq!(
            (&*after.title.unwrap().text, after.tags),
            ("Tour", stored.tags)
        );
    }

    #[test]
    fn null_clears_a_field_or_brings_back_its_default() {
        let stored = created(json!({
            "title": "Trip", "tags": ["a"], "metadata": {"a": 1}, "systemPrompt": "be brief",
            "ttlSeconds": 5, "window": {"maxMessages": 3},
        }));
        let nulls = json!({
            "title": null, "tags": null, "metadata": null, "systemPrompt": null,
            "ttlSeconds": null, "window": null,
        });
        let after = patched(&stored, nulls).unwrap().unwrap();
        assert_eq!(
            Record {
                revision: OP.id,
                ..after
            },
            created(json!({}))
        );
    }

    #[test]
    fn a_window_is_patched_field_by_field() {
        let stored = created(json!({"window": {"maxMessages": 3, "maxTokens": 99}}));
        let patch = json!({"window": {"maxMessages": null, "overflow": "drop"}});
        let expected = created(json!({"window": {"maxTokens": 99, "overflow": "drop"}}));
        assert_eq!(
            patched(&stored, patch).unwrap().unwrap().window,
            expected.window
        );
    }

    #[test]
    fn a_null_in_metadata_is_a_value_in_a_create_and_a_removal_in_a_patch() {
        let stored = created(json!({"metadata": {"a": null, "b": 1}}));
        assert_eq!(stored.metadata.as_str(), r#"{"a":null,"b":1}"#);
        let after = patched(&stored, json!({"metadata": {"a": null, "c": 2}}));
        assert_eq!(
            after.unwrap().unwrap().metadata.as_str(),
            r#"{"b":1,"c":2}"#
        );
    }

    #[test]
    fn a_field_that_would_grow_too_large_is_refused_by_name() {
        let (stored, long) = (created(json!({"metadata": {"a": "12345"}})), "x".repeat(21));
        for (field, value) in [
            ("title", json!(long)),
            ("tags", json!([long])),
            ("metadata", json!({"b": "12345"})),
        ] {
            assert!(
                refusal(patched(&stored, json!({field: value}))).starts_with(&format!("`{field}`"))
            );
        }
    }
}
