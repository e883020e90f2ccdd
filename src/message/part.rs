//! The parts that messages are made of, in every shape.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::facts::{CallKey, Class, PartFacts};
use super::node::{self, Node};
use super::rules::Traits;
use super::tokens::count_tokens;

/// What an attachment costs if `media::weigh` does not know its form.
const ATTACHMENT_TOKENS: u32 = 1000;

const ARGUMENTS: [&str; 6] = ["arguments", "input", "args", "action", "operation", "code"];
const TOOL_NAME: [&str; 3] = ["name", "toolName", "tool_name"];

/// What an error result with no text is given.
pub const NO_OUTPUT: &str = r#""(no output)""#;

/// The JSON that must surround a text.
pub type Wrapping = (&'static str, &'static str);
pub const BARE: Wrapping = ("", "");
/// A list of one block that has no `type`.
pub const TEXT_LIST: Wrapping = (r#"[{"text":"#, "}]");
pub const TYPED_TEXT_LIST: Wrapping = (r#"[{"type":"text","text":"#, "}]");

/// A member of an object in the message, whether or not the object has it yet.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub object: &'a str,
    pub key: &'static str,
}

/// How a result is clipped.
pub struct Payload<'a> {
    /// The value to replace with the shorter text.
    pub place: &'a str,
    pub before: &'static str,
    pub after: Cow<'static, str>,
    /// Attachments that lie beside `place`, and go too.
    pub attachments: Option<&'a str>,
}

impl<'a> Payload<'a> {
    pub fn new(place: &'a str, (before, after): Wrapping) -> Self {
        Self {
            place,
            before,
            after: after.into(),
            attachments: None,
        }
    }
}

#[derive(Default)]
pub struct Part<'a> {
    pub class: Class,
    pub traits: Traits,
    /// What the model reads.
    pub text: Cow<'a, str>,
    /// Whether `text` is what someone said, as opposed to data.
    pub spoken: bool,
    pub attachment_tokens: u32,
    pub id: Option<Cow<'a, str>>,
    /// Where `id` is written.
    pub id_fields: Vec<Field<'a>>,
    pub tool: Option<Cow<'a, str>>,
    /// The values to take out of the message to be rid of the part.
    pub places: Vec<&'a str>,
    pub payload: Option<Payload<'a>>,
    /// A field that providers refuse as it is, and the JSON to send in its place.
    pub mend: Option<(Field<'a>, String)>,
    /// The `cache_control` of the blocks inside a result.
    pub cache_marks: Vec<&'a str>,
    /// The member of a call that holds Gemini's signature, and its value.
    pub signature: Option<(&'static str, &'a str)>,
}

impl<'a> Part<'a> {
    pub fn new(class: Class, text: Cow<'a, str>) -> Self {
        Self {
            class,
            text,
            ..Self::default()
        }
    }

    pub fn silent(class: Class) -> Self {
        Self::new(class, "".into())
    }

    /// Claude's thinking if it is `bound` to what came before it, and otherwise plain reasoning.
    pub fn reasoning(text: Option<Cow<'a, str>>, bound: bool) -> Self {
        let class = if bound {
            Class::Thinking
        } else {
            Class::Reasoning
        };
        Self::new(class, text.unwrap_or_default())
    }

    pub fn said(text: Cow<'a, str>) -> Self {
        let empty = text.trim_start().is_empty();
        Self {
            spoken: !empty,
            ..Self::new(if empty { Class::Empty } else { Class::Content }, text)
        }
    }

    pub fn data(json: &'a str) -> Self {
        Self::new(Class::Content, node::as_read(json))
    }

    pub fn image() -> Self {
        Self {
            attachment_tokens: ATTACHMENT_TOKENS,
            ..Self::default()
        }
    }

