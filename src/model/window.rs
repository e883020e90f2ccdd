//! A session's window, and the limits that a prompt is cut to.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Applies where neither limit is set.
pub const DEFAULT_MAX_MESSAGES: u32 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// While it is `null`, a context that has no `maxTokens` either takes 50 messages.
    #[schema(required)]
    pub max_messages: Option<u32>,
    #[schema(required)]
    pub max_tokens: Option<u32>,
    pub overflow: Overflow,
}

impl Window {
    /// How many entries come with a session.
    pub fn page(self) -> u32 {
        self.max_messages.unwrap_or(DEFAULT_MAX_MESSAGES)
    }

    /// The limits that were `asked` for, and the window's where none was.
    pub fn under(self, asked: PromptLimits) -> PromptLimits {
        PromptLimits {
            max_messages: asked.max_messages.or(self.max_messages),
            max_tokens: asked.max_tokens.or(self.max_tokens),
            ..asked
        }
    }

    /// Format 1 wrote the default as a number, so that number needs a mark if someone set it.
    pub fn is_set_to_default(self) -> bool {
        self.max_messages == Some(DEFAULT_MAX_MESSAGES)
    }

    /// The window as it was meant, given whether it was stored with that mark.
    pub fn as_meant(mut self, is_marked: bool) -> Self {
        if self.is_set_to_default() && !is_marked {
            self.max_messages = None;
        }
        self
    }
}

/// What happens to messages that have left the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    Keep,
    Drop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptLimits {
    pub max_messages: Option<u32>,
    pub max_tokens: Option<u32>,
    pub max_result_tokens: Option<u32>,
}

impl PromptLimits {
    pub fn most_messages(self) -> u32 {
        match (self.max_messages, self.max_tokens) {
            (Some(count), _) => count,
            (None, Some(_)) => u32::MAX,
            (None, None) => DEFAULT_MAX_MESSAGES,
        }
    }
}

/// A window as a record stores it.
pub(super) mod stored {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Window;

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Marked {
        #[serde(flatten)]
        window: Window,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        max_messages_is_set: bool,
    }

    pub fn serialize<S: Serializer>(&window: &Window, out: S) -> Result<S::Ok, S::Error> {
        let marked = Marked {
            window,
            max_messages_is_set: window.is_set_to_default(),
        };
        marked.serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(field: D) -> Result<Window, D::Error> {
        let marked = Marked::deserialize(field)?;
        Ok(marked.window.as_meant(marked.max_messages_is_set))
    }
}
