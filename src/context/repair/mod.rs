//! Repairs, in the view only: finds what a provider would refuse, and where a cut may fall.

mod pairing;

use std::ops::Range;

use serde::Serialize;

use crate::message::{
    CLIP_MARK_TOKENS, Class, Facts, Kind, MESSAGE_TOKENS, PartFacts, prompt_tokens,
};
use crate::model::Entry;

/// Why a message, or a part of it, was left out or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RepairReason)]
pub enum Reason {
    AbandonedCall,
    OrphanedResult,
    StrandedReasoning,
    StaleThinking,
    EmptyContent,
    ClippedResult,
    BeforeFirstUserMessage,
}

/// The largest unit that starts at a message.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Starts {
    Nothing,
    Step,
    Turn,
}

/// An entry as it would be sent.
pub struct Slot<'a> {
    pub entry: &'a Entry,
    facts: Facts<'a>,
    parts: Range<usize>,
    /// Set when it goes whatever its parts are.
    refused: Option<Reason>,
    pub kept: bool,
    pub cost: u32,
    pub starts: Starts,
}

struct Part {
    facts: PartFacts,
    repair: Option<Reason>,
}

impl Part {
    fn is_kept(&self) -> bool {
        matches!(self.repair, None | Some(Reason::ClippedResult))
    }

    fn is_kept_as(&self, class: Class) -> bool {
        self.facts.class == class && self.is_kept()
    }
}

pub struct Repaired<'a> {
    pub slots: Vec<Slot<'a>>,
    /// Of the messages that are not plain, in order.
    parts: Vec<Part>,
    pub clip: u32,
}

impl<'a> Repaired<'a> {
    /// `entries` end where the transcript does.
    pub fn new(entries: impl Iterator<Item = &'a Entry>, max_result_tokens: Option<u32>) -> Self {
        let clip = max_result_tokens.map_or(u32::MAX, |limit| limit.max(CLIP_MARK_TOKENS));
        let mut parts = Vec::new();
        let slots = entries.map(|entry| {
            let facts = Facts::of(entry);
            let first = parts.len();
            if !facts.is_plain() {
                parts.extend(facts.parts().map(|facts| Part {
                    facts,
                    repair: match facts.class {
                        Class::Empty => Some(Reason::EmptyContent),
                        _ if facts.clippable && facts.tokens > clip => Some(Reason::ClippedResult),
                        _ => None,
                    },
                }));
            }
            Slot {
                entry,
                facts,
                parts: first..parts.len(),
                refused: facts.is_blank().then_some(Reason::EmptyContent),
                kept: true,
                cost: prompt_tokens(entry, facts),
                starts: Starts::Nothing,
            }
        });
        let mut repaired = Self {
            slots: slots.collect(),
            parts,
            clip,
        };
        repaired.refuse_greeting();
        if !repaired.parts.is_empty() {
            repaired.pair_calls();
            repaired.drop_stranded_reasoning();
        }
        (0..repaired.slots.len()).for_each(|at| repaired.update_cost(at));
        repaired.mark_starts();
        repaired
    }

    /// The repairs to the slot at `at`, each with the index of its part.
    pub fn part_repairs(&self, at: usize) -> impl Iterator<Item = (usize, Reason)> {
        let parts = self.parts[self.slots[at].parts.clone()].iter().enumerate();
        parts.filter_map(|(index, part)| Some((index, part.repair?)))
    }

    pub fn reasons(&self, at: usize) -> Vec<Reason> {
        let mut reasons = match self.slots[at].refused {
            Some(reason) => vec![reason],
            None => self.part_repairs(at).map(|(_, reason)| reason).collect(),
        };
        reasons.sort();
        reasons.dedup();
        reasons
    }

    #[inline]
    pub fn is_repaired(&self, at: usize) -> bool {
        !self.slots[at].kept || self.part_repairs(at).next().is_some()
    }

    pub fn has_thinking(&self, at: usize) -> bool {
        let parts = &self.parts[self.slots[at].parts.clone()];
        parts.iter().any(|part| part.is_kept_as(Class::Thinking))
    }

    pub fn drop_thinking(&mut self, at: usize) {
        for part in &mut self.parts[self.slots[at].parts.clone()] {
            if part.is_kept_as(Class::Thinking) {
                part.repair = Some(Reason::StaleThinking);
            }
        }
        self.update_cost(at);
    }

    /// Gemini refuses a prompt that the model opens.
    fn refuse_greeting(&mut self) {
        let first_turn = self.slots.iter().position(|slot| slot.facts.opens_turn());
        let before = &mut self.slots[..first_turn.unwrap_or(0)];
        if before.iter().any(|slot| slot.facts.cannot_open()) {
            for slot in before
                .iter_mut()
                .filter(|slot| slot.facts.kind() != Kind::System)
            {
                slot.refused = Some(Reason::BeforeFirstUserMessage);
            }
        }
    }

    /// Works out whether the slot is sent, and at what cost, from what became of its parts.
    #[inline]
    fn update_cost(&mut self, at: usize) {
        let slot = &mut self.slots[at];
        let parts = &self.parts[slot.parts.clone()];
        let kept = || parts.iter().filter(|part| part.is_kept());
        slot.kept = slot.refused.is_none()
            && (parts.is_empty() || kept().any(|part| part.facts.class.has_substance()));
        if !slot.kept {
            slot.cost = 0;
        } else if parts.iter().any(|part| part.repair.is_some()) {
            let sent = kept().map(|part| match part.repair {
                Some(_) => u64::from(self.clip),
                None => part.facts.tokens.into(),
            });
            let whole = parts.iter().map(|part| u64::from(part.facts.tokens));
            let [sent, whole] =
                [sent.sum(), whole.sum()].map(|sum: u64| sum + u64::from(MESSAGE_TOKENS));
            // In proportion, since the caller may have given the entry a count of its own.
            let tokens = prompt_tokens(slot.entry, slot.facts);
            slot.cost = (u64::from(tokens) * sent).div_ceil(whole) as u32;
        }
    }

    /// A step is a reply of the model, with its reasoning and the results of its calls.
    fn mark_starts(&mut self) {
        let (mut open_calls, mut reasoned, mut after_item) = (0usize, false, false);
        for slot in self.slots.iter_mut().filter(|slot| slot.kept) {
            let parts = &self.parts[slot.parts.clone()];
            let count = |class| parts.iter().filter(|part| part.is_kept_as(class)).count();
            let (calls, results) = (count(Class::Call), count(Class::Result));
            let by_model = slot.facts.kind() == Kind::Assistant;
            let is_item = by_model && slot.facts.is_item();
            let goes_on = open_calls > 0
                || (by_model && reasoned)
                || (is_item && after_item && calls > 0)
                || (!by_model && count(Class::Approval) > 0);
            slot.starts = match (slot.facts.opens_turn(), goes_on) {
                (true, _) => Starts::Turn,
                (_, false) => Starts::Step,
                (_, true) => Starts::Nothing,
            };
            let last = parts
                .iter()
                .rfind(|part| part.is_kept() && part.facts.class.has_substance());
            reasoned = last.is_some_and(|part| part.facts.class.is_reasoning());
            open_calls = (open_calls + calls).saturating_sub(results);
            after_item = is_item;
        }
    }
}
