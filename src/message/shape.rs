//! Tells the shapes apart, and reads any of them into a kind and a list of parts.

use std::collections::HashMap;

use super::facts::{Class, Kind};
use super::media;
use super::node::{self, Node};
use super::part::{self, BARE, Part};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// A role with content or parts: Chat Completions, Anthropic and both of the AI SDK's shapes.
    Chat,
    /// An item of the Responses API or of the Agents SDK.
    Item,
    LangChain,
    Gemini,
}

pub struct Message<'a> {
    pub kind: Kind,
    pub family: Family,
    pub parts: Vec<Part<'a>>,
}

impl<'a> Message<'a> {
    pub fn read(json: &'a str) -> Self {
        let known = read_simple(json).or_else(|| read_known(&Node::read(json)?));
        let mut message = known.unwrap_or_else(|| Self {
            kind: Kind::Unknown,
            family: Family::Chat,
            parts: vec![Part::data(json)],
        });
        media::hide_base64(&mut message.parts);
        message
    }
}

/// Most messages are a role and a string, which takes no parser to see.
fn read_simple(json: &str) -> Option<Message<'_>> {
    let rest = json.strip_prefix(r#"{"role":""#)?.strip_suffix('}')?;
    let (kind, content) = match rest.strip_prefix(r#"user","content":"#) {
        Some(content) => (Kind::User, content),
        None => (
            Kind::Assistant,
            rest.strip_prefix(r#"assistant","content":"#)?,
        ),
    };
    Some(Message {
        kind,
        family: Family::Chat,
        parts: vec![Part::said(node::string(content)?)],
    })
}

fn read_known<'a>(message: &Node<'a>) -> Option<Message<'a>> {
    let kind = message.string(&["type"]);
    match (message.string(&["role"]), kind) {
        (Some(role), kind) => {
            let family = match (&*role, kind.as_deref()) {
                ("model", _) => Family::Gemini,
                (_, Some("message")) if message.get(&["model"]).is_none() => Family::Item,
                _ => Family::Chat,
            };
            read_with_role(message, &role, family)
        }
        (None, Some(kind)) => read_item(message, &kind).or_else(|| {
            let data = message.child(&["data"]);
            let fields = data.as_ref().unwrap_or(message);
            let role = fields.string(&["role"]).unwrap_or(kind);
            read_with_role(fields, &role, Family::LangChain)
        }),
        (None, None) => {
            message.get(&["parts"])?;
            read_with_role(message, "user", Family::Gemini)
        }
    }
}

fn read_item<'a>(item: &Node<'a>, kind: &str) -> Option<Message<'a>> {
    let ids = ["call_id", "callId", "approval_request_id", "id"];
    let awaits_result = item.get(&ids[..2]).is_some();
    let part = match kind {
        "reasoning" => {
            let lists = ["summary", "content"].map(|list| item.get(&[list]));
            let texts = lists
                .into_iter()
                .flatten()
                .map(|list| part::read_payload(list).text);
            Part::new(Class::Reasoning, texts.collect::<String>().into())
        }
        "function_call_output" | "function_call_result" | "custom_tool_call_output" => {
            Part::result(item, &ids, Some(BARE))
        }
        "mcp_approval_response" => Part::result(item, &ids, None),
        _ if kind.ends_with("_call_output") || kind.ends_with("_call_result") => {
            Part::result(item, &ids, None)
        }
        "tool_search_output" if awaits_result => Part::result(item, &ids, None),
        "function_call" | "mcp_approval_request" => Part::call(item, &ids),
        _ if kind.ends_with("_call") && awaits_result => Part::call(item, &ids),
        "image_generation_call" => Part::image(),
        // The provider runs these itself, and the item holds their outcome.
        "mcp_list_tools" | "tool_search_output" | "item_reference" => Part::data(item.json),
        _ if kind.ends_with("_call") => Part::data(item.json),
        _ => return None,
    };
    Some(Message {
        kind: match part.class {
            Class::Result => Kind::Tool,
            _ => Kind::Assistant,
        },
        family: Family::Item,
        parts: vec![part],
    })
}

