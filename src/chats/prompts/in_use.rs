//! Records how a session's prompts are asked for, so that the background can follow.

use std::time::Duration;

use super::{ContextOptions, Prompts};
use crate::error::Result;
use crate::logging::warn_put_off;
use crate::logs::{Cause, Change, Event, Logs, Snapshot, Want};
use crate::model::{LogKey, Record};
use crate::retry::retrying;

/// A store that is slow to take the write holds up the read for no longer.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
struct Use {
    options: ContextOptions,
    /// Only a model's summary follows the limits, so without one they are not worth a write.
    with_limits: bool,
}

impl Use {
    /// The record with this use in it, or `None` if that would change nothing.
    fn noted_in(self, session: &Snapshot) -> Option<Record> {
        let record = &*session.record;
        let asked = match self.with_limits {
            true => self.options.limits(),
            false => record.asked,
        };
        let reads_before_user = record.reads_before_user || self.options.before_user == Some(true);
        let differs = record.window.under(asked) != record.window.under(record.asked)
            || reads_before_user != record.reads_before_user;
        (differs && session.source.is_hot()).then(|| Record {
            asked,
            reads_before_user,
            ..record.clone()
        })
    }

    async fn store(self, logs: &Logs, key: &LogKey) -> Result<()> {
        let session = logs.open(key, Want::NO_ENTRIES, false).await?;
        if let Some(record) = self.noted_in(&session) {
            let change = Change::of_record(record);
            let head = logs.commit_in_background(&session, change).await?;
            logs.announce(Event::of(key, head, Cause::Prompt));
        }
        Ok(())
    }
}

impl Prompts {
    /// Calls the store only if `options` differ from what `session` has recorded.
    pub(super) async fn record_use(&self, session: &Snapshot, options: ContextOptions) {
        let this_use = Use {
            options,
            with_limits: self.are_summarized,
        };
        if options.touch == Some(false) || this_use.noted_in(session).is_none() {
            return;
        }
        let (logs, key) = (self.logs.clone(), session.key.clone());
        let storing = tokio::spawn(async move {
            if let Err(error) = retrying(|| this_use.store(&logs, &key)).await {
                warn_put_off(&key, "limits", &error);
            }
        });
        let _ = tokio::time::timeout(LONGEST_WAIT, storing).await;
    }
}
