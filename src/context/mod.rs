//! The next prompt: which stored messages go to the model, and in what state.
//!
//! These are pure functions of the transcript's tail, so every replica gives the same answer.
//! [`repair`] makes the messages valid, [`window`] holds enough of them, [`cut`] cuts them to
//! the limits at a place that [`stride`] picks, [`thinking`] finds what that cut has made stale,
//! [`render`] writes the answer, and [`due`] says what is due in the background.

mod cut;
mod due;
mod render;
mod repair;
mod stride;
#[cfg(test)]
mod tests;
mod thinking;
mod warnings;
mod window;

use serde_json::value::RawValue;

pub use self::due::{Due, due};
pub use self::render::summary_tokens;
pub use self::repair::Reason;
pub use self::warnings::Warning;
pub use self::window::{Plan, plan};
use crate::model::{Entry, PromptLimits, Seq};

/// An amount of transcript.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub messages: u64,
    pub tokens: u64,
}

impl Load {
    /// What is left, if anything, when `taken` is.
    fn less(self, taken: Self) -> Self {
        Self {
            messages: self.messages.saturating_sub(taken.messages),
            tokens: self.tokens.saturating_sub(taken.tokens),
        }
    }
}

impl std::ops::Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            tokens: self.tokens + other.tokens,
        }
    }
}

/// What has been read of a session.
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// The leading system messages.
    pub pinned: &'a [Entry],
    /// The newest of the other entries, oldest first.
    pub tail: &'a [Entry],
    /// The seq of the first entry after the pinned ones.
    pub first_seq: Seq,
    /// All that is stored, the pinned entries included.
    pub stored: Load,
    /// What overflow has deleted. It keeps the strides where they were.
    pub dropped: Load,
    pub system_prompt: Option<Counted<'a>>,
    pub summary: Option<Recap<'a>>,
    /// A summary made ahead of time, which takes over when the start leaves the other behind.
    pub upcoming: Option<Recap<'a>>,
    /// Thinking up to this seq is known to have been made under another prefix.
    pub prefix_changed_at: Seq,
    /// Whether replies may have been made from prompts that were read before their user message.
    pub reads_before_user: bool,
}

/// A text, and what it adds to a prompt.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    pub text: &'a str,
    pub tokens: u32,
}

/// A summary, with its cost as [`summary_tokens`] gives it.
#[derive(Clone, Copy)]
pub struct Recap<'a> {
    pub text: &'a str,
    pub tokens: u32,
    pub through_seq: Seq,
}

/// A search hit that is offered to the prompt.
pub struct Recalled {
    pub json: Box<RawValue>,
    pub tokens: u32,
}

impl Recalled {
    fn answer_len(&self) -> usize {
        self.json.get().len() + 1
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub max_messages: u32,
    pub max_tokens: Option<u32>,
    pub max_result_tokens: Option<u32>,
    /// Of the stored messages and recalled items. Only the least valid prompt may pass it.
    pub max_bytes: usize,
    /// The caller will add a user message, so the last stored turn is an old one.
    pub before_user: bool,
    pub stable: bool,
    pub inline: bool,
    /// Also names the entries that are sent.
    pub explain: bool,
    /// Best first.
    pub recalled: &'a [Recalled],
}

impl Request<'_> {
    /// The defaults, within these limits.
    pub fn under(limits: PromptLimits) -> Self {
        Self {
            max_messages: limits.most_messages(),
            max_tokens: limits.max_tokens,
            max_result_tokens: limits.max_result_tokens,
            max_bytes: usize::MAX,
            before_user: false,
            stable: true,
            inline: false,
            explain: false,
            recalled: &[],
        }
    }
}

/// The tail is too short to decide on: read more of it and ask again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NeedsOlder;
