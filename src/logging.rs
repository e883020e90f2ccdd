//! Logs: one line an event on standard error, never with message text or keys.

use axum::http::HeaderValue;
use serde::Deserialize;
use tracing_subscriber::EnvFilter;

use crate::error::{Error, Result};
use crate::model::LogKey;

/// Each field is described in `config/default.toml`.
#[derive(Deserialize)]
pub struct Settings {
    pub level: String,
    pub format: Format,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Text,
}

tokio::task_local! {
    /// A span would carry it too, but costs as much as the rest of a request's bookkeeping.
    pub static REQUEST_ID: HeaderValue;
}

/// The id of the request that this task serves.
pub fn request_id() -> Option<String> {
    let id = REQUEST_ID.try_with(|id| id.to_str().ok().map(str::to_owned));
    id.ok().flatten()
}

pub fn start(config: &Settings) -> Result<()> {
    let filter = EnvFilter::try_new(&config.level)
        .map_err(|error| Error::invalid(format!("log.level: {error}")))?;
    let lines = tracing_subscriber::fmt().with_env_filter(filter);
    let lines = lines.with_writer(std::io::stderr).with_ansi(false);
    // Reporting a failed line would panic when standard error is a terminal that has closed.
    let lines = lines.log_internal_errors(false);
    match config.format {
        Format::Json => lines.json().flatten_event(true).init(),
        Format::Text => lines.init(),
    }
    Ok(())
}

/// Logs that the service's own work on a log has failed for now.
pub fn warn_put_off(key: &LogKey, job: &str, cause: &impl std::fmt::Display) {
    tracing::warn!(
        tenant = &*key.user.tenant,
        user_id = &*key.user.id,
        session_id = &*key.id,
        job,
        %cause,
        "background work was put off"
    );
}
