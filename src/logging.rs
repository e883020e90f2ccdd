//! Logs: one line an event on standard error, never with message text or keys.

use axum::http::HeaderValue;
use tracing_subscriber::EnvFilter;

use crate::config::{ConfigError, Log, LogFormat};

tokio::task_local! {
    /// A span would carry it too, but costs as much as the rest of a request's bookkeeping.
    pub static REQUEST_ID: HeaderValue;
}

/// The id of the request that this task serves.
pub fn request_id() -> Option<String> {
    let id = REQUEST_ID.try_with(|id| id.to_str().ok().map(str::to_owned));
    id.ok().flatten()
}

pub fn start(config: &Log) -> Result<(), ConfigError> {
    let filter = EnvFilter::try_new(&config.level)
        .map_err(|error| ConfigError(format!("log.level: {error}")))?;
    let lines = tracing_subscriber::fmt().with_env_filter(filter);
    let lines = lines.with_writer(std::io::stderr).with_ansi(false);
    match config.format {
        LogFormat::Json => lines.json().flatten_event(true).init(),
        LogFormat::Text => lines.init(),
    }
    Ok(())
}
