//! The `archived` flag, and the visit in which a log is copied and, once idle, leaves the store.

use std::sync::Arc;
use std::time::Duration;

use super::tiers::{Then, Tiers};
use super::{Change, Conditions, Logs, Snapshot, Want};
use crate::archive::Archive;
use crate::error::{Error, Result};
use crate::model::{Head, LogKey, LogKind, Op, Record, Ttl, now_ms};
use crate::retry::retrying;

impl Logs {
    pub fn can_archive(&self) -> bool {
        self.can_archive
    }

    /// Sets the flag and makes the session lasting. It answers once the copy is current.
    pub async fn archive(&self, key: &LogKey) -> Result<()> {
        if !self.can_archive {
            return Err(Error::NoArchive);
        }
        if let Some(tiers) = &self.tiers {
            tiers.archive.ping().await?;
            let found = self.open(key, Want::NO_ENTRIES, false).await?;
            if found.head.archived && !found.source.is_hot() {
                return Ok(());
            }
        }
        let decide = |log: Arc<Snapshot>| async move {
            let archived = Some(true).filter(|_| !log.head.archived);
            Ok((
                Change {
                    record: lasting(&log.record),
                    archived,
                    ..Change::default()
                },
                (),
            ))
        };
        let (committed, _) = self
            .mutate(key, Want::NO_ENTRIES, Conditions::default(), decide)
            .await?;
        match &self.tiers {
            Some(tiers) => tiers.copy(key, Then::Drop(committed.head)).await.map(drop),
            None => Ok(()),
        }
    }

    /// Clears the flag, and has the session in the store.
    pub async fn unarchive(&self, key: &LogKey) -> Result<()> {
        let decide = |log: Arc<Snapshot>| async move {
            let archived = Some(false).filter(|_| log.head.archived);
            Ok((
                Change {
                    archived,
                    ..Change::default()
                },
                (),
            ))
        };
        self.mutate(key, Want::NO_ENTRIES, Conditions::default(), decide)
            .await
            .map(drop)
    }

    /// Whether a visit could have anything to do for the log.
    pub async fn needs_visit(&self, key: &LogKey) -> Result<bool> {
        let hot = retrying(|| self.hot.read_uncached(key)).await?;
        Ok(hot.is_some_and(|hot| self.hot.agenda.wants(key, &hot.head)))
    }

    /// Does what is due for a log that the agenda names. Answers with when to come again.
    pub async fn visit(&self, key: &LogKey) -> Result<Option<Duration>> {
        let Some(hot) = retrying(|| self.hot.read_uncached(key)).await? else {
            return Ok(None);
        };
        // It is from before tiering was turned on.
        if self
            .hot
            .defaults
            .outlasts_idle(&key.user, hot.head.life.seconds)
        {
            self.make_lasting(key).await?;
        }
        let Some(tiers) = &self.tiers else {
            return Ok(None);
        };
        let then = match self.time_left_in_store(key, &hot.head) {
            Some(Duration::ZERO) => Then::Drop(hot.head),
            _ => Then::Keep,
        };
        let head = tiers.copy(key, then).await?;
        Ok(head.and_then(|head| self.time_left_in_store(key, &head)))
    }

    /// `None` for a log that stays. Reads leave no trace in a lasting log, so only writes count as use.
    fn time_left_in_store(&self, key: &LogKey, head: &Head) -> Option<Duration> {
        if head.archived {
            return Some(Duration::ZERO);
        }
        let idle_ms = u64::from(
            self.hot
                .defaults
                .idle_seconds
                .filter(|_| key.kind == LogKind::Chat)?,
        ) * 1000;
        let unused_ms = now_ms().saturating_sub(head.written_at / 1000);
        Some(Duration::from_millis(idle_ms.saturating_sub(unused_ms)))
    }

    async fn make_lasting(&self, key: &LogKey) -> Result<()> {
        retrying(|| async {
            let log = self.open_hot(key, Want::NO_ENTRIES, false).await?;
            let outlasts = self
                .hot
                .defaults
                .outlasts_idle(&key.user, log.head.life.seconds);
            let record = lasting(&log.record).filter(|_| outlasts);
            self.commit_in_background(
                &log,
                Change {
                    record,
                    ..Change::default()
                },
            )
            .await
            .map(drop)
        })
        .await
    }

    /// Moves into the embedded store all that format 1 archived beside it.
    pub async fn absorb(&self, left_by_format_1: Archive) -> Result<()> {
        Tiers::new(self.hot.clone(), left_by_format_1)
            .move_all_to_store()
            .await
    }
}

/// The record with no expiry, or `None` if it has none.
fn lasting(record: &Record) -> Option<Record> {
    (record.ttl != Ttl::Never).then(|| Record {
        ttl: Ttl::Never,
        revision: Op::begin().id,
        ..record.clone()
    })
}
