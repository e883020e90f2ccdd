//! From one piece of a file, in any of the forms that import takes, to a session or a memory.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::chatgpt;
use super::dates::Date;
use super::document::{FORMAT_VERSION, MEMORY_FORMAT, SESSION_FORMAT, State};
use super::scan::{Id, Looks, each_item, looks};
use super::transcript::{HIGHEST_SEQ, Transcript, check_depth};
use crate::chats::input::NewEntry;
use crate::chats::{SessionPatch, SessionRules, WindowPatch};
use crate::error::{Error, Result};
use crate::json::{self, Object, bounded};
use crate::limits::Limits;
use crate::logs::NewLog;
use crate::model::{Memory, Numbers, Op, Record, Seq, Summary, Ttl, UserKey, check_id, now_ms};

/// The most levels that a form puts around a message.
const FORM_DEPTH: usize = 8;

pub enum Incoming {
    Session(Box<IncomingSession>),
    Memory(Memory),
}

pub struct IncomingSession {
    pub name: Name,
    pub session: NewLog,
    pub archived: bool,
}

pub enum Name {
    Given(String),
    /// The digest of a session that has no id.
    Content(blake3::Hash),
}

/// What the forms say of a session. Other fields are passed over.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Document<'a> {
    format: Option<String>,
    format_version: Option<u32>,
    #[serde(alias = "session_id")]
    session_id: Option<Id>,
    #[serde(rename = "conversation_id")]
    conversation_id: Option<Id>,
    id: Option<Id>,
    title: Option<String>,
    #[serde(deserialize_with = "bounded")]
    tags: Option<Vec<String>>,
    metadata: Option<Object>,
    system_prompt: Option<String>,
    window: Option<WindowPatch>,
    ttl_seconds: Option<Ttl>,
    #[serde(alias = "created_at")]
    pub created_at: Option<Date>,
    #[serde(alias = "last_active_at")]
    pub last_active_at: Option<Date>,
    /// These two count in our own format only, since other systems have fields of the same names.
    archived: Option<&'a RawValue>,
    state: Option<&'a RawValue>,
    #[serde(borrow)]
    summary: Option<&'a RawValue>,
    entries: Option<&'a RawValue>,
    messages: Option<&'a RawValue>,
    memory: Option<Chat<'a>>,
    mapping: Option<IgnoredAny>,
}

/// The part of the one-document form that holds the chat.
#[derive(Deserialize)]
#[serde(expecting = "an object with `messages`")]
struct Chat<'a> {
    #[serde(borrow)]
    messages: &'a RawValue,
    metadata: Option<Object>,
    summary: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    id: Option<String>,
    seq: Option<Seq>,
    created_at: Option<Date>,
    tokens: Option<u32>,
    meta: Option<Object>,
    message: Object,
}

/// What a memory has beyond the fields of a [`Document`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MemoryLine {
    id: Id,
    text: String,
    vector: Option<Numbers>,
    vector_model: Option<String>,
}

pub fn read(piece: Bytes, rules: &SessionRules, user: &UserKey) -> Result<Incoming> {
    let limits = &rules.limits;
    let piece = json::sanitize(piece, limits.max_depth + FORM_DEPTH).map_err(|_| {
        let limit = limits.max_depth;
        Error::TooDeep { limit }
    })?;
    let text = str::from_utf8(&piece)
        .map_err(|_| Error::invalid("this is not UTF-8; save the file as UTF-8"))?;
    let mut document = match piece.first() {
        Some(b'{') => json::parse(&piece)?,
        _ => bare_array(text)?,
    };
    document.check_format()?;
    if document.format.as_deref() == Some(MEMORY_FORMAT) {
        return document.memory(&piece, limits).map(Incoming::Memory);
    }
    let op = Op::begin();
    let mut transcript = Transcript::new(limits, op, document.date(document.created_at));
    if document.mapping.is_some() {
        chatgpt::read(&piece, &mut document, &mut transcript)?;
    } else {
        document.read_messages(&mut transcript)?;
    }
    let given = (document.session_id.take()).or(document.conversation_id.take());
    let name = match given.or(document.id.take()) {
        Some(Id(id)) => {
            check_id("sessionId", &id, limits.max_id_bytes).map(|()| Name::Given(id))?
        }
        None => Name::Content(document.digest(&transcript)),
    };
    let settings = document.settings(limits)?;
    let record = rules.new_record(user, op, settings)?;
    let archived = document.is_ours() && document.archived.is_some_and(|flag| flag.get() == "true");
    let session = document.session(op, record, transcript)?;
    Ok(Incoming::Session(Box::new(IncomingSession {
        name,
        session,
        archived,
    })))
}

