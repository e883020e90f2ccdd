//! The rolling summary: the caller's own, or the model's, a chunk at a time.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Job, Setback, ask};
use crate::context::Due;
use crate::error::{Error, Result};
use crate::llm::{Client, prompts};
use crate::message::{Facts, Kind};
use crate::metrics::METRICS;
use crate::model::entry::{Entry, Seq};
use crate::model::ids::SessionKey;
use crate::model::op::OpId;
use crate::model::record::{Record, Summary};
use crate::sessions::append::check_version;
use crate::sessions::input::check_size;
use crate::sessions::view::{Reading, View};
use crate::sessions::{Change, Idempotency, Sessions, Snapshot, Want, compute, retrying};
use crate::store::Lease;
use crate::store::Side;

/// The most entries that are read for one chunk.
const CHUNK_ENTRIES: u32 = 500;
const LEASE_POLL: Duration = Duration::from_millis(100);

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSummary {
    text: String,
    /// The last message that the text covers.
    through_seq: Seq,
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
}

#[derive(Clone, Copy)]
struct Goal {
    through: Seq,
    /// Whether it is for the window's next move, and so to be held back until then.
    ahead: bool,
}

impl Goal {
    fn of(record: &Record, due: Due, may_look_ahead: bool) -> Option<Self> {
        let goal = |through: Option<Seq>, ahead| {
            let goal = Self {
                through: through?,
                ahead,
            };
            (goal.through > goal.covered(record)).then_some(goal)
        };
        goal(due.left_through, false).or(goal(due.leaving_through.filter(|_| may_look_ahead), true))
    }

    /// The summary to build on.
    fn base(self, record: &Record) -> Option<&Summary> {
        let upcoming = record.upcoming.as_ref().filter(|_| self.ahead);
        upcoming.or(record.summary.as_ref())
    }

    fn covered(self, record: &Record) -> Seq {
        self.base(record).map_or(0, |base| base.through_seq)
    }
}

impl Sessions {
    pub async fn set_summary(
        &self,
        key: &SessionKey,
        new: &NewSummary,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        check_size("text", new.text.len(), &self.config.limits)?;
        if new.text.trim().is_empty() {
            return Err(Error::invalid("`text` is empty; send the summary"));
        }
        retrying(|| async {
            let snapshot = self.open_to_write(key, Want::Newest(0)).await?;
            if self
                .earlier_answer(key, snapshot.head, idempotency)
                .await?
                .is_some()
            {
                return Ok(());
            }
            check_version(&snapshot.head, new.if_version.as_deref().map(OpId::parse))?;
            if new.through_seq > snapshot.head.last_seq {
                return Err(Error::invalid(format!(
                    "`throughSeq` is past the last message; send at most {}",
                    snapshot.head.last_seq
                )));
            }
            let mut record = Record::clone(&snapshot.record);
            record.upcoming = None;
            record.summary = Some(Summary {
                text: new.text.clone(),
                through_seq: new.through_seq,
            });
            let change = Change {
                record: Some(record),
                exact: new.if_version.is_some(),
                ..Change::default()
            };
            self.commit(key, &snapshot, change, idempotency)
                .await
                .map(drop)
        })
        .await?;
        self.open(key, Want::Newest(0), true).await
    }

    /// Has the model cover what has left the window or, if that is covered, all but the newest turn.
    pub async fn summarize_now(
        &self,
        key: &SessionKey,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        if self.model.is_some() {
            self.restore(key).await?;
        }
        let (view, due) = self.survey(key, Reading::Asked { touch: true }).await?;
        let model = self.model.as_ref().ok_or(Error::NoModel)?;
        let Snapshot { head, record, .. } = &*view.snapshot;
        if self
            .earlier_answer(key, *head, idempotency)
            .await?
            .is_some()
        {
            return Ok(view.snapshot);
        }
        let goal = Goal::of(record, due, false).unwrap_or(Goal {
            through: due.finished_through.unwrap_or(head.last_seq),
            ahead: false,
        });
        let lease = loop {
            match Lease::take(&*self.store, key, Job::Summary.name(), true).await? {
                Some(lease) => break lease,
                None => tokio::time::sleep(LEASE_POLL).await,
            }
        };
        let chunks = async {
            let chunk_tokens = model.settings.chunk_tokens.get();
            loop {
                let (view, _) = self.survey(key, Reading::Background).await?;
                if !self
                    .summarize_chunk(key, model, &view, goal, chunk_tokens)
                    .await?
                {
                    return Ok(());
                }
            }
        };
        let outcome: Result<(), Setback> = lease.during(chunks).await;
        lease.end(Duration::ZERO).await?;
        outcome?;
        retrying(|| async {
            let snapshot = self.open_to_write(key, Want::Newest(0)).await?;
            self.commit(key, &snapshot, Change::default(), idempotency)
                .await?;
            Ok(snapshot)
        })
        .await
    }

