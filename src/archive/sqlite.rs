//! The archive in SQLite: in the embedded store's database, or in a file of its own.

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params, params_from_iter};

use super::CopyId;
use super::engine::{Engine, Row, Value, migrations};
use crate::error::{Error, Result};
use crate::migrate::Migrate;
use crate::model::{Entry, Seq};
use crate::sqlite::{Access, Database};

const DIALECT: [(&str, &str); 4] = [
    ("{key}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
    ("{bytes}", "BLOB"),
    ("{byte_order}", "BINARY"),
    ("{postgres_only}", "--"),
];

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(to),
            Self::Text(text) => text.to_sql(to),
            Self::Bytes(bytes) => bytes[..].to_sql(to),
        }
    }
}

fn value(column: ValueRef<'_>) -> Result<Value> {
    match column {
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Text(text) => Ok((*String::from_utf8_lossy(text)).into()),
        ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes.to_vec().into())),
        _ => Err(Error::damaged("archive row")),
    }
}

#[async_trait]
impl Engine for Database {
    async fn prepare(&self) -> Result<()> {
        self.migrate("archive", &migrations(DIALECT)).await
    }

    async fn run(&self, sql: &'static str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let access = match sql.starts_with("SELECT") {
            true => Access::Read,
            false => Access::Write,
        };
        // To SQLite `$2` is a name, numbered by where it first appears.
        let sql = sql.replace('$', "?");
        let work = move |db: &Connection| {
            let mut statement = db.prepare_cached(&sql)?;
            let columns = 0..statement.column_count();
            let rows = statement.query_and_then(params_from_iter(&parameters), |row| {
                let values = columns.clone().map(|at| value(row.get_ref(at)?));
                Ok(Row(values.collect::<Result<Vec<_>>>()?.into_iter()))
            });
            rows?.collect()
        };
        Database::run(self, "archive", access, work).await
    }

    async fn add(&self, copy: CopyId, entries: &[Entry]) -> Result<()> {
        let entries = entries.to_vec();
        let work = move |db: &Connection| {
            let sql = "SELECT 1 FROM threadkeep_copies WHERE id = ? AND state = 'staged'";
            if db.prepare_cached(sql)?.exists([copy])? {
                let sql = "INSERT OR IGNORE INTO threadkeep_entries VALUES (?, ?, ?, NULL)";
                let mut insert = db.prepare_cached(sql)?;
                for entry in &entries {
                    insert.execute(params![copy, entry.seq, &entry.record()[..]])?;
                }
            }
            Ok(())
        };
        Database::run(self, "archive", Access::Write, work).await
    }

    async fn attach(&self, copy: CopyId, vectors: Vec<(Seq, Bytes)>) -> Result<()> {
        let work = move |db: &Connection| {
            let sql = "UPDATE threadkeep_entries SET vector = ? WHERE copy_id = ? AND seq = ?";
            let mut update = db.prepare_cached(sql)?;
            for (seq, vector) in &vectors {
                update.execute(params![&vector[..], copy, seq])?;
            }
            Ok(())
        };
        Database::run(self, "archive", Access::Write, work).await
    }

    async fn scrub(&self) -> Result<()> {
        Database::scrub(self).await
    }
}
