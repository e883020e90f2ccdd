//! The repairs that depend on what else is in the prompt. None of them adds to its cost.

use super::{Reason, Repaired};
use crate::message::{Class, Kind, Traits};
use crate::model::Seq;

/// Claude and Bedrock refuse a request with more.
const MAX_CACHE_MARKS: usize = 4;

impl Repaired<'_> {
    /// Finishes the prompt of the slots in `sent`, whose thinking is stale through a seq.
    pub fn settle(&mut self, sent: &[usize], stale_through: Seq) {
        if !self.parts.is_empty() {
            self.drop_stale_thinking(sent, stale_through);
            self.drop_repeated_item_ids(sent);
            self.drop_extra_cache_marks(sent);
        }
        self.lay_out(sent);
    }

    fn drop_stale_thinking(&mut self, sent: &[usize], stale_through: Seq) {
        let spared = self.imported_open_reply(sent);
        for &at in sent {
            if self.slots[at].entry.seq <= stale_through && Some(at) != spared {
                self.drop_parts(at, Class::Thinking, Reason::StaleThinking);
            }
        }
    }

    /// The reply whose calls the prompt answers, if it was stored in one write with history that
    /// the window leaves out. No context of ours led to it, so none shows that its thinking is
    /// stale, and Claude asks for that thinking back with the results.
    fn imported_open_reply(&self, sent: &[usize]) -> Option<usize> {
        let is_tool = |at: usize| self.slots[at].facts.kind() == Kind::Tool;
        let reply = *sent.iter().rfind(|&&at| !is_tool(at))?;
        if !self.keeps(reply, Class::Call) || !self.has_thinking(reply) {
            return None;
        }
        let left_out = (0..reply).rfind(|at| sent.binary_search(at).is_err())?;
        let write = |at: usize| self.slots[at].entry.stamp().op;
        (write(left_out) == write(reply)).then_some(reply)
    }

    /// A later item goes without its id or, if it cannot, is left out.
    fn drop_repeated_item_ids(&mut self, sent: &[usize]) {
        let mut seen = foldhash::HashSet::default();
        for (index, &at) in sent.iter().enumerate() {
            let id = self
                .parts_of(at)
                .last()
                .filter(|part| part.is_kept_as(Class::ItemId));
            let Some(id) = id.filter(|id| self.slots[at].kept && !seen.insert(id.facts.key.id))
            else {
                continue;
            };
            if id.is(Traits::REQUIRED) {
                self.slots[at].refused = Some(Reason::RepeatedId);
            }
            self.drop_parts(at, Class::ItemId, Reason::RepeatedId);
            // OpenAI knows the item that reasoning led to by its id.
            for &before in sent[..index].iter().rev() {
                if !self.drop_parts(before, Class::Reasoning, Reason::StrandedReasoning) {
                    break;
                }
            }
        }
    }

    fn drop_extra_cache_marks(&mut self, sent: &[usize]) {
        let mut marks = Vec::new();
        for &at in sent.iter().filter(|&&at| self.slots[at].kept) {
            // A mark goes with the part that it is on.
            let mut marked_is_gone = None;
            for index in self.slots[at].parts.clone() {
                let part = &mut self.parts[index];
                match (part.facts.class, marked_is_gone) {
                    (Class::CacheMark, None) => marks.push(index),
                    (Class::CacheMark, gone) => part.gone = gone,
                    _ => marked_is_gone = part.gone,
                }
            }
        }
        for &mark in marks.iter().rev().skip(MAX_CACHE_MARKS) {
            self.parts[mark].gone = Some(Reason::ExtraCacheMark);
        }
    }

    /// Whether the slot had any such part.
    fn drop_parts(&mut self, at: usize, class: Class, reason: Reason) -> bool {
        let had_any = self.keeps(at, class);
        if had_any {
            let parts = self.parts[self.slots[at].parts.clone()].iter_mut();
            parts
                .filter(|part| part.is_kept_as(class))
                .for_each(|part| part.gone = Some(reason));
            self.update_cost(at);
        }
        had_any
    }
}