fn bare_array(text: &str) -> Result<Document<'_>> {
    let array: &RawValue =
        serde_json::from_str(text).map_err(|error| Error::MalformedJson(error.to_string()))?;
    let mut has_message = false;
    let _ = each_item(array, "", |item| {
        has_message = has_message || looks(item.as_bytes()) == Looks::Message;
        Ok(())
    });
    let document = Document {
        messages: Some(array),
        ..Document::default()
    };
    has_message.then_some(document).ok_or_else(unknown_form)
}

fn unknown_form() -> Error {
    Error::invalid(
        "this is no session: expected an array of messages, or an object with `messages`, \
         `entries`, `memory.messages` or ChatGPT's `mapping`",
    )
}

impl Document<'_> {
    fn check_format(&self) -> Result<()> {
        match self.format_version {
            Some(version) if self.is_ours() && version > FORMAT_VERSION => {
                Err(Error::invalid(format!(
                    "`formatVersion` is {version}, and this threadkeep reads {FORMAT_VERSION}; \
                     upgrade it"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The date and the metadata are read as a session's are.
    fn memory(&mut self, piece: &[u8], limits: &Limits) -> Result<Memory> {
        let line: MemoryLine = json::parse(piece)?;
        Ok(Memory {
            id: line.id.0,
            text: line.text,
            tags: self.tags.take().unwrap_or_default(),
            metadata: self.take_metadata(limits)?,
            created_at: self.date(self.created_at).unwrap_or_else(now_ms),
            vector: line.vector,
            vector_model: line.vector_model,
        })
    }

    fn is_ours(&self) -> bool {
        matches!(self.format.as_deref(), Some(SESSION_FORMAT | MEMORY_FORMAT))
    }

    fn date(&self, date: Option<Date>) -> Option<u64> {
        date.map(match self.is_ours() {
            true => Date::exact,
            false => Date::seconds_or_milliseconds,
        })
    }

    fn read_messages(&mut self, transcript: &mut Transcript<'_>) -> Result<()> {
        match (self.entries, self.messages, self.memory.take()) {
            (Some(entries), None, None) => each_item(entries, "entries", |item| {
                let envelope: Envelope = json::parse(object(item)?.as_bytes())?;
                let entry = NewEntry {
                    id: envelope.id,
                    message: envelope.message,
                    meta: envelope.meta,
                    tokens: envelope.tokens,
                    created_at: self.date(envelope.created_at),
                    ..NewEntry::default()
                };
                transcript.push(entry, envelope.seq)
            }),
            (None, Some(messages), None) => each_item(messages, "messages", |item| {
                let entry = NewEntry {
                    message: json::parse(object(item)?.as_bytes())?,
                    ..NewEntry::default()
                };
                transcript.push(entry, None)
            }),
            (None, None, Some(memory)) => {
                self.metadata = memory.metadata.or(self.metadata.take());
                self.summary = memory.summary.or(self.summary);
                self.tags = (self.tags.take()).or_else(|| tags_in(self.metadata.as_ref()?));
                each_item(memory.messages, "memory.messages", |item| {
                    let mut entry = unwrapped(object(item)?)?;
                    entry.id = transcript.usable_id(entry.id);
                    transcript.push(entry, None)
                })
            }
            (None, None, None) => Err(unknown_form()),
            _ => Err(Error::invalid(
                "a session takes just one of `messages`, `entries` and `memory`",
            )),
        }
    }

    fn digest(&self, transcript: &Transcript<'_>) -> blake3::Hash {
        let mut described = Vec::new();
        let created_at = self.date(self.created_at);
        let fields = (&self.title, &self.system_prompt, &self.metadata, created_at);
        json::write(&mut described, &fields);
        transcript.digest.clone().update(&described).finalize()
    }

    fn take_metadata(&mut self, limits: &Limits) -> Result<Object> {
        let metadata = self.metadata.take().unwrap_or_default();
        check_depth(&metadata, limits).map(|()| metadata)
    }

    fn settings(&mut self, limits: &Limits) -> Result<SessionPatch> {
        Ok(SessionPatch {
            metadata: Some(Some(self.take_metadata(limits)?)),
            title: Some(self.title.take()),
            tags: self.tags.take(),
            system_prompt: Some(self.system_prompt.take()),
            window: Some(self.window),
            ttl_seconds: Some(self.ttl_seconds),
            ..SessionPatch::default()
        })
    }

    fn session(self, op: Op, mut record: Record, transcript: Transcript<'_>) -> Result<NewLog> {
        const DAY_MICROS: u64 = 86_400_000_000;
        let state = self.state.filter(|_| self.is_ours()).map(State::read);
        let state = state.transpose()?;
        if let Some(state) = state
            .as_ref()
            .filter(|_| self.window.is_some_and(|window| window.sets_max_messages()))
        {
            record.window = record.window.as_meant(state.max_messages_is_set);
        }
        let state = state.unwrap_or_default();
        let (first_date, last_date) = transcript.dates.unzip();
        let active_at = self.date(self.last_active_at).or(last_date);
        let created_at = self.date(self.created_at).or(first_date).or(active_at);
        record.created_at = created_at.unwrap_or(record.created_at);
        record.summary = self.summary.map(summary).transpose()?.flatten();
        (record.dropped, record.prefix_changed_at) = (state.dropped, state.prefix_changed_at);
        if let (Some(title), Some(source)) = (&mut record.title, state.title_source) {
            (title.source, title.made_from) = (source, state.title_made_from);
        }
        let mut session = NewLog::new(op, record, transcript.entries);
        let head = &mut session.head;
        head.last_seq = head.last_seq.max(state.last_seq.min(HIGHEST_SEQ));
        if let Some(active_at) = active_at.or(created_at) {
            // A date far ahead would hold the session at the top of the list for good.
            let micros = active_at * 1000 + u64::from(state.active_micros % 1000);
            head.active_at = micros.min(op.micros + DAY_MICROS);
        }
        if (session.record.summary.iter()).any(|summary| summary.through_seq > head.last_seq) {
            return Err(Error::invalid(
                "`summary.throughSeq` is past the last entry's seq",
            ));
        }
        Ok(session)
    }
}

/// A summary that is plain text says nothing of what it covers.
fn summary(json: &RawValue) -> Result<Option<Summary>> {
    match serde_json::from_str::<String>(json.get()) {
        Ok(text) => Ok((!text.trim().is_empty()).then_some(Summary {
            text,
            through_seq: 0,
        })),
        Err(_) => serde_json::from_str(json.get())
            .map_err(|_| Error::invalid("`summary` must be text, or {text, throughSeq}")),
    }
}

fn tags_in(metadata: &Object) -> Option<Vec<String>> {
    serde_json::from_str(json::members(metadata.as_str())?.get("tags")?.get()).ok()
}

/// Moves a message's `id` and `createdAt` to its envelope, since providers refuse them.
fn unwrapped(message: &str) -> Result<NewEntry> {
    let message = json::compact(message);
    let mut members = json::members(&message).unwrap_or_default();
    let mut take = |name: &str| (members.shift_remove(name)).filter(|value| value.get() != "null");
    let (id, created_at) = (take("id"), take("createdAt"));
    let id = id.map(Id::try_from).transpose();
    let id = id.map_err(|cause| Error::invalid(format!("`id`: {cause}")))?;
    let created_at = created_at.map(Date::try_from).transpose();
    let created_at = created_at.map_err(|cause| Error::invalid(format!("`createdAt`: {cause}")))?;
    Ok(NewEntry {
        id: id.map(|Id(id)| id),
        created_at: created_at.map(Date::seconds_or_milliseconds),
        message: Object::of(&members),
        ..NewEntry::default()
    })
}

fn object(item: &str) -> Result<&str> {
    (item.starts_with('{').then_some(item)).ok_or_else(|| Error::invalid("expected a JSON object"))
}
