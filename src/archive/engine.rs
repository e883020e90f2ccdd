//! What the archive needs of a database.

use async_trait::async_trait;
use bytes::Bytes;

use super::CopyId;
use crate::error::{Error, Result};
use crate::model::entry::{Entry, Seq};

#[async_trait]
pub trait Engine: Send + Sync {
    async fn create_tables(&self) -> Result<()>;

    /// Runs one statement, whose parameters are `$1`, `$2`… A change is durable when it returns.
    async fn run(&self, sql: &'static str, parameters: Vec<Value>) -> Result<Vec<Row>>;

    /// Adds those of the entries that a copy lacks, if it is still staged.
    async fn add(&self, copy: CopyId, entries: &[Entry]) -> Result<()>;

    /// Sets the vectors of those of the entries that the copy still has.
    async fn attach(&self, copy: CopyId, vectors: Vec<(Seq, Bytes)>) -> Result<()>;

    /// Wipes what deleted rows have left in files that are ours to wipe.
    async fn scrub(&self) -> Result<()>;
}

#[derive(Clone, Debug)]
pub enum Value {
    Number(i64),
    Text(String),
    Bytes(Bytes),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Gives its columns from left to right.
pub struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub fn new(columns: Vec<Value>) -> Self {
        Self(columns.into_iter())
    }

    pub fn number(&mut self) -> Result<i64> {
        match self.0.next() {
            Some(Value::Number(number)) => Ok(number),
            _ => Err(Error::damaged("archive row")),
        }
    }

    pub fn text(&mut self) -> Result<String> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(Error::damaged("archive row")),
        }
    }

    pub fn bytes(&mut self) -> Result<Bytes> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(Error::damaged("archive row")),
        }
    }
}

/// The tables, in a dialect's own words for a key that is never reused, for bytes, and for the
/// order of bytes.
pub fn schema(key: &str, bytes: &str, byte_order: &str) -> String {
    (include_str!("schema.sql").replace("{key}", key))
        .replace("{bytes}", bytes)
        .replace("{byte_order}", byte_order)
}
