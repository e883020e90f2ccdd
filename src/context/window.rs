//! Cuts the repaired transcript to the limits.

use std::ops::Add;

use super::repair::{Repaired, Slot, Starts};
use super::stride::{Fit, Ruler};
use super::{Load, NeedsOlder, Recalled, Recap, Request, Source};
use crate::message::Facts;
use crate::model::{ENVELOPE_BYTES, Entry, Seq};

/// Stands for no limit, and leaves room to add to.
const UNLIMITED: u64 = 1 << 60;

/// What goes into a prompt. Indices are into the slots.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cut {
    /// Where the oldest turn starts.
    pub turn: usize,
    /// Where the unbroken run to the end starts: after `turn` if steps had to go.
    pub run: usize,
    pub summary: Shown,
    pub recalled: usize,
    /// The least budget that would do, if this one does not.
    pub needed_tokens: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shown {
    Nothing,
    Current,
    Upcoming,
}

/// The pinned entries and enough of the tail, repaired.
pub(super) struct Frame<'a> {
    pub source: Source<'a>,
    pub request: Request<'a>,
    pub repaired: Repaired<'a>,
    /// Whether the slots hold every stored entry.
    complete: bool,
    /// What the pinned entries and the system prompt take.
    pub fixed: Load,
}

/// A prompt that is decided and not yet written.
pub struct Plan<'a> {
    pub(super) frame: Frame<'a>,
    pub(super) cut: Cut,
}

pub fn plan<'a>(source: Source<'a>, request: Request<'a>) -> Result<Plan<'a>, NeedsOlder> {
    Frame::widening(source, request, |mut frame| {
        let cut = frame.cut_now(Load::default())?;
        let stale_through = frame.stale_thinking_through(cut)?;
        let sent = Vec::from_iter(frame.sent(cut));
        frame.repaired.settle(&sent, stale_through);
        Ok(Plan { frame, cut })
    })
}

impl Plan<'_> {
    /// The least `maxTokens` that would do, if the request's does not.
    pub fn needed_tokens(&self) -> Option<u64> {
        self.cut.needed_tokens
    }

    /// What the messages and the recalled items add to an answer.
    pub fn answer_len(&self) -> usize {
        let recalled = self.frame.request.recalled[..self.cut.recalled].iter();
        let messages = self.all_entries().map(Entry::message_len);
        messages.chain(recalled.map(Recalled::answer_len)).sum()
    }

    /// The pinned entries, those of the window, and then those that repairs borrow from.
    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        let sent = self.frame.source.pinned.iter().chain(self.entries());
        sent.chain(self.frame.repaired.borrowed())
    }

    /// The entries of the window, from its oldest turn on.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let slots = &self.frame.repaired.slots;
        self.frame
            .sent(self.cut)
            .skip(self.frame.body())
            .map(|at| slots[at].entry)
    }
}

impl<'a> Frame<'a> {
    /// Runs `decide` on as little of the tail as will do, so that its length costs nothing.
    pub fn widening<T>(
        source: Source<'a>,
        request: Request<'a>,
        decide: impl Fn(Self) -> Result<T, NeedsOlder>,
    ) -> Result<T, NeedsOlder> {
        let mut tokens = 0;
        let fits = |entry: &&Entry| {
            tokens += u64::from(entry.tokens);
            tokens <= request.max_tokens.map_or(UNLIMITED, u64::from)
        };
        let newest = source.tail.iter().rev().take(request.max_messages as usize);
        let mut length = newest.take_while(fits).count() + 1;
        loop {
            let beyond = &source.tail[..(source.tail.len() + 1)
                .saturating_sub(length)
                .min(source.tail.len())];
            let opens_turn = |entry: &Entry| Facts::of(entry).opens_turn();
            let from = beyond.iter().rposition(opens_turn).unwrap_or(0);
            match decide(Self::new(source, request, &source.tail[from..])) {
                Err(NeedsOlder) if from > 0 => length = 2 * (source.tail.len() - from),
                decided => return decided,
            }
        }
    }

    fn new(source: Source<'a>, request: Request<'a>, entries: &'a [Entry]) -> Self {
        let mut repaired = Repaired::new(
            source.pinned.iter().chain(entries),
            request.max_result_tokens,
        );
        let complete = repaired.slots.len() as u64 >= source.stored.messages;
        // Whatever comes before the first user message is a turn too.
        if let Some(first) = repaired
            .slots
            .get_mut(source.pinned.len())
            .filter(|_| complete)
        {
            first.starts = Starts::Turn;
        }
        let mut fixed = load(&repaired.slots[..source.pinned.len()]);
        fixed.tokens += source
            .system_prompt
            .map_or(0, |prompt| u64::from(prompt.tokens));
        Self {
            source,
            request,
            repaired,
            complete,
            fixed,
        }
    }

