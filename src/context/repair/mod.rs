//! Repairs, in the view only: finds what a provider would refuse, and where a cut may fall.
//!
//! Before the window is cut, [`pairing`] finds each result's call, [`ties`] keeps the two together
//! and [`reasoning`] finds what is stranded. After it, [`settle`] mends what depends on the cut,
//! [`layout`] puts the messages in an order that the provider accepts, and [`write`] writes them.

mod layout;
mod pairing;
mod reason;
mod reasoning;
mod settle;
mod ties;
mod write;

use std::ops::Range;

use self::layout::Piece;
use self::pairing::Pair;
pub use self::reason::Reason;
use super::Load;
use crate::message::{
    CLIP_MARK_TOKENS, Class, FILLER_TOKENS, Facts, Kind, MESSAGE_TOKENS, PartFacts, Rules, Traits,
    prompt_tokens,
};
use crate::model::Entry;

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
    /// Whether it is a blank message that is sent with a few words in it.
    filled: bool,
    /// The tokens that it is clipped to, as a user message that does not fit.
    clipped_to: Option<u32>,
    /// What is sent only for its sake, such as the call of a late result. Until the window is
    /// cut, this is the most that it can be.
    extra: Load,
    /// How it was moved or merged.
    rearranged: Vec<Reason>,
    pub kept: bool,
    pub cost: u32,
    pub starts: Starts,
}

impl Slot<'_> {
    /// How many messages it adds to a prompt, at most.
    #[inline]
    pub fn messages(&self) -> u64 {
        u64::from(self.kept) + self.extra.messages
    }

    fn has(&self, rules: Rules) -> bool {
        self.facts.rules.contains(rules)
    }

    fn is_by_model(&self) -> bool {
        self.facts.kind() == Kind::Assistant
    }

    /// Whether it is part of the conversation that calls and reasoning must fit into.
    fn takes_part(&self) -> bool {
        self.refused.is_none() && !self.has(Rules::ASIDE)
    }
}

struct Part {
    facts: PartFacts,
    slot: usize,
    /// Why it is left out of its message.
    gone: Option<Reason>,
    clipped: bool,
    /// Of a result: its call. Of a call: its latest result.
    pair: Option<Pair>,
    /// Above zero where its id is another call's too, and must change.
    repeat: u32,
    /// The call whose signature it is given.
    signed_by: Option<usize>,
}

impl Part {
    fn is_kept(&self) -> bool {
        self.gone.is_none()
    }

    fn is_kept_as(&self, class: Class) -> bool {
        self.facts.class == class && self.is_kept()
    }

    fn is(&self, traits: Traits) -> bool {
        self.facts.traits.intersects(traits)
    }

    fn reasons(&self) -> impl Iterator<Item = Reason> + use<> {
        let flaw = match self.facts.class {
            Class::Call => Reason::InvalidArguments,
            _ => Reason::EmptyResult,
        };
        let changes = [
            self.clipped.then_some(Reason::ClippedResult),
            self.is(Traits::FLAWED).then_some(flaw),
            (self.repeat > 0).then_some(Reason::RepeatedId),
            self.signed_by.map(|_| Reason::MovedSignature),
        ];
        let changes = self.is_kept().then_some(changes);
        changes.into_iter().flatten().flatten().chain(self.gone)
    }

    #[inline]
    fn is_repaired(&self) -> bool {
        let is_changed = self.clipped || self.repeat > 0 || self.signed_by.is_some();
        !self.is_kept() || is_changed || self.is(Traits::FLAWED)
    }
}

pub struct Repaired<'a> {
    pub slots: Vec<Slot<'a>>,
    /// Of the messages that are not plain, in order.
    parts: Vec<Part>,
    /// What is sent, in order. It is empty until the window is cut.
    layout: Vec<Piece>,
    clip: u32,
}

impl<'a> Repaired<'a> {
    /// `entries` end where the transcript does.
    pub fn new(entries: impl Iterator<Item = &'a Entry>, max_result_tokens: Option<u32>) -> Self {
        let clip = max_result_tokens.map_or(u32::MAX, |limit| limit.max(CLIP_MARK_TOKENS));
        let mut parts = Vec::new();
        let slots = entries.enumerate().map(|(slot, entry)| {
            let facts = Facts::of(entry);
            let first = parts.len();
            if !facts.is_plain() {
                parts.extend(facts.parts().map(|facts| Part {
                    facts,
                    slot,
                    gone: (facts.class == Class::Empty).then_some(Reason::EmptyContent),
                    clipped: facts.clippable && facts.tokens > clip,
                    pair: None,
                    repeat: 0,
                    signed_by: None,
                }));
            }
            Slot {
                entry,
                facts,
                parts: first..parts.len(),
                refused: facts.is_blank().then_some(Reason::EmptyContent),
                filled: false,
                clipped_to: None,
                extra: Load::default(),
                rearranged: Vec::new(),
                kept: true,
                cost: prompt_tokens(entry, facts),
                starts: Starts::Nothing,
            }
        });
        let mut repaired = Self {
            slots: slots.collect(),
            parts,
            layout: Vec::new(),
            clip,
        };
        repaired.refuse_greeting();
        repaired.fill_blank_questions();
        if !repaired.parts.is_empty() {
            repaired.pair_calls();
            repaired.drop_stranded_reasoning();
        }
        (0..repaired.slots.len()).for_each(|at| repaired.update_cost(at));
        repaired.mark_starts();
        repaired.tie_results_to_calls();
        repaired
    }

