//! Several servers that work as one.

use super::RedisServer;

/// Replicas start to copy at once.
pub const REPLICATING: [&str; 2] = ["--repl-diskless-sync", "no"];

pub struct Cluster {
    /// Three primaries, then any replicas.
    pub nodes: Vec<RedisServer>,
}

impl Cluster {
    pub async fn start(options: &[&str]) -> Self {
        let mut cluster = Self { nodes: Vec::new() };
        for third in 0..3 {
            let node = cluster.join(options);
            let slots = (third * 16384 / 3..(third + 1) * 16384 / 3).map(|slot| format!(" {slot}"));
            node.run(&format!("CLUSTER ADDSLOTS{}", slots.collect::<String>()));
        }
        for node in &cluster.nodes {
            node.until("CLUSTER INFO", "cluster_state:ok").await;
        }
        cluster
    }

    fn join(&mut self, options: &[&str]) -> &RedisServer {
        let clustered = ["--cluster-enabled", "yes"];
        let node = RedisServer::start(&[&clustered, &REPLICATING, options].concat());
        node.run(&format!(
            "CLUSTER SET-CONFIG-EPOCH {}",
            self.nodes.len() + 1
        ));
        for other in &self.nodes {
            node.run(&format!("CLUSTER MEET 127.0.0.1 {}", other.port));
        }
        self.nodes.push_mut(node)
    }

    pub async fn add_replica(&mut self, primary: usize, options: &[&str]) {
        let primary = self.id(primary);
        let replica = self.join(options);
        replica.until("CLUSTER NODES", &primary).await;
        replica.run(&format!("CLUSTER REPLICATE {primary}"));
        replica.until("ROLE", "\"connected\"").await;
        for node in &self.nodes {
            node.until("CLUSTER NODES", &format!("slave {primary}"))
                .await;
        }
    }

    pub fn addresses(&self) -> String {
        addresses(&self.nodes)
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.addresses())
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].call(&["CLUSTER", "MYID"])
    }

    fn slot(&self, user: &str) -> usize {
        self.nodes[0].call(&["CLUSTER", "KEYSLOT", &format!("default:{user}")])
    }

    /// The node that a user's keys start out on.
    pub fn home(&self, user: &str) -> usize {
        (self.slot(user) * 3 + 2) / 16384
    }

    /// Moves a user's slot as `redis-cli --cluster reshard` does, but key by key and slowly.
    pub async fn move_slot(&self, user: &str, from: usize, to: usize) {
        let (slot, source, target) = (self.slot(user), &self.nodes[from], &self.nodes[to]);
        target.run(&format!(
            "CLUSTER SETSLOT {slot} IMPORTING {}",
            self.id(from)
        ));
        source.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
        let next = ["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), "1"];
        while let [key] = &source.call::<Vec<String>>(&next)[..] {
            source.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 10000", target.port));
            super::pause(30).await;
        }
        for node in [target, source] {
            node.run(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }
}

/// A primary and its replica, which three Sentinels watch as `chats`.
pub struct Replicated {
    pub primary: RedisServer,
    pub replica: RedisServer,
    pub sentinels: Vec<RedisServer>,
}

impl Replicated {
    pub async fn start() -> Self {
        let primary = RedisServer::start(&REPLICATING);
        let replica = primary.start_replica().await;
        let watch = format!(
            "sentinel monitor chats 127.0.0.1 {} 2
             sentinel down-after-milliseconds chats 2000
             sentinel failover-timeout chats 4000",
            primary.port
        );
        let sentinels = [(); 3].map(|()| RedisServer::configured(&watch, &["--sentinel"]));
        for sentinel in &sentinels {
            let linked = r#"master-link-status"'), bulk-string('"ok"#;
            sentinel.until("SENTINEL REPLICAS chats", linked).await;
            sentinel.until("SENTINEL CKQUORUM chats", "OK 3").await;
        }
        Self {
            primary,
            replica,
            sentinels: sentinels.into(),
        }
    }

    pub fn addresses(&self) -> String {
        addresses(&self.sentinels)
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/chats", self.addresses())
    }
}

fn addresses(servers: &[RedisServer]) -> String {
    Vec::from_iter(servers.iter().map(RedisServer::address)).join(",")
}
