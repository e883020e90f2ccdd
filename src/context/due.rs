//! What a session's own window asks of the background: a summary, or a drop.

use super::stride::STRIDES_PER_WINDOW;
use super::window::{Frame, Shown};
use super::{Load, NeedsOlder, Request, Source};
use crate::model::Seq;

/// Each seq is the last of a whole turn, and `None` where there is no such turn.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Due {
    /// The end of what the stable window has left.
    pub left_through: Option<Seq>,
    /// The end of what it will have left in a few turns' time.
    pub leaving_through: Option<Seq>,
    /// The end of what no window within the limits can show.
    pub droppable_through: Option<Seq>,
    /// The end of all but the newest turn.
    pub finished_through: Option<Seq>,
    /// Whether the summary that was made ahead has taken over.
    pub upcoming_in_use: bool,
    /// To be recorded by a change after which the earlier cuts cannot be worked out again.
    pub prefix_changed_at: Seq,
}

pub fn due(source: Source, max_messages: u32, max_tokens: Option<u32>) -> Result<Due, NeedsOlder> {
    Frame::widening(
        source,
        Request::within(max_messages, max_tokens),
        |mut frame| {
            let now = frame.cut_now(Load::default())?;
            let prefix_changed_at = frame.stale_thinking_through(now)?;
            let window = frame.window();
            let half_stride = Load {
                messages: (window.messages / (2 * STRIDES_PER_WINDOW)).max(2),
                tokens: max_tokens.map_or(0, |_| window.tokens / (2 * STRIDES_PER_WINDOW)),
            };
            let soon = frame.cut_now(half_stride)?;
            let newest = frame.cut_now(window)?;
            frame.request.stable = false;
            let brim = frame.cut_now(Load::default())?;
            Ok(Due {
                left_through: frame.seq_before(now.turn),
                leaving_through: frame.seq_before(soon.turn),
                droppable_through: frame
                    .seq_before(frame.repaired.turn_needed_by(brim.turn.min(now.turn))),
                finished_through: frame.seq_before(newest.turn),
                upcoming_in_use: now.summary == Shown::Upcoming || frame.calls_for_upcoming(now),
                prefix_changed_at,
            })
        },
    )
}
