//! What the archive needs of a database.

use async_trait::async_trait;
use bytes::Bytes;

use super::CopyId;
use crate::error::{Error, Result};
use crate::model::{Entry, Seq};

#[async_trait]
pub trait Engine: Send + Sync {
    /// Creates the tables, or brings them up to date.
    async fn prepare(&self) -> Result<()>;

    /// Runs one statement, whose parameters are `$1`, `$2`… A change is durable when it returns.
    async fn run(&self, sql: &'static str, parameters: Vec<Value>) -> Result<Vec<Row>>;

    /// Adds those of the entries that a copy lacks, if it is still staged.
    async fn add(&self, copy: CopyId, entries: &[Entry]) -> Result<()>;

    /// Sets the vectors of those of the entries that the copy still has.
    async fn attach(&self, copy: CopyId, vectors: Vec<(Seq, Bytes)>) -> Result<()>;

    /// Wipes what deleted rows have left in files that are ours to wipe.
    async fn scrub(&self) -> Result<()> {
        Ok(())
    }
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
pub struct Row(pub std::vec::IntoIter<Value>);

macro_rules! next_column {
    ($name:ident, $kind:ident, $type:ty) => {
        pub fn $name(&mut self) -> Result<$type> {
            match self.0.next() {
                Some(Value::$kind(value)) => Ok(value),
                _ => Err(Error::damaged("archive row")),
            }
        }
    };
}

impl Row {
    next_column!(number, Number, i64);
    next_column!(text, Text, String);
    next_column!(bytes, Bytes, Bytes);
}

/// The steps that make the tables, each `{name}` in them replaced by a dialect's own words.
pub fn migrations(dialect: [(&str, &str); 4]) -> Vec<String> {
    let steps = [
        include_str!("migrations/1_tables.sql"),
        include_str!("migrations/2_visits.sql"),
    ];
    let translate = |sql: String, &(name, words): &(&str, &str)| sql.replace(name, words);
    Vec::from_iter(steps.map(|step| dialect.iter().fold(step.into(), translate)))
}
