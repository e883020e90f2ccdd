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

    /// Runs one statement. A change is durable when it returns.
    async fn run(&self, statement: Statement) -> Result<Vec<Row>>;

    /// Runs `steps` in one transaction, if the statement `lock` answers with a row. It locks that
    /// row, so transactions on one copy take turns and never deadlock.
    async fn transact(&self, lock: Statement, steps: Vec<Step>) -> Result<bool>;

    /// Wipes what deleted rows have left in files that are ours to wipe.
    async fn scrub(&self) -> Result<()> {
        Ok(())
    }
}

/// SQL that both dialects take, with the values of its `$1`, `$2`…
pub struct Statement(pub &'static str, pub Vec<Value>);

pub enum Step {
    Run(Statement),
    AddEntries(CopyId, Vec<Entry>),
    /// For those of the entries that the copy has.
    SetVectors(CopyId, Vec<(Seq, Bytes)>),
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

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number as i64)
    }
}

impl From<Seq> for Value {
    fn from(number: Seq) -> Self {
        Self::Number(number.into())
    }
}

impl From<Bytes> for Value {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A [`Statement`] of its text and its values.
macro_rules! statement {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        $crate::archive::engine::Statement($sql, vec![$($value.into()),*])
    };
}
pub(super) use statement;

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
pub fn migrations(dialect: [(&str, &str); 5]) -> Vec<String> {
    let steps = [
        include_str!("migrations/1_tables.sql"),
        include_str!("migrations/2_copies.sql"),
    ];
    let translate = |sql: String, &(name, words): &(&str, &str)| sql.replace(name, words);
    Vec::from_iter(steps.map(|step| dialect.iter().fold(step.into(), translate)))
}
