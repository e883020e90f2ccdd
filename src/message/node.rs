//! Looks into JSON without copying it, so that each value is still a slice of its message.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, Members};

/// An object, and the JSON that it was read from.
pub struct Node<'a> {
    pub json: &'a str,
    pub members: Members<'a>,
}

impl<'a> Node<'a> {
    pub fn read(json: &'a str) -> Option<Self> {
        let members = json.starts_with('{').then(|| json::members(json))??;
        Some(Self { json, members })
    }

    /// The first of `keys` that is there and not null.
    pub fn get(&self, keys: &[&str]) -> Option<&'a str> {
        let values = keys.iter().filter_map(|key| self.members.get(*key));
        values.map(|value| value.get()).find(|json| *json != "null")
    }

    pub fn string(&self, keys: &[&str]) -> Option<Cow<'a, str>> {
        string(self.get(keys)?)
    }

    pub fn child(&self, keys: &[&str]) -> Option<Node<'a>> {
        Node::read(self.get(keys)?)
    }

    /// The first of `keys` that is there and not null, with its value.
    pub fn member(&self, keys: &[&'static str]) -> Option<(&'static str, &'a str)> {
        keys.iter().find_map(|&key| Some((key, self.get(&[key])?)))
    }

    /// The objects in the list at the first of `keys`.
    pub fn children(&self, keys: &[&str]) -> impl Iterator<Item = Node<'a>> + use<'a> {
        let list = self.get(keys).and_then(elements);
        list.into_iter().flatten().filter_map(Node::read)
    }

    pub fn is(&self, key: &str, text: &str) -> bool {
        self.string(&[key]).is_some_and(|value| value == text)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(&[key]) == Some("true")
    }
}

pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    match memchr::memchr2(b'"', b'\\', inside.as_bytes()) {
        None => Some(inside.into()),
        Some(_) => serde_json::from_str(json).ok().map(Cow::Owned),
    }
}

/// `None` too for an array so long that a part for each element would take many times its size.
/// It is then read as one piece of data.
pub fn elements(json: &str) -> Option<Vec<&str>> {
    let mut array = json
        .starts_with('[')
        .then(|| serde_json::Deserializer::from_str(json))?;
    let values: Vec<&RawValue> = json::bounded(&mut array).ok()??;
    Some(values.into_iter().map(RawValue::get).collect())
}

/// Writes an object. A key that comes again keeps its first place and takes its last value.
pub fn object<'k>(members: impl Iterator<Item = (&'k str, String)>) -> String {
    let members: IndexMap<_, _> = members.collect();
    let written = (members.iter()).map(|(key, value)| format!("{}:{value}", json::to_raw(key)));
    format!("{{{}}}", written.collect::<Vec<_>>().join(","))
}

/// A value as a model reads it: a string's text, and other JSON without the `\u` escapes that
/// Python sends for every letter outside ASCII.
pub fn as_read(json: &str) -> Cow<'_, str> {
    // A `Value` can take forty times the size of its JSON.
    const MOST_BYTES: usize = 1 << 20;
    let has_escapes = || json.len() <= MOST_BYTES && json.contains(r"\u");
    let unescaped = || Some(serde_json::from_str::<Value>(json).ok()?.to_string().into());
    (string(json).or_else(|| has_escapes().then(unescaped)?)).unwrap_or(json.into())
}
