//! Reasoning is sent only together with what it led to.

use super::{Reason, Repaired};
use crate::message::{Class, Rules};

impl Repaired<'_> {
    pub(super) fn drop_stranded_reasoning(&mut self) {
        let mut led_to = None;
        for slot in self.slots.iter().rev().filter(|slot| slot.takes_part()) {
            let by_model = slot.is_by_model();
            if slot.facts.is_plain() {
                led_to = by_model.then_some(Class::Content);
            }
            let mut within_message = false;
            for part in self.parts[slot.parts.clone()].iter_mut().rev() {
                let class = part.facts.class;
                if class.is_reasoning() {
                    part.gone = led_to.is_none().then_some(Reason::StrandedReasoning);
                } else if part.is_kept() && class.has_substance() {
                    (led_to, within_message) = (by_model.then_some(class), true);
                } else if class == Class::Call && !within_message {
                    let has_sibling = slot.has(Rules::ITEM) && led_to == Some(Class::Call);
                    led_to = led_to.filter(|_| has_sibling);
                }
            }
        }
    }
}
