//! The archive in PostgreSQL.

use std::error::Error as _;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::engine::{Engine, Row, Value, migrations};
use super::{CopyId, tls};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::migrate::Migrate;
use crate::model::{Entry, Seq};

const CONNECTIONS: usize = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const STATEMENT_DEADLINE: Duration = Duration::from_secs(20);
const DIALECT: [(&str, &str); 4] = [
    ("{key}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    ("{bytes}", "BYTEA"),
    ("{byte_order}", r#""C""#),
    ("{postgres_only}", ""),
];

pub struct Postgres {
    pool: Pool,
}

impl Postgres {
    pub fn new(url: &str) -> Result<Self> {
        let (url, tls) = tls::take_from(url)?;
        // The error names the part at fault and never quotes it, which could be the password.
        let refusal = |error| Error::invalid(format!("THREADKEEP_ARCHIVE__URL: {}", cause(&error)));
        let mut config: tokio_postgres::Config = url.parse().map_err(refusal)?;
        if config.get_application_name().is_none() {
            config.application_name("threadkeep");
        }
        let pool = Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS);
        let pool = (pool.build()).expect("a pool without timeouts needs no runtime");
        Ok(Self { pool })
    }

    async fn connection(&self) -> Result<Object> {
        match timeout(CONNECT_DEADLINE, self.pool.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            _ => Err(too_slow()),
        }
    }

    async fn query(
        &self,
        sql: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let started = Instant::now();
        let outcome = async {
            let connection = self.connection().await?;
            let query = async {
                let statement = connection.prepare_cached(sql).await?;
                connection.query(&statement, parameters).await
            };
            let Ok(rows) = timeout(STATEMENT_DEADLINE, query).await else {
                // A peer that vanished sends no reset, so silence is the only sign.
                drop(Object::take(connection));
                self.pool.retain(|_, _| false);
                return Err(too_slow());
            };
            Ok(rows?)
        };
        let outcome = outcome.await;
        METRICS.store_call("archive", started, &outcome);
        outcome
    }
}

#[async_trait]
impl Migrate for Postgres {
    async fn steps_done(&self, part: &'static str) -> Result<i64> {
        let sql = "SELECT 1 WHERE to_regclass('threadkeep_migrations') IS NOT NULL";
        if self.query(sql, &[]).await?.is_empty() {
            return Ok(0);
        }
        let sql = "SELECT count(*) FROM threadkeep_migrations WHERE part = $1";
        Ok(self.query(sql, &[&part]).await?[0].try_get(0)?)
    }

    async fn transact(&self, sql: String) -> Result<()> {
        // One batch is one transaction, and replicas that start together take turns.
        let lock = "SELECT pg_advisory_xact_lock(hashtext('threadkeep'))";
        let batch = format!("SET LOCAL client_min_messages = warning; {lock}; {sql}");
        Ok(self.connection().await?.batch_execute(&batch).await?)
    }
}

#[async_trait]
impl Engine for Postgres {
    async fn prepare(&self) -> Result<()> {
        self.migrate("archive", &migrations(DIALECT)).await
    }

    async fn run(&self, sql: &'static str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let bind = |value| -> Box<dyn ToSql + Send + Sync> {
            match value {
                Value::Number(number) => Box::new(number),
                Value::Text(text) => Box::new(text),
                Value::Bytes(bytes) => Box::new(Vec::from(bytes)),
            }
        };
        let owned: Vec<_> = parameters.into_iter().map(bind).collect();
        let parameters: Vec<_> = owned.iter().map(|value| &**value as _).collect();
        let rows = self.query(sql, &parameters).await?;
        rows.iter().map(row).collect()
    }

    async fn add(&self, copy: CopyId, entries: &[Entry]) -> Result<()> {
        // The lock keeps the copy from ending, and being cleared, before these rows are visible.
        let sql = "WITH staged AS (SELECT id FROM threadkeep_copies
                                   WHERE id = $1 AND state = 'staged' FOR SHARE)
                   INSERT INTO threadkeep_entries (copy_id, seq, record)
                   SELECT id, seq, record FROM staged, unnest($2::bigint[], $3::bytea[]) AS new (seq, record)
                   ON CONFLICT DO NOTHING";
        let seqs: Vec<i64> = entries.iter().map(|entry| entry.seq.into()).collect();
        let records: Vec<&[u8]> = entries.iter().map(|entry| &entry.record()[..]).collect();
        self.query(sql, &[&copy, &seqs, &records]).await.map(drop)
    }

    async fn attach(&self, copy: CopyId, vectors: Vec<(Seq, Bytes)>) -> Result<()> {
        let sql = "UPDATE threadkeep_entries AS entry SET vector = new.vector
                   FROM unnest($2::bigint[], $3::bytea[]) AS new (seq, vector)
                   WHERE entry.copy_id = $1 AND entry.seq = new.seq";
        let (seqs, vectors): (Vec<i64>, Vec<&[u8]>) = (vectors.iter())
            .map(|(seq, vector)| (i64::from(*seq), &vector[..]))
            .unzip();
        self.query(sql, &[&copy, &seqs, &vectors]).await.map(drop)
    }
}

fn row(row: &tokio_postgres::Row) -> Result<Row> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| {
        Ok(match *column.type_() {
            Type::INT8 => Value::Number(row.try_get(at)?),
            Type::BYTEA => Value::Bytes(row.try_get::<_, Vec<u8>>(at)?.into()),
            _ => Value::Text(row.try_get(at)?),
        })
    };
    let values = row.columns().iter().enumerate().map(value);
    Ok(Row(values.collect::<Result<Vec<_>>>()?.into_iter()))
}

fn too_slow() -> Error {
    Error::Unavailable("PostgreSQL did not answer in time".into())
}

/// Leaves out the server's `DETAIL`, which may quote a row.
fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = format!("PostgreSQL: {}", cause(&error));
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::StoreFull(cause),
            _ => Self::Unavailable(cause),
        }
    }
}
