//! Runs every job: one task for each log that it is triggered on, a few of each tenant's at a time,
//! under a lease, and again after a failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::calls::{Backoff, Calls};
use super::lease::Lease;
use crate::error::{Error, Result};
use crate::llm::Failure;
use crate::logging::warn_put_off;
use crate::logs::Logs;
use crate::model::{Head, LogKey, Seq};
use crate::shares::Shares;

/// A tenant may have this many tasks, however many the others have.
const TASKS_OF_ANY_TENANT: usize = 256;

pub trait Job: Send + Sync + 'static {
    const NAME: &'static str;

    /// A cheap look, made before a turn or a lease is taken.
    fn is_due(&self, key: &LogKey, trigger: Trigger) -> impl Future<Output = Result<bool>> + Send;

    /// Does the work, or a share of it. Answers with the trigger for the rest, if any is left.
    /// `halvings` counts the failures so far that a shorter input might have avoided.
    fn run(
        &self,
        key: &LogKey,
        trigger: Trigger,
        halvings: u32,
    ) -> impl Future<Output = Result<Option<Trigger>, JobError>> + Send;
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
    /// No call was made, since the last ones failed.
    #[error("the model is paused: {0}")]
    Paused(Failure),
    #[error(transparent)]
    Service(#[from] Error),
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Self {
        match error {
            JobError::Model(failure) | JobError::Paused(failure) => {
                Self::ModelFailed(failure.to_string())
            }
            JobError::Service(error) => error,
        }
    }
}

#[derive(Clone)]
pub struct Policy {
    /// Jobs that use one model share them.
    calls: Arc<Calls>,
    /// Lets a burst of writes end, so that one call covers them all.
    delay: Duration,
    /// Of one log, after its own failures.
    backoff: Backoff,
    /// After this many failures in a row, it is for a later request to trigger the job again.
    attempts: u32,
    /// Whether a replica that finds the lease taken can leave the work to its holder.
    holder_does_all: bool,
    /// Triggers past this many tasks are let go.
    max_tasks: usize,
}

impl Policy {
    pub const CHAT_BACKOFF: Backoff = Backoff {
        first: Duration::from_secs(1),
        longest: Duration::from_secs(64),
    };
    pub const EMBEDDER_BACKOFF: Backoff = Backoff {
        first: Duration::from_millis(250),
        longest: Duration::from_secs(10),
    };

    pub fn of_chat_model(calls: Arc<Calls>) -> Self {
        Self {
            calls,
            delay: Duration::from_millis(30),
            backoff: Self::CHAT_BACKOFF,
            attempts: 8,
            holder_does_all: true,
            max_tasks: 4096,
        }
    }

    /// It never gives up: a later write would bring up only its own texts.
    pub fn of_embedder(calls: Arc<Calls>) -> Self {
        Self {
            calls,
            delay: Duration::ZERO,
            backoff: Self::EMBEDDER_BACKOFF,
            attempts: u32::MAX,
            holder_does_all: false,
            max_tasks: 100_000,
        }
    }

    /// How long a log is left alone after the model has failed on it.
    fn pause_after(&self, earlier_failures: u32) -> Duration {
        const AFTER_LAST_ATTEMPT: Duration = Duration::from_secs(300);
        match earlier_failures + 1 < self.attempts {
            true => self.backoff.after(earlier_failures),
            false => AFTER_LAST_ATTEMPT,
        }
    }
}

/// The logs that have a task.
#[derive(Default)]
struct Tasks {
    /// Each with the trigger that its task has yet to take.
    triggers: HashMap<LogKey, Option<Trigger>>,
    per_tenant: HashMap<Arc<str>, usize>,
}

impl Tasks {
    /// Whether the log needs a task to be started.
    fn add(&mut self, key: &LogKey, trigger: Trigger, max_tasks: usize) -> bool {
        if let Some(waiting) = self.triggers.get_mut(key) {
            *waiting = Some(waiting.map_or(trigger, |earlier| earlier.then(Some(trigger))));
            return false;
        }
        let own = self.per_tenant.entry(key.user.tenant.clone()).or_default();
        let has_room = self.triggers.len() < max_tasks || *own < TASKS_OF_ANY_TENANT;
        if has_room {
            *own += 1;
            self.triggers.insert(key.clone(), Some(trigger));
        }
        has_room
    }