fn read_with_role<'a>(message: &Node<'a>, role: &str, family: Family) -> Option<Message<'a>> {
    let mut kind = match role {
        "system" | "developer" | "SystemMessageChunk" => Kind::System,
        "user" | "human" | "HumanMessageChunk" => Kind::User,
        "assistant" | "model" | "ai" | "AIMessageChunk" => Kind::Assistant,
        "tool" | "function" | "ToolMessageChunk" => Kind::Tool,
        _ => return None,
    };
    let carriers = [
        "content",
        "parts",
        "tool_calls",
        "function_call",
        "tool_call_id",
    ];
    let carries = carriers
        .iter()
        .any(|key| message.members.contains_key(*key));
    if !carries && message.members.len() > 1 {
        return None;
    }
    let mut parts = Vec::new();
    if kind != Kind::Tool || message.get(&["tool_call_id"]).is_none() {
        read_body(message, &mut parts);
    }
    let answers = |part: &Part| matches!(part.class, Class::Result | Class::Approval);
    match kind {
        Kind::Assistant => read_calls(message, family, &mut parts),
        Kind::User if parts.iter().any(answers) => kind = Kind::Tool,
        Kind::Tool if !parts.iter().any(answers) => {
            parts = vec![Part::result(message, &["tool_call_id"], Some(BARE))];
        }
        _ => {}
    }
    for part in &mut parts {
        part.class = match (part.class, kind) {
            (Class::Result, Kind::Assistant) => Class::Output,
            (Class::Result | Class::Approval, Kind::Tool) | (_, Kind::Assistant) => part.class,
            (Class::Empty | Class::Marker, _) => part.class,
            _ => Class::Content,
        };
    }
    Some(Message {
        kind,
        family,
        parts,
    })
}

fn read_body<'a>(message: &Node<'a>, parts: &mut Vec<Part<'a>>) {
    if let Some(name) = message.string(&["name"]) {
        parts.push(Part::new(Class::Marker, name));
    }
    let reasoning = message.get(&["reasoning_content", "reasoning"]);
    if let Some(place) = reasoning.filter(|reasoning| *reasoning != r#""""#) {
        parts.push(Part::new(Class::Reasoning, node::as_read(place)).at(place));
    }
    let listed = message.get(&["parts"]).filter(|parts| *parts != "[]");
    if let Some(body) = listed.or(message.get(&["content"])) {
        match (node::string(body), node::elements(body)) {
            // An empty string beside calls is how several SDKs say "no text", and is accepted.
            (Some(text), _) => parts.extend(Some(Part::said(text)).filter(|part| part.spoken)),
            (_, Some(elements)) => {
                (elements.into_iter()).for_each(|e| part::read_element(e, parts))
            }
            _ => parts.push(Part::data(body)),
        }
    }
    parts.extend(
        message
            .string(&["refusal"])
            .filter(|text| !text.is_empty())
            .map(Part::said),
    );
    parts.extend(message.get(&["audio"]).map(|_| Part::image()));
}

/// Adds the calls that are listed beside the content. LangChain can hold one call in three
/// places, which become one part.
fn read_calls<'a>(message: &Node<'a>, family: Family, parts: &mut Vec<Part<'a>>) {
    if let Some(call) = message.child(&["function_call"]) {
        parts.push(Part::call(&call, &[]).at(call.json));
    }
    let raw = message.child(&["additional_kwargs"]);
    let lists = [
        message.get(&["tool_calls"]),
        message.get(&["invalid_tool_calls"]),
        raw.and_then(|raw| raw.get(&["tool_calls"])),
    ];
    for list in lists.into_iter().flatten() {
        if list == "[]" && family != Family::LangChain {
            parts.push(Part::new(Class::Empty, "".into()).at(list));
        }
        let known: HashMap<_, _> = (parts.iter().enumerate())
            .filter_map(|(at, part)| Some((part.id.clone()?, at)))
            .collect();
        for call in node::elements(list)
            .into_iter()
            .flatten()
            .filter_map(Node::read)
        {
            let part = Part::call(&call, &["id"]);
            match part.id.as_ref().and_then(|id| known.get(id)) {
                Some(&at) => parts[at].places.push(call.json),
                None => parts.push(part.at(call.json)),
            }
        }
    }
}
