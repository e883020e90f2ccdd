//! Where sessions outlive the hot store: whole copies in SQLite or PostgreSQL. The statements are
//! written once, in what the two dialects share, and an [`Engine`] runs them.
//!
//! `logs/tiers` moves sessions in and out.

mod copies;
mod engine;
mod postgres;
mod sqlite;
mod tls;
mod vectors;
mod visits;

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::num::NonZeroU32;

use parking_lot::RwLock;
use serde::Deserialize;

pub use self::copies::{Copy, CopyId, State};
use self::engine::{Engine, Row, Value};
use self::postgres::Postgres;
pub use self::visits::Visit;
use crate::error::{Error, Result};
use crate::model::{LogKey, UserKey};
use crate::sqlite::{Database, is_url, path_in};

/// Each field is described in `config/default.toml`.
#[derive(Deserialize)]
pub struct Settings {
    pub url: String,
    pub after_idle_seconds: Option<NonZeroU32>,
}

pub struct Archive {
    engine: Box<dyn Engine>,
    /// Hashes of all keys that may have a copy, where no other process can add one. With them, a
    /// miss or a create on the embedded store runs no query here.
    known: Option<RwLock<HashSet<u64>>>,
    hasher: foldhash::quality::RandomState,
}

enum Place<'a> {
    /// In the embedded store's own database, or nowhere if the store is Redis.
    WithStore,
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
        None if url.is_empty() => Ok(Place::WithStore),
        _ if file(url).is_some() && file(url) == file(store_url) => Ok(Place::WithStore),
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
    /// The archive that the settings name, if any. `embedded` is the store's database.
    pub async fn open(
        settings: &Settings,
        store_url: &str,
        embedded: Option<Database>,
    ) -> Result<Option<Self>> {
        let (engine, is_private): (Box<dyn Engine>, _) =
            match (place(settings, store_url)?, embedded) {
                (Place::WithStore, None) => return Ok(None),
                (Place::WithStore, Some(database)) => (Box::new(database), true),
                (Place::File(url), _) => (Box::new(Database::open(url, false)?), false),
                (Place::Server(postgres), _) => (Box::new(postgres), false),
            };
        engine.prepare().await.map_err(|error| match error {
            Error::Unavailable(cause) | Error::Internal(cause) => Error::Internal(format!(
                "cannot use the archive that THREADKEEP_ARCHIVE__URL names: {cause}"
            )),
            other => other,
        })?;
        let mut archive = Self {
            engine,
            known: None,
            hasher: Default::default(),
        };
        if is_private {
            archive.known = Some(RwLock::new(archive.hashes().await?));
        }
        Ok(Some(archive))
    }

    /// `false` only if the key has no copy in any state.
    pub fn may_hold(&self, key: &LogKey) -> bool {
        (self.known.as_ref()).is_none_or(|known| known.read().contains(&self.hasher.hash_one(key)))
    }

    async fn hashes(&self) -> Result<HashSet<u64>> {
        let sql = "SELECT id, tenant, user_id, session_id FROM threadkeep_copies
                   WHERE id > $1 ORDER BY id LIMIT 10000";
        let (mut hashes, mut after) = (HashSet::new(), 0);
        loop {
            let rows = self.engine.run(sql, vec![after.into()]).await?;
            if rows.is_empty() {
                return Ok(hashes);
            }
            for mut row in rows {
                after = row.number()?;
                hashes.insert(self.hasher.hash_one(row.user()?.session(&row.text()?)));
            }
        }
    }
}

/// The first parameters of a statement about a user, and then `more`.
fn of_user<const N: usize>(user: &UserKey, more: [Value; N]) -> Vec<Value> {
    let user = [&*user.tenant, &*user.id].map(Value::from);
    user.into_iter().chain(more).collect()
}

impl Row {
    fn user(&mut self) -> Result<UserKey> {
        let (tenant, id) = (self.text()?.into(), self.text()?.into());
        Ok(UserKey { tenant, id })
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
            };
            let found = match place(&settings, store_url) {
                Ok(Place::WithStore) => "with the store",
                Ok(Place::File(_)) => "file",
                Ok(Place::Server(_)) => "server",
                Err(_) => "refused",
            };
            assert_eq!(found, expected, "{url} beside {store_url}");
        }
    }
}
