//! The `[store]` settings, which `config/default.toml` describes.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Settings {
    pub url: String,
    pub prefix: String,
    pub pool_size: NonZeroU32,
    timeout_ms: NonZeroU32,
    pub cache_bytes: usize,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Settings {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.get().into())
    }
}
