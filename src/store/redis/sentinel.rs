//! Asks Sentinels for the primary. The redis crate's own client for this needs `ROLE`, which an ACL
//! user without `@dangerous` lacks, and believes the first Sentinel to answer, however stale.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Client, ErrorKind, RedisError, RedisResult};

use super::endpoint::{Endpoint, Login, connection_config, decoded};

pub struct Sentinels {
    sentinels: Vec<Sentinel>,
    name: String,
    database: u32,
    endpoint: Endpoint,
    patience: Duration,
    /// Stands while no Sentinel answers, since there is then no failover either.
    in_use: Mutex<Option<Primary>>,
}

struct Sentinel {
    client: Client,
    idle: Mutex<Option<MultiplexedConnection>>,
}

/// Each failover has a higher epoch, so the greatest of these is the newest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Primary {
    epoch: u64,
    address: String,
}

impl Sentinels {
    /// The place is `hosts/NAME[/DB][?sentinel_username=…&sentinel_password=…]`.
    pub fn new(endpoint: Endpoint, patience: Duration) -> RedisResult<Self> {
        let malformed = || {
            let form = "expected redis+sentinel://host:port,host:port/NAME";
            RedisError::from((ErrorKind::InvalidClientConfig, form))
        };
        let (place, query) = (endpoint.place.split_once('?')).unwrap_or((&endpoint.place, ""));
        let (hosts, path) = place.split_once('/').ok_or_else(malformed)?;
        let (name, database) = path.split_once('/').unwrap_or((path, "0"));
        let mut login = Login::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sentinel_username", user)) => login.user = Some(decoded(user)),
                Some(("sentinel_password", password)) => login.password = Some(decoded(password)),
                _ => return Err(malformed()),
            }
        }
        let sentinel = |host| {
            Ok(Sentinel {
                client: endpoint.client(host, &login)?,
                idle: Mutex::default(),
            })
        };
        Ok(Self {
            sentinels: hosts.split(',').map(sentinel).collect::<RedisResult<_>>()?,
            name: decoded(name),
            database: database.parse().map_err(|_| malformed())?,
            endpoint,
            patience,
            in_use: Mutex::default(),
        })
    }

    pub async fn connect_to_primary(&self) -> RedisResult<MultiplexedConnection> {
        let in_use = self.in_use.lock().clone();
        let primary = match in_use {
            Some(primary) => primary,
            None => {
                let named = self.ask_all().await.0?;
                self.in_use.lock().get_or_insert(named).clone()
            }
        };
        let place = format!("{}/{}", primary.address, self.database);
        connect(&self.endpoint.client(&place, &self.endpoint.login)?).await
    }

    /// The address that connections go to from now on, if that has just changed.
    pub async fn new_primary(&self) -> Option<String> {
        let (named, all_answered) = self.ask_all().await;
        let (named, mut in_use) = (named.ok()?, self.in_use.lock());
        let in_use = in_use.as_mut()?;
        // An older epoch is a Sentinel that lags, unless they were all set up afresh.
        if named.epoch < in_use.epoch && !all_answered {
            return None;
        }
        let old = std::mem::replace(in_use, named);
        (old.address != in_use.address).then(|| in_use.address.clone())
    }

    /// The newest answer, and whether every Sentinel gave one.
    async fn ask_all(&self) -> (RedisResult<Primary>, bool) {
        let ask = |sentinel| async move {
            let answer = tokio::time::timeout(self.patience, self.ask(sentinel)).await;
            answer.map_err(|_| std::io::Error::other("a Sentinel did not answer in time"))?
        };
        let answers = join_all(self.sentinels.iter().map(ask)).await;
        let all_answered = answers.iter().all(Result::is_ok);
        let newest = answers.into_iter().max_by_key(|answer| answer.clone().ok());
        (newest.expect("a URL names at least one host"), all_answered)
    }

    async fn ask(&self, sentinel: &Sentinel) -> RedisResult<Primary> {
        // Put back only after an answer, so that a broken or silent connection is not used again.
        let idle = sentinel.idle.lock().take();
        let mut connection = match idle {
            Some(connection) => connection,
            None => connect(&sentinel.client).await?,
        };
        // During a failover only the second command has the new address. In this order, an old
        // address never comes with a new epoch.
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            questions.cmd("SENTINEL").arg(question).arg(&self.name);
        }
        let (state, (host, port)): (HashMap<String, String>, (String, u16)) =
            questions.query_async(&mut connection).await?;
        *sentinel.idle.lock() = Some(connection);
        let epoch = state.get("config-epoch").and_then(|text| text.parse().ok());
        Ok(Primary {
            epoch: epoch.unwrap_or(0),
            address: match host.contains(':') {
                true => format!("[{host}]:{port}"),
                false => format!("{host}:{port}"),
            },
        })
    }
}

async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = connection_config();
    (client.get_multiplexed_async_connection_with_config(&config)).await
}
