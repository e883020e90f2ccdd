//! The `[limits]` settings, which `config/default.toml` describes, and the checks of input against them.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;

use crate::error::{Error, Result};

/// The last millisecond of the year 9999.
pub const LATEST_TIME: u64 = 253_402_300_799_999;

#[derive(Clone, Copy, Deserialize)]
pub struct Limits {
    pub max_body_bytes: usize,
    pub max_import_bytes: u64,
    pub max_imports_in_flight: NonZeroU32,
    pub max_messages_per_write: usize,
    pub max_depth: usize,
    pub max_id_bytes: u16,
    pub max_message_id_bytes: u16,
    pub max_metadata_bytes: usize,
    max_system_prompt_bytes: usize,
    pub max_session_messages: u32,
    pub max_session_bytes: u64,
    pub max_sessions_per_user: u32,
    pub max_answer_bytes: NonZeroUsize,
    pub user_requests_per_second: u32,
    pub max_requests_in_flight: u32,
    pub max_body_bytes_in_flight: u32,
    pub max_answer_bytes_in_flight: NonZeroUsize,
    pub max_connections: NonZeroU32,
    client_timeout_seconds: NonZeroU32,
    pub drain_seconds: u64,
}

impl Limits {
    pub fn check_size(&self, field: &'static str, bytes: usize) -> Result<()> {
        check_field(field, bytes, "max_metadata_bytes", self.max_metadata_bytes)
    }

    pub fn check_system_prompt(&self, bytes: usize) -> Result<()> {
        let limit = self.max_system_prompt_bytes;
        check_field("systemPrompt", bytes, "max_system_prompt_bytes", limit)
    }

    pub fn check_tags(&self, tags: &[String]) -> Result<()> {
        self.check_size(
            "tags",
            tags.iter().map(|tag| tag.len() + r#""","#.len()).sum(),
        )
    }

    pub fn session_full(&self) -> Error {
        Error::SessionFull {
            messages: self.max_session_messages,
            bytes: self.max_session_bytes,
        }
    }

    pub fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.get().into())
    }
}

fn check_field(
    field: &'static str,
    bytes: usize,
    setting: &'static str,
    limit: usize,
) -> Result<()> {
    (bytes <= limit).then_some(()).ok_or(Error::FieldTooLarge {
        field,
        setting,
        limit,
    })
}

pub fn check_time(field: impl FnOnce() -> String, time: Option<u64>) -> Result<()> {
    if time.is_some_and(|time| time > LATEST_TIME) {
        let cure = "is past the year 9999; send Unix milliseconds";
        return Err(Error::invalid(format!("`{}` {cure}", field())));
    }
    Ok(())
}

/// The size of a page.
pub fn check_limit(limit: Option<u32>, default: u32, most: u32) -> Result<u32> {
    let limit = Some(limit.unwrap_or(default)).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| Error::invalid(format!("`limit` must be from 1 to {most}")))
}
