//! Reads a message of any shape into a kind and a list of parts. This is what the shapes have in
//! common: a role and a list of blocks. What is each one's own is in [`super::shapes`].

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::ops::Deref;

use super::facts::{Class, Kind};
use super::media;
use super::node::{self, Node};
use super::part::{self, BARE, Field, Part, TEXT_LIST, Wrapping};
use super::rules::Rules;
use super::shapes::SHAPES;

/// Every shape is asked in turn, also about the blocks in another's message: frameworks keep
/// the provider's blocks inside messages of their own.
pub trait Shape: Sync {
    /// Reads a message that is more than a role with its content.
    fn message<'a>(&self, _message: &Typed<'a>) -> Option<Message<'a>> {
        None
    }

    /// Reads an element of `content` or `parts`, and notes in `message` the rules that it implies.
    fn block<'a>(&self, _block: &Typed<'a>, _message: &mut Message<'a>) -> Option<Part<'a>> {
        None
    }

    /// Reads the members that come before the content, such as reasoning.
    fn before_content<'a>(&self, _fields: &Node<'a>, _message: &mut Message<'a>) {}

    /// Reads the members that come after the content, such as calls.
    fn after_content<'a>(&self, _fields: &Node<'a>, _message: &mut Message<'a>) {}
}

/// An object with its `type`, which is empty if it has none.
pub struct Typed<'a> {
    node: Node<'a>,
    pub kind: Cow<'a, str>,
}

impl<'a> Typed<'a> {
    pub fn read(json: &'a str) -> Option<Self> {
        let node = Node::read(json)?;
        let kind = node.string(&["type"]).unwrap_or_default();
        Some(Self { node, kind })
    }
}

impl<'a> Deref for Typed<'a> {
    type Target = Node<'a>;

    fn deref(&self) -> &Node<'a> {
        &self.node
    }
}

pub struct Message<'a> {
    pub kind: Kind,
    pub rules: Rules,
    pub parts: Vec<Part<'a>>,
    /// Where its content is, and how a text is written there.
    pub body: Option<(Field<'a>, Wrapping)>,
    /// Whether `content` and `tool_calls` must stay lists when they are empty.
    pub keeps_empty_lists: bool,
}

impl<'a> Message<'a> {
    pub fn new(kind: Kind, parts: Vec<Part<'a>>) -> Self {
        Self {
            kind,
            rules: Rules::empty(),
            parts,
            body: None,
            keeps_empty_lists: false,
        }
    }

    /// An item that has no role: a result, or something that the model did.
    pub fn of_item(part: Part<'a>) -> Self {
        match part.class {
            Class::Result => Self::new(Kind::Tool, vec![part]),
            _ => Self::new(Kind::Assistant, vec![part]),
        }
    }

    pub fn read(json: &'a str) -> Self {
        let known = read_simple(json).or_else(|| read_known(&Typed::read(json)?));
        let mut message = known.unwrap_or_else(|| Self::new(Kind::Unknown, vec![Part::data(json)]));
        media::hide_base64(&mut message.parts);
        let binds = |part: &Part| matches!(part.class, Class::Call | Class::Thinking);
        if message.kind != Kind::Assistant {
            message.rules -= Rules::ITEM | Rules::SPANS | Rules::CANNOT_OPEN;
        } else if message.parts.iter().any(binds) {
            // It cannot be pinned, apart from its results or from what it was signed with.
            message.rules -= Rules::COMPACTION;
        }
        message
    }

    /// Reads `fields` as a message of `role`, with its content under `content` or `parts`.
    pub fn with_role(fields: &Node<'a>, role: &str) -> Option<Self> {
        let kind = match role {
            "system" | "developer" => Kind::System,
            "user" => Kind::User,
            "assistant" | "model" => Kind::Assistant,
            "tool" | "function" => Kind::Tool,
            _ => return None,
        };
        let mut message = Self::new(kind, Vec::new());
        message.rules.set(Rules::CANNOT_OPEN, role == "model");
        let call_ids = ["tool_call_id", "toolCallId"];
        if kind != Kind::Tool || fields.get(&call_ids).is_none() {
            message.read_fields(fields);
            let has = |key| fields.members.contains_key(key);
            let carries = ["content", "parts", "tool_calls", "function_call"]
                .into_iter()
                .any(has);
            if !carries && !message.has_substance() && fields.members.len() > 1 {
                return None;
            }
        }
        if kind == Kind::Tool && !message.answers() {
            message.parts = vec![Part::result(fields, &call_ids, Some(BARE))];
        }
        message.fit_parts_to_kind();
        Some(message)
    }

    pub fn with(mut self, rules: Rules) -> Self {
        self.rules |= rules;
        self
    }

