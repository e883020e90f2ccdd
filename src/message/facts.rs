//! What the context rules need to know of a message, in the bytes that are stored beside it.
//!
//! ```text
//! head   u8: the kind, whether it is blank, and the parser's version. An ordinary message ends here.
//! rules  u8
//! part   tag u8, [traits u8], tokens varint, [hash of the id u32], [hash of the tool's name u32]
//! ```
//!
//! The numbers given to [`Kind`] and [`Class`] are part of the stored format.

use bytes::{Buf, BufMut};
use integer_encoding::VarInt;

use super::analyze;
use super::rules::{Rules, Traits};
use crate::model::Entry;

/// Raise this in any release that changes what `analyze` finds in a message. Repairs name parts by
/// their index, so facts of another parser would have the wrong part removed. Release 0.1 wrote 0.
const PARSER: u8 = 2;
/// Older parsers wrote no byte of rules.
const FIRST_WITH_RULES: u8 = 2;
const PARSER_SHIFT: u8 = 6;
const _: () = assert!(
    PARSER < 3,
    "let 3 mean that a byte with the version follows"
);

const KIND: u8 = 0b111;
const BLANK: u8 = 1 << 5;

const CLASS: u8 = 0b1111;
const HAS_ID: u8 = 1 << 4;
const HAS_NAME: u8 = 1 << 5;
const CLIPPABLE: u8 = 1 << 6;
const HAS_TRAITS: u8 = 1 << 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Of no known shape.
    Unknown = 0,
    /// A system or developer message.
    System = 1,
    /// A real user message: one that is not a tool result.
    User = 2,
    /// Whatever the model made: text, calls or reasoning.
    Assistant = 3,
    /// Tool results, under any role.
    Tool = 4,
}

/// What a part of a message is to the context rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    #[default]
    Content = 0,
    /// Says nothing and harms nothing, as the AI SDK's `step-start`.
    Marker = 1,
    /// Says nothing, and providers refuse it.
    Empty = 2,
    Reasoning = 3,
    /// Claude's thinking, which is signed together with all that came before it.
    Thinking = 4,
    Call = 5,
    Result = 6,
    /// A result that lies in a message of the model, as that of a tool which the provider runs.
    Output = 7,
    /// The request to approve a call, or the answer to it.
    Approval = 8,
    /// Asks the provider to cache the prompt up to the part before it.
    CacheMark = 9,
    /// The id of an item, which must be the only one of its value in a prompt.
    ItemId = 10,
}

impl Class {
    /// Whether a message with such a part is worth sending.
    pub fn has_substance(self) -> bool {
        !matches!(
            self,
            Self::Marker | Self::Empty | Self::CacheMark | Self::ItemId
        )
    }

    pub fn is_reasoning(self) -> bool {
        matches!(self, Self::Reasoning | Self::Thinking)
    }
}

/// Names a call, by hashes: they are only ever compared within one prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallKey {
    pub id: Option<u32>,
    pub name: Option<u32>,
}

