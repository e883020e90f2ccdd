//! Calls to Redis: each has a deadline, and survives a closed connection, a flushed script cache
//! or a demoted primary. Every write is safe to send twice, which is what allows the retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use redis::{Cmd, Pipeline, RedisError, RedisResult, Value};

use super::clock::{Clock, note_broken_connection};
use super::endpoint::Endpoint;
use super::pool::{Connection, Distributed, Lazy, Pool};
use super::scripts::Sending;
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::store::Settings;

/// A transfer past this size takes its own connection, so that chats don't queue behind it.
pub const BULK_BYTES: usize = 256 * 1024;
const ATTEMPTS: u32 = 4;
const LOOK_OUT_EVERY: Duration = Duration::from_millis(200);

pub struct Link {
    pool: Pool,
    /// The multiplexed connection that small calls share, and when it was last renewed. A failure
    /// of a call that began before that time does not renew it again.
    shared: RwLock<(Lazy, Instant)>,
    timeout: Duration,
    pub address: String,
    pub clock: Clock,
}

impl Link {
    pub fn new(config: &Settings) -> Result<Arc<Self>> {
        let endpoint = Endpoint::new(config)?;
        let address = endpoint.address().to_owned();
        let refusal = |error| Error::invalid(format!("store.url: {error}"));
        let pool = Pool::new(endpoint, config).map_err(refusal)?;
        Ok(Arc::new(Self {
            shared: RwLock::new((pool.connect(), Instant::now())),
            pool,
            timeout: config.timeout(),
            address,
            clock: Clock::default(),
        }))
    }

    /// Looks out for failovers that no call would show. A primary that Sentinel has replaced goes on
    /// taking writes for some seconds, and then loses them. A Cluster's client hides a node's death
    /// from the call that meets it.
    pub fn follow_failovers(self: &Arc<Self>) {
        let link = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(link) = link.upgrade()
                && let Pool::Distributed(pool) = &link.pool
            {
                match pool.manager() {
                    Distributed::Cluster(_) => link.ping_primaries().await,
                    Distributed::Sentinel(sentinels) => {
                        if let Some(primary) = sentinels.new_primary().await {
                            tracing::warn!(primary, "Sentinel names a new primary");
                            link.discard_connections();
                        }
                    }
                }
                tokio::time::sleep(LOOK_OUT_EVERY).await;
            }
        });
    }

    async fn ping_primaries(&self) {
        let ping = |connection| async {
            match connection {
                Connection::Cluster(mut cluster) => {
                    redis::cmd("PING").exec_async(&mut cluster).await
                }
                Connection::Node(_) => Ok(()),
            }
        };
        if self.with_connection(ping).await.is_err() {
            note_broken_connection();
        }
    }

    /// Runs `work` on the shared connection, for commands that have no key to be routed by.
    pub async fn with_connection<T, F: Future<Output = RedisResult<T>>>(
        &self,
        work: impl FnOnce(Connection) -> F,
    ) -> Result<T> {
        let shared = self.shared.read().0.clone();
        let outcome = tokio::time::timeout(self.timeout, async { work(shared.await?).await });
        outcome.await.map_err(|_| too_slow())?.map_err(classify)
    }

    /// One command that moves about `bytes`.
    pub async fn one<T: redis::FromRedisValue>(
        self: &Arc<Self>,
        operation: &'static str,
        bytes: usize,
        command: impl Fn(Sending) -> Cmd + Sync,
    ) -> Result<T> {
        let build = |commands: &mut Pipeline, sending| {
            commands.add_command(command(sending));
        };
        let reply = self.many(operation, bytes, build).await?.pop();
        parse(reply.unwrap_or(Value::Nil))
    }

    /// Commands on one slot, in one round trip.
    pub async fn many(
        self: &Arc<Self>,
        operation: &'static str,
        bytes: usize,
        build: impl Fn(&mut Pipeline, Sending) + Sync,
    ) -> Result<Vec<Value>> {
        let started = Instant::now();
        let deadline = self.timeout + Duration::from_millis(50 * (bytes as u64 >> 20));
        let attempts = self.attempts(bytes > BULK_BYTES, build);
        let outcome = match tokio::time::timeout(deadline, attempts).await {
            Ok(outcome) => outcome.map_err(classify),
            Err(_) => {
                self.reconnect_after_timeout(started);
                Err(too_slow())
            }
        };
        METRICS.store_call(operation, started, &outcome);
        outcome
    }

    async fn attempts(
        &self,
        bulk: bool,
        build: impl Fn(&mut Pipeline, Sending),
    ) -> RedisResult<Vec<Value>> {
        let (mut sending, mut attempt) = (Sending::Hash, 1);
        loop {
            match self.send(bulk, |commands| build(commands, sending)).await {
                Err(error) if attempt < ATTEMPTS && error.code() == Some("NOSCRIPT") => {
                    sending = Sending::Source;
                }
                Err(error) if attempt < ATTEMPTS && needs_new_connection(&error) => {}
                outcome => return outcome,
            }
            attempt += 1;
        }
    }

    /// The commands are built once there is a connection, so that they know if it is a new one.
    async fn send(&self, bulk: bool, build: impl FnOnce(&mut Pipeline)) -> RedisResult<Vec<Value>> {
        let (shared, since) = self.shared.read().clone();
        let mut connection = shared.await.inspect_err(|_| self.replace_shared(since))?;
        let mut commands = Pipeline::with_capacity(3);
        build(&mut commands);
        let outcome = match bulk {
            true => Box::pin(self.send_alone(connection, &commands)).await,
            false => connection.send(&commands).await,
        };
        match &outcome {
            Err(error) if needs_new_connection(error) && bulk => self.discard_connections(),
            Err(error) if needs_new_connection(error) => self.replace_shared(since),
            _ => {}
        }
        outcome
    }

    async fn send_alone(
        &self,
        mut shared: Connection,
        commands: &Pipeline,
    ) -> RedisResult<Vec<Value>> {
        // The pool replaces a broken connection silently, so a restart must show on the shared one.
        if let Connection::Node(_) = shared {
            shared.send(redis::pipe().ping()).await?;
        }
        self.pool.send(commands).await
    }

    /// Of all the calls that fail on one connection, only the first replaces it.
    fn replace_shared(&self, used_since: Instant) {
        let mut shared = self.shared.write();
        if shared.1 <= used_since {
            *shared = (self.pool.connect(), Instant::now());
        }
    }

    /// Renews connections after a call that began at `started` timed out: its server may be gone.
    fn reconnect_after_timeout(self: &Arc<Self>, started: Instant) {
        self.pool.close_idle();
        let is_cluster = |servers: &_| matches!(servers, &Distributed::Cluster(_));
        if !matches!(&self.pool, Pool::Distributed(pool) if is_cluster(pool.manager())) {
            return self.replace_shared(started);
        }
        // Connecting to a Cluster waits for its silent node. Until that is over, the old
        // connection serves the users of the other nodes.
        let mut shared = self.shared.write();
        if shared.1 <= started {
            shared.1 = Instant::now();
            let (link, next) = (self.clone(), self.pool.connect());
            tokio::spawn(async move {
                if next.clone().await.is_ok() {
                    *link.shared.write() = (next, Instant::now());
                }
            });
        }
    }

    fn discard_connections(&self) {
        self.replace_shared(Instant::now());
        self.pool.close_idle();
    }
}

