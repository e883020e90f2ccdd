//! JSON that is kept as the caller wrote it: keys, key order and number spelling.

use std::borrow::Cow;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::de::SeqAccess;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// An object's members in their order, with each value untouched.
pub type Members<'a> = IndexMap<Cow<'a, str>, &'a RawValue>;

/// Makes a document safe to parse and to hand on: refuses nesting past `max_depth`, and turns
/// each lone surrogate escape into U+FFFD. `RawValue` by itself lets both through.
pub fn sanitize(document: Bytes, max_depth: usize) -> Result<Bytes> {
    let mut lone_surrogates = Vec::new();
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = document.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(&document, at, |escape| lone_surrogates.push(escape)),
            b'[' | b'{' if depth == max_depth => {
                return Err(Error::TooDeep { limit: max_depth });
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    if lone_surrogates.is_empty() {
        return Ok(document);
    }
    let mut repaired = Vec::from(document);
    for escape in lone_surrogates {
        repaired[escape..escape + 6].copy_from_slice(br"\ufffd");
    }
    Ok(repaired.into())
}

/// Parses a sanitized object. The error names the field at fault.
pub fn parse<'a, T: Deserialize<'a>>(document: &'a [u8]) -> Result<T> {
    // Serde would also read an array as a struct, field by field.
    if !matches!(document.trim_ascii_start(), [b'{', ..]) {
        serde_json::from_slice::<serde::de::IgnoredAny>(document)
            .map_err(|error| Error::MalformedJson(error.to_string()))?;
        return Err(Error::invalid("the body must be a JSON object"));
    }
    let error = match serde_json::from_slice(document) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    if !error.is_data() {
        // Python writes these words for numbers that JSON has no form for.
        let line = (document.split(|&byte| byte == b'\n')).nth(error.line().saturating_sub(1));
        let hint = match line.and_then(|line| line.get(error.column().saturating_sub(1)..)) {
            Some(rest) if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
                "; a number there is not finite"
            }
            _ => "",
        };
        return Err(Error::MalformedJson(format!("{error}{hint}")));
    }
    // Tracking the path slows parsing, so it is left to a second pass over a refused document.
    let mut again = serde_json::Deserializer::from_slice(document);
    Err(match serde_path_to_error::deserialize::<_, T>(&mut again) {
        Err(located) if located.path().iter().next().is_some() => {
            Error::invalid(format!("`{}`: {error}", located.path()))
        }
        _ => Error::invalid(format!("the body: {error}")),
    })
}

/// Removes the white space between the tokens of valid JSON.
pub fn compact(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let mut kept = String::new();
    let (mut at, mut copied) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        if byte == b'"' {
            at = string_end(bytes, at, |_| ());
        } else if byte.is_ascii_whitespace() {
            kept.push_str(&json[copied..at - 1]);
            copied = at;
        }
    }
    if copied == 0 {
        return Cow::Borrowed(json);
    }
    kept.push_str(&json[copied..]);
    Cow::Owned(kept)
}

/// The position after the quote that closes the string whose text starts at `at`.
fn string_end(bytes: &[u8], mut at: usize, mut lone_surrogate: impl FnMut(usize)) -> usize {
    while let Some(found) = bytes
        .get(at..)
        .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        at += found;
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += match code_unit(bytes, at) {
            Some(0xD800..=0xDBFF) if matches!(code_unit(bytes, at + 6), Some(0xDC00..=0xDFFF)) => {
                12
            }
            Some(0xD800..=0xDFFF) => {
                lone_surrogate(at);
                6
            }
            _ => 2,
        };
    }
    bytes.len()
}

fn code_unit(bytes: &[u8], at: usize) -> Option<u16> {
    let digits = bytes.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// The members of `json`, or `None` if it is not an object.
pub fn members(json: &str) -> Option<Members<'_>> {
    serde_json::from_str(json).ok()
}

/// Appends `value` as JSON.
pub fn write(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("our types serialize, and a Vec takes every write");
}

/// Appends an array whose items write themselves.
pub fn write_array<T>(out: &mut Vec<u8>, items: &[T], write_item: impl Fn(&T, &mut Vec<u8>)) {
    out.push(b'[');
    for (at, item) in items.iter().enumerate() {
        if at > 0 {
            out.push(b',');
        }
        write_item(item, out);
    }
    out.push(b']');
}

/// `value` as JSON that can be embedded in another document.
pub fn to_raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our types serialize")
}

