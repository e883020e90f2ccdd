//! The archive in SQLite.

use async_trait::async_trait;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, params, params_from_iter};

use super::engine::{Engine, Row, Statement, Step, Value, migrations};
use crate::error::{Error, Result};
use crate::migrate::Migrate;
use crate::sqlite::{Access, Database};

const DIALECT: [(&str, &str); 5] = [
    ("{key}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
    ("{bytes}", "BLOB"),
    ("{byte_order}", "BINARY"),
    ("{random_hex}", "lower(hex(randomblob(16)))"),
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

fn query(db: &Connection, Statement(sql, parameters): &Statement) -> Result<Vec<Row>> {
    // To SQLite `$2` is a name, numbered by where it first appears.
    let mut statement = db.prepare_cached(&sql.replace('$', "?"))?;
    let columns = 0..statement.column_count();
    let rows = statement.query_and_then(params_from_iter(parameters), |row| {
        let values = columns.clone().map(|at| value(row.get_ref(at)?));
        Ok(Row(values.collect::<Result<Vec<_>>>()?.into_iter()))
    });
    rows?.collect()
}

fn run_step(db: &Connection, step: &Step) -> Result<()> {
    match step {
        Step::Run(statement) => drop(query(db, statement)?),
        Step::AddEntries(copy, entries) => {
            let mut insert =
                db.prepare_cached("INSERT INTO threadkeep_entries VALUES (?, ?, ?, NULL)")?;
            for entry in entries {
                insert.execute(params![copy, entry.seq, &entry.record()[..]])?;
            }
        }
        Step::SetVectors(copy, vectors) => {
            let sql = "UPDATE threadkeep_entries SET vector = ? WHERE copy_id = ? AND seq = ?";
            let mut update = db.prepare_cached(sql)?;
            for (seq, vector) in vectors {
                update.execute(params![&vector[..], copy, seq])?;
            }
        }
    }
    Ok(())
}

#[async_trait]
impl Engine for Database {
    async fn prepare(&self) -> Result<()> {
        self.migrate("archive", &migrations(DIALECT)).await
    }

    async fn run(&self, statement: Statement) -> Result<Vec<Row>> {
        let access = match statement.0.starts_with("SELECT") {
            true => Access::Read,
            false => Access::Write,
        };
        Database::run(self, "archive", access, move |db| query(db, &statement)).await
    }

    async fn transact(&self, lock: Statement, steps: Vec<Step>) -> Result<bool> {
        let work = move |db: &Connection| {
            let is_locked = !query(db, &lock)?.is_empty();
            for step in steps.iter().filter(|_| is_locked) {
                run_step(db, step)?;
            }
            Ok(is_locked)
        };
        Database::run(self, "archive", Access::Write, work).await
    }

    async fn scrub(&self) -> Result<()> {
        Database::scrub(self).await
    }
}
