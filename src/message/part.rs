//! The parts that messages are made of, in every shape.

use std::borrow::Cow;

use super::facts::{CallKey, Class, PartFacts};
use super::node::{self, Node};
use super::tokens::count_tokens;

/// What an attachment costs if `media::weigh` does not know its form.
const ATTACHMENT_TOKENS: u32 = 1000;

/// The JSON that must surround the text of a clipped result.
pub type Wrapping = (&'static str, &'static str);
pub const BARE: Wrapping = ("", "");

#[derive(Default)]
pub struct Part<'a> {
    pub class: Class,
    /// What the model reads.
    pub text: Cow<'a, str>,
    /// Whether `text` is what someone said, as opposed to data.
    pub spoken: bool,
    pub attachment_tokens: u32,
    pub id: Option<Cow<'a, str>>,
    pub tool: Option<Cow<'a, str>>,
    /// The values to take out of the message to be rid of the part.
    pub places: Vec<&'a str>,
    /// The value to replace in order to clip the part.
    pub payload: Option<(&'a str, Wrapping)>,
}

impl<'a> Part<'a> {
    pub fn new(class: Class, text: Cow<'a, str>) -> Self {
        Self {
            class,
            text,
            ..Self::default()
        }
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
    pub fn call(call: &Node<'a>, ids: &[&str]) -> Self {
        let nested = call.child(&["function", "custom"]);
        let function = nested.as_ref().unwrap_or(call);
        let arguments = function.get(&["arguments", "input", "args", "action", "operation"]);
        Self {
            id: call.string(ids),
            tool: function.string(&["name", "toolName"]),
            ..Self::new(
                Class::Call,
                arguments.map(node::as_read).unwrap_or_default(),
            )
        }
    }

    /// `wrapping` is `None` for a result whose form leaves no place for clipped text.
    pub fn result(result: &Node<'a>, ids: &[&str], wrapping: Option<Wrapping>) -> Self {
        let payload = result.get(&["content", "output", "response", "result", "errorText"]);
        Self {
            class: Class::Result,
            id: result.string(ids),
            tool: result.string(&["name", "toolName"]),
            payload: payload.zip(wrapping),
            ..payload.map(read_payload).unwrap_or_default()
        }
    }

    pub fn at(mut self, place: &'a str) -> Self {
        self.places.push(place);
        self
    }

    pub fn facts(&self) -> PartFacts {
        let called = self
            .tool
            .as_deref()
            .filter(|_| matches!(self.class, Class::Call | Class::Content));
        PartFacts {
            class: self.class,
            tokens: count_tokens(&self.text)
                + called.map_or(0, count_tokens)
                + self.attachment_tokens,
            key: CallKey::new(self.id.as_deref(), self.tool.as_deref()),
            clippable: self.payload.is_some(),
        }
    }
}

/// Reads one element of a message's `content` or `parts`.
pub fn read_element<'a>(json: &'a str, parts: &mut Vec<Part<'a>>) {
    let Some(element) = Node::read(json) else {
        let part = node::string(json).map_or_else(|| Part::data(json), Part::said);
        return parts.push(part.at(json));
    };
    let kind = element.string(&["type"]).unwrap_or_default();
    let is_ui_tool = kind == "dynamic-tool" || kind.starts_with("tool-");
    match element.string(&["state"]).filter(|_| is_ui_tool) {
        Some(state) => read_ui_tool(&element, &kind, &state, parts),
        None => {
            let part = read_tool_use(&element, &kind).or_else(|| read_content(&element, &kind));
            parts.push(part.unwrap_or_else(|| Part::data(json)).at(json));
        }
    }
}

/// A UIMessage holds a call and, once it has one, its result in the same part.
fn read_ui_tool<'a>(element: &Node<'a>, kind: &str, state: &str, parts: &mut Vec<Part<'a>>) {
    let mut call = Part::call(element, &["toolCallId"]).at(element.json);
    call.tool = (call.tool).or_else(|| Some(kind.strip_prefix("tool-")?.to_owned().into()));
    if !state.starts_with("output-") {
        return parts.push(call);
    }
    parts.push(Part {
        tool: call.tool,
        ..Part::new(Class::Content, call.text)
    });
    parts.push(Part {
        class: Class::Output,
        ..Part::result(element, &[], Some(BARE))
    });
}

fn read_tool_use<'a>(element: &Node<'a>, kind: &str) -> Option<Part<'a>> {
    Some(match kind {
        "tool-call" if element.is_true("providerExecuted") => return None,
        "tool_use" | "tool_call" | "tool-call" => Part::call(element, &["toolCallId", "id"]),
        // LangChain keeps the Responses API's items as parts.
        "function_call" => Part::call(element, &["call_id"]),
        "tool_result" => Part::result(element, &["tool_use_id"], Some(BARE)),
        "tool-result" => {
            let output = element
                .child(&["output"])
                .and_then(|output| output.string(&["type"]));
            let opening = match output.is_some_and(|kind| kind.starts_with("error")) {
                true => r#"{"type":"error-text","value":"#,
                false => r#"{"type":"text","value":"#,
            };
            Part::result(element, &["toolCallId"], Some((opening, "}")))
        }
        "tool-approval-request" | "tool-approval-response" => Part::new(Class::Approval, "".into()),
        "" => match element.child(&["functionCall", "function_call"]) {
            Some(call) => Part::call(&call, &["id"]),
            None => {
                let response = element.child(&["functionResponse", "function_response"])?;
                Part::result(&response, &["id"], Some((r#"{"output":"#, "}")))
            }
        },
        _ => return None,
    })
}

/// Text, reasoning or an attachment; `None` for a part of no known type.
fn read_content<'a>(element: &Node<'a>, kind: &str) -> Option<Part<'a>> {
    let text = || element.string(&["text", "refusal", "thinking", "reasoning"]);
    let reasoning = |class| Part::new(class, text().unwrap_or_default());
    Some(match kind {
        "step-start" => Part::new(Class::Marker, "".into()),
        "thinking" | "redacted_thinking" => reasoning(Class::Thinking),
        "reasoning" => {
            let provider = element.child(&["providerOptions", "providerMetadata"]);
            match provider.and_then(|provider| provider.get(&["anthropic", "bedrock"])) {
                Some(_) => reasoning(Class::Thinking),
                None => reasoning(Class::Reasoning),
            }
        }
        "" if element.is_true("thought") => reasoning(Class::Reasoning),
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
        | "input_audio" | "video" => {
            let nested = element.child(&["file", "source", "input_audio"]);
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
    let content = elements.into_iter().map(|element| {
        let element = Node::read(element)?;
        let kind = element.string(&["type"])?;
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
        let part = read_content(&element, &kind)?;
        (part.attachment_tokens == 0 || element.get(&attached).is_some()).then_some(part)
    });
    let Some(content) = content.collect::<Option<Vec<Part>>>() else {
        return Part::data(json);
    };
    let texts: Vec<&str> = content.iter().map(|part| &*part.text).collect();
    Part {
        attachment_tokens: content.iter().map(|part| part.attachment_tokens).sum(),
        ..Part::new(Class::Content, texts.join("\n").into())
    }
}