    /// `ids` are the members that may hold the call's id.
    pub fn call(call: &Node<'a>, ids: &[&'static str]) -> Self {
        let nested = call.child(&["function", "custom"]);
        Self::call_of(nested.as_ref().unwrap_or(call)).with_id(call, ids)
    }

    /// A call whose arguments must be JSON. In a string they can have been cut off, and are then
    /// mended to `no_arguments`.
    pub fn json_call(function: &Node<'a>, no_arguments: &str) -> Self {
        let part = Self::call_of(function);
        let is_json = || serde_json::from_str::<IgnoredAny>(&part.text).is_ok();
        match function.member(&ARGUMENTS) {
            Some((key, json)) if json.starts_with('"') && !part.text.is_empty() && !is_json() => {
                part.mended(function, key, no_arguments)
            }
            _ => part,
        }
    }

    /// A call whose `input` must be an object.
    pub fn object_call(call: &Node<'a>) -> Self {
        match call
            .get(&["input"])
            .is_some_and(|input| input.starts_with('{'))
        {
            true => Self::call_of(call),
            false => Self::call_of(call).mended(call, "input", "{}"),
        }
    }

    fn call_of(function: &Node<'a>) -> Self {
        let arguments = function.get(&ARGUMENTS).map(node::as_read);
        Self {
            tool: function.string(&TOOL_NAME),
            ..Self::new(Class::Call, arguments.unwrap_or_default())
        }
    }

    /// `wrapping` is `None` for a result whose form leaves no place for clipped text.
    pub fn result(result: &Node<'a>, ids: &[&'static str], wrapping: Option<Wrapping>) -> Self {
        let payload = result.get(&["content", "output", "response", "result", "errorText"]);
        let part = Self {
            class: Class::Result,
            tool: result.string(&TOOL_NAME),
            payload: payload
                .zip(wrapping)
                .map(|(place, wrapping)| Payload::new(place, wrapping)),
            ..payload.map(read_payload).unwrap_or_default()
        };
        part.with_id(result, ids)
    }

    /// The result of a tool that the provider ran, which must go back as it came.
    pub fn server_result(result: &Node<'a>, ids: &[&'static str]) -> Self {
        Self {
            class: Class::Output,
            traits: Traits::SERVER,
            ..Self::result(result, ids, None)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.attachment_tokens == 0 && self.text.trim_start().is_empty()
    }

    pub fn at(mut self, place: &'a str) -> Self {
        self.places.push(place);
        self
    }

    pub fn with(mut self, traits: Traits) -> Self {
        self.traits |= traits;
        self
    }

    pub fn with_id(mut self, holder: &Node<'a>, ids: &[&'static str]) -> Self {
        if let Some((key, id)) = holder.member(ids) {
            let object = holder.json;
            self.id = node::string(id);
            self.id_fields.push(Field { object, key });
        }
        self
    }

    /// Notes Gemini's signature, if one of `keys` holds it at any depth.
    pub fn with_signature(mut self, call: &Node<'a>, keys: &[&'static str]) -> Self {
        self.signature = call
            .member(keys)
            .filter(|(key, value)| key.ends_with("ignature") || value.contains(r#"ignature":""#));
        self
    }

    pub fn mended(mut self, holder: &Node<'a>, key: &'static str, json: &str) -> Self {
        let object = holder.json;
        self.mend = Some((Field { object, key }, json.into()));
        self
    }

    pub fn facts(&self) -> PartFacts {
        let called = self
            .tool
            .as_deref()
            .filter(|_| matches!(self.class, Class::Call | Class::Content));
        let sent = self.mend.as_ref().map_or(&*self.text, |(_, json)| json);
        let mut traits = self.traits;
        traits.set(Traits::FLAWED, self.mend.is_some());
        traits.set(Traits::SIGNED, self.signature.is_some());
        PartFacts {
            class: self.class,
            traits,
            tokens: count_tokens(sent) + called.map_or(0, count_tokens) + self.attachment_tokens,
            key: CallKey::new(self.id.as_deref(), self.tool.as_deref()),
            clippable: self.payload.is_some() && self.mend.is_none(),
        }
    }
}

/// Text or an attachment, which all shapes write much alike; `None` for anything else.
pub fn read_content<'a>(element: &Node<'a>, kind: &str) -> Option<Part<'a>> {
    let text = || element.string(&["text", "refusal"]);
    Some(match kind {
        "" if element.get(&["text"]).is_none() => {
            let file = element.child(&["inlineData", "inline_data", "fileData", "file_data"]);
            match file {
                Some(_) => Part::image(),
                None => return (element.members.len() == 1 && signed(element)).then(Part::default),
            }
        }
        "" | "text" | "input_text" | "output_text" | "summary_text" | "reasoning_text"
        | "refusal" => {
            let mut part = Part::said(text()?);
            if part.class == Class::Empty && signed(element) {
                part.class = Class::Content;
            }
            part
        }
        "image"
        | "image_url"
        | "input_image"
        | "image-data"
        | "image-url"
        | "computer_screenshot" => Part::image(),
        "file" | "input_file" | "file-data" | "file-url" | "media" | "document" | "audio"
        | "input_audio" | "video" | "video_url" | "audio_url" | "document_url" => {
            let nested =
                element.child(&["file", "source", "input_audio", "video_url", "audio_url"]);
            let file = nested.as_ref().unwrap_or(element);
            match file.string(&["type"]).as_deref() {
                Some("text" | "content") => Part::data(file.get(&["data", "content"])?),
                _ => Part::image(),
            }
        }
        _ => return None,
    })
}

