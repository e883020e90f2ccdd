//! Looking into JSON without building it.

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looks {
    Session,
    Message,
    Unknown,
}

/// What an item of an array is, by its keys.
pub fn looks(item: &[u8]) -> Looks {
    type Key = Option<IgnoredAny>;
    #[derive(Deserialize)]
    struct Keys {
        role: Key,
        r#type: Key,
        messages: Key,
        entries: Key,
        memory: Key,
        mapping: Key,
        format: Key,
    }
    if item.starts_with(b"[") {
        return Looks::Session;
    }
    let Ok(keys) = serde_json::from_slice::<Keys>(item) else {
        return Looks::Unknown;
    };
    let chat = (keys.messages.or(keys.entries)).or(keys.memory.or(keys.mapping));
    match (keys.role, chat.or(keys.format), keys.r#type) {
        (None, Some(_), _) => Looks::Session,
        (None, None, None) => Looks::Unknown,
        _ => Looks::Message,
    }
}

/// Visits an array's items without collecting them. An error is given the item's place.
pub fn each_item(
    array: &RawValue,
    name: &str,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    struct Items<F>(F);
    impl<'de, F: FnMut(&str) -> bool> Visitor<'de> for Items<F> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
            while (items.next_element::<&RawValue>()?).is_some_and(|item| (self.0)(item.get())) {}
            Ok(())
        }
    }
    let (mut visited, mut outcome) = (0, Ok(()));
    let parsed = array.deserialize_seq(Items(|item: &str| {
        outcome = visit(item).map_err(|error| match error {
            Error::Invalid(cause) => Error::invalid(format!("`{name}[{visited}]`: {cause}")),
            other => other,
        });
        visited += 1;
        outcome.is_ok()
    }));
    outcome.and(parsed.map_err(|_| Error::invalid(format!("`{name}` must be an array"))))
}

/// An id, which other systems also keep as a number.
#[derive(Deserialize)]
#[serde(try_from = "&RawValue")]
pub struct Id(pub String);

impl TryFrom<&RawValue> for Id {
    type Error = &'static str;

    fn try_from(json: &RawValue) -> Result<Self, &'static str> {
        let json = json.get();
        let is_number = json.starts_with(|first: char| first.is_ascii_digit());
        let id = serde_json::from_str(json).ok();
        (id.or_else(|| is_number.then(|| json.into())).map(Self)).ok_or("expected text or a number")
    }
}

/// The id of a session that could not be read, as far as its JSON holds up.
pub fn id_of_broken(piece: &[u8]) -> Option<String> {
    struct Members<'a>(&'a mut Option<Id>);
    impl<'de> Visitor<'de> for Members<'_> {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
            while let Some((key, value)) = members.next_entry::<&str, &RawValue>()? {
                if matches!(key, "sessionId" | "session_id" | "conversation_id")
                    || (key == "id" && self.0.is_none())
                {
                    *self.0 = Id::try_from(value).ok();
                }
            }
            Ok(())
        }
    }
    let mut found = None;
    let _ = serde_json::Deserializer::from_slice(piece).deserialize_map(Members(&mut found));
    found.map(|Id(id)| id[..id.floor_char_boundary(256)].into())
}
