//! What follows from a write: a title, a drop, a summary.
//!
//! There is no queue. A request nudges its session, and a task works out from the stored state
//! whether anything is due, so work that a replica leaves undone is found by the next request.

mod overflow;
mod summary;
mod title;

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

pub use self::summary::NewSummary;
pub use self::title::opening_title;
use super::Sessions;
use super::view::Reading;
use crate::error::Error;
use crate::llm::{Client, Failure};
use crate::metrics::METRICS;
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::store::Lease;

/// Lets a burst of writes land, so that one model call covers them all.
const SETTLING: Duration = Duration::from_millis(30);
/// The pause after each failure in a row. After the last, it is for a later request to try again.
const BACK_OFF_SECONDS: [u64; 8] = [1, 2, 4, 8, 16, 32, 64, LONGEST_REST_SECONDS];
const LONGEST_REST_SECONDS: u64 = 300;
/// Nudges past this many tasks are let go.
const MAX_TASKS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Job {
    Summary,
    Title,
}

impl Job {
    fn name(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            Self::Title => "title",
        }
    }
}

#[derive(Clone, Copy)]
struct Nudge {
    head: Head,
    /// Only a chat that is moving is worth summarising ahead of time.
    by_write: bool,
}

/// The tasks of this process, each with the nudge that it has yet to look into.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<(SessionKey, Job), Option<Nudge>>>);

impl Tasks {
    /// Whether a task must be started for it.
    fn leave(&self, task: (SessionKey, Job), mut nudge: Nudge) -> bool {
        let mut tasks = self.0.lock();
        if let Some(waiting) = tasks.get_mut(&task) {
            nudge.by_write |= waiting.is_some_and(|earlier| earlier.by_write);
            *waiting = Some(nudge);
            return false;
        }
        tasks.len() < MAX_TASKS && tasks.insert(task, Some(nudge)).is_none()
    }

    fn take(&self, task: &(SessionKey, Job)) -> Option<Nudge> {
        self.0.lock().get_mut(task)?.take()
    }

    fn take_or_end(&self, task: &(SessionKey, Job)) -> Option<Nudge> {
        let mut tasks = self.0.lock();
        tasks.get_mut(task)?.take().or_else(|| tasks.remove(task)?)
    }
}

/// Why a job stopped short.
#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("the model failed: {0}")]
    Model(#[from] Failure),
    #[error(transparent)]
    Service(#[from] Error),
}

impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Model(failure) => Self::ModelFailed(failure.to_string()),
            Setback::Service(error) => error,
        }
    }
}

impl Sessions {
    /// Does what a write made due and needs no model for, and starts the rest. The write stands
    /// whatever happens here. Answers with the head as it then is.
    pub(super) async fn tend(
        &self,
        key: &SessionKey,
        mut head: Head,
        has_user_message: bool,
    ) -> Head {
        let or_warn = |outcome: Result<Head, Error>, head| {
            outcome
                .inspect_err(|error| warn(key, "upkeep", error))
                .unwrap_or(head)
        };
        if head.duties.untitled() && has_user_message {
            head = or_warn(Box::pin(self.title_from_opening(key)).await, head);
        }
        if head.duties.drops() && self.model.is_none() {
            head = or_warn(Box::pin(self.settle(key, Reading::At(head))).await, head);
        }
        self.nudge(key, head, true);
        head
    }

    /// Has the model's work on the session looked into, without waiting for it.
    pub(super) fn nudge(&self, key: &SessionKey, head: Head, by_write: bool) {
        let model = self.model.as_ref().filter(|_| !key.is_memory_log());
        let Some(sessions) = model.and_then(|_| self.this.upgrade()) else {
            return;
        };
        let title = head.duties.awaits_model_title().then_some(Job::Title);
        for job in title.into_iter().chain([Job::Summary]) {
            let (sessions, task) = (sessions.clone(), (key.clone(), job));
            if self.tasks.leave(task.clone(), Nudge { head, by_write }) {
                tokio::spawn(async move {
                    while let Some(nudge) = sessions.tasks.take_or_end(&task) {
                        match sessions.look_into(&task, nudge).await {
                            Ok(()) | Err(Error::SessionNotFound) => {}
                            Err(error) => warn(&task.0, job.name(), &error),
                        }
                    }
                });
            }
        }
    }

    async fn look_into(&self, task: &(SessionKey, Job), nudge: Nudge) -> Result<(), Error> {
        let (key, reading) = (&task.0, Reading::At(nudge.head));
        let is_due = match task.1 {
            Job::Summary => self.summary_is_due(key, reading, nudge.by_write).await?,
            Job::Title => self.title_input(key, reading).await?.is_some(),
        };
        match (&self.model, is_due) {
            (Some(model), true) => Box::pin(self.pursue(task, model, nudge.by_write)).await,
            _ => Ok(()),
        }
    }

    /// Runs the job under its lease, and again after each failure of the model.
    async fn pursue(
        &self,
        task: &(SessionKey, Job),
        model: &Client,
        by_write: bool,
    ) -> Result<(), Error> {
        let (key, job) = (&task.0, task.1);
        let mut chunk_tokens = model.settings.chunk_tokens.get();
        let mut pause = Duration::ZERO;
        for back_off in BACK_OFF_SECONDS {
            tokio::time::sleep(pause + SETTLING).await;
            let turn = model.turns.acquire().await;
            let ahead = by_write | self.tasks.take(task).is_some_and(|nudge| nudge.by_write);
            let Some(lease) = Lease::take(&*self.store, key, job.name(), false).await? else {
                return Ok(());
            };
            let outcome = match job {
                Job::Summary => {
                    lease
                        .during(self.keep_summary(key, model, ahead, chunk_tokens))
                        .await
                }
                Job::Title => lease.during(self.title_from_model(key, model)).await,
            };
            drop(turn);
            let Err(Setback::Model(failure)) = outcome else {
                lease.end(Duration::ZERO).await?;
                return Ok(outcome?);
            };
            warn(key, job.name(), &Setback::Model(failure));
            let asked = failure.retry_after_seconds().unwrap_or(0);
            pause = Duration::from_secs(back_off.max(asked).min(LONGEST_REST_SECONDS));
            if failure.may_be_of_length() {
                chunk_tokens = (chunk_tokens / 2).max(chunk_tokens.min(500));
            }
            lease.end(pause).await?;
        }
        Ok(())
    }
}

/// One counted call of the model.
async fn ask(model: &Client, job: Job, instructions: &str, input: &str) -> Result<String, Failure> {
    let call = model.complete(instructions, input);
    METRICS.model_call(job.name(), call).await
}

fn warn(key: &SessionKey, job: &str, cause: &impl std::fmt::Display) {
    tracing::warn!(
        tenant = &*key.user.tenant,
        user_id = &*key.user.id,
        session_id = &*key.id,
        job,
        %cause,
        "background work was put off"
    );
}
