//! What a window asks of the background: a summary, or a drop.

use super::cut::Shown;
use super::stride::STRIDES_PER_WINDOW;
use super::window::Frame;
use super::{Load, NeedsOlder, Request, Source};
use crate::model::Seq;

/// Each seq is `None` where no entry is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Due {
    /// The last entry that the stable window leaves out or clips.
    pub left_through: Option<Seq>,
    /// The same, in a few turns' or steps' time.
    pub leaving_through: Option<Seq>,
    /// The end of the last turn of which no window within the limits shows anything.
    pub droppable_through: Option<Seq>,
    /// The end of all but the newest turn.
    pub finished_through: Option<Seq>,
    /// Whether the summary that was made ahead has taken over.
    pub upcoming_in_use: bool,
    /// To be recorded by a change after which the earlier cuts cannot be worked out again.
    pub prefix_changed_at: Seq,
    /// Whether the window holds Claude's thinking, which is what `prefix_changed_at` is for.
    pub has_thinking: bool,
}

impl Due {
    /// Adds what is due by the session's `own` window, by which it drops its overflow.
    pub fn dropping_by(self, own: Self, last_seq: Seq) -> Self {
        let changes_prompts = own.droppable_through > self.droppable_through
            || (own.upcoming_in_use && !self.upcoming_in_use);
        Self {
            left_through: self.left_through.max(own.left_through),
            leaving_through: self.leaving_through.max(own.leaving_through),
            droppable_through: own.droppable_through,
            upcoming_in_use: self.upcoming_in_use || own.upcoming_in_use,
            prefix_changed_at: match changes_prompts {
                // A reply may be on its way.
                true => last_seq + 1,
                false => self.prefix_changed_at,
            },
            ..self
        }
    }
}

pub fn due(source: Source, request: Request) -> Result<Due, NeedsOlder> {
    Frame::widening(source, request, |mut frame| {
        let end = frame.now().end;
        let now = frame.cut_now(Load::default())?;
        let prefix_changed_at = frame.prefix_changed_at(now)?;
        let window = frame.window();
        let half_stride = Load {
            messages: (window.messages / (2 * STRIDES_PER_WINDOW)).max(2),
            tokens: (request.max_tokens).map_or(0, |_| window.tokens / (2 * STRIDES_PER_WINDOW)),
        };
        let soon = frame.cut_now(half_stride)?;
        frame.request.stable = false;
        let brim = frame.cut_now(Load::default())?;
        let newest = frame.turn_before(end)?;
        if newest == frame.body() && !frame.complete {
            return Err(NeedsOlder);
        }
        let oldest = brim.turn.min(now.turn).min(newest);
        Ok(Due {
            left_through: frame.seq_before(now.run),
            leaving_through: frame.seq_before(soon.run),
            droppable_through: frame.seq_before(frame.repaired.turn_needed_by(oldest)),
            finished_through: frame.seq_before(newest),
            upcoming_in_use: now.summary == Shown::Upcoming || frame.calls_for_upcoming(now),
            prefix_changed_at,
            has_thinking: (now.run..end).any(|at| frame.repaired.has_thinking(at)),
        })
    })
}
