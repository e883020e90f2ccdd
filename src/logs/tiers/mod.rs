//! The two tiers: the archive is the record of every lasting log, and the store is the working set.
//!
//! They share no transaction, and the store may lose its data or go back in time. Three rules
//! stand in for one:
//!
//! - A copy is overwritten only by a log that descends from it (`relation`, `copy`).
//! - A hot log is dropped only if it is still exactly what was copied (`copy`).
//! - A hot log that may have gone back in time is compared with its copy before it is used (`check`).

mod census;
mod check;
mod copy;
mod format_1;
mod merge;
mod relation;
mod restore;

use std::hash::BuildHasher;
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use self::census::Census;
pub use self::census::Precision;
pub use self::copy::Then;
use super::hot::Hot;
use super::{Snapshot, Source};
use crate::archive::{Archive, Copy};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::{LogKey, Record};
use crate::shares::Shares;

const LOCKS: usize = 1024;
/// A larger log than this is restored alone.
const RESTORED_BYTES_AT_ONCE: usize = 64 << 20;

pub struct Tiers {
    hot: Arc<Hot>,
    pub archive: Arc<Archive>,
    pub census: Census,
    /// Keep a burst of requests from each copying the same log. Safety does not rest on them.
    locks: Vec<Mutex<()>>,
    hasher: foldhash::quality::RandomState,
    restored_bytes: Shares,
}

impl Tiers {
    pub fn new(hot: Arc<Hot>, archive: Archive) -> Self {
        let locks = Vec::from_iter(std::iter::repeat_with(Mutex::default).take(LOCKS));
        Self {
            hot,
            archive: Arc::new(archive),
            census: Census::new(),
            locks,
            hasher: Default::default(),
            restored_bytes: Shares::new(RESTORED_BYTES_AT_ONCE),
        }
    }

    /// Fails at once while the archive is silent, for work that would rather do without it than wait.
    pub fn require_answers(&self) -> Result<()> {
        let silent = || Error::ArchiveUnavailable("it has stopped answering".into());
        (!self.archive.is_silent()).then_some(()).ok_or_else(silent)
    }

    async fn lock(&self, key: &LogKey) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(key) as usize % LOCKS]
            .lock()
            .await
    }

    fn snapshot(&self, key: &LogKey, copy: &Copy) -> Result<Snapshot> {
        let source = Source::Archive {
            archive: self.archive.clone(),
            copy: copy.id,
        };
        Ok(Snapshot::new(
            key,
            source,
            copy.head,
            Record::decode(&copy.record)?,
            Vec::new(),
        ))
    }
}

fn count(outcome: &'static str) {
    METRICS
        .archive_copies
        .get_or_create(&[("outcome", outcome)])
        .inc();
}