    /// The index of the first slot after the pinned ones.
    pub fn body(&self) -> usize {
        self.source.pinned.len()
    }

    /// The slots that `cut` takes, whether or not a repair then leaves them out.
    pub fn sent(&self, cut: Cut) -> impl Iterator<Item = usize> + use<> {
        let opener = (cut.turn < cut.run && self.has_opener(cut.turn)).then_some(cut.turn);
        (0..self.body())
            .chain(opener)
            .chain(cut.run..self.repaired.slots.len())
    }

    /// The seq of the stored entry before the slot at `at`, unless that entry is pinned.
    pub fn seq_before(&self, at: usize) -> Option<Seq> {
        (at > self.body()).then(|| self.repaired.slots[at - 1].entry.seq)
    }

    pub fn recap(&self, shown: Shown) -> Option<Recap<'a>> {
        match shown {
            Shown::Nothing => None,
            Shown::Current => self.source.summary,
            Shown::Upcoming => self.source.upcoming,
        }
    }

    /// What the limits leave for turns, the summary and recalled items.
    pub fn window(&self) -> Load {
        let max_tokens = self.request.max_tokens.map_or(UNLIMITED, u64::from);
        Load {
            messages: u64::from(self.request.max_messages).saturating_sub(self.fixed.messages),
            tokens: max_tokens.saturating_sub(self.fixed.tokens),
        }
    }

    pub fn cut_now(&self, reserve: Load) -> Result<Cut, NeedsOlder> {
        let cut = self.cut(self.repaired.slots.len(), reserve)?;
        // The entry before the start is needed to say what was left out.
        let lacks_calls = || self.repaired.may_lack_calls(cut.run, self.body());
        (self.complete || (cut.turn > self.body() && !lacks_calls()))
            .then_some(cut)
            .ok_or(NeedsOlder)
    }

    /// The cut of the transcript as it was when it ended before the slot at `end`.
    fn cut(&self, end: usize, reserve: Load) -> Result<Cut, NeedsOlder> {
        let cut = self.cut_with(Shown::Current, end, reserve)?;
        match self.calls_for_upcoming(cut) {
            true => self.cut_with(Shown::Upcoming, end, reserve),
            false => Ok(cut),
        }
    }

    /// Whether `cut` leaves out more than the current summary covers, and a newer one is ready.
    pub fn calls_for_upcoming(&self, cut: Cut) -> bool {
        let covered = self.source.summary.map_or(0, |summary| summary.through_seq);
        self.source.upcoming.is_some() && self.seq_before(cut.turn) > Some(covered)
    }

    fn cut_with(&self, summary: Shown, end: usize, reserve: Load) -> Result<Cut, NeedsOlder> {
        let (body, slots) = (self.body(), &self.repaired.slots[..end]);
        let newest = match slots[body..]
            .iter()
            .rposition(|slot| slot.starts == Starts::Turn)
        {
            Some(at) => body + at,
            None if self.complete => body,
            None => return Err(NeedsOlder),
        };
        let mut cut = Cut {
            turn: newest,
            run: newest,
            summary: Shown::Nothing,
            recalled: 0,
            needed_tokens: None,
        };
        let newest_tokens = load(&slots[newest..]).tokens;
        let max_tokens = self.request.max_tokens.map_or(UNLIMITED, u64::from);
        let spare = max_tokens.checked_sub(self.fixed.tokens + newest_tokens);
        let spare_bytes =
            (self.request.max_bytes).checked_sub(bytes(&slots[..body]) + bytes(&slots[newest..]));
        let Some((mut spare, spare_bytes)) = spare.zip(spare_bytes) else {
            return Ok(self.cut_steps(cut, end));
        };
        let mut afford = |tokens: u32| {
            let left = spare.checked_sub(tokens.into());
            left.inspect(|&left| spare = left).is_some()
        };
        if let Some(recap) = self.recap(summary) {
            if !afford(recap.tokens) {
                return Ok(cut);
            }
            cut.summary = summary;
        }
        let recalled = self.request.recalled;
        let mut recalled_bytes = 0;
        let fits = |item: &&Recalled| {
            recalled_bytes += item.answer_len();
            recalled_bytes <= spare_bytes && afford(item.tokens)
        };
        cut.recalled = recalled.iter().take_while(fits).count();
        if cut.recalled < recalled.len() {
            return Ok(cut);
        }
        let window = self.window();
        let fit = Fit {
            unit: Starts::Turn,
            room: Load {
                tokens: spare + newest_tokens,
                ..window
            },
            reserve,
            ruler: self.ruler(window),
        };
        let oldest = self.oldest_within_bytes(body, end, recalled_bytes);
        let choice = fit.choose(&slots[oldest..], self.place(end));
        cut.turn = match choice.all_fit && oldest == body {
            true if !self.complete => return Err(NeedsOlder),
            true if self.source.dropped.messages == 0 => body,
            _ => choice.start.map_or(newest, |start| oldest + start),
        };
        cut.run = cut.turn;
        Ok(cut)
    }

    /// Keeps the user message of the turn at `cut`, and as many of its last steps as fit.
    fn cut_steps(&self, mut cut: Cut, end: usize) -> Cut {
        let slots = &self.repaired.slots[..end];
        let first = (cut.turn + usize::from(self.has_opener(cut.turn))).min(end);
        let opener_tokens = load(&slots[cut.turn..first]).tokens;
        let room = Load {
            messages: UNLIMITED,
            tokens: self.window().tokens.saturating_sub(opener_tokens),
        };
        let last = slots[first..]
            .iter()
            .rposition(|slot| slot.starts >= Starts::Step);
        let last = last.map_or(end, |at| first + at);
        let needed = self.fixed.tokens + opener_tokens + load(&slots[last..]).tokens;
        cut.needed_tokens =
            (self.request.max_tokens).and_then(|max| (needed > max.into()).then_some(needed));
        let fit = Fit {
            unit: Starts::Step,
            room,
            reserve: Load::default(),
            ruler: self.ruler(room),
        };
        let oldest = self.oldest_within_bytes(first, end, bytes(&slots[cut.turn..first]));
        let start = fit.choose(&slots[oldest..], self.place(end)).start;
        cut.run = start.map_or(last, |start| oldest + start);
        cut
    }

    /// Where a run of slots up to `end` can start, no earlier than `first`, beside the pinned
    /// entries and `taken` bytes.
    fn oldest_within_bytes(&self, first: usize, end: usize, taken: usize) -> usize {
        let slots = &self.repaired.slots;
        let mut taken = taken + bytes(&slots[..self.body()]);
        let too_many = slots[first..end].iter().rposition(|slot| {
            taken += bytes(std::slice::from_ref(slot));
            taken > self.request.max_bytes
        });
        too_many.map_or(first, |at| first + at + 1)
    }

    /// Claude signs its thinking together with all that came before it. The earlier cuts are
    /// worked out again, to find the newest entry whose thinking was made under another one.
    pub fn stale_thinking_through(&self, cut: Cut) -> Result<Seq, NeedsOlder> {
        let slots = &self.repaired.slots;
        let mut stale_through = self.source.prefix_changed_at;
        let doubtful = (cut.run..slots.len())
            .filter(|&at| self.repaired.has_thinking(at) && slots[at].entry.seq > stale_through);
        let doubtful: Vec<usize> = doubtful.collect();
        let mut doubtful = &doubtful[..];
        // The start only moves forward, so the stale ones come first.
        while let Some(&at) = doubtful.get(doubtful.len() / 2) {
            let (older, newer) = doubtful.split_at(doubtful.len() / 2);
            let then = self.cut(at, Load::default())?;
            if (then.turn, then.run, then.summary) == (cut.turn, cut.run, cut.summary) {
                doubtful = older;
            } else {
                (stale_through, doubtful) = (slots[at].entry.seq, &newer[1..]);
            }
        }
        Ok(stale_through)
    }

    fn has_opener(&self, turn: usize) -> bool {
        let slot = self.repaired.slots.get(turn);
        slot.is_some_and(|slot| Facts::of(slot.entry).opens_turn())
    }

    fn ruler(&self, window: Load) -> Option<Ruler> {
        let clipped = self.request.max_result_tokens.is_some();
        self.request.stable.then(|| Ruler::new(window, clipped))
    }

    /// How much the session has ever held before the slot at `end`.
    fn place(&self, end: usize) -> Load {
        let total = self.source.stored + self.source.dropped;
        let after = &self.repaired.slots[end..];
        let tokens = after.iter().map(|slot| u64::from(slot.entry.tokens)).sum();
        Load {
            messages: total.messages.saturating_sub(after.len() as u64),
            tokens: total.tokens.saturating_sub(tokens),
        }
    }
}

/// The most that the slots add to an answer, with their lines in `repairs` or `sent`.
fn bytes(slots: &[Slot]) -> usize {
    slots
        .iter()
        .map(|slot| slot.entry.message_len() + ENVELOPE_BYTES)
        .sum()
}

pub(super) fn load(slots: &[Slot]) -> Load {
    let each = slots.iter().map(|slot| Load {
        messages: slot.messages(),
        tokens: slot.cost.into(),
    });
    each.fold(Load::default(), Load::add)
}
