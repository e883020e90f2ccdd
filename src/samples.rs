//! Sample values for the unit tests.

use config::{File, FileFormat};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::chats::input::{NewEntry, Prepared};
use crate::config::Config;
use crate::model::{
    Draft, Entry, Op, OpId, Overflow, Record, Seq, Stamp, Summary, Ttl, UserKey, Window,
};

/// The write that made every sample.
pub const OP: Op = Op {
    id: OpId(7),
    micros: 1_000_000,
};

/// The default settings, with those of `toml` over them.
pub fn config(toml: &str) -> Config {
    let layers = [include_str!("../config/default.toml"), toml];
    let layers = layers.map(|text| File::from_str(text, FileFormat::Toml));
    let all = config::Config::builder().add_source(layers.to_vec());
    all.build().unwrap().try_deserialize().unwrap()
}

/// Reads `value` as a request's body is read.
pub fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

pub fn user(id: &str) -> UserKey {
    UserKey::parse("acme".into(), id, 64).unwrap()
}

pub fn record() -> Record {
    let window = Window {
        max_messages: Some(10),
        max_tokens: None,
        overflow: Overflow::Keep,
    };
    Record::new(OP, (Ttl::Seconds(60), window))
}

pub fn summary(through_seq: Seq) -> Option<Summary> {
    let text = format!("through {through_seq}");
    Some(Summary { text, through_seq })
}

/// A record whose summary, and whose summary made ahead, end at these seqs.
pub fn summarized(through: Seq, upcoming_through: Seq) -> Record {
    Record {
        summary: summary(through),
        upcoming: summary(upcoming_through),
        ..record()
    }
}

pub fn new_entry(id: Option<&str>, role: &str, text: &str) -> NewEntry {
    parsed(json!({"id": id, "message": {"role": role, "content": text}}))
}

pub fn draft(role: &str, text: &str) -> Draft {
    Prepared::new(new_entry(None, role, text)).draft
}

pub fn stored(draft: &Draft, seq: Seq) -> Entry {
    let (op, micros) = (OP.id, OP.micros);
    draft.stamped(Stamp { seq, op, micros })
}

/// The text of the error that `outcome` must be.
pub fn refusal<T>(outcome: crate::error::Result<T>) -> String {
    outcome.err().expect("it is refused").to_string()
}
