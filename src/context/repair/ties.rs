//! Keeps the window from parting a call from its result.

use super::pairing::Timing;
use super::{Part, Repaired, Starts};
use crate::context::Load;
use crate::message::{Class, MESSAGE_TOKENS};

impl Repaired<'_> {
    /// No cut may fall between a call and a result of its step. Where one can, because the result
    /// is late or a turn starts in between, room is kept for sending the call with the result.
    pub(super) fn tie_results_to_calls(&mut self) {
        if self.parts.is_empty() {
            return;
        }
        let mut earliest_call = usize::MAX;
        for at in (0..self.slots.len()).rev() {
            let in_step = self
                .answers(at)
                .filter(|(timing, _)| *timing == Timing::InStep);
            earliest_call = in_step.fold(earliest_call, |earliest, (_, call)| {
                earliest.min(self.parts[call].slot)
            });
            if earliest_call < at && self.slots[at].starts == Starts::Step {
                self.slots[at].starts = Starts::Nothing;
            }
        }
        let (mut turn, mut latest_call) = (0, 0);
        for at in 0..self.slots.len() {
            if self.slots[at].starts == Starts::Turn {
                turn = at;
            } else if at > 0 && at <= latest_call {
                self.slots[at].starts = Starts::Nothing;
            }
            let slots = self.answers(at).map(|(_, call)| self.parts[call].slot);
            latest_call = slots.fold(latest_call, usize::max);
            let calls = self
                .answers(at)
                .map(|(timing, call)| (timing, &self.parts[call]));
            let apart =
                calls.filter(|(timing, call)| *timing != Timing::InStep || call.slot < turn);
            let room = apart.fold(Load::default(), |room, (_, call)| room + call.load_alone());
            self.add_extra(at, room);
        }
    }

    /// Where the oldest turn starts that a window from the turn at `start` takes a call from.
    pub fn turn_needed_by(&self, start: usize) -> usize {
        let answers = (start..self.slots.len()).flat_map(|at| self.answers(at));
        let oldest = answers.map(|(_, call)| self.parts[call].slot).min();
        let before = oldest
            .filter(|&call| call < start)
            .map(|call| &self.slots[..=call]);
        before.map_or(start, |slots| {
            slots
                .iter()
                .rposition(|slot| slot.starts == Starts::Turn)
                .unwrap_or(0)
        })
    }

    /// The timing and the call of each result that the slot sends.
    pub(super) fn answers(&self, at: usize) -> impl Iterator<Item = (Timing, usize)> {
        let is_result =
            |part: &&Part| part.is_kept_as(Class::Result) || part.is_kept_as(Class::Output);
        let pairs = self
            .parts_of(at)
            .iter()
            .filter(is_result)
            .filter_map(|part| part.pair);
        pairs.map(|pair| (pair.timing, pair.other))
    }

    pub(super) fn add_extra(&mut self, at: usize, load: Load) {
        if load != Load::default() {
            self.slots[at].extra = self.slots[at].extra + load;
            self.update_cost(at);
        }
    }
}

/// What one more message takes, without what is in it.
pub(super) const ONE_MESSAGE: Load = Load {
    messages: 1,
    tokens: MESSAGE_TOKENS as u64,
};

impl Part {
    /// What it takes in a message of its own.
    pub(super) fn load_alone(&self) -> Load {
        let tokens = self.facts.tokens.into();
        ONE_MESSAGE
            + Load {
                messages: 0,
                tokens,
            }
    }
}
