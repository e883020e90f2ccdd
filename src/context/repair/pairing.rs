//! Finds the call of each result, wherever it is stored, and leaves out what has no partner.

use std::ops::Range;

use super::ties::ONE_MESSAGE;
use super::{Part, Reason, Repaired, Slot};
use crate::message::{CallKey, Class, Kind, Rules, Traits};

/// How many messages after its call a result may come. Without a bound, one result that has no
/// call would have the whole transcript read for every prompt.
const REACH: usize = 1000;
/// Bounds each search for a call. Past it, further calls of a step count as abandoned.
const MAX_SEARCHED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// The index of the other part.
    pub other: usize,
    pub timing: Timing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timing {
    /// The result lies in the step of its call, or just before it, and is sent directly after its call.
    InStep,
    /// The provider takes the result where it is, as long as the prompt has the call.
    Deferred,
    /// The model has spoken since, so the call must be brought to the result.
    Late,
}

impl Repaired<'_> {
    pub(super) fn pair_calls(&mut self) {
        let mut pairing = Pairing {
            parts: &mut self.parts,
            step: Step::default(),
            server_calls: Vec::new(),
            strays: Vec::new(),
        };
        for slot in self.slots.iter_mut().filter(|slot| slot.takes_part()) {
            pairing.add(slot);
        }
        let last_reply = self
            .slots
            .iter()
            .rfind(|slot| slot.takes_part() && slot.is_by_model());
        if let Some(last_reply) = last_reply {
            pairing.finish(last_reply);
        }
    }

    /// Whether a result from the slot at `start` on may have its call before the first slot.
    pub fn may_lack_calls(&self, start: usize, pinned: usize) -> bool {
        let mut orphans = self
            .parts
            .iter()
            .filter(|part| part.gone == Some(Reason::OrphanedResult));
        orphans.any(|part| {
            part.facts.class == Class::Result
                && part.pair.is_none()
                && (start..pinned + REACH).contains(&part.slot)
        })
    }
}

struct Pairing<'p> {
    parts: &'p mut [Part],
    step: Step,
    /// The calls that the provider runs, and has not answered yet.
    server_calls: Vec<usize>,
    /// Results with no call since the model last spoke. Their calls may have been stored late.
    strays: Vec<usize>,
}

/// A reply, which can span messages, and all that follows it until the model speaks again.
#[derive(Default)]
struct Step {
    first_part: usize,
    open_calls: Vec<usize>,
    /// The strays from just before the reply.
    early_results: Vec<usize>,
    calls: usize,
    has_results: bool,
    /// Whether a message other than results has followed the reply.
    interrupted: bool,
    asked_approval: bool,
}

