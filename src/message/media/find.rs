//! Walks a message for attachments in any provider's form, and for files in its strings.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::encoded::{self, DATA_NAMES};
use super::{MediaCosts, Medium, sum};
use crate::message::node::{self, Node};

/// Each level parses what is below it again. What lies deeper is searched as text.
const MOST_DEPTH: usize = 12;

/// A type, a media type or a member's name says what a medium is by one of these.
const WORDS: [(&str, Medium); 10] = [
    ("image", Medium::Image),
    ("screenshot", Medium::Image),
    ("audio", Medium::Audio),
    ("video", Medium::Video),
    ("pdf", Medium::Pdf),
    ("document", Medium::File),
    ("file", Medium::File),
    ("media", Medium::File),
    ("binary", Medium::File),
    ("inline", Medium::File),
];
const ENDINGS: [(&[&str], Medium); 4] = [
    (
        &["png", "jpg", "jpeg", "gif", "webp", "heic"],
        Medium::Image,
    ),
    (&["mp3", "wav", "m4a", "ogg", "flac", "aac"], Medium::Audio),
    (&["mp4", "mov", "webm", "mkv"], Medium::Video),
    (&["pdf"], Medium::Pdf),
];

/// Types of an attachment that a tool's own records can have too.
const COMMON_TYPES: [&str; 7] = [
    "image", "audio", "video", "document", "file", "media", "binary",
];
/// An attachment's own types are one of those with one of these, as `input_file` and `image-url`.
const TYPE_WORDS: [&str; 5] = ["input", "url", "data", "id", "file"];
/// Gemini has no types, and names the member instead.
const GEMINI_NAMES: [&str; 4] = ["inlineData", "inline_data", "fileData", "file_data"];
const MEDIA_TYPE_NAMES: [&str; 5] = [
    "mediaType",
    "media_type",
    "mimeType",
    "mime_type",
    "contentType",
];
const FILE_ID_NAMES: [&str; 2] = ["file_id", "fileId"];
/// Members that hold an attachment's data or address, or an object that does.
const SOURCE_NAMES: [&str; 20] = [
    "source",
    "data",
    "bytes",
    "blob",
    "base64",
    "file_data",
    "file",
    "image",
    "audio",
    "input_audio",
    "image_url",
    "audio_url",
    "video_url",
    "document_url",
    "file_url",
    "url",
    "uri",
    "fileUri",
    "file_uri",
    "s3Location",
];
/// What frameworks keep beside a message, and do not send to the model.
const UNSENT_NAMES: [&str; 8] = [
    "artifact",
    "metadata",
    "response_metadata",
    "additional_kwargs",
    "providerMetadata",
    "providerOptions",
    "providerData",
    "toolInvocations",
];

pub struct Found<'a> {
    /// The value of the message that it is, or lies in.
    pub place: &'a str,
    pub tokens: u32,
}

pub fn media(message: &str) -> Vec<Found<'_>> {
    let mut found = Vec::new();
    if WORDS.iter().any(|(word, _)| message.contains(word)) || encoded::has_long_run(message) {
        walk("", message, 0, &mut found);
    }
    found
}

/// `name` is that of the member which `json` is, or is an element of.
fn walk<'a>(name: &str, json: &'a str, depth: usize, found: &mut Vec<Found<'a>>) {
    let may_descend = depth < MOST_DEPTH;
    let tokens = if let Some(object) = may_descend.then(|| Node::read(json)).flatten() {
        let Some(tokens) = attachment_tokens(name, &object) else {
            let members = object.members.iter();
            return (members.filter(|(name, _)| !UNSENT_NAMES.contains(&&***name)))
                .for_each(|(name, value)| walk(name, value.get(), depth + 1, found));
        };
        tokens
    } else if let Some(elements) = may_descend.then(|| node::elements(json)).flatten() {
        return (elements.into_iter()).for_each(|element| walk(name, element, depth + 1, found));
    } else if encoded::has_long_run(json) {
        tokens_in_text(name, &node::string(json).unwrap_or(json.into()), depth)
    } else {
        return;
    };
    if tokens > 0 {
        found.push(Found {
            place: json,
            tokens,
        });
    }
}

