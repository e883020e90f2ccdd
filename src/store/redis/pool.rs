//! From a store URL to connections: one server, a Cluster, or the primary that Sentinel names.

use deadpool::managed::{self, Manager, Metrics, Object, PoolError, RecycleResult};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::{Pipeline, RedisError, RedisResult, Value};

use super::clock::note_broken_connection;
use super::cluster;
use super::endpoint::{Endpoint, Kind, connection_config};
use super::link::needs_new_connection;
use super::sentinel::Sentinels;
use crate::store::Settings;

#[derive(Clone)]
pub enum Connection {
    Node(MultiplexedConnection),
    Cluster(cluster::Connection),
}

impl Connection {
    pub async fn send(&mut self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let count = commands.len();
        let replies = match self {
            Self::Node(node) => node.send_packed_commands(commands, 0, count).await?,
            Self::Cluster(cluster) => cluster.req_packed_commands(commands, 0, count).await?,
        };
        match (replies.iter()).find(|reply| matches!(reply, Value::ServerError(_))) {
            Some(Value::ServerError(error)) => Err(error.clone().into()),
            _ => Ok(replies),
        }
    }
}

/// A connection that is made on first use. All waiting callers share one attempt, so it goes on
/// when the caller that began it reaches its deadline.
pub type Lazy = Shared<BoxFuture<'static, RedisResult<Connection>>>;

#[derive(Clone)]
pub enum Pool {
    Standalone(deadpool_redis::Pool),
    Distributed(managed::Pool<Distributed>),
}

/// What deadpool-redis's own pools cannot serve. Its Cluster manager takes no CA, connection
/// deadline or `TCP_NODELAY`, and its Sentinel manager has the faults that `sentinel.rs` names.
pub enum Distributed {
    Cluster(Box<ClusterClient>),
    Sentinel(Box<Sentinels>),
}

impl Pool {
    pub fn new(endpoint: Endpoint, config: &Settings) -> RedisResult<Self> {
        // One silent node out of several must leave time to use the others.
        let (patience, size) = (config.timeout() / 3, config.pool_size.get() as usize);
        let pool = match endpoint.kind {
            Kind::Cluster => Distributed::Cluster(cluster::client(endpoint, patience)?.into()),
            Kind::Sentinel => Distributed::Sentinel(Sentinels::new(endpoint, patience)?.into()),
            Kind::Tcp | Kind::Unix => {
                return Ok(Self::Standalone(build(standalone(&endpoint)?, size)));
            }
        };
        Ok(Self::Distributed(build(pool, size)))
    }

    /// A connection that is not the pool's to lend, to take the place of one that broke.
    pub fn connect(&self) -> Lazy {
        let connect = async |pool| match pool {
            Self::Standalone(pool) => pool.manager().create().await.map(Connection::Node),
            Self::Distributed(pool) => pool.manager().create().await,
        };
        connect(self.clone())
            .inspect(|_| note_broken_connection())
            .boxed()
            .shared()
    }

    /// Sends on a borrowed connection, which goes back to the pool unless it has failed.
    pub async fn send(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        match self {
            Self::Standalone(pool) => {
                let lent = pool.get().await.map_err(cause)?;
                let outcome = Connection::Node(lent.clone()).send(commands).await;
                if outcome.as_ref().is_err_and(needs_new_connection) {
                    drop(deadpool_redis::Connection::take(lent));
                }
                outcome
            }
            Self::Distributed(pool) => {
                let mut lent = pool.get().await.map_err(cause)?;
                let outcome = lent.send(commands).await;
                if outcome.as_ref().is_err_and(needs_new_connection) {
                    drop(Object::take(lent));
                }
                outcome
            }
        }
    }

    pub fn close_idle(&self) {
        match self {
            Self::Standalone(pool) => drop(pool.retain(|_, _| false)),
            Self::Distributed(pool) => drop(pool.retain(|_, _| false)),
        }
    }
}

fn build<M: Manager, Lent: From<Object<M>>>(manager: M, size: usize) -> managed::Pool<M, Lent> {
    // A connection keeps buffers the size of its largest transfer, so as few as possible are used.
    let pool = managed::Pool::builder(manager)
        .max_size(size)
        .queue_mode(managed::QueueMode::Lifo)
        .build();
    pool.expect("a pool without timeouts needs no runtime")
}

fn cause(error: PoolError<RedisError>) -> RedisError {
    match error {
        PoolError::Backend(error) => error,
        other => std::io::Error::other(other.to_string()).into(),
    }
}

fn standalone(endpoint: &Endpoint) -> RedisResult<deadpool_redis::Manager> {
    let client = endpoint.client(&endpoint.place, &endpoint.login)?;
    let node = client.get_connection_info().clone();
    deadpool_redis::Manager::new_with_config(node, connection_config())
}

impl Manager for Distributed {
    type Type = Connection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<Connection> {
        Ok(match self {
            Self::Cluster(client) => {
                Connection::Cluster(client.get_async_generic_connection().await?)
            }
            Self::Sentinel(sentinels) => Connection::Node(sentinels.connect_to_primary().await?),
        })
    }

    /// No PING: a call that fails discards its connection and tries another.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<RedisError> {
        Ok(())
    }
}