/// Tells a field that is `null` (`Some(None)`) from one that is absent, with `#[serde(default)]`.
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// An array that refuses to grow without bound while it is parsed: a body of five million `{}`
/// would otherwise take many times its size before any limit was checked.
pub fn bounded<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Vec<T>>, D::Error> {
    const MOST_ITEMS: usize = 100_000;
    struct Items<T>(Vec<T>);
    impl<'de, T: Deserialize<'de>> serde::de::Visitor<'de> for Items<T> {
        type Value = Option<Vec<T>>;

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("an array")
        }

        fn visit_none<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_some<D: Deserializer<'de>>(self, array: D) -> Result<Self::Value, D::Error> {
            array.deserialize_seq(self)
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self::Value, A::Error> {
            while let Some(item) = array.next_element()? {
                if self.0.len() == MOST_ITEMS {
                    return Err(serde::de::Error::custom("too many items; send fewer"));
                }
                self.0.push(item);
            }
            Ok(Some(self.0))
        }
    }
    field.deserialize_option(Items(Vec::new()))
}

/// Any JSON object of the caller's, compacted and otherwise verbatim.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(value_type = std::collections::HashMap<String, serde_json::Value>, as = JsonObject)]
pub struct Object(Box<RawValue>);

impl Object {
    /// Takes JSON that is known to be a compact object, such as a stored one.
    pub fn trusted(json: String) -> Self {
        Self(RawValue::from_string(json).expect("it was valid when it was accepted"))
    }

    /// `value`, which must serialize as an object.
    pub fn of(value: &impl Serialize) -> Self {
        Self(to_raw(value))
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Applies a JSON merge patch (RFC 7396). What it leaves alone keeps its spelling and place.
    pub fn merged(&self, patch: &Object) -> Object {
        Object(merge(Some(&self.0), &patch.0))
    }
}

fn merge(target: Option<&RawValue>, patch: &RawValue) -> Box<RawValue> {
    let Some(changes) = members(patch.get()) else {
        return patch.to_owned();
    };
    let current = target.and_then(|target| members(target.get()));
    let mut merged: IndexMap<Cow<str>, Option<Cow<RawValue>>> = (current.into_iter().flatten())
        .map(|(key, value)| (key, Some(Cow::Borrowed(value))))
        .collect();
    for (key, change) in changes {
        let slot = merged.entry(key).or_default();
        *slot = (change.get() != "null").then(|| Cow::Owned(merge(slot.as_deref(), change)));
    }
    merged.retain(|_, value| value.is_some());
    to_raw(&merged)
}

impl Default for Object {
    fn default() -> Self {
        Self::trusted("{}".into())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(field)?;
        if !raw.get().starts_with('{') {
            return Err(serde::de::Error::custom("expected a JSON object"));
        }
        Ok(match compact(raw.get()) {
            Cow::Borrowed(_) => Self(raw),
            Cow::Owned(compacted) => Self::trusted(compacted),
        })
    }
}

/// The length of `value` as JSON, which is not made for this.
pub fn size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("our types have string keys");
    counter.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(json: &str) -> Object {
        parse(&sanitize(json.to_owned().into(), 100).unwrap()).unwrap()
    }

    #[test]
    fn only_white_space_between_tokens_goes() {
        let sent = "{ \"b\" : [ 1.0 , 9007199254740993 ],\n\t\"a\": \" x \\\" \\\\\" }";
        assert_eq!(
            object(sent).as_str(),
            r#"{"b":[1.0,9007199254740993],"a":" x \" \\"}"#
        );
    }

    #[test]
    fn lone_surrogates_are_replaced_and_pairs_kept() {
        let sent = r#"{"a":"\ud83d \ude00\ud83d\ud83d\ude00 \\ud83d\u0000"}"#;
        let kept = r#"{"a":"\ufffd \ufffd\ufffd\ud83d\ude00 \\ud83d\u0000"}"#;
        assert_eq!(object(sent).as_str(), kept);
    }

    #[test]
    fn depth_counts_brackets_outside_strings() {
        assert!(sanitize(r#"[["[[[["],[]]"#.into(), 2).is_ok());
        assert!(sanitize("[[[]]]".into(), 2).is_err());
    }

    #[test]
    fn a_merge_patch_leaves_the_rest_verbatim() {
        let target = object(r#"{"z":1.0,"q\"":2,"gone":1,"deep":{"b":1e3,"a":1}}"#);
        let patch = object(r#"{"gone":null,"deep":{"a":[null]},"new":{"x":null}}"#);
        assert_eq!(
            target.merged(&patch).as_str(),
            r#"{"z":1.0,"q\"":2,"deep":{"b":1e3,"a":[null]},"new":{}}"#
        );
    }
}
