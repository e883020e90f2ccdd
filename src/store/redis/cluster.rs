//! Redis Cluster. Its client reconnects and follows failovers by itself, so its connections are
//! watched from below to learn when a node may have gone back in time.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::{ClusterConnection, Connect};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{
    AsyncConnectionConfig, Cmd, IntoConnectionInfo, Pipeline, RedisFuture, RedisResult, Value, cmd,
    from_redis_value,
};

use super::clock::note_broken_connection;
use super::endpoint::{Endpoint, tcp};

pub type Connection = ClusterConnection<Node>;

pub fn client(endpoint: Endpoint, patience: Duration) -> RedisResult<ClusterClient> {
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

/// One slot of each primary, in order.
pub async fn primaries(connection: &mut Connection) -> RedisResult<Vec<u16>> {
    let ranges: Vec<Vec<Value>> = cmd("CLUSTER").arg("SLOTS").query_async(connection).await?;
    let mut lowest = HashMap::new();
    for range in ranges {
        if let [start, _, Value::Array(primary), ..] = &range[..] {
            let start: u16 = from_redis_value(start.clone())?;
            let slot = lowest
                .entry(format!("{:?}", primary.get(..2)))
                .or_insert(start);
            *slot = start.min(*slot);
        }
    }
    let mut slots = Vec::from_iter(lowest.into_values());
    slots.sort_unstable();
    Ok(slots)
}

/// Sends a command that has no key to the primary of `slot`.
pub async fn send_to(connection: &mut Connection, slot: u16, command: Cmd) -> RedisResult<Value> {
    let node = SingleNodeRoutingInfo::SpecificNode(Route::new(slot, SlotAddr::Master));
    connection
        .route_command(command, RoutingInfo::SingleNode(node))
        .await?
        .extract_error()
}

/// The connection to one node.
#[derive(Clone)]
pub struct Node(MultiplexedConnection);

/// A node answers `MOVED` once another has taken over from it.
fn watch(outcome: Result<&[Value], &redis::RedisError>) {
    let is_moved =
        |reply: &Value| matches!(reply, Value::ServerError(error) if error.code() == "MOVED");
    let is_broken = match outcome {
        Ok(replies) => replies.iter().any(is_moved),
        Err(error) => {
            error.is_io_error() || error.is_unrecoverable_error() || error.is_cluster_error()
        }
    };
    if is_broken {
        note_broken_connection();
    }
}

impl Connect for Node {
    fn connect_with_config<'a, T: IntoConnectionInfo + Send + 'a>(
        info: T,
        config: AsyncConnectionConfig,
    ) -> RedisFuture<'a, Self> {
        let connected = MultiplexedConnection::connect_with_config(info, config);
        connected.map(|connected| connected.map(Self)).boxed()
    }
}

impl ConnectionLike for Node {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        let reply = self.0.send_packed_command(command);
        reply
            .inspect(|reply| watch(reply.as_ref().map(std::slice::from_ref)))
            .boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        let replies = self.0.send_packed_commands(commands, offset, count);
        replies.inspect(|replies| watch(replies.as_deref())).boxed()
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