    pub(super) async fn summary_is_due(
        &self,
        key: &SessionKey,
        reading: Reading,
        ahead: bool,
    ) -> Result<bool> {
        let (view, due) = self.survey(key, reading).await?;
        Ok(self.is_unsettled(&view, due) || Goal::of(&view.snapshot.record, due, ahead).is_some())
    }

    /// Works until nothing is due.
    pub(super) async fn keep_summary(
        &self,
        key: &SessionKey,
        model: &Client,
        mut ahead: bool,
        chunk_tokens: u32,
    ) -> Result<(), Setback> {
        loop {
            let head = self.settle(key, Reading::Background).await?;
            let (view, due) = self.survey(key, Reading::At(head)).await?;
            let Some(goal) = Goal::of(&view.snapshot.record, due, ahead) else {
                return Ok(());
            };
            // A chat that had to be caught up with may have ended: the next write will tell.
            ahead = goal.ahead;
            if !self
                .summarize_chunk(key, model, &view, goal, chunk_tokens)
                .await?
            {
                return Ok(());
            }
        }
    }

    /// Takes the summary one chunk towards `goal`. Whether there was any way left to go.
    async fn summarize_chunk(
        &self,
        key: &SessionKey,
        model: &Client,
        view: &View,
        goal: Goal,
        chunk_tokens: u32,
    ) -> Result<bool, Setback> {
        let record = &view.snapshot.record;
        let entries = match self.uncovered(key, view, goal, CHUNK_ENTRIES).await {
            Err(Error::Stale) => return Ok(true),
            entries => entries?,
        };
        let bytes = entries.iter().map(Entry::message_len).sum();
        let (chunk, scripts) = compute(bytes, move || prompts::chunk(entries, chunk_tokens)).await;
        let Some(through_seq) = chunk.last().map(|entry| entry.seq) else {
            return Ok(false);
        };
        let mut text = goal.base(record).map(|base| base.text.clone());
        for script in scripts {
            let input = prompts::summary_input(
                text.as_deref(),
                &script,
                &model.settings,
                record.window.max_tokens,
            );
            text = Some(ask(model, Job::Summary, &model.settings.summary_prompt, &input).await?);
        }
        let summary = text.map(|text| Summary { text, through_seq });
        retrying(|| self.commit_summary(key, record, goal, &chunk, summary.clone())).await?;
        Ok(true)
    }

    /// The first entries on the way to `goal`.
    async fn uncovered(
        &self,
        key: &SessionKey,
        view: &View,
        goal: Goal,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let after = goal
            .covered(&view.snapshot.record)
            .max(view.before_history());
        let limit = limit.min(goal.through.saturating_sub(after));
        let mut entries = self
            .range(key, &view.snapshot, Side::After(after), limit)
            .await?;
        entries.retain(|entry| entry.seq <= goal.through);
        Ok(entries)
    }

    /// Stores a summary, unless anything that it was made from has changed since `earlier`.
    async fn commit_summary(
        &self,
        key: &SessionKey,
        earlier: &Record,
        goal: Goal,
        chunk: &[Entry],
        summary: Option<Summary>,
    ) -> Result<()> {
        let (view, due) = self.survey(key, Reading::Background).await?;
        let Snapshot {
            head, record, tail, ..
        } = &*view.snapshot;
        let stored = self.uncovered(key, &view, goal, chunk.len() as u32).await?;
        let is_same = |(then, now): (&Entry, &Entry)| then.seq == now.seq && then.same_message(now);
        let stands = record.incarnation == earlier.incarnation
            && goal.base(record) == goal.base(earlier)
            && stored.len() == chunk.len()
            && chunk.iter().zip(&stored).all(is_same);
        if !stands {
            METRICS.summaries_discarded.inc();
            return Ok(());
        }
        let mut record = Record::clone(record);
        if goal.ahead && due.left_through.unwrap_or(0) <= record.summarized_through() {
            record.upcoming = summary;
        } else {
            (record.summary, record.upcoming) = (summary, None);
            // A reply that is on its way was asked for with the old summary.
            let is_reply = |entry: &Entry| Facts::of(entry).kind() == Kind::Assistant;
            record.prefix_changed_at =
                head.last_seq + Seq::from(!tail.last().is_some_and(is_reply));
        }
        self.commit_settled(key, &view, due, record).await.map(drop)
    }
}
