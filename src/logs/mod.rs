//! Logs of entries, wherever they are kept: the transcripts of chats, and each user's memories.
//!
//! [`Logs`] is all that the use cases see of the store, the archive and the cache. They [`open`] a
//! log as a [`Snapshot`] and read through that; they change one by [`mutate`], make one by
//! [`publish`] and end one by [`delete`]. Each write is followed by one [`Event`].
//!
//! [`open`]: Logs::open
//! [`mutate`]: Logs::mutate
//! [`publish`]: Logs::publish
//! [`delete`]: Logs::delete

mod cache;
mod change;
mod event;
mod hot;
mod idempotency;
mod list;
mod mutate;
mod publish;
mod snapshot;
mod source;
mod tiers;
mod transcript;
mod view;

use std::sync::{Arc, Weak};

use futures_util::future::try_join_all;

pub use self::change::Change;
pub use self::event::{Cause, Event, Listener};
use self::hot::Hot;
pub use self::idempotency::{Committed, Idempotency};
pub use self::list::Tier;
pub use self::mutate::Conditions;
pub use self::publish::{IdUse, NewLog};
pub use self::snapshot::{Described, Snapshot, Want};
pub use self::source::Source;
pub use self::tiers::Tiers;
pub use self::view::{Reading, View};
use crate::archive::{self, Archive};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::defaults::Defaults;
use crate::model::{Guard, LogKey, Receipt, UserKey};
use crate::retry::retrying;
use crate::store::{Changes, Claim, Scope, Store};

pub struct Logs {
    hot: Arc<Hot>,
    tiers: Option<Arc<Tiers>>,
}

impl Logs {
    pub fn new(
        store: Arc<dyn Store>,
        cache_bytes: usize,
        archive: Option<Archive>,
        tiering: &archive::Settings,
        limits: Limits,
        defaults: Arc<Defaults>,
    ) -> Self {
        let idle_ms = (tiering.after_idle_seconds).map(|seconds| u64::from(seconds.get()) * 1000);
        let hot = Arc::new(Hot::new(store, cache_bytes, limits, defaults, idle_ms));
        let tiers = archive.map(|archive| Arc::new(Tiers::new(hot.clone(), archive)));
        Self { hot, tiers }
    }

    /// Names the one that hears of every event from now on.
    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let _ = self.hot.listener.set(listener);
    }

    /// Tells the listener of work that a read has found to be due.
    pub fn announce(&self, event: Event<'_>) {
        self.hot.announce(event);
    }

    pub fn tiers(&self) -> Result<&Arc<Tiers>> {
        self.tiers.as_ref().ok_or(Error::NoArchive)
    }

    /// The tiers, if this log could be in the archive.
    fn tiers_of(&self, key: &LogKey) -> Option<&Tiers> {
        self.tiers.as_deref().filter(|_| Tiers::may_archive(key))
    }

    /// The log as it is now. `touch` slides its expiry.
    pub async fn open(&self, key: &LogKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        retrying(|| async {
            match (self.open_hot(key, want, touch).await, self.tiers_of(key)) {
                (Err(Error::SessionNotFound), Some(tiers)) => {
                    Box::pin(tiers.open_archived(key, want)).await
                }
                (hot, _) => hot,
            }
        })
        .await
    }

    /// The log's head and record, if there is such a log. It slides no expiry.
    pub async fn find(&self, key: &LogKey) -> Result<Option<Arc<Snapshot>>> {
        match self.open(key, Want::NO_ENTRIES, false).await {
            Err(Error::SessionNotFound) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The log as it is now, if it is in the hot store.
    pub async fn open_hot(&self, key: &LogKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        let snapshot = self.hot.open(key, want, touch).await?;
        if snapshot.record.transit.is_some() {
            Box::pin(self.tiers()?.finish_move(&snapshot)).await?;
            return Err(Error::Stale);
        }
        Ok(snapshot)
    }

    /// The log in the hot store, where writes go. An archived one is restored.
    pub async fn open_to_write(&self, key: &LogKey, want: Want) -> Result<Arc<Snapshot>> {
        match (self.open_hot(key, want, true).await, self.tiers_of(key)) {
            (Err(Error::SessionNotFound), Some(tiers)) => {
                Box::pin(tiers.restore(key)).await?;
                self.open_hot(key, want, true)
                    .await
                    .map_err(Error::stale_if_missing)
            }
            (hot, _) => hot,
        }
    }

    /// Whether there was a log to delete.
    pub async fn delete(&self, key: &LogKey) -> Result<bool> {
        match self.tiers_of(key) {
            Some(tiers) => tiers.delete(key).await,
            None => self.hot.delete(key, Guard::default()).await,
        }
    }

    /// Deletes all of the user's sessions. Answers with how many there were.
    pub async fn delete_sessions(&self, user: &UserKey) -> Result<u64> {
        const AT_ONCE: u32 = 32;
        let mut deleted = 0;
        loop {
            let listed = self.hot.store.list(user, None, AT_ONCE).await?;
            let keys = Vec::from_iter(listed.iter().map(|one| user.session(&one.position.id)));
            let each = keys
                .iter()
                .map(|key| self.hot.delete(key, Guard::default()));
            deleted += try_join_all(each)
                .await?
                .into_iter()
                .map(u64::from)
                .sum::<u64>();
            // A restore may run meanwhile, so the archive must be found empty after the hot store was.
            deleted += match &self.tiers {
                _ if !keys.is_empty() => 0,
                Some(tiers) if let Some(live) = tiers.archive.remove_some(user).await? => live,
                _ => return Ok(deleted),
            };
        }
    }

    /// Removes every trace of a user whose logs are deleted.
    pub async fn wipe(&self, user: &UserKey) -> Result<()> {
        if let Some(tiers) = &self.tiers {
            tiers.archive.strike_off(user).await?;
            tiers.archive.scrub().await?;
        }
        self.hot.cache.forget_user(user);
        self.hot.store.erase(user).await
    }

    /// Which of the user's logs have changed since `cursor`.
    pub async fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Result<Changes> {
        self.hot.store.changes(user, cursor).await
    }

    /// Reads or sets a small value that lapses by itself, beside a hot log.
    pub async fn claim(
        &self,
        key: &LogKey,
        receipt: Receipt,
        mode: Claim,
    ) -> Result<Option<Vec<u8>>> {
        self.hot
            .store
            .claim(Scope::Session(key), receipt, mode)
            .await
    }

    pub async fn ping(&self) -> Result<()> {
        self.hot.store.ping().await
    }
}