    pub fn reasons(&self, at: usize) -> Vec<Reason> {
        let slot = &self.slots[at];
        let mut reasons = match slot.refused {
            Some(reason) => vec![reason],
            None => self.parts_of(at).iter().flat_map(Part::reasons).collect(),
        };
        reasons.extend(slot.filled.then_some(Reason::EmptyContent));
        reasons.extend(slot.clipped_to.map(|_| Reason::ClippedMessage));
        reasons.extend(&slot.rearranged);
        reasons.sort();
        reasons.dedup();
        reasons
    }

    #[inline]
    pub fn is_repaired(&self, at: usize) -> bool {
        let slot = &self.slots[at];
        let is_reworded = slot.filled || slot.clipped_to.is_some();
        let is_changed = !slot.kept || is_reworded || !slot.rearranged.is_empty();
        is_changed || self.parts_of(at).iter().any(Part::is_repaired)
    }

    pub fn clip_message(&mut self, at: usize, tokens: u32) {
        self.slots[at].clipped_to = Some(tokens);
        self.update_cost(at);
    }

    pub fn has_thinking(&self, at: usize) -> bool {
        self.keeps(at, Class::Thinking)
    }

    #[inline]
    fn parts_of(&self, at: usize) -> &[Part] {
        &self.parts[self.slots[at].parts.clone()]
    }

    fn keeps(&self, at: usize, class: Class) -> bool {
        self.parts_of(at).iter().any(|part| part.is_kept_as(class))
    }

    /// Gemini and Bedrock refuse a prompt that the model opens.
    fn refuse_greeting(&mut self) {
        let first_turn = self.slots.iter().position(|slot| slot.facts.opens_turn());
        let before = &mut self.slots[..first_turn.unwrap_or(0)];
        if before.iter().any(|slot| slot.has(Rules::CANNOT_OPEN)) {
            for slot in before
                .iter_mut()
                .filter(|slot| slot.facts.kind() != Kind::System)
            {
                slot.refused = Some(Reason::BeforeFirstUserMessage);
            }
        }
    }

    /// Without a blank last user message, the model would be asked to go on with its own reply.
    /// Such a message also stays once Claude has signed some thinking together with it.
    fn fill_blank_questions(&mut self) {
        let is_spoken = |slot: &Slot| slot.refused.is_none() && slot.facts.kind() != Kind::System;
        let mut before: Option<usize> = None;
        for at in 0..self.slots.len() {
            let slot = &self.slots[at];
            if slot.refused == Some(Reason::EmptyContent) && slot.facts.kind() == Kind::User {
                let is_next = |&next: &usize| {
                    is_spoken(&self.slots[next]) || self.slots[next].facts.kind() == Kind::User
                };
                let next = (at + 1..self.slots.len()).find(is_next);
                if before.is_none_or(|before| self.slots[before].is_by_model())
                    && next.is_none_or(|next| self.has_thinking(next))
                {
                    (self.slots[at].refused, self.slots[at].filled) = (None, true);
                }
            }
            if is_spoken(&self.slots[at]) {
                before = Some(at);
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
        let mut cost = u64::from(prompt_tokens(slot.entry, slot.facts));
        if !slot.kept {
            cost = 0;
        } else if let Some(tokens) = slot.clipped_to {
            cost = tokens.into();
        } else if slot.filled {
            cost += u64::from(FILLER_TOKENS);
        } else if parts.iter().any(Part::is_repaired) {
            let sent = kept().map(|part| match part.clipped {
                true => u64::from(self.clip),
                false => part.facts.tokens.into(),
            });
            let whole = parts.iter().map(|part| u64::from(part.facts.tokens));
            let [sent, whole] =
                [sent.sum(), whole.sum()].map(|sum: u64| sum + u64::from(MESSAGE_TOKENS));
            // In proportion, since the caller may have given the entry a count of its own.
            cost = (cost * sent).div_ceil(whole);
        }
        slot.cost = u32::try_from(cost + slot.extra.tokens).unwrap_or(u32::MAX);
    }

    /// A step is a reply of the model, with its reasoning and the results of its calls.
    fn mark_starts(&mut self) {
        let (mut reasoned, mut after_item) = (false, false);
        for slot in self.slots.iter_mut().filter(|slot| slot.kept) {
            let parts = &self.parts[slot.parts.clone()];
            let keeps = |class| parts.iter().any(|part| part.is_kept_as(class));
            if slot.has(Rules::ASIDE) {
                continue;
            }
            let is_item = slot.has(Rules::ITEM);
            let goes_on = match slot.is_by_model() {
                true => reasoned || (is_item && after_item && keeps(Class::Call)),
                false => keeps(Class::Approval),
            };
            slot.starts = match (slot.facts.opens_turn(), goes_on) {
                (true, _) => Starts::Turn,
                (_, false) => Starts::Step,
                (_, true) => Starts::Nothing,
            };
            let last = parts
                .iter()
                .rfind(|part| part.is_kept() && part.facts.class.has_substance());
            reasoned = last.is_some_and(|part| part.facts.class.is_reasoning());
            after_item = is_item;
        }
    }
}
