//! Works through the agenda: copies lasting logs to the archive, and drops those that are idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::runner::repeat;
use crate::archive::{self, Archive};
use crate::error::{Error, Result};
use crate::logging::warn_put_off;
use crate::logs::Logs;
use crate::metrics::METRICS;
use crate::model::LogKey;
use crate::store::Visit;

/// Leaves some of the archive's connections to requests.
const VISITS_AT_ONCE: usize = 5;
/// Visits that a shard takes at a time. Shards wait their turn, so they share the archive evenly.
const BATCH: u32 = 16;
/// After this long, a visit that a stopped replica took is due again.
const LEASE: Duration = Duration::from_secs(5);
/// When to come back to a log that failed for a reason of its own.
const AFTER_FAULT: Duration = Duration::from_secs(30);
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(60);

pub struct Copier {
    shared: Arc<Shared>,
    shards: Vec<Arc<Shard>>,
}

struct Shared {
    logs: Arc<Logs>,
    slots: Semaphore,
    /// Names the settings that decide which logs need a visit; empty if none does.
    settings: String,
    /// For each shard, how many visits are due and how late the oldest is.
    backlogs: Mutex<Vec<(u64, Duration)>>,
}

struct Shard {
    shared: Arc<Shared>,
    number: u32,
    failing_since: Mutex<Option<Instant>>,
}

impl Copier {
    pub fn start(logs: Arc<Logs>, settings: &archive::Settings) -> Self {
        let agenda = logs.agenda();
        let (count, poll) = (
            agenda.store.shards() * u32::from(agenda.is_in_use()),
            (agenda.delay / 6).min(Duration::from_millis(500)),
        );
        // A hash, since the URL may hold a password.
        let named =
            blake3::hash(format!("{} {:?}", settings.url, settings.after_idle_seconds).as_bytes());
        let shared = Arc::new(Shared {
            settings: if agenda.is_in_use() {
                named.to_hex()[..16].into()
            } else {
                String::new()
            },
            slots: Semaphore::new(VISITS_AT_ONCE),
            backlogs: Mutex::new(vec![Default::default(); count as usize]),
            logs,
        });
        repeat(
            "first copies",
            HOUSEKEEPING_EVERY,
            &shared,
            Shared::visit_all_once,
        );
        if let Some(archive) = shared.logs.archive_in_use() {
            let sweep = |archive: Arc<Archive>| async move { archive.sweep().await };
            repeat("sweep", HOUSEKEEPING_EVERY, archive, sweep);
            repeat("copy", poll, &shared, Shared::recover);
        }
        let shard = |number| {
            Arc::new(Shard {
                shared: shared.clone(),
                number,
                failing_since: Mutex::default(),
            })
        };
        let shards = Vec::from_iter((0..count).map(shard));
        for shard in &shards {
            repeat("copy", poll, shard, |shard| async move {
                shard.work(Duration::ZERO).await
            });
        }
        Self { shared, shards }
    }

    /// Copies the latest writes now, since no replica may be running when they fall due.
    pub async fn flush(&self) {
        let horizon = self.shared.logs.agenda().delay;
        let all = async {
            let _ = self.shared.clone().recover().await;
            join_all(self.shards.iter().map(|shard| shard.work(horizon))).await
        };
        let _ = tokio::time::timeout(LEASE, all).await;
    }
}

impl Shard {
    /// Makes the visits that are due within `horizon`, or as many as were when it began.
    async fn work(&self, horizon: Duration) -> Result<()> {
        let (store, mut left) = (&self.shared.logs.agenda().store, u64::MAX);
        while left > 0 {
            let failing_since = *self.failing_since.lock();
            let limit = failing_since.map_or(BATCH, |_| 1);
            let due = store.take_due(self.number, limit, horizon, LEASE).await?;
            // A visit that fails is put back with a new time, which hides how late it is.
            let failing_for = failing_since
                .filter(|_| due.backlog > 0)
                .map(|since| since.elapsed());
            self.shared.report(
                self.number,
                due.backlog,
                due.overdue.max(failing_for.unwrap_or_default()),
            );
            if due.taken.is_empty() {
                break;
            }
            let visits = join_all(due.taken.iter().map(|visit| self.visit(visit, horizon))).await;
            let outcome = visits.into_iter().collect::<Result<()>>();
            *self.failing_since.lock() = outcome
                .is_err()
                .then(|| failing_since.unwrap_or_else(Instant::now));
            outcome?;
            left = left.min(due.backlog).saturating_sub(due.taken.len() as u64);
        }
        Ok(())
    }

