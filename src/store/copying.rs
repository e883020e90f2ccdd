//! What a store does for the copies in the archive: it notes in each head how the log stands to
//! its copy, and keeps the agenda of logs that are due a visit.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::Result;
use crate::model::{Head, HeldReceipt, LogKey, Mark, UserKey};

#[async_trait]
pub trait Copying: Send + Sync {
    /// The store may have gone back to an older state at any time up to this one, in milliseconds.
    /// A log whose `checked_at` is earlier may be older than its copy.
    fn trusted_since(&self) -> u64;

    /// The `checked_at` for a comparison that begins now.
    fn check_time(&self) -> u64;

    /// The time by the clock that gives this log its `born_at`.
    async fn clock(&self, key: &LogKey) -> Result<u64>;

    /// The head of each of the user's logs that the store has.
    async fn heads(&self, user: &UserKey, ids: &[&str]) -> Result<Vec<Option<Head>>>;

    /// Applies the mark, and answers with the log as it was at that very moment, with up to
    /// `receipts` of its receipts. [`crate::error::Error::Stale`] if the mark is void.
    async fn mark(&self, key: &LogKey, mark: Mark, receipts: u32) -> Result<Marked>;

    /// Has a visit of the log begin within `delay`, even if one is under way. Answers with how long
    /// it is until then.
    async fn schedule(&self, key: &LogKey, delay: Duration) -> Result<Duration>;

    async fn unschedule(&self, key: &LogKey) -> Result<()>;

    /// Into how many shards the agenda is split. All logs of a user are in one.
    fn shards(&self) -> u32;

    /// Takes up to `limit` of a shard's visits that are due within `horizon`, oldest first. They
    /// fall due again after `lease`, unless they are finished.
    async fn take_due(
        &self,
        shard: u32,
        limit: u32,
        horizon: Duration,
        lease: Duration,
    ) -> Result<Due>;

    /// Ends a visit, and sets the next. If the log was scheduled meanwhile, that stands instead.
    async fn finish(&self, visit: &Visit, next: Option<Duration>) -> Result<()>;

    /// Some of all logs, and the cursor for more. A log may come twice. It is for migrations only.
    async fn scan(&self, cursor: Option<String>) -> Result<(Vec<LogKey>, Option<String>)>;

    /// Names the settings under which every log was last put on the agenda; empty for none.
    async fn scanned_for(&self) -> Result<String>;

    async fn set_scanned_for(&self, settings: &str) -> Result<()>;
}

pub struct Marked {
    pub head: Head,
    pub record: Bytes,
    /// Some may have lapsed.
    pub receipts: Vec<HeldReceipt>,
}

#[derive(Default)]
pub struct Due {
    pub taken: Vec<Visit>,
    /// How many visits were due, and for how long the oldest had been.
    pub backlog: u64,
    pub overdue: Duration,
}

pub struct Visit {
    pub key: LogKey,
    /// The time that taking it gave it on the agenda.
    pub(super) leased_until: u64,
}
