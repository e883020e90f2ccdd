//! The `[limits]` settings, which `config/default.toml` describes.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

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
    pub max_session_messages: u32,
    pub max_session_bytes: u64,
    pub max_requests_in_flight: u32,
    pub max_body_bytes_in_flight: u32,
    pub max_connections: NonZeroU32,
    client_timeout_seconds: NonZeroU32,
    pub drain_seconds: u64,
}

impl Limits {
    pub fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.get().into())
    }
}