impl CallKey {
    pub(super) fn new(id: Option<&str>, name: Option<&str>) -> Self {
        let hash = |text: Option<&str>| {
            let text = text.filter(|text| !text.is_empty())?;
            Some(blake3::hash(text.as_bytes()).as_slice().get_u32())
        };
        Self {
            id: hash(id),
            name: hash(name),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PartFacts {
    pub class: Class,
    pub traits: Traits,
    pub tokens: u32,
    pub key: CallKey,
    /// Whether it is a result that can be shortened.
    pub clippable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    head: u8,
    pub rules: Rules,
    parts: &'a [u8],
}

impl<'a> Facts<'a> {
    /// The entry's facts by today's parser. Older ones are worked out again, once.
    #[inline]
    pub fn of(entry: &'a Entry) -> Self {
        Self::read(match is_current(entry.stored_facts()) {
            true => entry.stored_facts(),
            false => (entry.fresh_facts).get_or_init(|| analyze(&entry.message()).facts.into()),
        })
    }

    /// Whether [`Self::of`] has the message to parse.
    #[inline]
    pub fn are_outdated(entry: &Entry) -> bool {
        !is_current(entry.stored_facts()) && entry.fresh_facts.get().is_none()
    }

    #[inline]
    pub fn read(bytes: &'a [u8]) -> Self {
        let (&head, rest) = bytes.split_first().unwrap_or((&0, &[]));
        let has_rules = head >> PARSER_SHIFT >= FIRST_WITH_RULES;
        let (&rules, parts) = rest
            .split_first()
            .filter(|_| has_rules)
            .unwrap_or((&0, rest));
        let rules = Rules::from_bits_retain(rules);
        Self { head, rules, parts }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self.head & KIND {
            1 => Kind::System,
            2 => Kind::User,
            3 => Kind::Assistant,
            4 => Kind::Tool,
            _ => Kind::Unknown,
        }
    }

    /// Whether it stays in every prompt, if only such messages come before it.
    pub fn can_be_pinned(self) -> bool {
        self.kind() == Kind::System || self.rules.contains(Rules::COMPACTION)
    }

    /// Whether it says nothing at all.
    pub fn is_blank(self) -> bool {
        self.head & BLANK != 0
    }

    /// Whether a turn starts here.
    #[inline]
    pub fn opens_turn(self) -> bool {
        matches!(self.kind(), Kind::User | Kind::Unknown) && !self.is_blank()
    }

    /// Whether no rule looks inside it. Its parts are then not listed.
    pub fn is_plain(self) -> bool {
        self.parts.is_empty()
    }

    pub fn parts(self) -> impl Iterator<Item = PartFacts> + use<'a> {
        let mut rest = self.parts;
        std::iter::from_fn(move || {
            let tag = rest.try_get_u8().ok()?;
            let traits = match tag & HAS_TRAITS {
                0 => Traits::empty(),
                _ => Traits::from_bits_retain(rest.try_get_u8().ok()?),
            };
            let (tokens, length) = u32::decode_var(rest)?;
            rest.advance(length);
            let mut hash = |flag: u8| (tag & flag != 0).then(|| rest.try_get_u32().ok())?;
            Some(PartFacts {
                class: match tag & CLASS {
                    1 => Class::Marker,
                    2 => Class::Empty,
                    3 => Class::Reasoning,
                    4 => Class::Thinking,
                    5 => Class::Call,
                    6 => Class::Result,
                    7 => Class::Output,
                    8 => Class::Approval,
                    9 => Class::CacheMark,
                    10 => Class::ItemId,
                    _ => Class::Content,
                },
                traits,
                tokens,
                key: CallKey {
                    id: hash(HAS_ID),
                    name: hash(HAS_NAME),
                },
                clippable: tag & CLIPPABLE != 0,
            })
        })
    }
}

#[inline]
fn is_current(facts: &[u8]) -> bool {
    facts
        .first()
        .is_some_and(|head| head >> PARSER_SHIFT == PARSER)
}

pub(super) fn encode(kind: Kind, rules: Rules, parts: &[PartFacts]) -> Vec<u8> {
    let flag = |set: bool, bit: u8| if set { bit } else { 0 };
    let blank = !parts.iter().any(|part| part.class.has_substance());
    let mut out = vec![kind as u8 | flag(blank, BLANK) | PARSER << PARSER_SHIFT];
    let plain = |part: &PartFacts| matches!(part.class, Class::Content | Class::Marker);
    let listed = if blank || parts.iter().all(plain) {
        &[]
    } else {
        parts
    };
    if !(listed.is_empty() && rules.is_empty()) {
        out.push(rules.bits());
    }
    for part in listed {
        let has_traits = !part.traits.is_empty();
        let CallKey { id, name } = part.key;
        out.push(
            part.class as u8
                | flag(id.is_some(), HAS_ID)
                | flag(name.is_some(), HAS_NAME)
                | flag(part.clippable, CLIPPABLE)
                | flag(has_traits, HAS_TRAITS),
        );
        out.extend(has_traits.then_some(part.traits.bits()));
        out.extend(part.tokens.encode_var_vec());
        id.into_iter()
            .chain(name)
            .for_each(|hash| out.put_u32(hash));
    }
    out
}
