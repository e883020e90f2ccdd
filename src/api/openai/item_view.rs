//! A stored message as the Conversations API lists it: with an id, a type and a status, and with
//! its content as an array of parts. Whatever else it holds is kept as written.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::item_ids::item_id;
use crate::json::{self, Object};
use crate::model::Entry;

/// The types that must have a `status` when listed, and may have one when replayed.
const WITH_STATUS: [&str; 3] = ["message", "function_call", "function_call_output"];

#[derive(Default, Serialize)]
struct Fields<'a>(IndexMap<Cow<'a, str>, Cow<'a, RawValue>>);

impl<'a> Fields<'a> {
    fn of(object: &'a str) -> Option<Self> {
        let members = json::members(object)?.into_iter();
        Some(Self(
            members
                .map(|(name, value)| (name, Cow::Borrowed(value)))
                .collect(),
        ))
    }

    /// An absent field counts as `null`.
    fn json(&self, name: &str) -> &str {
        self.0.get(name).map_or("null", |value| value.get())
    }

    fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.json(name)).ok()
    }

    fn set(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(name.into(), Cow::Owned(json::to_raw(value)));
    }

    fn set_default(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) {
        if self.json(name) == "null" {
            self.set(name, value);
        }
    }
}

/// The item's id, and the item.
pub fn item(entry: &Entry) -> (String, Object) {
    let message = entry.message();
    let mut fields = Fields::of(&message).unwrap_or_default();
    let role = fields.text("role");
    if role.is_some() {
        fields.set_default("type", "message");
    }
    let kind = fields.text("type").unwrap_or_default();
    let id = item_id(entry, &kind);
    fields.set("id", &id);
    if WITH_STATUS.contains(&kind.as_str()) {
        fields.set_default("status", "completed");
    }
    if kind == "message" {
        let parts = parts(fields.json("content"), role.as_deref() == Some("assistant"));
        fields.set("content", &parts);
    }
    (id, Object::of(&fields))
}

fn parts(content: &str, from_model: bool) -> Vec<Box<RawValue>> {
    let whole: &RawValue = serde_json::from_str(content).unwrap_or(RawValue::NULL);
    let listed: Option<Vec<&RawValue>> = serde_json::from_str(content).unwrap_or(Some(vec![whole]));
    let as_part = |part: &RawValue| text_part(part, from_model).unwrap_or_else(|| part.to_owned());
    listed.into_iter().flatten().map(as_part).collect()
}

/// `None` unless `part` is a string or a part of text.
fn text_part(part: &RawValue, from_model: bool) -> Option<Box<RawValue>> {
    let mut fields = match part.get().starts_with('"') {
        true => Fields(IndexMap::from([("text".into(), Cow::Borrowed(part))])),
        false => Fields::of(part.get()).filter(|fields| {
            matches!(
                fields.text("type").as_deref(),
                Some("text" | "input_text" | "output_text")
            )
        })?,
    };
    if from_model {
        fields.set("type", "output_text");
        fields.set_default("annotations", &json!([]));
    } else {
        fields.set("type", "input_text");
    }
    Some(json::to_raw(&fields))
}
