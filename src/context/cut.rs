//! Cuts the repaired transcript to the limits. When they are short, old turns yield first, then
//! recalled items, then old steps of the newest turn, and last the summary.

use super::repair::{Slot, Starts};
use super::stride::{Fit, Ruler};
use super::window::{Frame, Moment, UNLIMITED, load};
use super::{Load, NeedsOlder, Recalled};
use crate::message::{Facts, Kind};
use crate::model::ENVELOPE_BYTES;

/// A summary or a user message that is clipped to less would say nothing.
const LEAST_CLIPPED_TOKENS: u64 = 32;

/// What goes into a prompt. Indices are into the slots.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    /// Where the oldest turn starts.
    pub turn: usize,
    /// Where the unbroken run of whole messages starts: after `turn` if that comes in part.
    pub run: usize,
    /// The tokens that the user message at `turn` is clipped to.
    pub opener_clip: Option<u32>,
    pub summary: Shown,
    /// The tokens that the summary is clipped to.
    pub summary_clip: Option<u32>,
    pub recalled: usize,
    /// The least budget that would do, if this one does not.
    pub needed_tokens: Option<u64>,
}

impl Cut {
    pub fn begins_as(self, other: Self) -> bool {
        let system = |cut: Self| (cut.summary, cut.summary_clip);
        let start = |cut: Self| (cut.turn, cut.run, cut.opener_clip);
        system(self) == system(other) && start(self) == start(other)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Shown {
    #[default]
    Nothing,
    Current,
    Upcoming,
}

/// What is left of the limits for the turns of a prompt.
#[derive(Clone, Copy)]
struct Room {
    load: Load,
    bytes: usize,
    /// To be left free, in order to see where the start will go next.
    reserve: Load,
    /// The index of the slot before which the transcript ends.
    end: usize,
}

/// Where a turn's steps lie among the slots. Its user message, if any, is before `first`.
#[derive(Clone, Copy)]
struct Steps {
    first: usize,
    last: usize,
    end: usize,
}

impl Frame<'_> {
    pub fn cut_now(&self, reserve: Load) -> Result<Cut, NeedsOlder> {
        let cut = self.cut(self.now(), reserve)?;
        // The entry before the start is needed to say what was left out.
        let lacks_calls = || self.repaired.may_lack_calls(cut.run, self.body());
        (self.complete || (cut.turn > self.body() && !lacks_calls()))
            .then_some(cut)
            .ok_or(NeedsOlder)
    }

    pub fn cut(&self, moment: Moment, reserve: Load) -> Result<Cut, NeedsOlder> {
        let cut = self.cut_with(Shown::Current, moment, reserve)?;
        match self.calls_for_upcoming(cut) {
            true => self.cut_with(Shown::Upcoming, moment, reserve),
            false => Ok(cut),
        }
    }

    /// Whether `cut` leaves out more than the current summary covers, and a newer one is ready.
    pub fn calls_for_upcoming(&self, cut: Cut) -> bool {
        let covered = self.source.summary.map_or(0, |summary| summary.through_seq);
        self.source.upcoming.is_some() && self.seq_before(cut.run) > Some(covered)
    }

    fn cut_with(&self, summary: Shown, moment: Moment, reserve: Load) -> Result<Cut, NeedsOlder> {
        let (end, newest) = (moment.end, self.newest_turn(moment)?);
        let (slots, steps) = (&self.repaired.slots, self.steps(newest, end));
        let whole = load(&slots[newest..end]).tokens;
        let least = whole - load(&slots[steps.first..steps.last]).tokens;
        let (budget, needed) = (self.budget(), self.fixed.tokens + least);
        let mut cut = Cut {
            turn: newest,
            run: newest,
            needed_tokens: (needed > budget).then_some(needed),
            ..Cut::default()
        };
        let mut room = Room {
            load: self.window(),
            bytes: (self.request.max_bytes).saturating_sub(bytes(&slots[..self.body()])),
            reserve,
            end,
        };

        let mut is_short = false;
        if let Some(recap) = self.recap(summary) {
            let beside = |tokens| room.load.tokens.saturating_sub(tokens);
            let allowed = beside(whole).max(beside(least).min(budget / 2));
            is_short = u64::from(recap.tokens) > allowed;
            if !is_short || allowed >= LEAST_CLIPPED_TOKENS {
                (cut.summary, cut.summary_clip) = (summary, is_short.then_some(allowed as u32));
                room.load.tokens -= allowed.min(recap.tokens.into());
            }
        }
        let whole_bytes = bytes(&slots[newest..end]);
        if whole + reserve.tokens > room.load.tokens || whole_bytes > room.bytes {
            // The count of messages never cuts into the newest turn.
            (room.load.messages, room.reserve.messages) = (UNLIMITED, 0);
            return Ok(self.with_last_steps(cut, steps, room));
        }
        if is_short {
            return Ok(cut);
        }
        let afford = |item: &&Recalled| {
            let fits = whole + u64::from(item.tokens) <= room.load.tokens
                && whole_bytes + item.answer_len() <= room.bytes;
            if fits {
                room.load.tokens -= u64::from(item.tokens);
                room.bytes -= item.answer_len();
            }
            fits
        };
        cut.recalled = self.request.recalled.iter().take_while(afford).count();
        if cut.recalled < self.request.recalled.len() {
            return Ok(cut);
        }
        self.with_old_turns(cut, room)
    }

    fn with_old_turns(&self, mut cut: Cut, room: Room) -> Result<Cut, NeedsOlder> {
        let (body, slots) = (self.body(), &self.repaired.slots[..room.end]);
        let fit = Fit {
            unit: Starts::Turn,
            room: room.load,
            reserve: room.reserve,
            ruler: self.ruler(Starts::Turn, self.window()),
        };
        let oldest = oldest_within(slots, body, room.bytes);
        let choice = fit.choose(&slots[oldest..], self.place(room.end));
        let all_fit = choice.all_fit && oldest == body;
        cut.turn = match all_fit {
            true if !self.complete => return Err(NeedsOlder),
            true if self.source.dropped.messages == 0 => body,
            _ => choice.start.map_or(cut.turn, |start| oldest + start),
        };
        cut.run = cut.turn;
        let used = load(&slots[cut.turn..]) + room.reserve;
        if all_fit || 2 * used.messages >= room.load.messages || 2 * used.tokens >= room.load.tokens
        {
            return Ok(cut);
        }
        let turn = self.turn_before(cut.turn)?;
        Ok(self.with_part_of(turn, cut, room).unwrap_or(cut))
    }

    /// Adds the user message and the last steps of the turn just before those of `cut`. Without
    /// its last step the message would look unanswered, so then nothing is added.
    fn with_part_of(&self, turn: usize, mut cut: Cut, room: Room) -> Option<Cut> {
        let (slots, steps) = (&self.repaired.slots[..room.end], self.steps(turn, cut.turn));
        let opener = slots[turn..steps.first].first().filter(|slot| slot.kept)?;
        let rest = load(&slots[steps.last..]) + room.reserve;
        let least_bytes = bytes(&slots[turn..steps.first]) + bytes(&slots[steps.last..]);
        if rest.messages >= room.load.messages || least_bytes > room.bytes {
            return None;
        }
        let spare = room.load.tokens.checked_sub(rest.tokens)?;
        if u64::from(opener.cost) > spare {
            // A share of the room, unlike all that is spare, stays the same from turn to turn.
            let mut shares = (1..u64::BITS).map(|halvings| room.load.tokens >> halvings);
            let share = shares.find(|&share| share <= spare)?;
            if share < LEAST_CLIPPED_TOKENS || Facts::of(opener.entry).kind() != Kind::User {
                return None;
            }
            cut.opener_clip = Some(share as u32);
        }
        Some(self.with_last_steps(Cut { turn, ..cut }, steps, room))
    }

    /// Keeps the user message of the oldest turn of `cut`, its last step, and what others fit.
    fn with_last_steps(&self, mut cut: Cut, steps: Steps, room: Room) -> Cut {
        let slots = &self.repaired.slots[..room.end];
        let mut opener = load(&slots[cut.turn..steps.first]);
        opener.tokens = cut.opener_clip.map_or(opener.tokens, u64::from);
        // The lines must not move when the summary grows, so they are ruled by the whole window.
        let ruled = Load {
            tokens: self.window().tokens,
            ..room.load
        };
        let fit = Fit {
            unit: Starts::Step,
            room: room.load.less(opener),
            reserve: room.reserve + load(&slots[steps.end..]),
            ruler: self.ruler(Starts::Step, ruled.less(opener)),
        };
        let spare_bytes = (room.bytes).saturating_sub(bytes(&slots[cut.turn..steps.first]));
        let oldest = oldest_within(slots, steps.first, spare_bytes).min(steps.last);
        let choice = fit.choose(&slots[oldest..steps.end], self.place(steps.end));
        cut.run = match choice.all_fit && oldest == steps.first {
            true => steps.first,
            false => choice.start.map_or(steps.last, |start| oldest + start),
        };
        if cut.run == steps.first && cut.opener_clip.is_none() {
            cut.run = cut.turn;
        }
        cut
    }

    fn steps(&self, turn: usize, end: usize) -> Steps {
        let first = (turn + usize::from(self.has_opener(turn))).min(end);
        let slots = &self.repaired.slots[first..end];
        let last = slots.iter().rposition(|slot| slot.starts >= Starts::Step);
        let last = last.map_or(first, |at| first + at);
        Steps { first, last, end }
    }

    fn ruler(&self, unit: Starts, window: Load) -> Option<Ruler> {
        let clipped = self.request.max_result_tokens.is_some();
        (self.request.stable).then(|| Ruler::new(unit, window, clipped))
    }

    /// How much the session has ever held before the slot at `end`.
    fn place(&self, end: usize) -> Load {
        let after = &self.repaired.slots[end..];
        (self.source.stored + self.source.dropped).less(Load {
            messages: after.len() as u64,
            tokens: after.iter().map(|slot| u64::from(slot.entry.tokens)).sum(),
        })
    }
}

/// Where a run to the end of `slots` can start, no earlier than `first`, within `max_bytes`.
fn oldest_within(slots: &[Slot], first: usize, max_bytes: usize) -> usize {
    let mut taken = 0;
    let too_many = slots[first..].iter().rposition(|slot| {
        taken += bytes(std::slice::from_ref(slot));
        taken > max_bytes
    });
    too_many.map_or(first, |at| first + at + 1)
}

/// The most that the slots add to an answer, with their lines in `repairs` or `sent`.
fn bytes(slots: &[Slot]) -> usize {
    slots
        .iter()
        .map(|slot| slot.entry.message_len() + ENVELOPE_BYTES)
        .sum()
}