    fn take(&mut self, key: &LogKey) -> Option<Trigger> {
        self.triggers.get_mut(key)?.take()
    }

    fn take_or_end(&mut self, key: &LogKey) -> Option<Trigger> {
        self.take(key).or_else(|| {
            *self.per_tenant.get_mut(&key.user.tenant)? -= 1;
            self.triggers.remove(key)?
        })
    }
}

pub struct Runner<J> {
    pub job: J,
    logs: Arc<Logs>,
    policy: Policy,
    tasks: Mutex<Tasks>,
    /// An attempt holds a lease and its input while it waits for the model, so few may be under way.
    turns: Shares,
}

impl<J: Job> Runner<J> {
    pub fn new(job: J, logs: Arc<Logs>, policy: Policy) -> Arc<Self> {
        Arc::new(Self {
            job,
            logs,
            turns: Shares::for_each_tenant(policy.calls.at_once),
            policy,
            tasks: Mutex::default(),
        })
    }

    pub fn trigger(self: &Arc<Self>, key: &LogKey, trigger: Trigger) {
        if self.tasks.lock().add(key, trigger, self.policy.max_tasks) {
            tokio::spawn(self.clone().task(key.clone()));
        }
    }

    async fn task(self: Arc<Self>, key: LogKey) {
        let next = || self.tasks.lock().take_or_end(&key);
        while let Some(trigger) = next() {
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
        while failures < self.policy.attempts {
            sleep(pause + self.policy.delay).await;
            let _turn = self.turns.take(&key.user.tenant, 1).await;
            Box::pin(self.policy.calls.ready()).await;
            trigger = trigger.then(self.tasks.lock().take(key));
            // Boxed, so that the many tasks that wait for a turn stay small.
            let outcome = Box::pin(self.attempt(key, trigger, failures, halvings)).await;
            (pause, failures) = match outcome {
                Ok(None) => break,
                Ok(Some(rest)) => {
                    trigger = rest;
                    (Duration::ZERO, 0)
                }
                Err(JobError::Paused(_)) => (Duration::ZERO, failures),
                Err(JobError::Service(Error::Stale)) => (self.policy.backoff.first, failures + 1),
                Err(JobError::Service(error @ (Error::Unavailable(_) | Error::StoreFull(_)))) => {
                    if failures == 0 {
                        warn_put_off(key, J::NAME, &error);
                    }
                    (self.policy.backoff.after(failures), failures + 1)
                }
                Err(JobError::Service(error)) => return Err(error),
                Err(JobError::Model(failure)) => {
                    halvings += u32::from(failure.input_may_be_too_long());
                    warn_put_off(key, J::NAME, &JobError::Model(failure));
                    (self.policy.pause_after(failures), failures + 1)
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
    ) -> Result<Option<Trigger>, JobError> {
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
            Err(JobError::Model(_)) => self.policy.pause_after(failures),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::UserKey;

    #[test]
    fn a_tenant_that_fills_the_tasks_shuts_out_only_itself() {
        let key = |tenant: &str, session: usize| {
            let (tenant, id) = (tenant.into(), "ada".into());
            UserKey { tenant, id }.session(&session.to_string())
        };
        let trigger = Trigger {
            head: Head::default(),
            by_write: true,
            after: 0,
        };
        let mut tasks = Tasks::default();
        let started = (0..2000).filter(|&n| tasks.add(&key("busy", n), trigger, 1000));
        assert_eq!(started.count(), 1000);
        assert!(tasks.add(&key("quiet", 0), trigger, 1000));
        while tasks.take_or_end(&key("quiet", 0)).is_some() {}
        assert_eq!((tasks.triggers.len(), tasks.per_tenant["quiet"]), (1000, 0));
    }
}