    async fn visit(&self, visit: &Visit, horizon: Duration) -> Result<()> {
        let outcome = self.shared.visit(&visit.key).await;
        let mut next = outcome.as_ref().map_or(Some(Duration::ZERO), |next| *next);
        // A visit that is made early stays on the agenda: other replicas count on it for their next writes.
        if !horizon.is_zero() {
            next = Some(horizon);
        }
        self.shared.logs.agenda().store.finish(visit, next).await?;
        outcome.map(drop)
    }
}

impl Shared {
    /// Answers with when to come again. An error is one that every visit would meet.
    async fn visit(&self, key: &LogKey) -> Result<Option<Duration>> {
        let _slot = self.slots.acquire().await;
        match self.logs.visit(key).await {
            Err(Error::SessionNotFound) => Ok(None),
            Err(Error::Stale) => Ok(Some(Duration::from_secs(1))),
            Err(outage @ (Error::ArchiveUnavailable(_) | Error::StoreFull(_))) => Err(outage),
            // In a Cluster, one node may be down alone.
            Err(Error::Unavailable(_)) => Ok(Some(self.logs.agenda().delay)),
            Err(fault) => {
                warn_put_off(key, "copy", &fault);
                Ok(Some(AFTER_FAULT))
            }
            next => next,
        }
    }

    /// Makes a visit that is not on the agenda, and puts the next one there.
    async fn visit_directly(&self, key: &LogKey) -> Result<()> {
        let outcome = match self.logs.archive_in_use().is_some_and(|it| it.is_silent()) {
            true => Ok(Some(Duration::ZERO)),
            false => self.visit(key).await,
        };
        match outcome.unwrap_or(Some(Duration::ZERO)) {
            Some(delay) => self
                .logs
                .agenda()
                .store
                .schedule(key, delay)
                .await
                .map(drop),
            None => Ok(()),
        }
    }

    /// Finds out when a silent archive answers again, and sees to the logs that were put off.
    async fn recover(self: Arc<Self>) -> Result<()> {
        if let Some(archive) = self.logs.archive_in_use().filter(|it| it.is_silent()) {
            archive.ping().await?;
        }
        let (agenda, this) = (self.logs.agenda(), &self);
        let visits = agenda.take_put_off().into_iter().map(|key| async move {
            if agenda.store.schedule(&key, agenda.delay).await.is_ok() {
                return Ok(());
            }
            (this.visit_directly(&key).await).inspect_err(|_| agenda.put_off(key))
        });
        let outcomes = stream::iter(Vec::from_iter(visits)).buffer_unordered(BATCH as usize);
        outcomes.collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Visits the logs that were stored before the archive or tiering was set up as it is now.
    async fn visit_all_once(self: Arc<Self>) -> Result<()> {
        let store = &self.logs.agenda().store;
        if store.scanned_for().await? == self.settings {
            return Ok(());
        }
        let mut cursor = None;
        while !self.settings.is_empty() {
            let (keys, next) = store.scan(cursor).await?;
            for some in keys.chunks(BATCH as usize) {
                let visits = some.iter().map(|key| self.visit_if_needed(key));
                join_all(visits).await.into_iter().collect::<Result<()>>()?;
            }
            cursor = next;
            if cursor.is_none() {
                break;
            }
        }
        store.set_scanned_for(&self.settings).await
    }

    async fn visit_if_needed(&self, key: &LogKey) -> Result<()> {
        match self.logs.needs_visit(key).await {
            Ok(false) => Ok(()),
            // One damaged log must not keep the others from their copies.
            Ok(true) | Err(Error::Internal(_)) => self.visit_directly(key).await,
            Err(error) => Err(error),
        }
    }

    fn report(&self, shard: u32, backlog: u64, lag: Duration) {
        let mut backlogs = self.backlogs.lock();
        backlogs[shard as usize] = (backlog, lag);
        let total: u64 = backlogs.iter().map(|(backlog, _)| backlog).sum();
        let worst = backlogs
            .iter()
            .map(|&(_, lag)| lag)
            .max()
            .unwrap_or_default();
        METRICS.archive_copy_backlog.set(total as i64);
        METRICS.archive_copy_lag_seconds.set(worst.as_secs_f64());
    }
}