    /// Says how a text is written in the message's content.
    pub fn writes_text(&mut self, wrapping: Wrapping) {
        self.body = self.body.map(|(field, _)| (field, wrapping));
    }

    pub fn has_substance(&self) -> bool {
        self.parts.iter().any(|part| part.class.has_substance())
    }

    /// Adds calls that are listed beside the content. One that the message already holds in
    /// another place stays one part, which is then read as it is listed here.
    pub fn add_calls(&mut self, calls: impl Iterator<Item = Part<'a>>) {
        let mut held: HashMap<_, VecDeque<_>> = HashMap::new();
        for (at, part) in self.parts.iter().enumerate() {
            if let (Class::Call, Some(id)) = (part.class, &part.id) {
                held.entry(id.clone()).or_default().push_back(at);
            }
        }
        for mut call in calls {
            match (call.id.as_ref()).and_then(|id| held.get_mut(id)?.pop_front()) {
                Some(at) => {
                    call.places.append(&mut self.parts[at].places);
                    call.id_fields.append(&mut self.parts[at].id_fields);
                    self.parts[at] = call;
                }
                None => self.parts.push(call),
            }
        }
    }

    /// Reads a block of whichever shape knows it.
    pub fn read_block(&mut self, block: &Typed<'a>) -> Part<'a> {
        let own = SHAPES.iter().find_map(|shape| shape.block(block, self));
        let part = own.or_else(|| part::read_content(block, &block.kind));
        part.unwrap_or_else(|| Part::data(block.json))
    }

    /// Adds the mark in `holder` that asks Claude to cache the prompt, if it has one.
    pub fn add_cache_mark(&mut self, holder: &Node<'a>) {
        let in_options = || {
            let options = holder.child(&["providerOptions"])?;
            let provider = options.child(&["anthropic", "bedrock", "openrouter"])?;
            provider.get(&["cacheControl", "cache_control", "cachePoint"])
        };
        let mark = holder.get(&["cache_control"]).or_else(in_options);
        self.parts
            .extend(mark.map(|mark| Part::silent(Class::CacheMark).at(mark)));
    }

    fn read_fields(&mut self, fields: &Node<'a>) {
        let listed = fields.get(&["parts"]);
        let content = fields.get(&["content"]);
        let (key, wrapping, body) = match listed {
            Some(parts) if parts != "[]" || content.is_none() => ("parts", TEXT_LIST, listed),
            _ => ("content", BARE, content),
        };
        let object = fields.json;
        self.body = Some((Field { object, key }, wrapping));
        SHAPES
            .iter()
            .for_each(|shape| shape.before_content(fields, self));
        if let Some(body) = body {
            self.read_body(body);
        }
        SHAPES
            .iter()
            .for_each(|shape| shape.after_content(fields, self));
        self.add_cache_mark(fields);
    }

    fn read_body(&mut self, body: &'a str) {
        match (node::string(body), node::elements(body)) {
            // An empty string beside calls is how several SDKs say "no text", and is accepted.
            (Some(text), _) => {
                let part = Some(Part::said(text)).filter(|part| part.spoken);
                self.parts.extend(part.map(|part| part.at(body)));
            }
            (_, Some(elements)) => elements
                .into_iter()
                .for_each(|json| self.read_element(json)),
            _ => self.parts.push(Part::data(body)),
        }
    }

    fn read_element(&mut self, json: &'a str) {
        let Some(block) = Typed::read(json) else {
            let part = node::string(json).map_or_else(|| Part::data(json), Part::said);
            return self.parts.push(part.at(json));
        };
        let first = self.parts.len();
        let part = self.read_block(&block).at(json);
        // What a shape found inside the block comes after it.
        self.parts.insert(first, part);
        self.add_cache_mark(&block);
    }

    fn answers(&self) -> bool {
        (self.parts.iter()).any(|part| matches!(part.class, Class::Result | Class::Approval))
    }

    /// A block means nothing special under a role that cannot have it.
    fn fit_parts_to_kind(&mut self) {
        if self.kind == Kind::User && self.answers() {
            self.kind = Kind::Tool;
        }
        for part in &mut self.parts {
            part.class = match (part.class, self.kind) {
                (Class::Result, Kind::Assistant) => Class::Output,
                (Class::Result | Class::Approval, Kind::Tool) | (_, Kind::Assistant) => part.class,
                (class, _) if !class.has_substance() => class,
                _ => Class::Content,
            };
        }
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
    let (object, key) = (json, "content");
    Some(Message {
        body: Some((Field { object, key }, BARE)),
        ..Message::new(kind, vec![Part::said(node::string(content)?)])
    })
}

fn read_known<'a>(message: &Typed<'a>) -> Option<Message<'a>> {
    let own = SHAPES.iter().find_map(|shape| shape.message(message));
    own.or_else(|| Message::with_role(message, &message.string(&["role"])?))
}
