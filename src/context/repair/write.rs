//! Writes the messages of a prompt. One that needs no repair is copied, not parsed.

use super::layout::{Piece, Share};
use super::{Part, Repaired};
use crate::message::{self, Change, Class, Traits};
use crate::model::Entry;

impl Repaired<'_> {
    /// The pieces of each message, without the messages of the first `skipped` slots.
    pub fn messages(&self, skipped: usize) -> impl Iterator<Item = &[Piece]> {
        let messages = self.layout.chunk_by(|_, next| next.joins);
        messages.filter(move |pieces| pieces[0].slot >= skipped)
    }

    /// The entries that calls or signatures are taken from, which can be outside the window. Each
    /// comes as often as it must be parsed.
    pub fn borrowed(&self) -> impl Iterator<Item = &Entry> {
        let pieces = self
            .layout
            .iter()
            .filter(|piece| !self.parts_of(piece.slot).is_empty());
        let slots = pieces.flat_map(move |piece| {
            let parts = self.slots[piece.slot].parts.clone();
            let signers =
                parts.filter_map(move |at| Some(self.parts[self.signer(at, piece)?].slot));
            signers.chain(matches!(piece.share, Share::Calls(_)).then_some(piece.slot))
        });
        slots.map(|at| self.slots[at].entry)
    }

    pub fn write_message(&self, pieces: &[Piece], out: &mut Vec<u8>) {
        match pieces {
            [only] if only.share == Share::Whole && !self.is_repaired(only.slot) => {
                self.slots[only.slot].entry.write_message(out);
            }
            _ => {
                let pieces: Vec<String> =
                    pieces.iter().map(|piece| self.rewritten(piece)).collect();
                let pieces: Vec<&str> = pieces.iter().map(String::as_str).collect();
                out.extend_from_slice(message::merge(&pieces).as_bytes());
            }
        }
    }

    fn rewritten(&self, piece: &Piece) -> String {
        let slot = &self.slots[piece.slot];
        let stored = slot.entry.message();
        if slot.filled {
            return message::filled(&stored);
        }
        let mut changes = Vec::new();
        let mut is_result = false;
        for (index, at) in slot.parts.clone().enumerate() {
            let part = &self.parts[at];
            // A cache mark goes where the part before it does.
            if part.facts.class != Class::CacheMark {
                is_result = part.facts.class == Class::Result;
            }
            let is_sent = match &piece.share {
                Share::Whole => part.is_kept(),
                Share::Results => part.is_kept() && is_result,
                Share::Words => part.is_kept() && !is_result,
                Share::Calls(calls) => calls.binary_search(&at).is_ok(),
            };
            let own = match is_sent {
                true => self.changes(at, piece),
                false => vec![Change::Remove],
            };
            changes.extend(own.into_iter().map(|change| (index, change)));
        }
        let rewritten = message::rewrite(&stored, changes.into_iter());
        match slot.clipped_to {
            Some(limit) => message::clip_user_message(&rewritten, slot.entry.tokens, limit),
            None => rewritten,
        }
    }

    fn changes(&self, at: usize, piece: &Piece) -> Vec<Change> {
        let part = &self.parts[at];
        let signature = self.signer(at, piece).and_then(|signer| {
            let slot = &self.slots[self.parts[signer].slot];
            message::signature(&slot.entry.message(), signer - slot.parts.start)
        });
        let changes = [
            part.clipped.then_some(Change::Clip(self.clip)),
            part.is(Traits::FLAWED).then_some(Change::Mend),
            (part.repeat > 0).then_some(Change::Rename(part.repeat)),
            signature.map(Change::Sign),
        ];
        changes.into_iter().flatten().collect()
    }

    /// The call whose signature the part at `at` is given.
    fn signer(&self, at: usize, piece: &Piece) -> Option<usize> {
        let part = &self.parts[at];
        match &piece.share {
            // A call that is brought to its result can be the first of its new reply.
            Share::Calls(calls) if calls[0] == at && !part.is(Traits::SIGNED) => {
                self.signed_sibling(part)
            }
            _ => part.signed_by,
        }
    }

    /// The nearest signed call in the same reply, which can span messages.
    fn signed_sibling(&self, call: &Part) -> Option<usize> {
        let reply = self.slots[..=call.slot]
            .iter()
            .rev()
            .take_while(|slot| slot.is_by_model() || !slot.takes_part());
        (reply.flat_map(|slot| slot.parts.clone())).find(|&at| self.parts[at].is(Traits::SIGNED))
    }
}