fn too_slow() -> Error {
    Error::Unavailable("Redis did not answer in time".into())
}

pub fn parse<T: redis::FromRedisValue>(reply: Value) -> Result<T> {
    redis::from_redis_value(reply).map_err(|_| Error::damaged("Redis value"))
}

pub fn needs_new_connection(error: &RedisError) -> bool {
    error.is_io_error() || error.is_unrecoverable_error() || says(error, "READONLY")
}

/// Redis 6.2 buries the code of an error that a script met in the text of its own.
fn says(error: &RedisError, code: &str) -> bool {
    error.code() == Some(code) || error.detail().is_some_and(|detail| detail.contains(code))
}

fn classify(error: RedisError) -> Error {
    let newer = (error.detail()).and_then(|text| text.split_once("NEWERFORMAT "));
    let format = newer.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    if let Some(Err(refusal)) = format.map(crate::model::check_format) {
        return refusal;
    }
    if says(&error, "OOM") {
        Error::StoreFull("Redis has reached maxmemory".into())
    } else if says(&error, "MISCONF") {
        Error::StoreFull("Redis cannot write to its disk".into())
    } else {
        // An unknown command's error quotes its arguments, which may hold a message.
        let text = error.to_string();
        let cause = text.split(", with args").next().unwrap_or_default();
        Error::Unavailable(format!("Redis: {cause}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(text: &str) -> RedisError {
        let reply = redis::parse_redis_value(format!("-{text}\r\n").as_bytes());
        reply.and_then(Value::extract_error).unwrap_err()
    }

    #[test]
    fn errors_are_told_apart_in_the_forms_of_old_and_new_redis() {
        for (text, code) in [
            ("OOM command not allowed", "store_full"),
            (
                "ERR Error running script: -OOM command not allowed",
                "store_full",
            ),
            ("MISCONF Errors writing to the AOF file", "store_full"),
            (
                "ERR user_script:7: NEWERFORMAT 200 script: 1f",
                "newer_format",
            ),
            ("LOADING the dataset", "store_unavailable"),
        ] {
            assert_eq!(classify(reply(text)).status_and_code().1, code, "{text}");
            assert!(!needs_new_connection(&reply(text)), "{text}");
        }
        assert!(needs_new_connection(&reply("READONLY You can't write")));
    }

    #[test]
    fn an_error_never_quotes_a_commands_arguments() {
        let error = reply("ERR unknown command 'EVAL', with args beginning with: 'secret'");
        assert!(!classify(error).to_string().contains("secret"));
    }
}
