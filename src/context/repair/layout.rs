//! Orders the prompt so that each reply is directly followed by its results.

use super::pairing::Timing;
use super::ties::ONE_MESSAGE;
use super::{Part, Reason, Repaired, Slot};
use crate::context::Load;
use crate::message::{Class, Rules, Traits};

/// A stored message, or some of it, at its place in the prompt.
pub struct Piece {
    pub(super) slot: usize,
    pub(super) share: Share,
    /// Whether it is merged into the piece before it.
    pub(super) joins: bool,
}

#[derive(PartialEq)]
pub(super) enum Share {
    Whole,
    Results,
    /// What a message holds beside its results.
    Words,
    /// Calls that are brought to their results, by the indices of their parts, in order.
    Calls(Vec<usize>),
}

/// The step that is being laid out.
#[derive(Default)]
struct Step {
    reply: Vec<usize>,
    /// Calls from elsewhere, by the indices of their parts.
    brought: Vec<usize>,
    results: Vec<usize>,
    /// What is stored before the last result, and is sent after it.
    after: Vec<(usize, Share)>,
    /// How many calls of the reply have yet to be answered.
    waiting: usize,
    /// The calls from outside the window that this or an earlier step has brought in.
    ever_brought: foldhash::HashSet<usize>,
}

impl Part {
    /// Whether it is a call whose result must directly follow its reply.
    fn awaits_result(&self) -> bool {
        self.is_kept_as(Class::Call) && !self.is(Traits::SERVER | Traits::LATE)
    }
}

