//! The rolling summary, which the model writes a chunk of messages at a time.

use std::sync::Arc;
use std::time::Duration;

use super::calls::{Calls, Urgency};
use super::lease::Lease;
use super::runner::{Job, JobError, Trigger};
use crate::chats::Windows;
use crate::context::Due;
use crate::cpu::compute;
use crate::error::Result;
use crate::llm::{ChatModel, prompts};
use crate::logs::{Change, Conditions, Idempotency, Logs, Reading, Snapshot, View, Want};
use crate::message::{Facts, Kind, count_tokens};
use crate::metrics::METRICS;
use crate::model::{Entry, LogKey, Record, Seq, Side, Summary, message_bytes};
use crate::retry::retrying;

/// The most entries that are read for one chunk.
const CHUNK_ENTRIES: u32 = 500;
/// A chunk that the model's server refuses is halved, down to this.
const LEAST_CHUNK_TOKENS: u32 = 500;
const LEASE_POLL: Duration = Duration::from_millis(100);

pub struct Summaries {
    pub logs: Arc<Logs>,
    pub windows: Windows,
    pub model: Arc<ChatModel>,
    pub calls: Arc<Calls>,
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

impl Job for Summaries {
    const NAME: &'static str = "summary";

    async fn is_due(&self, key: &LogKey, trigger: Trigger) -> Result<bool> {
        let (view, due) = self.windows.due(key, Reading::At(trigger.head)).await?;
        let goal = Goal::of(&view.snapshot.record, due, trigger.by_write);
        Ok(goal.is_some() || self.windows.must_advance(&view, due))
    }

    async fn run(
        &self,
        key: &LogKey,
        trigger: Trigger,
        halvings: u32,
    ) -> Result<Option<Trigger>, JobError> {
        let most = self.model.settings.chunk_tokens.get();
        let chunk_tokens = (most >> halvings.min(31)).max(most.min(LEAST_CHUNK_TOKENS));
        let head = self.windows.advance(key, Reading::Background).await?;
        let (view, due) = self.windows.due(key, Reading::At(head)).await?;
        // Only a chat that is moving is worth summarising ahead of time.
        let Some(goal) = Goal::of(&view.snapshot.record, due, trigger.by_write) else {
            return Ok(None);
        };
        let chunk = self.summarize_chunk(key, &view, goal, chunk_tokens, Urgency::Background);
        // After catching up on old messages, wait for a new write before working ahead.
        let by_write = goal.ahead;
        Ok(chunk.await?.then_some(Trigger {
            by_write,
            ..trigger
        }))
    }
}

impl Summaries {
    /// Has the model cover what has left the window or, if that is covered, all but the newest turn.
    pub async fn summarize_now(
        &self,
        key: &LogKey,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        retrying(|| self.logs.open_to_write(key, Want::NO_ENTRIES)).await?;
        let (view, due) = self
            .windows
            .due(key, Reading::Asked { touch: true })
            .await?;
        if self
            .logs
            .earlier_answer(&view.snapshot, idempotency)
            .await?
            .is_some()
        {
            return Ok(view.snapshot);
        }
        let goal = Goal::of(&view.snapshot.record, due, false).unwrap_or(Goal {
            through: due.finished_through.unwrap_or(view.snapshot.head.last_seq),
            ahead: false,
        });
        let lease = loop {
            match Lease::take(&self.logs, key, Self::NAME, true).await? {
                Some(lease) => break lease,
                None => tokio::time::sleep(LEASE_POLL).await,
            }
        };
        let chunk = || async {
            let chunk_tokens = self.model.settings.chunk_tokens.get();
            let (view, _) = self.windows.due(key, Reading::Background).await?;
            let chunk = self.summarize_chunk(key, &view, goal, chunk_tokens, Urgency::Asked);
            Ok(chunk.await?)
        };
        let chunks = async {
            while retrying(chunk).await? {}
            Ok(())
        };
        let outcome: Result<()> = lease.during(chunks).await;
        lease.end(Duration::ZERO).await?;
        outcome?;
        // An empty change, which leaves the receipt that a repeat will find.
        let nothing = |_| async { Ok((Change::default(), ())) };
        self.logs
            .mutate(
                key,
                Want::NO_ENTRIES,
                Conditions::once(idempotency),
                nothing,
            )
            .await?;
        self.logs.open(key, Want::NO_ENTRIES, true).await
    }

