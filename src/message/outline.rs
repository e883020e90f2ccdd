//! A message of any shape as a role and parts, for a person to read.

use serde::Serialize;
use utoipa::ToSchema;

use super::facts::{Class, Kind};
use super::media::without_base64;
use super::part::Part;
use super::shape::Message;

/// What a message holds, in one form for every shape.
#[derive(Serialize, ToSchema)]
pub struct Outline {
    role: OutlineRole,
    parts: Vec<OutlinePart>,
}

/// A tool's results are `tool` under any role.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum OutlineRole {
    System,
    User,
    Assistant,
    Tool,
    Unknown,
}

#[derive(Serialize, ToSchema)]
struct OutlinePart {
    kind: OutlinePartKind,
    /// The tool's name, if the part gives it.
    #[schema(required)]
    tool: Option<String>,
    /// An ellipsis stands for any base64.
    text: String,
}

/// `data` is an attachment, or anything else that is not words.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum OutlinePartKind {
    Text,
    Reasoning,
    Call,
    Result,
    Data,
}

pub fn outline(message: &str) -> Outline {
    let Message { kind, parts, .. } = Message::read(message);
    let role = match kind {
        Kind::System => OutlineRole::System,
        Kind::User => OutlineRole::User,
        Kind::Assistant => OutlineRole::Assistant,
        Kind::Tool => OutlineRole::Tool,
        Kind::Unknown => OutlineRole::Unknown,
    };
    let shown = parts.iter().filter(|part| part.class.has_substance());
    let parts = shown.map(outline_part).collect();
    Outline { role, parts }
}

fn outline_part(part: &Part) -> OutlinePart {
    let kind = match part.class {
        Class::Result | Class::Output => OutlinePartKind::Result,
        class if class.is_reasoning() => OutlinePartKind::Reasoning,
        _ if part.spoken => OutlinePartKind::Text,
        // A call that lies in one part with its result is content to the context rules.
        class if class == Class::Call || part.tool.is_some() => OutlinePartKind::Call,
        _ => OutlinePartKind::Data,
    };
    let json =
        (part.payload.as_ref().map(|payload| payload.place)).or(part.places.first().copied());
    let text = match json.filter(|_| part.text.trim().is_empty()) {
        Some(json) => without_base64(json.into()).into(),
        None => part.text.to_string(),
    };
    let tool = part.tool.as_deref().map(str::to_owned);
    OutlinePart { kind, tool, text }
}