impl Repaired<'_> {
    pub(super) fn lay_out(&mut self, sent: &[usize]) {
        self.layout.reserve(sent.len());
        let mut step = Step::default();
        // Results that are stored before their calls, each with the slot of its last call.
        let mut early: Vec<(usize, usize)> = Vec::new();
        for &at in sent {
            if !self.slots[at].kept {
                continue;
            }
            let calls = self
                .parts_of(at)
                .iter()
                .filter(|part| part.awaits_result())
                .count();
            // A reply goes on while it has calls that results stored after it will answer.
            let goes_on =
                || self.slots[at].is_by_model() && step.waiting > self.count_answers(&early);
            if calls == 0 && !early.is_empty() && !goes_on() {
                self.add_early_results(&mut early, at, &mut step, sent);
            }
            if self.slots[at].is_by_model() {
                if !(step.results.is_empty() && step.after.is_empty()) {
                    self.flush(&mut step);
                }
                step.waiting += calls;
                step.reply.push(at);
            } else if self.keeps(at, Class::Result) || self.keeps(at, Class::Approval) {
                match self
                    .answers(at)
                    .map(|(_, call)| self.parts[call].slot)
                    .max()
                {
                    Some(call) if call > at => early.push((at, call)),
                    _ => self.add_results(at, &mut step, sent),
                }
            } else if step.waiting == 0 {
                self.flush(&mut step);
                self.place(at, Share::Whole, false);
            } else if !self.slots[at].has(Rules::ASIDE) || !step.after.is_empty() {
                step.after.push((at, Share::Whole));
            } else if step.results.is_empty() {
                step.reply.push(at);
            } else {
                step.results.push(at);
            }
        }
        self.add_early_results(&mut early, usize::MAX, &mut step, sent);
        self.flush(&mut step);
    }

    /// Adds those whose calls are all before the slot at `next`.
    fn add_early_results(
        &mut self,
        early: &mut Vec<(usize, usize)>,
        next: usize,
        step: &mut Step,
        sent: &[usize],
    ) {
        if early.iter().all(|&(_, call)| call < next) {
            for (at, _) in early.drain(..) {
                self.note(at, Reason::Moved, true);
                self.add_results(at, step, sent);
            }
        }
    }

    fn count_answers(&self, early: &[(usize, usize)]) -> usize {
        early.iter().map(|&(at, _)| self.answers(at).count()).sum()
    }

    fn add_results(&mut self, at: usize, step: &mut Step, sent: &[usize]) {
        if step.waiting == 0 && !step.results.is_empty() {
            self.flush(step);
        }
        let mut extra = Load::default();
        for (timing, call) in self.answers(at) {
            let part = &self.parts[call];
            let is_sent = sent.binary_search(&part.slot).is_ok();
            if (!is_sent && step.ever_brought.insert(call)) || timing == Timing::Late {
                step.brought.push(call);
                extra = extra + part.load_alone();
            } else if is_sent && timing == Timing::InStep && part.awaits_result() {
                step.waiting = step.waiting.saturating_sub(1);
            }
        }
        self.slots[at].extra = extra;
        self.update_cost(at);
        self.note(at, Reason::LateResult, extra.messages > 0);
        self.note(at, Reason::Moved, !step.after.is_empty());
        step.results.push(at);
    }

    fn flush(&mut self, step: &mut Step) {
        if step.reply.is_empty() && step.results.is_empty() {
            return;
        }
        self.place_reply(step);
        self.place_results(step);
        step.after.sort_by_key(|&(at, _)| at);
        for (at, share) in step.after.drain(..) {
            self.place(at, share, false);
        }
        step.reply.clear();
        step.brought.clear();
        step.results.clear();
        step.waiting = 0;
    }

    /// Messages with calls become one, unless the provider reads them as one by itself.
    fn place_reply(&mut self, step: &mut Step) {
        let calls = |&at: &usize| self.parts_of(at).iter().any(Part::awaits_result);
        let first = step
            .reply
            .iter()
            .position(calls)
            .unwrap_or(step.reply.len());
        let last = step.reply.iter().rposition(calls).unwrap_or(first);
        let has = |rules| {
            step.reply
                .get(first)
                .is_some_and(|&at| self.slots[at].facts.rules.intersects(rules))
        };
        let (spans, takes_text) = (has(Rules::SPANS), has(Rules::SPANS | Rules::ALTERNATES));
        for (index, &at) in step.reply.iter().enumerate() {
            if index > last && !takes_text && !self.slots[at].has(Rules::ASIDE) {
                step.after.push((at, Share::Whole));
                self.note(at, Reason::Moved, !step.results.is_empty());
                continue;
            }
            let first_call = self.parts_of(at).iter().find(|part| part.awaits_result());
            let stands_alone = first_call.is_some_and(|call| call.is(Traits::STANDS_ALONE));
            self.place(at, Share::Whole, index > first && !spans && !stands_alone);
        }
        step.brought.sort_unstable();
        let mut rest = &step.brought[..];
        while let Some(&first) = rest.first() {
            let at = self.parts[first].slot;
            let calls;
            (calls, rest) =
                rest.split_at(rest.partition_point(|&call| self.parts[call].slot == at));
            self.place(
                at,
                Share::Calls(calls.into()),
                !self.slots[at].has(Rules::SPANS),
            );
        }
    }

    fn place_results(&mut self, step: &mut Step) {
        for (index, &at) in step.results.iter().enumerate() {
            let rules = self.slots[at].facts.rules;
            let joins = index > 0 && rules.contains(Rules::RESULTS_TOGETHER);
            let parts = self.parts_of(at);
            let words = parts
                .iter()
                .position(|part| part.is_kept_as(Class::Content));
            let last_result = parts
                .iter()
                .rposition(|part| part.is_kept_as(Class::Result));
            let is_last = index + 1 == step.results.len();
            let is_in_the_way = match words.zip(last_result) {
                Some((words, last)) if is_last => {
                    words < last && rules.contains(Rules::RESULTS_FIRST)
                }
                Some(_) => rules.intersects(Rules::RESULTS_FIRST | Rules::RESULTS_TOGETHER),
                None => false,
            };
            if !is_in_the_way {
                self.place(at, Share::Whole, joins);
                continue;
            }
            self.note(at, Reason::Moved, true);
            self.place(at, Share::Results, joins);
            if is_last {
                self.place(at, Share::Words, true);
            } else {
                step.after.push((at, Share::Words));
                self.add_extra(at, ONE_MESSAGE);
            }
        }
    }

    /// Adds a piece. It joins the one before only if both are the model's, or neither is.
    fn place(&mut self, at: usize, share: Share, joins: bool) {
        let slot = &self.slots[at];
        let before = self.layout.last().filter(|before| {
            let before = &self.slots[before.slot];
            let alternates = slot.has(Rules::ALTERNATES) && before.has(Rules::ALTERNATES);
            let can_join = |slot: &Slot| !slot.facts.can_be_pinned();
            (joins || alternates)
                && slot.is_by_model() == before.is_by_model()
                && can_join(slot)
                && can_join(before)
        });
        let before = before.map(|before| before.slot);
        if let Some(before) = before.filter(|&before| before != at) {
            self.note(before, Reason::Merged, true);
            self.note(at, Reason::Merged, !matches!(share, Share::Calls(_)));
        }
        let (slot, joins) = (at, before.is_some());
        self.layout.push(Piece { slot, share, joins });
    }

    fn note(&mut self, at: usize, reason: Reason, applies: bool) {
        if applies {
            self.slots[at].rearranged.push(reason);
        }
    }
}
