//! What becomes of a session when its window has moved: the summary that was made ahead takes
//! over, and with `overflow: "drop"` the turns that have left are deleted.

use std::sync::Arc;

use crate::context::{Due, Request, due};
use crate::error::{Error, Result};
use crate::logs::{Change, Cursor, Logs, Reading, View};
use crate::message::{Class, Facts, Kind};
use crate::metrics::METRICS;
use crate::model::{Entry, Head, LogKey, Overflow, PromptLimits, Record, Seq, Side};
use crate::retry::retrying;

#[derive(Clone)]
pub struct Windows {
    pub logs: Arc<Logs>,
    /// Whether a model writes summaries. Then nothing is dropped that the summary does not cover.
    pub are_summarized: bool,
}

impl Windows {
    /// The session, and what the limits in use ask for. Drops follow its own window alone.
    pub async fn due(&self, key: &LogKey, reading: Reading) -> Result<(View, Due)> {
        let decide = |view: &View| {
            let (record, source) = (&view.snapshot.record, view.source());
            let before_user = record.reads_before_user && source.tail.last().is_some_and(ends_turn);
            let (own, in_use) = (
                record.window.under(PromptLimits::default()),
                record.limits_in_use(),
            );
            let by_use = due(
                source,
                Request {
                    before_user,
                    ..Request::under(in_use)
                },
            )?;
            if record.window.overflow == Overflow::Keep || (own == in_use && !before_user) {
                return Ok(by_use);
            }
            let by_own = due(source, Request::under(own))?;
            Ok(by_use.dropping_by(by_own, view.snapshot.head.last_seq))
        };
        self.logs
            .view(key, reading, PromptLimits::default(), decide)
            .await
    }

    /// Commits whatever the window's place calls for. Answers with the head as it then is.
    pub async fn advance(&self, key: &LogKey, reading: Reading) -> Result<Head> {
        let attempt = async |reading| {
            let (view, due) = self.due(key, reading).await?;
            if !self.must_advance(&view, due) {
                return Ok(view.snapshot.head);
            }
            let mut record = Record::clone(&view.snapshot.record);
            if due.upcoming_in_use {
                record.summary = record.upcoming.take();
            }
            self.commit(&view, due, record).await
        };
        match attempt(reading).await {
            Err(Error::Stale) => retrying(|| attempt(Reading::Background)).await,
            outcome => outcome,
        }
    }

    pub fn must_advance(&self, view: &View, due: Due) -> bool {
        due.upcoming_in_use || self.drop_limit(&view.snapshot.record, due) > view.before_history()
    }

    /// Stores `record`, and in the same step drops what may go under its summary.
    pub async fn commit(&self, view: &View, due: Due, mut record: Record) -> Result<Head> {
        let remove = whole_turns(view, self.drop_limit(&record, due)).await?;
        let count = remove.len() as u64;
        record.dropped.messages += count;
        record.dropped.tokens += remove
            .iter()
            .map(|entry| u64::from(entry.tokens))
            .sum::<u64>();
        record.prefix_changed_at = record.prefix_changed_at.max(due.prefix_changed_at);
        let change = Change {
            record: Some(record).filter(|record| *record != *view.snapshot.record),
            remove,
            // A prompt made since the view had the old summary, and its reply would pass as valid.
            exact: due.has_thinking && self.are_summarized,
            ..Change::default()
        };
        let head = self
            .logs
            .commit_in_background(&view.snapshot, change)
            .await?;
        METRICS.messages_dropped.inc_by(count);
        Ok(head)
    }

    fn drop_limit(&self, record: &Record, due: Due) -> Seq {
        let droppable = due.droppable_through.unwrap_or(0);
        match (record.window.overflow, self.are_summarized) {
            (Overflow::Keep, _) => 0,
            (Overflow::Drop, false) => droppable,
            (Overflow::Drop, true) => droppable.min(record.summarized_through()),
        }
    }
}

/// Whether it is a reply that waits for no result.
fn ends_turn(entry: &Entry) -> bool {
    let facts = Facts::of(entry);
    facts.kind() == Kind::Assistant && facts.parts().all(|part| part.class != Class::Call)
}

/// Outlines of the entries after the pinned ones, up to the last turn that ends by `limit`.
async fn whole_turns(view: &View, limit: Seq) -> Result<Vec<Entry>> {
    let (snapshot, after) = (&view.snapshot, view.before_history());
    if limit <= after {
        return Ok(Vec::new());
    }
    let mut entries = snapshot.outlines(Cursor::between(after, limit)).await?;
    entries.extend(
        snapshot
            .outlines(Cursor::new(Side::After(limit), 1))
            .await?,
    );
    let opens_turn = |entry: &Entry| Facts::of(entry).opens_turn();
    entries.truncate(entries.iter().rposition(opens_turn).unwrap_or(0));
    Ok(entries)
}
