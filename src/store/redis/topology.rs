//! From a store URL to connections: one server, a Cluster, or the primary that Sentinel names.

use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleResult};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::{Pipeline, RedisError, RedisResult, Value};

use super::endpoint::{Endpoint, Kind, connection_config, tcp};
use super::sentinel::Sentinels;
use crate::error::{Error, Result};
use crate::store::Settings;

#[derive(Clone)]
pub enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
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

/// Makes the pool's connections. deadpool-redis's own Cluster manager takes no CA, deadline or
/// `TCP_NODELAY`, so that one is built from the client.
pub enum Topology {
    Standalone(deadpool_redis::Manager),
    Cluster(ClusterClient),
    Sentinel(Sentinels),
}

impl Topology {
    /// The topology, and its address without credentials.
    pub fn new(config: &Settings) -> Result<(Self, String)> {
        let endpoint = Endpoint::new(config)?;
        let address = endpoint.address().to_owned();
        // One silent node out of several must leave time to use the others.
        let patience = config.timeout() / 3;
        let topology = match endpoint.kind {
            Kind::Cluster => cluster(endpoint, patience).map(Self::Cluster),
            Kind::Sentinel => Sentinels::new(endpoint, patience).map(Self::Sentinel),
            Kind::Tcp | Kind::Unix => standalone(&endpoint).map(Self::Standalone),
        };
        let topology = topology.map_err(|error| Error::invalid(format!("store.url: {error}")))?;
        Ok((topology, address))
    }
}

fn standalone(endpoint: &Endpoint) -> RedisResult<deadpool_redis::Manager> {
    let client = endpoint.client(&endpoint.place, &endpoint.login)?;
    let node = client.get_connection_info().clone();
    deadpool_redis::Manager::new_with_config(node, connection_config())
}

fn cluster(endpoint: Endpoint, patience: Duration) -> RedisResult<ClusterClient> {
    let nodes = (endpoint.place.split(',')).map(|place| endpoint.node(place, &endpoint.login));
    let mut builder = ClusterClientBuilder::new(nodes.collect::<RedisResult<Vec<_>>>()?)
        .tcp_settings(tcp())
        .connection_timeout(patience)
        .min_retry_wait(5)
        .max_retry_wait(100);
    if let Some(certificates) = endpoint.certificates {
        builder = builder.certs(certificates);
    }
    builder.build()
}

impl Manager for Topology {
    type Type = Connection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<Connection> {
        Ok(match self {
            Self::Standalone(manager) => Connection::Node(manager.create().await?),
            Self::Cluster(client) => Connection::Cluster(client.get_async_connection().await?),
            Self::Sentinel(sentinels) => Connection::Node(sentinels.connect_to_primary().await?),
        })
    }

    /// No PING: a call that fails discards its connection and tries another.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<RedisError> {
        Ok(())
    }
}
