//! What becomes of a session when its window has moved: the summary that was made ahead takes
//! over, and with `overflow: "drop"` the turns that have left are deleted.

use crate::context::{Due, due};
use crate::error::{Error, Result};
use crate::message::Facts;
use crate::metrics::METRICS;
use crate::model::entry::{Entry, Seq};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::record::{Overflow, Record};
use crate::sessions::view::{Reading, View};
use crate::sessions::{Change, Sessions, retrying};
use crate::store::Side;

impl Sessions {
    pub(super) async fn survey(&self, key: &SessionKey, reading: Reading) -> Result<(View, Due)> {
        let by_own_window = |view: &View| {
            let window = view.snapshot.record.window;
            due(view.source(), window.max_messages, window.max_tokens)
        };
        self.view(key, reading, None, by_own_window).await
    }

    /// Commits whatever the window's place calls for. Answers with the head as it then is.
    pub(super) async fn settle(&self, key: &SessionKey, reading: Reading) -> Result<Head> {
        let attempt = async |reading| {
            let (view, due) = self.survey(key, reading).await?;
            if !self.is_unsettled(&view, due) {
                return Ok(view.snapshot.head);
            }
            let mut record = Record::clone(&view.snapshot.record);
            if due.upcoming_in_use {
                record.summary = record.upcoming.take();
            }
            self.commit_settled(key, &view, due, record).await
        };
        match attempt(reading).await {
            Err(Error::Stale) => retrying(|| attempt(Reading::Background)).await,
            outcome => outcome,
        }
    }

    pub(super) fn is_unsettled(&self, view: &View, due: Due) -> bool {
        due.upcoming_in_use || self.drop_limit(&view.snapshot.record, due) > view.before_history()
    }

    /// Stores `record`, and in the same step drops what may go under its summary.
    pub(super) async fn commit_settled(
        &self,
        key: &SessionKey,
        view: &View,
        due: Due,
        mut record: Record,
    ) -> Result<Head> {
        let remove = self
            .whole_turns(key, view, self.drop_limit(&record, due))
            .await?;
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
            background: true,
            ..Change::default()
        };
        let head = self.commit(key, &view.snapshot, change, None).await?.head;
        METRICS.messages_dropped.inc_by(count);
        Ok(head)
    }

    /// With a model, nothing goes that the summary does not cover.
    fn drop_limit(&self, record: &Record, due: Due) -> Seq {
        let droppable = due.droppable_through.unwrap_or(0);
        match (record.window.overflow, &self.model) {
            (Overflow::Keep, _) => 0,
            (Overflow::Drop, None) => droppable,
            (Overflow::Drop, Some(_)) => droppable.min(record.summarized_through()),
        }
    }

    /// The entries after the pinned ones, up to the last turn that ends by `limit`.
    async fn whole_turns(&self, key: &SessionKey, view: &View, limit: Seq) -> Result<Vec<Entry>> {
        let (snapshot, after) = (&view.snapshot, view.before_history());
        if limit <= after {
            return Ok(Vec::new());
        }
        let mut entries = self.entries_between(key, snapshot, after, limit).await?;
        entries.extend(self.range(key, snapshot, Side::After(limit), 1).await?);
        let opens_turn = |entry: &Entry| Facts::of(entry).opens_turn();
        entries.truncate(entries.iter().rposition(opens_turn).unwrap_or(0));
        Ok(entries)
    }
}