/// Signatures go by several names, at any depth: `signature`, `thoughtSignature` and so on.
fn signed(element: &Node) -> bool {
    element.json.contains(r#"ignature":""#)
}

/// What a tool returned: text, any JSON, or parts among which there can be images.
pub fn read_payload(json: &str) -> Part<'_> {
    let wrappers = ["text", "json", "error-text", "error-json", "content"];
    let typed_value = Node::read(json)
        .filter(|output| {
            output
                .string(&["type"])
                .is_some_and(|kind| wrappers.contains(&&*kind))
        })
        .and_then(|output| output.get(&["value"]));
    let json = typed_value.unwrap_or(json);
    let elements = node::elements(json).unwrap_or_else(|| vec![json]);
    let mut cache_marks = Vec::new();
    let content = elements.iter().map(|json| {
        let element = Node::read(json)?;
        cache_marks.extend(element.get(&["cache_control"]));
        read_returned(&element)
    });
    let content: Vec<Option<Part>> = content.collect();
    let attaches = content
        .iter()
        .flatten()
        .any(|part| part.attachment_tokens > 0);
    let part = if !attaches && content.iter().any(Option::is_none) {
        Part::data(json)
    } else {
        let content = content.into_iter().zip(elements);
        joined(content.map(|(part, json)| part.unwrap_or_else(|| Part::data(json))))
    };
    Part {
        cache_marks,
        ..part
    }
}

/// One part that holds the texts and the attachments of several.
pub fn joined<'a>(parts: impl Iterator<Item = Part<'a>>) -> Part<'a> {
    let parts: Vec<Part> = parts.collect();
    let texts: Vec<&str> = parts.iter().map(|part| &*part.text).collect();
    Part {
        attachment_tokens: parts.iter().map(|part| part.attachment_tokens).sum(),
        ..Part::new(Class::Content, texts.join("\n").into())
    }
}

/// An element of what a tool returned, if it is text or an attachment.
fn read_returned<'a>(element: &Node<'a>) -> Option<Part<'a>> {
    let Some(kind) = element.string(&["type"]) else {
        // An MCP server's answer has its parts under `content`.
        let content = read_payload(element.get(&["content"]).filter(|c| c.starts_with("[{"))?);
        return (content.attachment_tokens > 0).then_some(content);
    };
    // A tool's own records can have a `type` such as "file" too, and are then read as data.
    let attached = [
        "source",
        "data",
        "file_data",
        "file_id",
        "image",
        "image_url",
        "mediaType",
    ];
    let part = read_content(element, &kind)?;
    (part.attachment_tokens == 0 || element.get(&attached).is_some()).then_some(part)
}
