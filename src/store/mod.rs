//! Where sessions are kept. A store holds a versioned log of opaque entries and applies what it
//! is told; it never parses a message.

mod copying;
mod redis;
mod settings;
mod sqlite;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::copying::{Copying, Due, Marked, Visit};
pub use self::settings::Settings;
use crate::error::{Error, Result};
use crate::model::{
    Batch, Entry, Guard, Head, Image, Listed, LogKey, Position, Receipt, Seq, Side, UserKey, Write,
    Written,
};
use crate::sqlite::Database;

/// Each call is atomic, and a write is answered once the store has made it as durable as it can.
/// An expired session is missing.
#[async_trait]
pub trait Store: Copying {
    /// The head with the newest entries that fit in [`Batch::BYTES`], in one round trip. The
    /// entries may be left out if nothing has changed since the known head.
    async fn tail(&self, key: &LogKey, read: TailRead<'_>) -> Result<Option<Tail>>;

    /// Up to `limit` entries next to a seq, out of those that `head` counts, while their records
    /// fit in `max_bytes`. [`Error::Stale`] if `head`'s epoch is over.
    async fn range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch>;

    /// The seq of each id that a caller gave to an entry.
    async fn locate(&self, key: &LogKey, ids: &[&str]) -> Result<Vec<Option<Seq>>>;

    async fn write(&self, key: &LogKey, write: Write) -> Result<Written>;

    /// Makes a whole session appear, in place of an existing one only if `overwrite`.
    async fn publish(
        &self,
        key: &LogKey,
        image: Image,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<Written>;

    /// Whether there was a session to delete. [`Error::Stale`] if the guard fails. [`Self::changes`]
    /// names the session even if there was none, so that search drops one that was only archived.
    /// A guard on the version means that the session lives on in the archive.
    async fn delete(&self, key: &LogKey, guard: Guard) -> Result<bool>;

    /// The user's sessions after a position, last active first. The list goes on if
    /// [`Listed::is_full`]. A store may leave out those whose flag is not `archived`.
    async fn list(
        &self,
        user: &UserKey,
        archived: Option<bool>,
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
    async fn attach(&self, key: &LogKey, head: &Head, values: Vec<(Seq, Bytes)>) -> Result<()>;

    async fn attachments(&self, key: &LogKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>>;

    /// The sessions, memory log included, that were written, published or deleted since `cursor`.
    /// Expiry is not a change. Changes are only recorded for users that were asked about lately.
    async fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Result<Changes>;

    /// Records a change that was made outside the store, to a session in the archive.
    async fn announce(&self, key: &LogKey) -> Result<()>;

    /// Removes what is left of a user whose sessions are deleted, in files of our own too.
    async fn erase(&self, user: &UserKey) -> Result<()>;

    async fn ping(&self) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct TailRead<'a> {
    pub entries: u32,
    /// A head read earlier. With one, the record is not read.
    pub known: Option<&'a Head>,
    /// Whether to slide the expiry.
    pub touch: bool,
}

impl TailRead<'_> {
    /// The head and the record alone, with no slide of the expiry.
    pub const NO_ENTRIES: Self = Self {
        entries: 0,
        known: None,
        touch: false,
    };
}

pub struct Tail {
    pub head: Head,
    pub record: Option<Bytes>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// These end with the user's last session.
    User(&'a UserKey),
    /// These are about logs that the user does not have, and so outlast them all.
    Absent(&'a UserKey),
    Session(&'a LogKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    ReadOnly,
    IfAbsent,
    /// With a life of zero, this releases.
    Overwrite,
}

pub struct Changes {
    pub cursor: String,
    /// `None` if the cursor was absent or too old: anything may have changed.
    pub sessions: Option<Vec<String>>,
}

/// Checks the settings without opening anything.
pub fn check(config: &Settings) -> Result<()> {
    match &config.url {
        url if crate::sqlite::is_url(url) => Ok(()),
        url if url.trim().starts_with("redis") => redis::RedisStore::new(config).map(drop),
        _ => Err(Error::invalid(
            "set THREADKEEP_STORE__URL to sqlite://PATH, memory:, or a URL that starts with \
             redis://, rediss://, redis+unix://, redis+cluster:// or redis+sentinel://",
        )),
    }
}

/// Opens the store that the URL names, and brings it up to our format. The embedded store comes
/// with its database, which the archive may share.
pub async fn open(config: &Settings) -> Result<(Arc<dyn Store>, Option<Database>)> {
    check(config)?;
    if !crate::sqlite::is_url(&config.url) {
        return Ok((redis::RedisStore::connect(config).await?, None));
    }
    let database = Database::open(&config.url, true)?;
    let store = sqlite::SqliteStore::start(database.clone()).await?;
    Ok((store, Some(database)))
}