impl Pairing<'_> {
    fn add(&mut self, slot: &mut Slot) {
        let kind = slot.facts.kind();
        let step = &self.step;
        let is_over = match kind {
            Kind::Assistant => step.has_results || step.interrupted,
            _ => step.interrupted && step.open_calls.is_empty(),
        };
        if is_over {
            self.close(slot.parts.start);
        }
        slot.parts.clone().for_each(|at| self.add_part(at, kind));
        self.note_strays(slot);
        // Words beside results are the user's too.
        let parts = &self.parts[slot.parts.clone()];
        let user_speaks = match kind {
            Kind::Tool => parts.iter().any(|part| part.is_kept_as(Class::Content)),
            _ => matches!(kind, Kind::User | Kind::Unknown),
        };
        if user_speaks && kind == Kind::Tool && !self.step.open_calls.is_empty() {
            // The words may have to follow the other results, in a message of their own.
            slot.extra = ONE_MESSAGE;
        }
        self.step.interrupted |= user_speaks || kind == Kind::System;
        if user_speaks {
            self.strays.clear();
            for call in self.server_calls.drain(..) {
                let call = &mut self.parts[call];
                call.gone = (!call.is(Traits::OPTIONAL)).then_some(Reason::AbandonedCall);
            }
        }
    }

    fn note_strays(&mut self, slot: &Slot) {
        let parts = &self.parts[slot.parts.clone()];
        let is_stray = |part: &Part| {
            part.facts.class == Class::Result && part.facts.key.id.is_some() && part.pair.is_none()
        };
        if slot.is_by_model() {
            self.step.early_results.append(&mut self.strays);
        } else if parts.iter().all(is_stray) && self.strays.len() + parts.len() <= MAX_SEARCHED {
            self.strays.extend(slot.parts.clone());
        }
    }

    /// Gives the calls that are still open any results that were stored before them.
    fn take_early_results(&mut self) {
        for result in std::mem::take(&mut self.step.early_results) {
            let key = self.parts[result].facts.key;
            let is_its_call =
                |&call: &usize| call > result && self.parts[call].facts.key.id == key.id;
            if let Some(at) = self.step.open_calls.iter().position(is_its_call) {
                let call = self.step.open_calls.remove(at);
                self.parts[result].gone = None;
                self.pair(call, result, Timing::InStep);
            }
        }
    }

    fn add_part(&mut self, at: usize, kind: Kind) {
        let part = &mut self.parts[at];
        match part.facts.class {
            Class::Call => {
                self.step.calls += 1;
                let open = match part.is(Traits::SERVER) {
                    true => &mut self.server_calls,
                    false => &mut self.step.open_calls,
                };
                match open.len() < MAX_SEARCHED {
                    true => open.push(at),
                    false => part.gone = Some(Reason::AbandonedCall),
                }
            }
            Class::Result => self.add_result(at),
            Class::Output if part.facts.key.id.is_some() => self.add_output(at),
            Class::Approval if kind == Kind::Assistant => self.step.asked_approval = true,
            Class::Approval if !self.step.asked_approval => {
                part.gone = Some(Reason::OrphanedResult)
            }
            _ => {}
        }
    }

    fn add_result(&mut self, at: usize) {
        let key = self.parts[at].facts.key;
        if let Some(call) = take_call(&mut self.step.open_calls, self.parts, key) {
            self.step.has_results = true;
            return self.pair(call, at, Timing::InStep);
        }
        let Some(call) = self.earlier_call(at) else {
            return self.parts[at].gone = Some(Reason::OrphanedResult);
        };
        let previous = self.parts[call].pair;
        let promised = previous.is_some_and(|previous| self.parts[previous.other].is(Traits::LATE));
        let timing = match previous.filter(|previous| previous.other >= self.step.first_part) {
            _ if promised || self.parts[call].is(Traits::LATE) => Timing::Deferred,
            Some(previous) if self.parts[at].is(Traits::UPDATES) => {
                self.parts[previous.other].gone = Some(Reason::OrphanedResult);
                previous.timing
            }
            // The call has just been answered, so this is a copy.
            Some(previous) => {
                self.parts[at].pair = Some(Pair {
                    other: call,
                    ..previous
                });
                return self.parts[at].gone = Some(Reason::OrphanedResult);
            }
            None => Timing::Late,
        };
        self.parts[call].gone = self.parts[call].gone.map(|_| Reason::Moved);
        self.step.has_results = true;
        self.pair(call, at, timing);
    }

    fn add_output(&mut self, at: usize) {
        let key = self.parts[at].facts.key;
        let call = take_call(&mut self.server_calls, self.parts, key)
            .or_else(|| take_call(&mut self.step.open_calls, self.parts, key));
        let output = &mut self.parts[at];
        match call {
            Some(call) => {
                // Such a call waits for no result in a message of its own.
                self.parts[call].facts.traits |= Traits::SERVER;
                self.pair(call, at, Timing::InStep);
            }
            None if output.is(Traits::SERVER) && !output.is(Traits::OPTIONAL) => {
                output.gone = Some(Reason::OrphanedResult);
            }
            None => {}
        }
    }

    fn pair(&mut self, call: usize, result: usize, timing: Timing) {
        self.parts[call].pair = Some(Pair {
            other: result,
            timing,
        });
        self.parts[result].pair = Some(Pair {
            other: call,
            timing,
        });
        self.parts[result].repeat = self.parts[call].repeat;
    }

    /// The nearest call with the result's id or, without ids, an unanswered one of its name.
    fn earlier_call(&self, result: usize) -> Option<usize> {
        let (key, slot) = (self.parts[result].facts.key, self.parts[result].slot);
        let before = self.parts[..result]
            .iter()
            .enumerate()
            .rev()
            .take(MAX_SEARCHED);
        let mut calls = before
            .take_while(|(_, part)| slot - part.slot <= REACH)
            .filter(|(_, part)| part.facts.class == Class::Call && !part.is(Traits::SERVER));
        let found = calls.find(|(_, call)| match call.facts.key.id.zip(key.id) {
            Some((id, wanted)) => id == wanted,
            None => {
                key.name.is_some()
                    && call.facts.key.name == key.name
                    && call.gone == Some(Reason::AbandonedCall)
            }
        });
        found.map(|(at, _)| at)
    }

    /// Calls in the model's last words are still running, unless something else has followed.
    fn finish(&mut self, last_reply: &Slot) {
        self.take_early_results();
        let last_parts = &self.parts[last_reply.parts.clone()];
        let is_calling = last_parts
            .iter()
            .any(|part| part.facts.class == Class::Call || part.facts.class.is_reasoning());
        let first_running = match last_reply.has(Rules::ITEM) {
            _ if self.step.interrupted => usize::MAX,
            true if is_calling || self.step.has_results => 0,
            _ => last_reply.parts.start,
        };
        self.step.open_calls.retain(|&call| call < first_running);
        self.close(self.parts.len());
    }

    /// Ends the step, whose last part is before `end`.
    fn close(&mut self, end: usize) {
        self.take_early_results();
        let mut abandoned = false;
        for call in self.step.open_calls.drain(..) {
            if !self.parts[call].is(Traits::LATE) {
                self.parts[call].gone = Some(Reason::AbandonedCall);
                abandoned = true;
            }
        }
        let first = self.step.first_part;
        if abandoned {
            let approvals = self.parts[first..end]
                .iter_mut()
                .filter(|part| part.is_kept_as(Class::Approval));
            approvals.for_each(|approval| approval.gone = Some(Reason::AbandonedCall));
            self.hand_on_signature(first..end);
        }
        if self.step.calls > 1 {
            self.rename_repeats(first..end);
        }
        self.step = Step {
            first_part: end,
            open_calls: std::mem::take(&mut self.step.open_calls),
            ..Step::default()
        };
    }

    /// Gemini signs only the first call of a reply, and refuses a reply whose first has no signature.
    fn hand_on_signature(&mut self, step: Range<usize>) {
        let mut calls = step.filter(|&at| self.parts[at].facts.class == Class::Call);
        let signed = calls.clone().find(|&at| self.parts[at].is(Traits::SIGNED));
        let first_kept = calls.find(|&at| self.parts[at].is_kept());
        if let Some(call) = first_kept.filter(|&at| !self.parts[at].is(Traits::SIGNED)) {
            self.parts[call].signed_by = signed;
        }
    }

    /// Providers refuse a reply in which two calls have one id.
    fn rename_repeats(&mut self, step: Range<usize>) {
        let mut seen = foldhash::HashMap::default();
        for at in step {
            let call = &self.parts[at];
            if let (true, Some(id), Some(pair)) =
                (call.is_kept_as(Class::Call), call.facts.key.id, call.pair)
            {
                let repeat = *seen.entry(id).and_modify(|count| *count += 1).or_insert(0);
                self.parts[at].repeat = repeat;
                self.parts[pair.other].repeat = repeat;
            }
        }
    }
}

/// Takes the first open call with the result's id or, where either has none, the first of its name.
fn take_call(open: &mut Vec<usize>, parts: &[Part], result: CallKey) -> Option<usize> {
    let keys = || open.iter().map(|&call| parts[call].facts.key);
    let by_id = keys().position(|call| call.id.is_some() && call.id == result.id);
    let found = by_id.or_else(|| {
        keys().position(|call| {
            call.id.and(result.id).is_none() && (result.name.is_none() || call.name == result.name)
        })
    });
    Some(open.remove(found?))
}
