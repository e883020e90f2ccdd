//! threadkeep: the conversation memory of LLM applications.
//!
//! Dependencies point down this list only:
//!
//! - [`api`]: routes, extractors, access, problem bodies
//! - [`transfer`]: export and import
//! - [`sessions`]: the use cases, and the in-process copy of recent sessions
//! - [`recall`]: memories and search
//! - [`llm`]: the client of the model that writes summaries and titles
//! - [`archive`]: whole sessions in SQLite or PostgreSQL
//! - [`store`]: the [`store::Store`] trait, on Redis and on SQLite
//! - [`context`]: the pure rules that make a prompt
//! - [`message`], [`entry`], [`record`], [`json`], [`ids`]: what is stored, and how it is read

pub mod api;
pub mod archive;
pub mod config;
pub mod context;
mod cpu;
pub mod error;
pub mod json;
pub mod limits;
pub mod llm;
pub mod logging;
pub mod message;
pub mod metrics;
pub mod model;
mod retry;
pub mod search;
pub mod sessions;
pub mod store;
pub mod transfer;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::archive::Archive;
use crate::config::Config;
use crate::error::Result;
use crate::sessions::Sessions;

/// Opens the store, serves until `shutdown`, and drains.
pub async fn run(config: Config, listener: TcpListener, shutdown: CancellationToken) -> Result<()> {
    let store = store::open(&config.store).await?;
    let archive = Archive::open(&config.archive, &config.store, store.database()).await?;
    message::warm_up();
    let limits = config.limits;
    let router = api::router(Sessions::new(store, archive, Arc::new(config))?);
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    }
    api::serve(listener, router, limits, shutdown).await;
    tracing::info!("stopped");
    Ok(())
}

/// Chooses the cryptography that Redis, PostgreSQL and model clients share. Call it before any.
pub fn install_tls() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
