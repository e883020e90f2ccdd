//! Files of chats: JSON Lines of `{"messages": […]}`.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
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
    read_lines(path)
}

pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let reading = || format!("reading {}", path.display());
    let text = std::fs::read_to_string(path).with_context(reading)?;
    let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let lines: Result<_, _> = lines.into_iter().collect();
    lines.with_context(reading)
}
