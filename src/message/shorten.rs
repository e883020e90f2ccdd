//! Cuts a text, or a user message of any shape, down to its start.

use serde_json::{Value, json};

use super::rewrite::{CLIP_MARK, CLIP_MARK_TOKENS};
use super::{MESSAGE_TOKENS, analyze, first_tokens};

/// What a message counts at most that holds only the mark.
const LEAST_TOKENS: u32 = MESSAGE_TOKENS + CLIP_MARK_TOKENS;

/// The start of `text`, marked as clipped, in at most `limit` tokens.
pub fn clip_text(text: &str, limit: u32) -> String {
    [
        first_tokens(text, limit.saturating_sub(CLIP_MARK_TOKENS)),
        CLIP_MARK,
    ]
    .concat()
}

/// The user message with the start of its text as its only part. It was stored as `tokens`, which
/// may be the caller's own count, and is to cost `limit` by the same measure.
pub fn clip_user_message(message: &str, tokens: u32, limit: u32) -> String {
    let counted = analyze(message).tokens.min(tokens);
    let limit = (u64::from(limit) * u64::from(counted) / u64::from(tokens.max(1))) as u32;
    let text = clip_text(&super::text(message), limit.saturating_sub(MESSAGE_TOKENS));
    let mut message = serde_json::from_str(message).unwrap_or_default();
    // A member that we don't know of may hold an attachment too.
    if set_text(&mut message, &text).is_none()
        || analyze(&message.to_string()).tokens > limit.max(LEAST_TOKENS)
    {
        message = json!({"role": "user", "content": text});
    }
    message.to_string()
}

/// Makes `text` all that the message says, in the form that its own parts have.
fn set_text(message: &mut Value, text: &str) -> Option<()> {
    let mut keys = ["parts", "content", "kwargs", "data"].into_iter();
    let key = keys.find(|key| message.get(key).is_some_and(|body| !body.is_null()))?;
    let members = message.as_object_mut()?;
    members.retain(|name, _| !["images", "experimental_attachments"].contains(&&**name));
    // The AI SDK's version 4 repeats the text of the parts here.
    if let Some(content) = members.get_mut("content").filter(|it| it.is_string()) {
        *content = text.into();
    }
    let body = &mut message[key];
    *body = match body {
        Value::Object(_) => return set_text(body, text),
        Value::Array(parts) => match parts.iter().rev().find_map(|part| saying(part, text)) {
            Some(part) => json!([part]),
            None if parts.iter().all(is_untyped) => json!([{"text": text}]),
            None if key == "parts" => json!([{"type": "text", "text": text}]),
            None => text.into(),
        },
        _ => text.into(),
    };
    Some(())
}

/// The part with `text` in the place of its own, if it is a part of text.
fn saying(part: &Value, text: &str) -> Option<Value> {
    let key = (["text", "content"].into_iter()).find(|key| part[key].is_string())?;
    let mut part = part.clone();
    part[key] = text.into();
    Some(part)
}

/// As Gemini's and Bedrock's parts are.
fn is_untyped(part: &Value) -> bool {
    part.is_object() && part["type"].is_null()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_attachments_alone_keeps_its_shape() {
        let mark = CLIP_MARK;
        for (message, clipped) in [
            (
                json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}),
                json!({"role": "user", "content": mark}),
            ),
            (
                json!({"role": "user", "parts": [{"fileData": {"fileUri": "x"}}]}),
                json!({"role": "user", "parts": [{"text": mark}]}),
            ),
            (
                json!({"id": "a", "role": "user", "parts": [{"type": "file", "url": "x"}]}),
                json!({"id": "a", "role": "user", "parts": [{"type": "text", "text": mark}]}),
            ),
            (
                json!({"role": "user", "content": "", "images": ["AAAA"]}),
                json!({"role": "user", "content": mark}),
            ),
            (
                json!({"id": "a", "role": "user", "content": "", "parts": [{"type": "file", "url": "x"}],
                    "experimental_attachments": [{"url": "x", "contentType": "image/png"}]}),
                json!({"id": "a", "role": "user", "content": mark, "parts": [{"type": "text", "text": mark}]}),
            ),
        ] {
            let written = clip_user_message(&message.to_string(), 1004, 100);
            assert_eq!(written.parse::<Value>().unwrap(), clipped);
        }
    }
}
