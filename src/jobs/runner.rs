//! Runs every job: one task for each log that it is triggered on, a few of them at a time, under a
//! lease, and again after a failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::lease::Lease;
use crate::error::{Error, Result};
use crate::llm::Failure;
use crate::logging::warn_put_off;
use crate::logs::Logs;
use crate::model::{Head, LogKey, Seq};

/// After this many failures in a row, it is for a later request to trigger the job again.
const ATTEMPTS: u32 = 8;

pub trait Job: Send + Sync + 'static {
    const NAME: &'static str;

    /// A cheap look, made before a slot or a lease is taken.
    fn is_due(&self, key: &LogKey, trigger: Trigger) -> impl Future<Output = Result<bool>> + Send;

    /// Does the work, or a share of it. Answers with the seq after which more is due, if any is.
    /// `halvings` counts the failures so far that a shorter input might have avoided.
    fn run(
        &self,
        key: &LogKey,
        trigger: Trigger,
        halvings: u32,
    ) -> impl Future<Output = Result<Option<Seq>, JobError>> + Send;
}

/// What is known of the events that a job has yet to look into.
#[derive(Clone, Copy)]
pub struct Trigger {
    pub head: Head,
    /// Whether a caller wrote to the log, rather than only read it.
    pub by_write: bool,
    /// The entries up to this seq have not changed.
    pub after: Seq,
}

impl Trigger {
    fn then(self, later: Option<Self>) -> Self {
        later.map_or(self, |later| Self {
            head: later.head,
            by_write: self.by_write || later.by_write,
            after: self.after.min(later.after),
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("the model failed: {0}")]
    Model(#[from] Failure),
    #[error(transparent)]
    Service(#[from] Error),
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Model(failure) => Self::ModelFailed(failure.to_string()),
            JobError::Service(error) => error,
        }
    }
}

#[derive(Clone)]
pub struct Policy {
    /// One for each call of the model that may be in flight. Jobs that use one model share them.
    slots: Arc<Semaphore>,
    /// Lets a burst of writes end, so that one call covers them all.
    delay: Duration,
    /// The pause after a failure doubles from the first to the longest.
    first_pause: Duration,
    longest_pause: Duration,
    /// Whether a replica that finds the lease taken can leave the work to its holder.
    holder_does_all: bool,
    /// Triggers past this many tasks are let go.
    max_tasks: usize,
}

impl Policy {
    pub fn of_chat_model(calls: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(calls)),
            delay: Duration::from_millis(30),
            first_pause: Duration::from_secs(1),
            longest_pause: Duration::from_secs(300),
            holder_does_all: true,
            max_tasks: 4096,
        }
    }

    pub fn of_embedder(calls: usize) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(calls)),
            delay: Duration::ZERO,
            first_pause: Duration::from_millis(250),
            longest_pause: Duration::from_secs(10),
            holder_does_all: false,
            max_tasks: 100_000,
        }
    }

    fn pause_after(&self, failures: u32, asked: Duration) -> Duration {
        (self.first_pause * (1 << failures))
            .max(asked)
            .min(self.longest_pause)
    }
}

pub struct Runner<J> {
    pub job: J,
    logs: Arc<Logs>,
    policy: Policy,
    /// The logs that have a task, each with the trigger that its task has yet to take.
    tasks: Mutex<HashMap<LogKey, Option<Trigger>>>,
}

impl<J: Job> Runner<J> {
    pub fn new(job: J, logs: Arc<Logs>, policy: Policy) -> Arc<Self> {
        Arc::new(Self {
            job,
            logs,
            policy,
            tasks: Mutex::default(),
        })
    }

    pub fn trigger(self: &Arc<Self>, key: &LogKey, trigger: Trigger) {
        let mut tasks = self.tasks.lock();
        if let Some(waiting) = tasks.get_mut(key) {
            *waiting = Some(waiting.map_or(trigger, |earlier| earlier.then(Some(trigger))));
        } else if tasks.len() < self.policy.max_tasks {
            tasks.insert(key.clone(), Some(trigger));
            tokio::spawn(self.clone().task(key.clone()));
        }
    }

    async fn task(self: Arc<Self>, key: LogKey) {
        let take_or_end = || {
            let mut tasks = self.tasks.lock();
            tasks.get_mut(&key)?.take().or_else(|| tasks.remove(&key)?)
        };
        while let Some(trigger) = take_or_end() {
            match self.run_if_due(&key, trigger).await {
                Ok(()) | Err(Error::SessionNotFound) => {}
                Err(error) => warn_put_off(&key, J::NAME, &error),
            }
        }
    }

    async fn run_if_due(&self, key: &LogKey, mut trigger: Trigger) -> Result<()> {
        let (mut failures, mut halvings) = (0, 0);
        let mut pause = Duration::ZERO;
        if !Box::pin(self.job.is_due(key, trigger)).await? {
            return Ok(());
        }
        while failures < ATTEMPTS {
            sleep(pause + self.policy.delay).await;
            let _slot = self.policy.slots.acquire().await;
            trigger = trigger.then(self.tasks.lock().get_mut(key).and_then(Option::take));
            // Boxed, so that the many tasks that wait for a slot stay small.
            pause = match Box::pin(self.attempt(key, trigger, failures, halvings)).await {
                Ok(None) => break,
                Ok(Some(after)) => {
                    (trigger.after, failures) = (after, 0);
                    Duration::ZERO
                }
                Err(JobError::Service(Error::Stale)) => self.policy.first_pause,
                Err(JobError::Service(error)) => return Err(error),
                Err(JobError::Model(failure)) => {
                    halvings += u32::from(failure.input_may_be_too_long());
                    failures += 1;
                    let pause = self.policy.pause_after(failures - 1, failure.retry_after());
                    warn_put_off(key, J::NAME, &JobError::Model(failure));
                    pause
                }
            };
        }
        Ok(())
    }

    async fn attempt(
        &self,
        key: &LogKey,
        trigger: Trigger,
        failures: u32,
        halvings: u32,
    ) -> Result<Option<Seq>, JobError> {
        let work = self.job.run(key, trigger, halvings);
        let lease = match Lease::take(&self.logs, key, J::NAME, false).await {
            Ok(Some(lease)) => lease,
            Ok(None) if self.policy.holder_does_all => return Ok(None),
            Ok(None) => return Err(Error::Stale.into()),
            // A lease is kept beside a hot log. On an archived one, replicas may repeat each other.
            Err(Error::SessionNotFound) => return work.await,
            Err(error) => return Err(error.into()),
        };
        let outcome = lease.during(work).await;
        let pause = match &outcome {
            Err(JobError::Model(failure)) => {
                self.policy.pause_after(failures, failure.retry_after())
            }
            _ => Duration::ZERO,
        };
        lease.end(pause).await?;
        outcome
    }
}

/// Runs `work` again and again, `period` apart, for as long as its `owner` exists.
pub fn repeat<T: Send + Sync + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    job: &'static str,
    period: Duration,
    owner: &Arc<T>,
    work: fn(Arc<T>) -> F,
) {
    const AFTER_FAILURE: Duration = Duration::from_secs(2);
    let owner = Arc::downgrade(owner);
    tokio::spawn(async move {
        while let Some(owner) = owner.upgrade() {
            let outcome = work(owner).await;
            if let Err(error) = &outcome {
                tracing::warn!(job, %error, "background work was put off");
            }
            sleep(outcome.map_or(period.max(AFTER_FAILURE), |()| period)).await;
        }
    });
}
