//! Puts the service together. Only this module sees all of the settings.

use std::sync::Arc;
use std::time::Duration;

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
use crate::logs::{Backing, Logs};
use crate::memories::Memories;
use crate::model::Ttl;
use crate::model::defaults::Defaults;
use crate::search::Searcher;
use crate::transfer::Transfer;
use crate::users::Users;
use crate::{message, store};

/// Opens the store, serves until `shutdown`, and drains.
pub async fn run(config: Config, listener: TcpListener, shutdown: CancellationToken) -> Result<()> {
    message::set_media_costs(config.media);
    let app = assemble(config).await?;
    message::warm_up();
    let (limits, jobs, router) = (app.limits, app.jobs.clone(), api::router(app));
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    }
    api::serve(listener, router, limits, shutdown).await;
    jobs.stop().await;
    tracing::info!("stopped");
    Ok(())
}

async fn assemble(config: Config) -> Result<App> {
    let (store, database) = store::open(&config.store).await?;
    let archive = Archive::open(&config.archive, &config.store.url).await?;
    let model = ChatModel::new(config.llm)?;
    let embedder = Embedder::new(&config.embedding)?.map(Arc::new);
    let limits = config.limits;
    let defaults = Arc::new(Defaults {
        shared: config.session,
        tenants: config.tenants,
        idle_seconds: config.archive.after_idle_seconds.map(u32::from),
    });
    if let (Ttl::Seconds(ttl), Some(idle)) = (defaults.of("").0, config.archive.after_idle_seconds)
        && ttl <= idle.get()
    {
        tracing::warn!(
            "archive.after_idle_seconds is not below session.ttl_seconds, so sessions with that \
             TTL still expire"
        );
    }

    let backing = Backing {
        store,
        cache_bytes: config.store.cache_bytes,
        is_embedded: database.is_some(),
        archive,
        copy_after: Duration::from_secs(config.archive.copy_after_seconds.get().into()),
    };
    let logs = Arc::new(Logs::new(backing, limits, defaults.clone()));
    if let Some(database) = database
        && let Some(left) = Archive::left_in(database).await?
    {
        tracing::info!("moving archived sessions into the store's own tables");
        logs.absorb(left).await?;
    }
    let searcher = Arc::new(Searcher::new(
        logs.clone(),
        embedder.clone(),
        &config.search,
    ));
    let are_summarized = model.is_some();
    let windows = Windows {
        logs: logs.clone(),
        are_summarized,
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
        transfer: Transfer::new(
            logs.clone(),
            sessions.clone(),
            memories.clone(),
            config.auth.tenant_count(),
        ),
        users: Users {
            logs: logs.clone(),
            memories: memories.clone(),
            searcher: searcher.clone(),
        },
        admission: Admission::new(&config.auth, &limits),
        prompts: Prompts {
            are_summarized,
            logs: logs.clone(),
            searcher: searcher.clone(),
            limits,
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
