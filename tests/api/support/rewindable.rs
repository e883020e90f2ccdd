//! The ways in which Redis comes back older than it was.

use super::{Cluster, RedisServer, Replicated, Service, eventually, until_copied};

pub enum Rewindable {
    /// One server with its default snapshots, which restarts.
    Snapshot(Box<RedisServer>),
    Sentinel(Box<Replicated>),
    /// With a replica of the node that holds ada.
    Cluster(Cluster),
}

impl Rewindable {
    pub async fn snapshot() -> Self {
        Self::Snapshot(RedisServer::configured("", &[]).into())
    }

    pub async fn sentinel() -> Self {
        Self::Sentinel(Replicated::start().await.into())
    }

    pub async fn cluster() -> Self {
        let mut cluster = Cluster::start(&[]).await;
        cluster.add_replica(cluster.home("ada"), &[]).await;
        Self::Cluster(cluster)
    }

    pub fn url(&self) -> String {
        match self {
            Self::Snapshot(redis) => redis.url(),
            Self::Sentinel(redis) => redis.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    /// The server that holds ada's keys after `rewind`.
    pub fn survivor(&self) -> &RedisServer {
        match self {
            Self::Snapshot(redis) => redis,
            Self::Sentinel(redis) => &redis.replica,
            Self::Cluster(cluster) => &cluster.nodes[3],
        }
    }

    fn primary(&mut self) -> &mut RedisServer {
        match self {
            Self::Snapshot(redis) => redis,
            Self::Sentinel(redis) => &mut redis.primary,
            Self::Cluster(cluster) => {
                let home = cluster.home("ada");
                &mut cluster.nodes[home]
            }
        }
    }

    pub async fn until_copied(&self) {
        match self {
            Self::Snapshot(redis) => until_copied([&**redis]).await,
            Self::Sentinel(redis) => until_copied([&redis.primary, &redis.replica]).await,
            Self::Cluster(cluster) => until_copied(&cluster.nodes).await,
        }
    }

    /// Ada's server loses all that it has, once the archive has caught up.
    pub async fn flush_once_copied(&self) {
        self.until_copied().await;
        self.survivor().run("FLUSHALL");
    }

    /// What is written from now on is lost at `rewind`.
    pub async fn mark(&mut self) {
        if let Self::Snapshot(redis) = self {
            return redis.run("SAVE");
        }
        self.primary().run("SET {default:ada}mark 1");
        let replica = self.survivor();
        replica.until("KEYS *mark", "mark").await;
        // With a login that the primary refuses, the replica stays behind and can still be promoted.
        replica.run("CONFIG SET masteruser nobody");
        replica.run("CONFIG SET masterauth wrong");
        replica.run("CLIENT KILL TYPE master");
    }

    /// Returns once each of the services has found Redis again. It uses none of ada's logs.
    pub async fn rewind(&mut self, services: &[Service]) {
        self.primary().kill();
        match self {
            Self::Snapshot(redis) => redis.restart(),
            Self::Sentinel(_) => {}
            Self::Cluster(_) => self.survivor().run("CLUSTER FAILOVER TAKEOVER"),
        }
        self.survivor().until("ROLE", "master").await;
        for service in services {
            let is_back = async || {
                let probe = r#"{"ttlSeconds":1}"#;
                let created = service.post(super::SESSIONS, probe).await;
                created.status == 201
            };
            eventually("Redis is back", is_back).await;
        }
        // The probes leave the list.
        super::pause(1600).await;
    }
}
