//! The calls of one model: a few at a time, shared fairly among tenants, and paused for everyone
//! while its server is failing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

use super::runner::JobError;
use crate::llm::{Blame, Failure};
use crate::shares::Shares;

/// After this many failures in a row that may be the input's, the server is put to the test.
const UNCLEAR_FAILURES: u32 = 3;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// A pause that doubles with each failure.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub fn after(self, earlier_failures: u32) -> Duration {
        (self.first * (1 << earlier_failures.min(16))).min(self.longest)
    }
}

type TestCall = BoxFuture<'static, Result<(), Failure>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Background,
    /// A caller is waiting, so the call cuts short any pause but one that the server asked for.
    Asked,
}

pub struct Calls {
    pub at_once: usize,
    slots: Shares,
    backoff: Backoff,
    /// Makes a call that any working server answers.
    test_call: Box<dyn Fn() -> TestCall + Send + Sync>,
    health: watch::Sender<Health>,
    /// Held by the one call that may go to a failing server.
    probe: Mutex<()>,
}

#[derive(Default)]
struct Health {
    unclear_failures: u32,
    outage: Option<Outage>,
}

#[derive(Clone)]
struct Outage {
    failure: Failure,
    failed_probes: u32,
    paused_until: Instant,
    /// The end of the server's `Retry-After`.
    barred_until: Instant,
}

impl Calls {
    pub fn new(
        at_once: usize,
        backoff: Backoff,
        test_call: impl Fn() -> TestCall + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            at_once,
            slots: Shares::new(at_once),
            backoff,
            test_call: Box::new(test_call),
            health: watch::Sender::default(),
            probe: Mutex::default(),
        })
    }

    /// Waits until a call in the background has a chance of being made.
    pub async fn ready(&self) {
        let mut health = self.health.subscribe();
        while self.outage().is_some() {
            drop(self.probe.lock().await);
            let pause = self.outage().map(|outage| outage.paused_until);
            let Some(until) = pause.filter(|until| *until > Instant::now()) else {
                return;
            };
            let _ = timeout_at(until, health.changed()).await;
        }
    }

    /// Makes `call` once a slot is free, or answers [`JobError::Paused`].
    pub async fn make<T>(
        &self,
        tenant: &Arc<str>,
        urgency: Urgency,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, JobError> {
        let _slot = self.slots.take(tenant, 1).await;
        let probe = self.outage().map(|outage| {
            let until = match urgency {
                Urgency::Background => outage.paused_until,
                Urgency::Asked => outage.barred_until,
            };
            let probe = (until <= Instant::now()).then(|| self.probe.try_lock().ok());
            probe.flatten().ok_or(JobError::Paused(outage.failure))
        });
        let probe = probe.transpose()?;
        let outcome = call.await;
        self.learn_from(outcome.as_ref().err(), probe.is_some())
            .await;
        Ok(outcome?)
    }

    fn outage(&self) -> Option<Outage> {
        self.health.borrow().outage.clone()
    }

    async fn learn_from(&self, failure: Option<&Failure>, was_probe: bool) {
        match failure.map(|failure| (failure, failure.blame())) {
            None | Some((_, Blame::Input)) => self.note_answer(was_probe),
            Some((failure, Blame::Server)) => self.pause(failure, was_probe),
            Some((_, Blame::Unclear)) if was_probe || self.count_unclear_failure() => {
                match (self.test_call)().await {
                    Err(failure) if failure.blame() != Blame::Input => {
                        self.pause(&failure, was_probe);
                    }
                    _ => self.note_answer(was_probe),
                }
            }
            Some((_, Blame::Unclear)) => {}
        }
    }

    /// Whether this failure is the one that calls for a test.
    fn count_unclear_failure(&self) -> bool {
        let mut is_due = false;
        self.health.send_modify(|health| {
            health.unclear_failures += 1;
            is_due = health.outage.is_none() && health.unclear_failures % UNCLEAR_FAILURES == 0;
        });
        is_due
    }

    /// Only a probe ends an outage: any other call set out before it began.
    fn note_answer(&self, was_probe: bool) {
        self.health.send_modify(|health| {
            health.unclear_failures = 0;
            health.outage.take_if(|_| was_probe);
        });
    }

    fn pause(&self, failure: &Failure, was_probe: bool) {
        let now = Instant::now();
        let mut barred_until = now + failure.retry_after().min(LONGEST_RETRY_AFTER);
        self.health.send_modify(|health| {
            let mut failed_probes = 0;
            if let Some(earlier) = &health.outage {
                failed_probes = earlier.failed_probes + u32::from(was_probe);
                barred_until = barred_until.max(earlier.barred_until);
            }
            health.outage = Some(Outage {
                failure: failure.clone(),
                failed_probes,
                paused_until: barred_until.max(now + self.backoff.after(failed_probes)),
                barred_until,
            });
        });
    }
}
