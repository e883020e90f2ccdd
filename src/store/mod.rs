//! Where sessions are kept. A store holds a versioned log of opaque entries and applies what it
//! is told; it never parses a message.

mod redis;
mod settings;
pub mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::settings::Settings;
use crate::error::{Error, Result};
use crate::model::entry::{Entry, Seq};
use crate::model::head::Head;
use crate::model::ids::{SessionKey, UserKey};
use crate::model::record::HeldReceipt;
use crate::model::write::{Guard, Image, Receipt, Write, Written};

/// Each call is atomic, and a write is answered once the store has made it as durable as it can.
/// An expired session is missing.
#[async_trait]
pub trait Store: Send + Sync {
    /// The head with the newest entries, in one round trip. The entries may be left out if
    /// nothing has changed since the known head.
    async fn tail(&self, key: &SessionKey, read: TailRead<'_>) -> Result<Option<Tail>>;

    /// Up to `limit` entries next to a seq, oldest first, out of those that `head` counts.
    /// [`Error::Stale`] if `head`'s epoch is over.
    async fn range(
        &self,
        key: &SessionKey,
        head: &Head,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>>;

    /// The seq of each id that a caller gave to an entry.
    async fn locate(&self, key: &SessionKey, ids: &[&str]) -> Result<Vec<Option<Seq>>>;

    async fn write(&self, key: &SessionKey, write: Write) -> Result<Written>;

    /// Makes a whole session appear, in place of an existing one only if `overwrite`.
    async fn publish(
        &self,
        key: &SessionKey,
        image: Image,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<Written>;

    /// Whether there was a session to delete. [`Error::Stale`] if the guard fails. It is a change
    /// even if there was none, which is how search hears that an archived session is gone.
    async fn delete(&self, key: &SessionKey, guard: Guard) -> Result<bool>;

    /// The user's sessions after a position, last active first. Fewer than `limit` is the end.
    async fn list(
        &self,
        user: &UserKey,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<Listed>>;

    /// Reads or sets a receipt outside a write. Answers with the live value that was there before.
    /// [`Error::SessionNotFound`] if the scope is a session that is missing.
    async fn claim(
        &self,
        scope: Scope<'_>,
        receipt: Receipt,
        mode: Claim,
    ) -> Result<Option<Vec<u8>>>;

    /// Keeps bytes beside entries, until the entry is replaced or removed or the session ends.
    /// It counts as a change. [`Error::Stale`] if `head`'s epoch is over.
    async fn attach(&self, key: &SessionKey, head: &Head, values: Vec<(Seq, Bytes)>) -> Result<()>;

    async fn attachments(&self, key: &SessionKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>>;

    /// The sessions, memory log included, that were written, published or deleted since `cursor`.
    /// Expiry is not a change. Changes are only recorded for users that were asked about lately.
    async fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Result<Changes>;

    /// Records a change that was made outside the store, to a session in the archive.
    async fn announce(&self, key: &SessionKey) -> Result<()>;

    /// The session's receipts. Some may have lapsed.
    async fn receipts(&self, key: &SessionKey) -> Result<Vec<HeldReceipt>>;

    /// Removes what is left of a user whose sessions are deleted, in files of our own too.
    async fn erase(&self, user: &UserKey) -> Result<()>;

    async fn ping(&self) -> Result<()>;

    /// The embedded store's database, which the archive may share.
    fn database(&self) -> Option<sqlite::Database> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct TailRead<'a> {
    pub entries: u32,
    /// A head read earlier. With one, the record is not read.
    pub known: Option<&'a Head>,
    /// Whether to slide the expiry.
    pub touch: bool,
}

pub struct Tail {
    pub head: Head,
    pub record: Option<Bytes>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Before(Seq),
    After(Seq),
}

/// A place in a user's list, which runs from the greatest position down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub active_at: u64,
    pub id: String,
}

pub struct Listed {
    pub position: Position,
    pub head: Head,
    pub record: Bytes,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    User(&'a UserKey),
    Session(&'a SessionKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Peek,
    IfAbsent,
    /// With a life of zero, this releases.
    Overwrite,
}

pub struct Changes {
    pub cursor: String,
    /// `None` if the cursor was absent or too old: anything may have changed.
    pub sessions: Option<Vec<String>>,
}

enum Kind {
    Embedded,
    Redis,
}

fn kind(config: &Settings) -> Result<Kind> {
    match config.url.trim().split_once(':') {
        Some(("sqlite", path)) if !path.trim_matches('/').is_empty() => Ok(Kind::Embedded),
        Some(("memory", _)) => Ok(Kind::Embedded),
        Some((scheme, _)) if scheme.starts_with("redis") => Ok(Kind::Redis),
        _ => Err(Error::invalid(
            "set THREADKEEP_STORE__URL to sqlite://PATH, memory:, or a URL that starts with \
             redis://, rediss://, redis+unix://, redis+cluster:// or redis+sentinel://",
        )),
    }
}

pub fn is_embedded(config: &Settings) -> bool {
    matches!(kind(config), Ok(Kind::Embedded))
}

/// Checks the settings without opening anything.
pub fn check(config: &Settings) -> Result<()> {
    match kind(config)? {
        Kind::Embedded => Ok(()),
        Kind::Redis => redis::RedisStore::new(config).map(drop),
    }
}

/// Opens the store that the URL names, and checks that it answers and that its format is ours.
pub async fn open(config: &Settings) -> Result<Arc<dyn Store>> {
    Ok(match kind(config)? {
        Kind::Embedded => {
            sqlite::SqliteStore::start(sqlite::Database::open(config.url.trim())?).await?
        }
        Kind::Redis => Arc::new(redis::RedisStore::connect(config).await?),
    })
}