/// A string can be JSON in its turn: that is how most tools answer.
fn tokens_in_text(name: &str, text: &str, depth: usize) -> u32 {
    let text = text.trim();
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok();
    if depth < MOST_DEPTH && text.starts_with(['{', '[']) && is_json() {
        let mut found = Vec::new();
        walk("", text, depth + 1, &mut found);
        return sum(found.iter().map(|medium| medium.tokens));
    }
    sum(encoded::spans(text).map(|span| {
        let before = &text[..span.start];
        let declared = match before.strip_suffix(";base64,") {
            Some(url) => Some(by_media_type(
                url.rsplit([':', ',']).next().unwrap_or_default(),
            )),
            None if before.is_empty() => by_word(name),
            None => by_word(encoded::member_name(before)),
        };
        MediaCosts::in_use().inline(&encoded::decode(&text[span]), declared)
    }))
}

/// `None` if `object` is no attachment, or is one that is given as text.
fn attachment_tokens(name: &str, object: &Node) -> Option<u32> {
    let label = attachment_label(name, object)?;
    let mut media_type = object.string(&MEDIA_TYPE_NAMES);
    let mut source = object.get(&SOURCE_NAMES);
    for _ in 0..2 {
        let Some(inner) = source.and_then(Node::read) else {
            break;
        };
        if inner.get(&["text", "content"]).is_some() || inner.get(&["type"]) == Some(r#""text""#) {
            return None;
        }
        media_type = media_type.or(inner.string(&MEDIA_TYPE_NAMES));
        source = inner.get(&SOURCE_NAMES);
    }
    let source = source.and_then(node::string).unwrap_or_default();
    let data_url = (source.strip_prefix("data:")).and_then(|url| url.split_once(";base64,"));
    let media_type = media_type.as_deref().or(data_url.map(|url| url.0));
    let sayings = [
        media_type.map(by_media_type),
        by_word(&label),
        by_ending(&source),
    ];
    let medium = sayings.into_iter().flatten().find(|it| *it != Medium::File);
    let medium = medium.unwrap_or(Medium::File);

    let is_bare_data = || !source.is_empty() && encoded::is_all_base64(&source);
    let data = (data_url.map(|url| url.1)).or_else(|| is_bare_data().then_some(&source));
    Some(match data {
        Some(data) => MediaCosts::in_use().inline(&encoded::decode(data), Some(medium)),
        None => MediaCosts::in_use().linked(medium),
    })
}

/// The type or the member's name that makes `object` an attachment. A tool that lists files or
/// products names types and addresses too, and that is text: so most labels need a second sign.
fn attachment_label<'a>(name: &'a str, object: &Node<'a>) -> Option<Cow<'a, str>> {
    let has = |names: &[&str]| object.get(names).is_some();
    let has_source = || object.child(&["source", "file"]).is_some();
    let has_data = || (object.string(&DATA_NAMES)).is_some_and(|it| encoded::is_all_base64(&it));
    let kind = object.string(&["type", "kind"]).unwrap_or_default();
    if has(&["text"]) || kind == "text" {
        return None;
    }
    let is_typed = match COMMON_TYPES.contains(&&*kind) {
        true => {
            matches!(name, "content" | "parts")
                || has(&FILE_ID_NAMES)
                || has(&["mediaType", "image"])
                || has(&["mime_type"]) && has(&["uri", "url"])
                || has_source()
                || has_data()
        }
        false => is_own_type(&kind),
    };
    let is_named = || {
        GEMINI_NAMES.contains(&name)
            // Bedrock's form.
            || COMMON_TYPES.contains(&name) && has_source()
            // A reply of Chat Completions that was spoken.
            || name == "audio" && has(&["id"]) && (object.members.len() == 1 || has(&["transcript"]))
            || has(&MEDIA_TYPE_NAMES) && has_data()
    };
    match is_typed {
        true => Some(kind),
        false => is_named().then_some(name.into()),
    }
}

fn is_own_type(kind: &str) -> bool {
    let words = || kind.split(['_', '-']);
    let names_medium = |word: &str| COMMON_TYPES.contains(&word);
    kind == "computer_screenshot"
        || words().any(names_medium)
            && words().all(|word| names_medium(word) || TYPE_WORDS.contains(&word))
}

fn by_word(name: &str) -> Option<Medium> {
    let name = name.to_ascii_lowercase();
    let found = WORDS.iter().find(|(word, _)| name.contains(word));
    found.map(|(_, medium)| *medium)
}

fn by_media_type(media_type: &str) -> Medium {
    by_word(&media_type[..media_type.floor_char_boundary(64)]).unwrap_or(Medium::File)
}

fn by_ending(address: &str) -> Option<Medium> {
    let ending = address.split(['?', '#']).next()?.rsplit_once('.')?.1;
    let is_it = |known: &&str| known.eq_ignore_ascii_case(ending);
    let found = ENDINGS.iter().find(|(known, _)| known.iter().any(is_it));
    found.map(|(_, medium)| *medium)
}
