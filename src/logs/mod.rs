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

mod agenda;
mod cache;
mod change;
mod cursor;
mod delete;
mod event;
mod hot;
mod idempotency;
mod list;
mod mutate;
mod publish;
mod snapshot;
mod source;
mod tiering;
mod tiers;
mod transcript;
mod view;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

pub use self::agenda::Agenda;
use self::cache::Cache;
pub use self::change::Change;
pub use self::cursor::Cursor;
pub use self::event::{Cause, Event, Listener};
use self::hot::Hot;
pub use self::idempotency::{Committed, Idempotency};
pub use self::mutate::Conditions;
pub use self::publish::{IdUse, NewLog};
use self::snapshot::Check;
pub use self::snapshot::{Described, Snapshot, Want};
pub use self::source::Source;
use self::tiers::Tiers;
pub use self::transcript::Page;
pub use self::view::{Reading, View};
use crate::archive::Archive;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::defaults::Defaults;
use crate::model::{LogKey, LogKind, Receipt, Record, Transit, UserKey};
use crate::retry::retrying;
use crate::store::{Changes, Claim, Scope, Store};

/// Where logs are kept.
pub struct Backing {
    pub store: Arc<dyn Store>,
    pub cache_bytes: usize,
    /// The embedded store loses nothing by itself, so it can flag a session with no archive.
    pub is_embedded: bool,
    pub archive: Option<Archive>,
    pub copy_after: Duration,
}

pub struct Logs {
    hot: Arc<Hot>,
    tiers: Option<Tiers>,
    can_archive: bool,
}

impl Logs {
    pub fn new(backing: Backing, limits: Limits, defaults: Arc<Defaults>) -> Self {
        let Backing { store, archive, .. } = backing;
        let hot = Arc::new(Hot {
            agenda: Agenda::new(
                store.clone(),
                defaults.clone(),
                archive.is_some(),
                backing.copy_after,
            ),
            cache: Cache::new(backing.cache_bytes),
            listener: OnceLock::new(),
            store,
            limits,
            defaults,
        });
        let can_archive = backing.is_embedded || archive.is_some();
        let tiers = archive.map(|archive| Tiers::new(hot.clone(), archive));
        Self {
            hot,
            tiers,
            can_archive,
        }
    }

    pub fn agenda(&self) -> &Agenda {
        &self.hot.agenda
    }

    /// For the archive's own housekeeping.
    pub fn archive_in_use(&self) -> Option<&Arc<Archive>> {
        self.tiers.as_ref().map(|tiers| &tiers.archive)
    }

    /// Names the one that hears of every event from now on.
    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let _ = self.hot.listener.set(listener);
    }

    /// Tells the listener of work that a read has found to be due.
    pub fn announce(&self, event: Event<'_>) {
        self.hot.announce(event);
    }

    /// The log as it is now. `touch` slides its expiry.
    pub async fn open(&self, key: &LogKey, want: Want, touch: bool) -> Result<Arc<Snapshot>> {
        retrying(|| async {
            match (self.open_hot(key, want, touch).await, &self.tiers) {
                (Err(Error::SessionNotFound), Some(tiers)) => match key.kind {
                    LogKind::Chat => Box::pin(tiers.open_cold(key, want)).await,
                    LogKind::Memories => Box::pin(tiers.open_cold_memories(key, want)).await,
                },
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
        let mut snapshot = self.hot.open(key, want, touch).await?;
        let is_in_transit = snapshot.record.transit.is_some();
        if let Some(tiers) = self
            .tiers
            .as_ref()
            .filter(|it| !it.is_checked(&snapshot.head))
        {
            let check = match Box::pin(tiers.check(&snapshot)).await {
                Ok(()) if is_in_transit => return Err(Error::Stale),
                Ok(()) | Err(Error::StoreFull(_)) => Check::Waived,
                Err(Error::ArchiveUnavailable(_)) if !is_in_transit => Check::PutOff,
                Err(error) => return Err(error),
            };
            Arc::make_mut(&mut snapshot).check = check;
        } else if is_in_transit {
            return Box::pin(self.clear_transit(&snapshot))
                .await
                .and(Err(Error::Stale));
        }
        Ok(snapshot)
    }

    /// Takes off the mark of a move that format 1 left unfinished.
    async fn clear_transit(&self, marked: &Snapshot) -> Result<()> {
        let mut record = Record::clone(&marked.record);
        record.replaces = record.transit.take() == Some(Transit::Replacing);
        record.receipts.clear();
        self.commit_in_background(marked, Change::of_record(record))
            .await
            .map(drop)
    }

    /// The log in the hot store, where writes go. A cold one is restored.
    pub async fn open_to_write(&self, key: &LogKey, want: Want) -> Result<Arc<Snapshot>> {
        match (self.open_hot(key, want, true).await, &self.tiers) {
            (Err(Error::SessionNotFound), Some(tiers)) => {
                Box::pin(tiers.restore(key)).await.and(Err(Error::Stale))
            }
            (hot, _) => hot,
        }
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
