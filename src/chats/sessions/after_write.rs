//! What a write makes due that needs no model, and so is done before it is answered.

use super::Sessions;
use crate::budget::without_waiting;
use crate::chats::title;
use crate::error::Result;
use crate::logging::warn_put_off;
use crate::logs::Reading;
use crate::model::{Head, LogKey};

impl Sessions {
    /// Gives the session its first title, and drops its overflow. The write stands whatever
    /// happens here. Answers with the head as it then is.
    pub(in crate::chats) async fn after_write(
        &self,
        key: &LogKey,
        mut head: Head,
        has_user_message: bool,
    ) -> Head {
        let or_warn = |step, outcome: Result<Head>, head| {
            (outcome.inspect_err(|error| warn_put_off(key, step, error))).unwrap_or(head)
        };
        if head.duties.untitled() && has_user_message {
            head = or_warn(
                "title",
                Box::pin(without_waiting(title::set_from_opening(&self.logs, key))).await,
                head,
            );
        }
        if head.duties.drops() && !self.windows.are_summarized {
            head = or_warn(
                "overflow",
                Box::pin(without_waiting(
                    self.windows.advance(key, Reading::At(head)),
                ))
                .await,
                head,
            );
        }
        head
    }
}
