//! The archive in PostgreSQL.

use std::error::Error as _;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures_util::TryFutureExt;
use futures_util::future::{BoxFuture, try_join};
use tokio::time::timeout;
use tokio_postgres::GenericClient;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::engine::{Engine, Row, Statement, Step, Value, migrations, statement};
use super::tls;
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::migrate::Migrate;

const CONNECTIONS: usize = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const STATEMENT_DEADLINE: Duration = Duration::from_secs(20);
const DIALECT: [(&str, &str); 5] = [
    ("{key}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
    ("{bytes}", "BYTEA"),
    ("{byte_order}", r#""C""#),
    (
        "{random_hex}",
        "md5(random()::text || clock_timestamp()::text)",
    ),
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

    /// Lends `work` a connection, and a deadline.
    async fn with_connection<T>(
        &self,
        work: impl for<'a> FnOnce(&'a mut Object) -> BoxFuture<'a, Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let outcome = async {
            let mut connection = self.connection().await?;
            let outcome = timeout(STATEMENT_DEADLINE, work(&mut connection)).await;
            outcome.unwrap_or_else(|_| {
                // A peer that vanished sends no reset, so silence is the only sign.
                drop(Object::take(connection));
                self.pool.retain(|_, _| false);
                Err(too_slow())
            })
        };
        let outcome = outcome.await;
        METRICS.store_call("archive", started, &outcome);
        outcome
    }
}

/// No statement is prepared under a name: behind PgBouncer, the next may reach another server.
async fn query(
    client: &impl GenericClient,
    Statement(sql, values): &Statement,
) -> Result<Vec<Row>> {
    let bind = |value| -> (Box<dyn ToSql + Send + Sync>, Type) {
        match value {
            &Value::Number(number) => (Box::new(number), Type::INT8),
            Value::Text(text) => (Box::new(text.as_str()), Type::TEXT),
            Value::Bytes(bytes) => (Box::new(&bytes[..]), Type::BYTEA),
        }
    };
    let owned = Vec::from_iter(values.iter().map(bind));
    let parameters = Vec::from_iter(
        owned
            .iter()
            .map(|(value, kind)| (&**value as _, kind.clone())),
    );
    client
        .query_typed(sql, &parameters)
        .await?
        .iter()
        .map(row)
        .collect()
}

async fn run_step(client: &impl GenericClient, step: &Step) -> Result<()> {
    let (sql, copy, (seqs, values)): (_, _, (Vec<i64>, Vec<&[u8]>)) = match step {
        Step::Run(statement) => return query(client, statement).await.map(drop),
        Step::AddEntries(copy, entries) => (
            "INSERT INTO threadkeep_entries (copy_id, seq, record)
             SELECT $1, seq, record FROM unnest($2, $3) AS new (seq, record)",
            copy,
            (entries.iter().map(|entry| (i64::from(entry.seq), &entry.record()[..]))).unzip(),
        ),
        Step::SetVectors(copy, vectors) => (
            "UPDATE threadkeep_entries AS entry SET vector = new.vector
             FROM unnest($2, $3) AS new (seq, vector) WHERE entry.copy_id = $1 AND entry.seq = new.seq",
            copy,
            (vectors.iter().map(|(seq, vector)| (i64::from(*seq), &vector[..]))).unzip(),
        ),
    };
    let parameters = [
        (copy as _, Type::INT8),
        (&seqs as _, Type::INT8_ARRAY),
        (&values as _, Type::BYTEA_ARRAY),
    ];
    Ok(client.query_typed(sql, &parameters).await.map(drop)?)
}

#[async_trait]
impl Migrate for Postgres {
    async fn steps_done(&self, part: &'static str) -> Result<i64> {
        let sql = "SELECT 'found' WHERE to_regclass('threadkeep_migrations') IS NOT NULL";
        if self.run(statement!(sql)).await?.is_empty() {
            return Ok(0);
        }
        let sql = "SELECT count(*) FROM threadkeep_migrations WHERE part = $1";
        self.run(statement!(sql, part)).await?[0].number()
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

    async fn run(&self, statement: Statement) -> Result<Vec<Row>> {
        self.with_connection(|client| Box::pin(async move { query(&***client, &statement).await }))
            .await
    }

    async fn transact(&self, lock: Statement, steps: Vec<Step>) -> Result<bool> {
        // Otherwise a replica that vanishes would keep its lock until TCP gives up on it.
        let bounded = "SET LOCAL idle_in_transaction_session_timeout = '20s'";
        self.with_connection(|client| {
            Box::pin(async move {
                let transaction = tokio_postgres::Client::transaction(client).await?;
                let bound = transaction.batch_execute(bounded).map_err(Error::from);
                let is_locked = !try_join(bound, query(&transaction, &lock))
                    .await?
                    .1
                    .is_empty();
                for step in steps.iter().filter(|_| is_locked) {
                    run_step(&transaction, step).await?;
                }
                transaction.commit().await?;
                Ok(is_locked)
            })
        })
        .await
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
