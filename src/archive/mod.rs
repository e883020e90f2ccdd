//! The record of every lasting log: its copy in SQLite or PostgreSQL. The statements are written
//! once, in what the two dialects share, and an [`Engine`] runs them. `logs/tiers` has the policy.

mod deletions;
mod engine;
mod postgres;
mod reads;
mod sqlite;
mod tls;
mod vectors;
mod writes;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::Deserialize;

use self::engine::{Engine, Row, Statement, Step, statement};
use self::postgres::Postgres;
pub use self::reads::{Copy, Found};
pub use self::writes::{Claim, Increment};
use crate::error::{Error, Result};
use crate::sqlite::{Database, is_url, path_in};

/// Never reused.
pub type CopyId = i64;

/// A call that took this long to fail was met with silence, rather than refused.
const SILENCE: Duration = Duration::from_secs(1);

/// Each field is described in `config/default.toml`.
#[derive(Deserialize)]
pub struct Settings {
    pub url: String,
    pub copy_after_seconds: NonZeroU32,
    pub after_idle_seconds: Option<NonZeroU32>,
}

pub struct Archive {
    engine: Box<dyn Engine>,
    is_silent: AtomicBool,
    /// The latest time of a deletion that this process knows of.
    latest_deletion: AtomicU64,
}

enum Place<'a> {
    /// The embedded store needs no archive, and Redis then has none.
    Nowhere,
    File(&'a str),
    Server(Postgres),
}

fn place<'a>(settings: &'a Settings, store_url: &str) -> Result<Place<'a>> {
    let url = settings.url.trim();
    let file = |url| std::path::absolute(path_in(url)?).ok();
    let has_none = url.is_empty() && !is_url(store_url);
    match url.split_once(':') {
        None if has_none && settings.after_idle_seconds.is_some() => Err(Error::invalid(
            "archive.after_idle_seconds needs an archive; set THREADKEEP_ARCHIVE__URL",
        )),
        None if url.is_empty() => Ok(Place::Nowhere),
        _ if file(url).is_some() && file(url) == file(store_url) => Ok(Place::Nowhere),
        _ if file(url).is_some() => Ok(Place::File(url)),
        Some(("postgres" | "postgresql", _)) => Ok(Place::Server(Postgres::new(url)?)),
        _ => Err(Error::invalid(
            "set THREADKEEP_ARCHIVE__URL to sqlite://PATH or postgres://USER:PASSWORD@HOST/DATABASE",
        )),
    }
}

/// Checks the settings without opening anything.
pub fn check(settings: &Settings, store_url: &str) -> Result<()> {
    place(settings, store_url).map(drop)
}

impl Archive {
    /// The archive that the settings name, if any.
    pub async fn open(settings: &Settings, store_url: &str) -> Result<Option<Self>> {
        let engine: Box<dyn Engine> = match place(settings, store_url)? {
            Place::Nowhere => return Ok(None),
            Place::File(url) => Box::new(Database::open(url, false)?),
            Place::Server(postgres) => Box::new(postgres),
        };
        let unusable = |error| match error {
            Error::Unavailable(cause)
            | Error::ArchiveUnavailable(cause)
            | Error::Internal(cause) => Error::Internal(format!(
                "cannot use the archive that THREADKEEP_ARCHIVE__URL names: {cause}"
            )),
            other => other,
        };
        Self::start(engine).await.map(Some).map_err(unusable)
    }

    /// The archive that format 1 kept in the embedded store's own database, if any of it is left.
    pub async fn left_in(database: Database) -> Result<Option<Self>> {
        let exists = statement!("SELECT name FROM sqlite_schema WHERE name = 'threadkeep_copies'");
        let any = statement!("SELECT id FROM threadkeep_copies LIMIT 1");
        if Engine::run(&database, exists).await?.is_empty()
            || Engine::run(&database, any).await?.is_empty()
        {
            return Ok(None);
        }
        Self::start(Box::new(database)).await.map(Some)
    }

    async fn start(engine: Box<dyn Engine>) -> Result<Self> {
        engine.prepare().await?;
        let archive = Self {
            engine,
            is_silent: AtomicBool::new(false),
            latest_deletion: AtomicU64::new(0),
        };
        archive.ping().await.map(|()| archive)
    }

    /// Whether the last call waited in vain. What can do without the archive then does not ask it.
    pub fn is_silent(&self) -> bool {
        self.is_silent.load(Relaxed)
    }

    pub async fn scrub(&self) -> Result<()> {
        self.engine.scrub().await
    }

    async fn run(&self, statement: Statement) -> Result<Vec<Row>> {
        self.watched(self.engine.run(statement)).await
    }

    async fn transact(&self, lock: Statement, steps: Vec<Step>) -> Result<bool> {
        self.watched(self.engine.transact(lock, steps)).await
    }

    async fn watched<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let outcome = call.await;
        self.is_silent
            .store(outcome.is_err() && started.elapsed() > SILENCE, Relaxed);
        outcome.map_err(|error| match error {
            Error::Unavailable(cause) => Error::ArchiveUnavailable(cause),
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_urls_say_where_the_archive_is() {
        crate::install_tls();
        for (url, store_url, idle_seconds, expected) in [
            ("", "memory:", 60, "with the store"),
            ("", "redis://h", 0, "with the store"),
            ("", "redis://h", 60, "refused"),
            ("sqlite://./a.db", " sqlite:a.db", 0, "with the store"),
            ("sqlite://b.db", "sqlite://a.db", 0, "file"),
            ("sqlite://b.db", "redis://h", 60, "file"),
            ("postgresql://h/d", "memory:", 0, "server"),
            ("sqlite://", "redis://h", 0, "refused"),
            ("memory:", "memory:", 0, "refused"),
        ] {
            let settings = Settings {
                url: url.into(),
                after_idle_seconds: NonZeroU32::new(idle_seconds),
                copy_after_seconds: NonZeroU32::MIN,
            };
            let found = match place(&settings, store_url) {
                Ok(Place::Nowhere) => "with the store",
                Ok(Place::File(_)) => "file",
                Ok(Place::Server(_)) => "server",
                Err(_) => "refused",
            };
            assert_eq!(found, expected, "{url} beside {store_url}");
        }
    }
}
