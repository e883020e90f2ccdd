//! From a store URL to connections: one server, a Cluster, or the primary that Sentinel names.

use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleResult};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, IntoConnectionInfo, Pipeline, RedisError,
    RedisResult, TlsCertificates, TlsMode, Value,
};
use tokio::sync::Mutex;

use crate::config::StoreConfig;
use crate::error::{Error, Result};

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

/// Makes the pool's connections. deadpool-redis's own Cluster and Sentinel managers take no CA,
/// deadline or `TCP_NODELAY`, so those two are built from the clients.
pub enum Topology {
    Standalone(deadpool_redis::Manager),
    Cluster(ClusterClient),
    Sentinel(Mutex<SentinelClient>),
}

/// A store URL in its parts. The client's own parser takes one host and no raw `@/#` in a password.
struct Url<'a> {
    tls: bool,
    kind: &'a str,
    credentials: Option<&'a str>,
    /// All that follows the credentials, which is safe to show up to its `?`.
    place: &'a str,
}

impl<'a> Url<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.trim().split_once("://")?;
        let (protocol, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (credentials, place) = match rest.rsplit_once('@') {
            Some((credentials, place)) if !rest.starts_with('/') => (Some(credentials), place),
            _ => (None, rest),
        };
        let known = matches!(protocol, "redis" | "rediss")
            && matches!(kind, "" | "unix" | "cluster" | "sentinel");
        known.then_some(Self {
            tls: protocol == "rediss",
            kind,
            credentials,
            place,
        })
    }

    fn node(&self, place: &str) -> RedisResult<ConnectionInfo> {
        let scheme = match (self.kind, self.tls) {
            ("unix", _) => "redis+unix",
            (_, true) => "rediss",
            (_, false) => "redis",
        };
        let info = format!("{scheme}://{place}").into_connection_info()?;
        let mut settings = info.redis_settings().clone();
        if let Some(credentials) = self.credentials {
            let (user, password) = credentials.split_once(':').unwrap_or(("", credentials));
            if !user.is_empty() {
                settings = settings.set_username(decoded(user));
            }
            settings = settings.set_password(decoded(password));
        }
        Ok(info.set_redis_settings(settings).set_tcp_settings(tcp()))
    }
}

fn decoded(text: &str) -> String {
    let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    text.into_owned()
}

fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Deadlines are set for each call, by its size.
fn without_deadlines() -> AsyncConnectionConfig {
    let config = AsyncConnectionConfig::new().set_connection_timeout(None);
    config
        .set_response_timeout(None)
        .set_pipeline_buffer_size(1024)
}

impl Topology {
    /// The topology, and its address without credentials.
    pub fn new(config: &StoreConfig) -> Result<(Self, String)> {
        let url = Url::parse(&config.url).ok_or_else(|| {
            Error::invalid("store.url is not a Redis URL; see config/default.toml")
        })?;
        let address = url.place.split('?').next().unwrap_or_default().to_owned();
        let root_cert = (config.ca_file.as_ref().map(std::fs::read).transpose())
            .map_err(|error| Error::invalid(format!("store.ca_file: {error}")))?;
        let certificates = root_cert.filter(|_| url.tls).map(|pem| TlsCertificates {
            client_tls: None,
            root_cert: Some(pem),
        });
        let timeout = Duration::from_millis(config.timeout_ms.get().into());
        let topology = match url.kind {
            "cluster" => Self::cluster(&url, certificates, timeout),
            "sentinel" => Self::sentinel(&url, certificates),
            _ => Self::standalone(&url, certificates),
        };
        let topology = topology.map_err(|error| Error::invalid(format!("store.url: {error}")))?;
        Ok((topology, address))
    }

    fn standalone(url: &Url<'_>, certificates: Option<TlsCertificates>) -> RedisResult<Self> {
        let mut node = url.node(url.place)?;
        if let Some(certificates) = certificates {
            let client = Client::build_with_tls(node, certificates)?;
            node = client.get_connection_info().clone();
        }
        deadpool_redis::Manager::new_with_config(node, without_deadlines()).map(Self::Standalone)
    }

    fn cluster(
        url: &Url<'_>,
        certificates: Option<TlsCertificates>,
        timeout: Duration,
    ) -> RedisResult<Self> {
        let nodes = url.place.split(',').map(|place| url.node(place));
        let mut builder = ClusterClientBuilder::new(nodes.collect::<RedisResult<Vec<_>>>()?)
            .tcp_settings(tcp())
            .connection_timeout(timeout / 3)
            .min_retry_wait(5)
            .max_retry_wait(100);
        if let Some(certificates) = certificates {
            builder = builder.certs(certificates);
        }
        builder.build().map(Self::Cluster)
    }

    /// `hosts/NAME[/DB][?sentinel_username=…&sentinel_password=…]`
    fn sentinel(url: &Url<'_>, certificates: Option<TlsCertificates>) -> RedisResult<Self> {
        let malformed = || {
            let form = "expected redis+sentinel://host:port,host:port/NAME";
            RedisError::from((redis::ErrorKind::InvalidClientConfig, form))
        };
        let (place, query) = url.place.split_once('?').unwrap_or((url.place, ""));
        let (hosts, path) = place.split_once('/').ok_or_else(malformed)?;
        let (name, database) = path.split_once('/').unwrap_or((path, "0"));
        let nodes = hosts.split(',').map(|place| url.node(place));
        let nodes = nodes.collect::<RedisResult<Vec<_>>>()?;
        let addresses = nodes.iter().map(|node| node.addr().clone());
        let mut builder =
            SentinelClientBuilder::new(addresses, decoded(name), SentinelServerType::Master)?
                .set_client_to_redis_db(database.parse().map_err(|_| malformed())?)
                .set_client_to_redis_tcp_settings(tcp());
        if let Some(user) = nodes[0].redis_settings().username() {
            builder = builder.set_client_to_redis_username(user);
        }
        if let Some(password) = nodes[0].redis_settings().password() {
            builder = builder.set_client_to_redis_password(password);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            builder = match pair.split_once('=') {
                Some(("sentinel_username", user)) => {
                    builder.set_client_to_sentinel_username(decoded(user))
                }
                Some(("sentinel_password", password)) => {
                    builder.set_client_to_sentinel_password(decoded(password))
                }
                _ => return Err(malformed()),
            };
        }
        if url.tls {
            builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
        }
        if let Some(certificates) = certificates {
            builder = builder
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates);
        }
        Ok(Self::Sentinel(Mutex::new(builder.build()?)))
    }
}

impl Manager for Topology {
    type Type = Connection;
    type Error = RedisError;

    async fn create(&self) -> RedisResult<Connection> {
        Ok(match self {
            Self::Standalone(manager) => Connection::Node(manager.create().await?),
            Self::Cluster(client) => Connection::Cluster(client.get_async_connection().await?),
            Self::Sentinel(client) => {
                let primary = client.lock().await.async_get_client().await?;
                let config = without_deadlines();
                let node = primary.get_multiplexed_async_connection_with_config(&config);
                Connection::Node(node.await?)
            }
        })
    }

    /// No PING: a call that fails discards its connection and tries another.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<RedisError> {
        Ok(())
    }
}
