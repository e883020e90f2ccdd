//! Claude signs its thinking together with all that came before it. The earlier cuts are worked
//! out again, to find the newest entry whose thinking was made under another one.

use super::cut::Cut;
use super::repair::Starts;
use super::window::{Frame, Moment};
use super::{Load, NeedsOlder};
use crate::model::Seq;

impl Frame<'_> {
    pub fn stale_thinking_through(&self, cut: Cut) -> Result<Seq, NeedsOlder> {
        let slots = &self.repaired.slots;
        let mut stale_through = self.source.prefix_changed_at;
        let doubtful = (cut.run..slots.len())
            .filter(|&at| self.repaired.has_thinking(at) && slots[at].entry.seq > stale_through);
        let doubtful: Vec<usize> = doubtful.collect();
        let mut doubtful = &doubtful[..];
        // The start only moves forward, so the stale ones come first.
        while let Some(&at) = doubtful.get(doubtful.len() / 2) {
            let (older, newer) = doubtful.split_at(doubtful.len() / 2);
            if self.had_prefix(self.prompted_at(at)?, cut)? {
                doubtful = older;
            } else {
                (stale_through, doubtful) = (slots[at].entry.seq, &newer[1..]);
            }
        }
        Ok(stale_through)
    }

    /// As [`Self::stale_thinking_through`], but also for replies of the last turn that are yet to
    /// be stored, where the caller may be making them from a prompt that it read before that turn.
    pub fn prefix_changed_at(&self, cut: Cut) -> Result<Seq, NeedsOlder> {
        let stale_through = self.stale_thinking_through(cut)?;
        let turn = self.turn_before(self.now().end)?;
        let opener = (self.repaired.slots.get(turn)).filter(|_| self.source.reads_before_user);
        Ok(match opener {
            Some(opener) if !self.had_prefix(Moment::before_user(turn), cut)? => {
                stale_through.max(opener.entry.seq)
            }
            _ => stale_through,
        })
    }

    /// Whether the prompt of an earlier moment began as `cut` does.
    fn had_prefix(&self, then: Moment, cut: Cut) -> Result<bool, NeedsOlder> {
        let next_seq = self.repaired.slots[then.end].entry.seq;
        Ok(next_seq > self.source.prefix_changed_at
            && self.cut(then, Load::default())?.begins_as(cut))
    }

    /// The earliest moment at which the prompt for the reply at `at` can have been asked for.
    ///
    /// A caller that reads before its user message may make the whole turn from that one prompt.
    /// Only while it asks in the middle of a turn is it known to ask before each further step.
    fn prompted_at(&self, at: usize) -> Result<Moment, NeedsOlder> {
        if self.request.before_user || self.source.reads_before_user {
            let turn = self.turn_before(at + 1)?;
            let steps = self.repaired.slots[turn..=at].iter();
            let is_first_step = steps.filter(|slot| slot.starts == Starts::Step).count() <= 1;
            if is_first_step || turn < self.newest_turn(self.now())? {
                return Ok(Moment::before_user(turn));
            }
        }
        Ok(Moment::before_reply(at))
    }
}
