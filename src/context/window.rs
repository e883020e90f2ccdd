//! The end of the transcript that a prompt is cut from, and the prompt once it is decided.

use std::ops::Add;
use std::sync::LazyLock;

use super::cut::{Cut, Shown};
use super::repair::{Repaired, Slot, Starts};
use super::{Load, NeedsOlder, Recalled, Recap, Request, Source};
use crate::message::{self, Facts};
use crate::model::{Draft, Entry, Fields, OpId, Seq, Stamp};

/// Stands for no limit, and leaves room to add to.
pub(super) const UNLIMITED: u64 = 1 << 60;

/// Stands for the message that the caller will add, so that the repairs see the last turn end.
static NEXT_USER_MESSAGE: LazyLock<Entry> = LazyLock::new(|| {
    let message = r#"{"role":"user","content":"next"}"#;
    let draft = Draft::new(Fields {
        facts: &message::analyze(message).facts,
        message,
        ..Fields::default()
    });
    let (seq, op, micros) = (Seq::MAX, OpId(0), 0);
    draft.stamped(Stamp { seq, op, micros })
});

/// When a prompt is asked for: with the transcript ending before the slot at `end`.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub end: usize,
    before_user: bool,
}

impl Moment {
    pub fn before_user(end: usize) -> Self {
        let before_user = true;
        Self { end, before_user }
    }

    pub fn before_reply(end: usize) -> Self {
        let before_user = false;
        Self { end, before_user }
    }
}

/// The pinned entries and enough of the tail, repaired.
pub(super) struct Frame<'a> {
    pub source: Source<'a>,
    pub request: Request<'a>,
    pub repaired: Repaired<'a>,
    /// Whether the slots hold every stored entry.
    pub complete: bool,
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
        if let Some(tokens) = cut.opener_clip {
            frame.repaired.clip_message(cut.turn, tokens);
        }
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
        let next = request.before_user.then(|| &*NEXT_USER_MESSAGE);
        let mut repaired = Repaired::new(
            source.pinned.iter().chain(entries).chain(next),
            request.max_result_tokens,
        );
        repaired.slots.truncate(source.pinned.len() + entries.len());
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

    pub fn budget(&self) -> u64 {
        self.request.max_tokens.map_or(UNLIMITED, u64::from)
    }

    /// What the limits leave for turns, the summary and recalled items.
    pub fn window(&self) -> Load {
        let limits = Load {
            messages: self.request.max_messages.into(),
            tokens: self.budget(),
        };
        limits.less(self.fixed)
    }

    pub fn now(&self) -> Moment {
        Moment {
            end: self.repaired.slots.len(),
            before_user: self.request.before_user,
        }
    }

    /// Where the last turn that starts before the slot at `end` does.
    pub fn turn_before(&self, end: usize) -> Result<usize, NeedsOlder> {
        let slots = &self.repaired.slots[self.body()..end];
        match slots.iter().rposition(|slot| slot.starts == Starts::Turn) {
            Some(at) => Ok(self.body() + at),
            None if self.complete => Ok(self.body()),
            None => Err(NeedsOlder),
        }
    }

    /// Where the newest turn starts. One that the caller has yet to open holds nothing.
    pub fn newest_turn(&self, moment: Moment) -> Result<usize, NeedsOlder> {
        match moment.before_user {
            true => Ok(moment.end),
            false => self.turn_before(moment.end),
        }
    }

    pub fn has_opener(&self, turn: usize) -> bool {
        let slot = self.repaired.slots.get(turn);
        slot.is_some_and(|slot| Facts::of(slot.entry).opens_turn())
    }
}

pub(super) fn load(slots: &[Slot]) -> Load {
    let each = slots.iter().map(|slot| Load {
        messages: slot.messages(),
        tokens: slot.cost.into(),
    });
    each.fold(Load::default(), Load::add)
}
