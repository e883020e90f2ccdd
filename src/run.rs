//! Puts the service together. Only this module sees all of the settings.

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::api::{self, Admission, App};
use crate::archive::Archive;
use crate::chats::{Messages, Prompts, SessionRules, Sessions, Windows};
use crate::config::Config;
use crate::error::Result;
use crate::jobs::Jobs;
use crate::llm::ChatModel;
use crate::llm::embedder::Embedder;
use crate::logs::Logs;
use crate::memories::Memories;
use crate::model::Ttl;
use crate::model::defaults::Defaults;
use crate::search::Searcher;
use crate::transfer::Transfer;
use crate::users::Users;
use crate::{message, store};

/// Opens the store, serves until `shutdown`, and drains.
pub async fn run(config: Config, listener: TcpListener, shutdown: CancellationToken) -> Result<()> {
    let app = assemble(config).await?;
    message::warm_up();
    let (limits, router) = (app.limits, api::router(app));
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    }
    api::serve(listener, router, limits, shutdown).await;
    tracing::info!("stopped");
    Ok(())
}

async fn assemble(config: Config) -> Result<App> {
    let (store, database) = store::open(&config.store).await?;
    let archive = Archive::open(&config.archive, &config.store.url, database).await?;
    let model = ChatModel::new(config.llm)?;
    let embedder = Embedder::new(&config.embedding)?.map(Arc::new);
    let limits = config.limits;
    let defaults = Arc::new(Defaults {
        shared: config.session,
        tenants: config.tenants,
    });
    if let (Ttl::Seconds(ttl), Some(idle)) = (defaults.of("").0, config.archive.after_idle_seconds)
        && ttl <= idle.get()
    {
        tracing::warn!(
            "archive.after_idle_seconds is not below session.ttl_seconds, so sessions with that \
             TTL expire without being archived"
        );
    }

    let cache_bytes = config.store.cache_bytes;
    let logs = Arc::new(Logs::new(
        store,
        cache_bytes,
        archive,
        &config.archive,
        limits,
        defaults.clone(),
    ));
    let searcher = Arc::new(Searcher::new(
        logs.clone(),
        embedder.clone(),
        &config.search,
    ));
    let windows = Windows {
        logs: logs.clone(),
        are_summarized: model.is_some(),
    };
    let sessions = Sessions {
        logs: logs.clone(),
        windows: windows.clone(),
        rules: SessionRules { limits, defaults },
    };
    let memories = Arc::new(Memories {
        logs: logs.clone(),
        embedder: embedder.clone(),
        limits,
    });
    let jobs = Jobs::start(logs.clone(), windows, model, embedder, &config.archive);
    Ok(App {
        transfer: Transfer::new(logs.clone(), sessions.clone(), memories.clone()),
        users: Users {
            logs: logs.clone(),
            memories: memories.clone(),
            searcher: searcher.clone(),
            jobs: jobs.clone(),
        },
        admission: Admission::new(&config.auth, &limits),
        prompts: Prompts {
            logs: logs.clone(),
            searcher: searcher.clone(),
        },
        messages: Messages {
            sessions: sessions.clone(),
        },
        sessions,
        memories,
        searcher,
        jobs,
        logs,
        limits,
    })
}

/// Chooses the cryptography that Redis, PostgreSQL and model clients share. Call it before any.
pub fn install_tls() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
