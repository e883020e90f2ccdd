//! The stable start: of the places where a window could begin, the one that it can keep longest.
//!
//! Lines are ruled across the transcript at fixed distances from its beginning, a stride apart,
//! with fainter ones at each half, quarter and so on. The window begins at the oldest turn that
//! fits and lies on a boldest line, among those that leave it more than half full. Appends move
//! no line, so the choice stands until that turn no longer fits.

use super::Load;
use super::repair::{Slot, Starts};

/// Prompts then use five sixths of the window on average.
pub const STRIDES_PER_WINDOW: u64 = 3;
/// Steps are large, so a third of the window would hold too few of them between two moves.
const STRIDES_PER_TURN: f64 = 2.25;
const HALVINGS: u32 = 10;

#[derive(Clone, Copy)]
pub struct Ruler {
    lines_per_message: f64,
    lines_per_token: f64,
    boldest: u32,
}

impl Ruler {
    /// Lines are ruled by stored size. Where `clipped` results make turns much smaller than
    /// that, every turn would lie on a stride's line, so bolder ones tell them apart.
    pub fn new(unit: Starts, window: Load, clipped: bool) -> Self {
        let strides = match unit {
            Starts::Turn => STRIDES_PER_WINDOW as f64,
            _ => STRIDES_PER_TURN,
        };
        let lines_per = |limit: u64| strides * f64::from(1 << HALVINGS) / limit.max(1) as f64;
        Self {
            lines_per_message: lines_per(window.messages),
            lines_per_token: lines_per(window.tokens),
            boldest: if clipped { u32::MAX } else { HALVINGS + 1 },
        }
    }

    /// One measure serves both limits: with a set of lines for each, the start would move for both.
    fn lines_before(self, place: Load) -> u64 {
        let by_messages = place.messages as f64 * self.lines_per_message;
        by_messages.max(place.tokens as f64 * self.lines_per_token) as u64
    }

    fn boldest_between(self, from: u64, to: u64) -> u32 {
        (u64::BITS - (from ^ to).leading_zeros()).min(self.boldest)
    }
}

pub struct Fit {
    pub unit: Starts,
    pub room: Load,
    /// Room to leave free, in order to see where the start will go next.
    pub reserve: Load,
    /// `None` fills the room to the brim.
    pub ruler: Option<Ruler>,
}

pub struct Choice {
    /// `None` if not even the last unit fits.
    pub start: Option<usize>,
    pub all_fit: bool,
}

impl Fit {
    /// Chooses among `slots`, which end at `place` in the transcript.
    pub fn choose(&self, slots: &[Slot], mut place: Load) -> Choice {
        let lines_before = |place| self.ruler.map_or(0, |ruler| ruler.lines_before(place));
        let (mut load, mut unit_end) = (self.reserve, lines_before(place));
        let (mut start, mut boldest) = (None, 0);
        for (at, slot) in slots.iter().enumerate().rev() {
            load.messages += slot.messages();
            load.tokens += u64::from(slot.cost);
            if load.messages > self.room.messages || load.tokens > self.room.tokens {
                let all_fit = false;
                return Choice { start, all_fit };
            }
            place.messages = place.messages.saturating_sub(1);
            place.tokens = place.tokens.saturating_sub(slot.entry.tokens.into());
            if slot.starts < self.unit {
                continue;
            }
            let unit_start = lines_before(place);
            let over_half =
                load.messages > self.room.messages / 2 || load.tokens > self.room.tokens / 2;
            let ruler = self.ruler.filter(|_| over_half);
            let boldness = ruler.map_or(0, |ruler| ruler.boldest_between(unit_start, unit_end));
            if boldness >= boldest {
                (start, boldest) = (Some(at), boldness);
            }
            unit_end = unit_start;
        }
        let all_fit = true;
        Choice { start, all_fit }
    }
}