    /// Takes the summary one chunk towards `goal`. Whether there was any way left to go.
    async fn summarize_chunk(
        &self,
        key: &LogKey,
        view: &View,
        goal: Goal,
        chunk_tokens: u32,
        urgency: Urgency,
    ) -> Result<bool, JobError> {
        let (record, settings) = (&view.snapshot.record, &self.model.settings);
        let entries = uncovered(view, goal, CHUNK_ENTRIES).await?;
        let bytes = message_bytes(&entries);
        let (chunk, scripts) = compute(bytes, move || prompts::chunk(entries, chunk_tokens)).await;
        let Some(through_seq) = chunk.last().map(|entry| entry.seq) else {
            return Ok(false);
        };
        let mut text = goal.base(record).map(|base| base.text.clone());
        for script in scripts {
            let words = words_to_ask(record, text.as_deref()).min(settings.summary_words.get());
            let input = prompts::summary_input(text.as_deref(), &script, words);
            let call = (self.model).complete(Self::NAME, &settings.summary_prompt, &input);
            text = Some(self.calls.make(&key.user.tenant, urgency, call).await?);
        }
        let summary = text.map(|text| Summary { text, through_seq });
        retrying(|| self.commit_summary(key, record, goal, &chunk, summary.clone())).await?;
        Ok(true)
    }

    /// Stores a summary, unless anything that it was made from has changed since `earlier`.
    async fn commit_summary(
        &self,
        key: &LogKey,
        earlier: &Record,
        goal: Goal,
        chunk: &[Entry],
        summary: Option<Summary>,
    ) -> Result<()> {
        let (view, due) = self.windows.due(key, Reading::Background).await?;
        let Snapshot {
            head, record, tail, ..
        } = &*view.snapshot;
        let stored = uncovered(&view, goal, chunk.len() as u32).await?;
        let is_same = |(then, now): (&Entry, &Entry)| then.seq == now.seq && then.same_message(now);
        let is_unchanged = record.incarnation == earlier.incarnation
            && goal.base(record) == goal.base(earlier)
            && stored.len() == chunk.len()
            && chunk.iter().zip(&stored).all(is_same);
        if !is_unchanged {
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
            let awaits_reply = record.reads_before_user || !tail.last().is_some_and(is_reply);
            record.prefix_changed_at = head.last_seq + Seq::from(awaits_reply);
        }
        self.windows.commit(&view, due, record).await.map(drop)
    }
}

/// Under a small budget the summary is asked to be shorter, so that it leaves room for turns. Only
/// the session's own window can ask for less than the summary `so_far`: a request's may not last.
fn words_to_ask(record: &Record, so_far: Option<&str>) -> u32 {
    let affordable = |budget: Option<u32>| budget.map_or(u32::MAX, |budget| (budget / 10).max(20));
    // Some scripts have no spaces, and few words take more than two tokens.
    let words = |text: &str| (text.split_whitespace().count() as u32).max(count_tokens(text) / 2);
    let kept = so_far
        .map_or(0, words)
        .min(affordable(record.window.max_tokens));
    affordable(record.limits_in_use().max_tokens).max(kept)
}

/// The first entries on the way to `goal`.
async fn uncovered(view: &View, goal: Goal, limit: u32) -> Result<Vec<Entry>> {
    let after = goal
        .covered(&view.snapshot.record)
        .max(view.before_history());
    let limit = limit.min(goal.through.saturating_sub(after));
    let mut entries = view.snapshot.range(Side::After(after), limit).await?;
    entries.retain(|entry| entry.seq <= goal.through);
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{record, summarized, summary};

    fn goal(record: &Record, left: Seq, leaving: Seq, may_look_ahead: bool) -> Option<(Seq, bool)> {
        let due = Due {
            left_through: Some(left),
            leaving_through: Some(leaving),
            ..Due::default()
        };
        Goal::of(record, due, may_look_ahead).map(|goal| (goal.through, goal.ahead))
    }

    #[test]
    fn a_request_sets_the_length_of_a_summary_but_never_shortens_one() {
        let (mut record, long) = (record(), "word ".repeat(200));
        record.asked.max_tokens = Some(500);
        assert_eq!(words_to_ask(&record, None), 50);
        assert_eq!(words_to_ask(&record, Some(&long)), 200);
        record.window.max_tokens = Some(1000);
        assert_eq!(words_to_ask(&record, Some(&long)), 100);
    }

    #[test]
    fn nothing_is_due_while_the_window_holds_everything() {
        assert!(Goal::of(&record(), Due::default(), true).is_none());
    }

    #[test]
    fn what_has_left_the_window_comes_before_what_will() {
        assert_eq!(goal(&record(), 4, 8, true), Some((4, false)));
        assert_eq!(goal(&summarized(2, 6), 4, 8, true), Some((4, false)));
    }

    #[test]
    fn a_summary_is_made_ahead_only_if_allowed_and_only_once() {
        assert_eq!(goal(&summarized(4, 6), 4, 8, true), Some((8, true)));
        assert_eq!(goal(&summarized(4, 6), 4, 8, false), None);
        assert_eq!(goal(&summarized(4, 8), 4, 8, true), None);
    }

    #[test]
    fn only_a_goal_ahead_builds_on_the_summary_made_ahead() {
        let base = |record: &Record, ahead| Goal { through: 8, ahead }.base(record).cloned();
        assert_eq!(base(&summarized(4, 6), true), summary(6));
        assert_eq!(base(&summarized(4, 6), false), summary(4));
        assert_eq!(
            base(
                &Record {
                    summary: summary(4),
                    ..record()
                },
                true
            ),
            summary(4)
        );
    }
}
