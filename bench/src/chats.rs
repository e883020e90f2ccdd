//! Files of chats: JSON Lines of `{"messages": […]}`.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Chat {
    pub messages: Vec<Box<RawValue>>,
}

/// A message as the service gives it back, in its envelope.
#[derive(Deserialize)]
pub struct Entry<'a> {
    pub seq: u64,
    #[serde(borrow)]
    pub message: &'a RawValue,
}

pub fn read(path: &Path) -> Result<Vec<Chat>> {
    let reading = || format!("reading {}", path.display());
    let text = std::fs::read_to_string(path).with_context(reading)?;
    let chats = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let chats: Result<_, _> = chats.into_iter().collect();
    chats.with_context(reading)
}
