//! What is valid only together: a call and its result, reasoning and what it led to.

use super::{Part, Reason, Repaired};
use crate::message::{CallKey, Class, Kind};

/// Bounds the search for a result's call. Past it, further calls of the step count as abandoned.
const MAX_OPEN_CALLS: usize = 4096;

impl Repaired<'_> {
    pub(super) fn pair_calls(&mut self) {
        let mut step = OpenStep::default();
        for slot in self.slots.iter().filter(|slot| slot.refused.is_none()) {
            let kind = slot.facts.kind();
            if kind != Kind::Tool {
                let is_item = kind == Kind::Assistant && slot.facts.is_item();
                if !(is_item && step.takes_items) {
                    step.close(&mut self.parts[..slot.parts.start]);
                }
                step.takes_items = is_item;
                step.moved_on = slot.facts.is_plain();
            }
            slot.parts
                .clone()
                .for_each(|at| step.add(&mut self.parts, at, kind));
            // Words beside results are the user's, who has not waited for the other results.
            let parts = &self.parts[slot.parts.clone()];
            if kind == Kind::Tool && parts.iter().any(|part| part.is_kept_as(Class::Content)) {
                step.close(&mut self.parts[..slot.parts.end]);
            }
        }
        // Calls at the very end are still running.
        if step.moved_on {
            step.close(&mut self.parts);
        }
    }

    /// Reasoning is sent only together with what it led to.
    pub(super) fn drop_stranded_reasoning(&mut self) {
        let mut led_to = None;
        for slot in self
            .slots
            .iter()
            .rev()
            .filter(|slot| slot.refused.is_none())
        {
            let by_model = slot.facts.kind() == Kind::Assistant;
            if slot.facts.is_plain() {
                led_to = by_model.then_some(Class::Content);
            }
            let mut within_message = false;
            for part in self.parts[slot.parts.clone()].iter_mut().rev() {
                let class = part.facts.class;
                if class.is_reasoning() {
                    part.repair = led_to.is_none().then_some(Reason::StrandedReasoning);
                } else if part.is_kept() && class.has_substance() {
                    (led_to, within_message) = (by_model.then_some(class), true);
                } else if class == Class::Call && !within_message {
                    let has_sibling = slot.facts.is_item() && led_to == Some(Class::Call);
                    led_to = led_to.filter(|_| has_sibling);
                }
            }
        }
    }
}

/// The reply whose calls can still be answered.
#[derive(Default)]
struct OpenStep {
    first_part: usize,
    calls: Vec<usize>,
    /// Whether further items belong to this reply, as they do until its first result.
    takes_items: bool,
    /// Whether the model's latest message is neither a call nor reasoning.
    moved_on: bool,
    asked_approval: bool,
}

impl OpenStep {
    fn add(&mut self, parts: &mut [Part], at: usize, kind: Kind) {
        match parts[at].facts.class {
            Class::Call if self.calls.len() < MAX_OPEN_CALLS => self.calls.push(at),
            Class::Call => parts[at].repair = Some(Reason::AbandonedCall),
            Class::Result => match self.call_of(parts, parts[at].facts.key) {
                Some(call) => {
                    self.calls.remove(call);
                    (self.takes_items, self.moved_on) = (false, false);
                }
                None => parts[at].repair = Some(Reason::OrphanedResult),
            },
            Class::Approval if kind == Kind::Assistant => self.asked_approval = true,
            Class::Approval if !self.asked_approval => {
                parts[at].repair = Some(Reason::OrphanedResult)
            }
            _ => {}
        }
    }

    /// The nearest open call with the result's id or, where either has none, the first of its name.
    fn call_of(&self, parts: &[Part], result: CallKey) -> Option<usize> {
        let keys = || self.calls.iter().map(|&call| parts[call].facts.key);
        let by_id = keys().rposition(|call| call.id.is_some() && call.id == result.id);
        by_id.or_else(|| {
            keys().position(|call| {
                call.id.and(result.id).is_none()
                    && (result.name.is_none() || call.name == result.name)
            })
        })
    }

    /// Ends the step, whose parts are the last of `parts`.
    fn close(&mut self, parts: &mut [Part]) {
        if !self.calls.is_empty() {
            let step = parts[self.first_part..].iter_mut();
            (step.filter(|part| part.is_kept_as(Class::Approval)))
                .for_each(|approval| approval.repair = Some(Reason::AbandonedCall));
        }
        for call in self.calls.drain(..) {
            parts[call].repair = Some(Reason::AbandonedCall);
        }
        (self.first_part, self.takes_items, self.asked_approval) = (parts.len(), false, false);
    }
}
