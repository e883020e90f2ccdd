//! What a message is, in each shape that is understood: its kind, calls, text and tokens.
//!
//! Everything here is pure. A message is a compact JSON object, and none is refused.

mod facts;
mod media;
mod merge;
mod node;
mod outline;
mod part;
mod recount;
mod rewrite;
mod rules;
mod shape;
mod shapes;
mod shorten;
#[cfg(test)]
mod tests;
mod tokens;
mod word_ends;

use serde_json::Value;

pub use self::facts::{CallKey, Class, Facts, Kind, PartFacts};
pub use self::media::{MediaCosts, set_media_costs};
pub use self::merge::merge;
pub use self::outline::{Outline, outline};
pub use self::recount::prompt_tokens;
pub use self::rewrite::{CLIP_MARK_TOKENS, Change, FILLER_TOKENS, filled, rewrite, signature};
pub use self::rules::{Rules, Traits};
use self::shape::Message;
pub use self::shorten::{clip_text, clip_user_message};
pub use self::tokens::{count_tokens, first_tokens, warm_up};

/// What a message costs beyond its parts: its role and the marks around it.
pub const MESSAGE_TOKENS: u32 = 4;

/// What is worked out once, at the write, and stored with the entry.
#[derive(Clone, Debug)]
pub struct Analysis {
    pub tokens: u32,
    /// For [`Facts::read`].
    pub facts: Vec<u8>,
}

pub fn analyze(message: &str) -> Analysis {
    let Message {
        kind,
        rules,
        mut parts,
        ..
    } = Message::read(message);
    let beside_parts = MESSAGE_TOKENS + media::weigh(message, &mut parts);
    let parts: Vec<PartFacts> = parts.iter().map(part::Part::facts).collect();
    Analysis {
        tokens: (parts.iter()).fold(beside_parts, |sum, part| sum.saturating_add(part.tokens)),
        facts: facts::encode(kind, rules, &parts),
    }
}

/// What a person would read in the message: what was said or, in a tool message, returned.
/// Reasoning, calls and attachments are left out.
pub fn text(message: &str) -> String {
    let Message { kind, parts, .. } = Message::read(message);
    if kind == Kind::Unknown {
        let value = serde_json::from_str(message).unwrap_or_default();
        return media::without_base64(strings(&value).join("\n").into()).into();
    }
    let readable = (parts.iter()).filter(|part| part.spoken || part.class == Class::Result);
    let texts: Vec<&str> = readable.map(|part| &*part.text).collect();
    texts.join("\n")
}

/// Whether Chat Completions takes it as a system message.
pub fn is_chat_system(message: &str) -> bool {
    let message = node::Node::read(message);
    message.is_some_and(|message| {
        message.get(&["role"]) == Some(r#""system""#) && message.get(&["content"]).is_some()
    })
}

/// The message as lines of a script, for a model to summarise. Tool data is cut to `data_tokens`.
pub fn script(message: &str, data_tokens: u32) -> String {
    let Message { kind, parts, .. } = Message::read(message);
    let speaker = match kind {
        Kind::Unknown => return format!("Message: {}\n", parts[0].text),
        Kind::System => "System",
        Kind::User | Kind::Tool => "User",
        Kind::Assistant => "Assistant",
    };
    let lines = parts.iter().filter_map(|part| {
        let data = || first_tokens(&part.text, data_tokens);
        let tool = part.tool.as_deref().unwrap_or("a tool");
        Some(match part.class {
            Class::Content if part.spoken => format!("{speaker}: {}\n", part.text),
            Class::Content if part.tool.is_some() => {
                format!("Assistant called {tool}: {}\n", data())
            }
            Class::Content if part.text.is_empty() => format!("{speaker} attached a file.\n"),
            Class::Content => format!("{speaker} (data): {}\n", data()),
            Class::Call => format!("Assistant called {tool}: {}\n", data()),
            Class::Result | Class::Output => format!("Result of {tool}: {}\n", data()),
            _ => return None,
        })
    });
    lines.collect()
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
