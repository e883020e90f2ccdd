//! Writes a plan as the API's Context. A message that needs no repair is copied, not parsed.

use bytes::BufMut;
use serde_json::json;

use super::window::Plan;
use super::{Recap, warnings};
use crate::json;
use crate::message::{self, MESSAGE_TOKENS};
use crate::model::Seq;

const SUMMARY_HEADING: &str = "Summary of the earlier conversation:\n";
const PARAGRAPH: &str = "\n\n";

/// What a summary adds to a prompt, whether it stands alone or after a system prompt.
pub fn summary_tokens(text: &str) -> u32 {
    MESSAGE_TOKENS + message::count_tokens(&[SUMMARY_HEADING, text].concat())
}

impl Plan<'_> {
    /// How many bytes of stored messages must be parsed to write it.
    pub fn repaired_bytes(&self) -> usize {
        let slots = &self.frame.repaired.slots;
        let summary = (self.cut.summary_clip).and(self.frame.recap(self.cut.summary));
        let messages = self.changed().map(|at| slots[at].entry.message_len());
        let borrowed = self
            .frame
            .repaired
            .borrowed()
            .map(|entry| entry.message_len());
        messages
            .chain(borrowed)
            .chain(summary.map(|summary| summary.text.len()))
            .sum()
    }

    /// The slots that are not sent as they are stored.
    fn changed(&self) -> impl Iterator<Item = usize> {
        let repaired = &self.frame.repaired;
        (self.frame.sent(self.cut)).filter(|&at| repaired.is_repaired(at))
    }

    pub fn write(&self, version: &str, out: &mut Vec<u8>) {
        let (frame, slots) = (&self.frame, &self.frame.repaired.slots);
        let clipped;
        let mut summary = frame.recap(self.cut.summary);
        if let (Some(summary), Some(tokens)) = (&mut summary, self.cut.summary_clip) {
            clipped = message::clip_text(summary.text, tokens - summary_tokens(""));
            (summary.text, summary.tokens) = (&clipped, summary_tokens(&clipped));
        }
        let recalled = &frame.request.recalled[..self.cut.recalled];
        let system = self.system(summary);
        let mut tokens = u64::from(frame.source.system_prompt.map_or(0, |prompt| prompt.tokens))
            + u64::from(summary.map_or(0, |summary| summary.tokens))
            + recalled
                .iter()
                .map(|item| u64::from(item.tokens))
                .sum::<u64>();
        let (mut shown, mut bytes) = (0, 256 + 2 * system.as_ref().map_or(0, String::len));
        for slot in frame.sent(self.cut).map(|at| &slots[at]) {
            shown += u64::from(slot.kept);
            tokens += u64::from(slot.cost);
            bytes += slot.entry.message_len() + 1;
        }
        out.reserve(bytes);

        out.put_slice(br#"{"system":"#);
        json::write(out, &system.as_ref().filter(|_| !frame.request.inline));
        out.put_slice(br#","summary":"#);
        let described =
            |summary: Recap| json!({"text": summary.text, "throughSeq": summary.through_seq});
        json::write(out, &summary.map(described));
        out.put_slice(br#","recalled":"#);
        json::write(
            out,
            &recalled.iter().map(|item| &item.json).collect::<Vec<_>>(),
        );
        out.put_slice(br#","messages":["#);
        self.write_messages(system, out);
        out.put_slice(br#"],"tokens":"#);
        json::write(out, &tokens);
        out.put_slice(br#","version":"#);
        json::write(out, version);
        out.put_slice(br#","omitted":"#);
        json::write(out, &frame.source.stored.messages.saturating_sub(shown));
        out.put_slice(br#","unsummarized":"#);
        match self.unsummarized(summary) {
            Some((from, through)) => {
                out.put_slice(br#"{"fromSeq":"#);
                json::write(out, &from);
                out.put_slice(br#","throughSeq":"#);
                json::write(out, &through);
                out.push(b'}');
            }
            None => out.put_slice(b"null"),
        }
        out.put_slice(br#","repairs":"#);
        let repairs = self.changed().flat_map(|at| {
            let repair = move |reason| json!({"id": slots[at].entry.id(), "reason": reason});
            frame.repaired.reasons(at).into_iter().map(repair)
        });
        json::write(out, &repairs.collect::<Vec<_>>());
        out.put_slice(br#","warnings":"#);
        json::write(out, &warnings::about(self.entries()));
        if frame.request.explain {
            let kept = frame.sent(self.cut).filter(|&at| slots[at].kept);
            let sent = kept.map(|at| json!({"seq": slots[at].entry.seq, "tokens": slots[at].cost}));
            out.put_slice(br#","sent":"#);
            json::write(out, &Vec::from_iter(sent));
        }
        out.push(b'}');
    }

    fn system(&self, summary: Option<Recap>) -> Option<String> {
        let prompt = self.frame.source.system_prompt.map(|prompt| prompt.text);
        match (prompt, summary.map(|summary| summary.text)) {
            (Some(prompt), Some(summary)) => {
                Some([prompt, PARAGRAPH, SUMMARY_HEADING, summary].concat())
            }
            (None, Some(summary)) => Some([SUMMARY_HEADING, summary].concat()),
            (prompt, None) => prompt.map(Into::into),
        }
    }

    fn write_messages(&self, system: Option<String>, out: &mut Vec<u8>) {
        let repaired = &self.frame.repaired;
        let opened_at = out.len();
        let folded = self.frame.request.inline && self.write_folded(system, out);
        for message in repaired.messages(if folded { self.frame.body() } else { 0 }) {
            if out.len() > opened_at {
                out.push(b',');
            }
            repaired.write_message(message, out);
        }
    }

    /// Writes the pinned messages and `system` as one system message, unless they are that already.
    fn write_folded(&self, system: Option<String>, out: &mut Vec<u8>) -> bool {
        let pinned = self.frame.repaired.slots[..self.frame.body()].iter();
        let pinned: Vec<String> = (pinned
            .filter(|slot| slot.kept)
            .map(|slot| slot.entry.message()))
        .collect();
        match (&pinned[..], &system) {
            ([], None) => return false,
            ([only], None) if message::is_chat_system(only) => return false,
            _ => {}
        }
        let texts: Vec<String> = (pinned
            .iter()
            .map(|pinned| message::text(pinned))
            .chain(system))
        .collect();
        out.put_slice(br#"{"role":"system","content":"#);
        json::write(out, &texts.join(PARAGRAPH));
        out.push(b'}');
        true
    }

    fn unsummarized(&self, summary: Option<Recap>) -> Option<(Seq, Seq)> {
        let (frame, cut) = (&self.frame, self.cut);
        let through = frame.seq_before(cut.run)?;
        let first = match frame.seq_before(cut.turn) {
            Some(_) => frame.source.first_seq,
            // Only a part of the first turn was left out.
            None => {
                let opener = frame.has_opener(cut.turn) && cut.opener_clip.is_none();
                frame.repaired.slots[cut.turn + usize::from(opener)]
                    .entry
                    .seq
            }
        };
        let from = first.max(summary.map_or(0, |summary| summary.through_seq.saturating_add(1)));
        (from <= through).then_some((from, through))
    }
}
