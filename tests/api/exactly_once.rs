//! Writers that retry with their idempotency keys, through two replicas, while Redis suffers.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;

use crate::support::*;

const WRITERS: usize = 6;

struct Writers {
    services: [Service; 2],
    /// Each writer's acknowledged messages, as pairs of an entry id and a text.
    acknowledged: [RefCell<Vec<Value>>; WRITERS],
    stop: Cell<bool>,
}

impl Writers {
    fn on(backend: &Backend) -> Self {
        Self {
            services: [(); 2].map(|()| backend.start_with(&[("STORE__TIMEOUT_MS", "1500")])),
            acknowledged: Default::default(),
            stop: Cell::default(),
        }
    }

    /// Two writers share each session.
    fn path(writer: usize) -> String {
        format!("{SESSIONS}/s{}", writer / 2)
    }

    async fn write(&self, writer: usize) {
        let path = format!("{}/messages", Self::path(writer));
        let mut services = self.services.iter().cycle();
        for number in (0..).take_while(|_| !self.stop.get()) {
            let text = format!("{writer}-{number}");
            let body = json!({"messages": [user(&text)], "create": true});
            eventually("an acknowledgement", async || {
                let (service, key) = (services.next().unwrap(), [("idempotency-key", &*text)]);
                let answer = service.send("POST", &path, &key, &body).await;
                if answer.status != 503 {
                    let id = &answer.ok()["ids"][0];
                    self.acknowledged[writer]
                        .borrow_mut()
                        .push(json!([id, text]));
                }
                answer.status != 503
            })
            .await;
            pause(5).await;
        }
    }

    fn counts(&self) -> [usize; WRITERS] {
        self.acknowledged.each_ref().map(|list| list.borrow().len())
    }

    /// Waits until every writer has had a few more acknowledgements.
    async fn progress(&self) {
        let before = self.counts();
        let moved = || {
            self.counts()
                .iter()
                .zip(before)
                .all(|(now, then)| *now >= then + 5)
        };
        eventually("progress", async || moved()).await;
    }

    async fn during(&self, faults: impl Future<Output = ()>) {
        let faults = async {
            self.progress().await;
            faults.await;
            self.progress().await;
            self.stop.set(true);
        };
        tokio::join!(
            faults,
            join_all((0..WRITERS).map(|writer| self.write(writer)))
        );
    }

    async fn stored(&self, writer: usize) -> Vec<Value> {
        let entries = self.services[writer % 2]
            .transcript(&Self::path(writer))
            .await;
        let pairs = entries.as_array().unwrap().iter();
        let pairs = pairs.map(|entry| json!([entry["id"], entry["message"]["content"]]));
        let prefix = format!("{writer}-");
        pairs
            .filter(|pair| pair[1].as_str().unwrap().starts_with(&prefix))
            .collect()
    }

    async fn assert_each_stored_once_in_order(&self) {
        for (writer, acknowledged) in self.acknowledged.iter().enumerate() {
            assert_eq!(self.stored(writer).await, *acknowledged.borrow());
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_is_killed_and_restarted() {
    let mut redis = RedisServer::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let backend = Backend::at(redis.url());
    let writers = Writers::on(&backend);
    let faults = async {
        for _ in 0..4 {
            redis.kill();
            pause(100).await;
            redis.restart();
            writers.progress().await;
        }
    };
    writers.during(faults).await;
    writers.assert_each_stored_once_in_order().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_users_cluster_slot_is_moved() {
    let cluster = Cluster::start(&[]).await;
    let backend = Backend::at(cluster.url());
    let writers = Writers::on(&backend);
    let home = cluster.home("ada");
    let faults = async {
        for from in home..home + 3 {
            cluster.move_slot("ada", from % 3, (from + 1) % 3).await;
            writers.progress().await;
        }
    };
    writers.during(faults).await;
    writers.assert_each_stored_once_in_order().await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_proxy_drops_replies() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(&redis);
    let backend = Backend::at(&proxy.url);
    let writers = Writers::on(&backend);
    let faults = async {
        for (silently, count) in [(false, 10), (true, 2), (false, 10)] {
            proxy.faults.lock().silently = silently;
            proxy.faults.lock().replies_to_lose = count;
            eventually("the losses", async || {
                proxy.faults.lock().replies_to_lose == 0
            })
            .await;
            writers.progress().await;
        }
    };
    writers.during(faults).await;
    writers.assert_each_stored_once_in_order().await;
}

/// Replication is asynchronous, so this promises less: no copy, no disorder, and no loss but of
/// what the old primary had not passed on.
#[tokio::test]
#[ignore = "needs Redis"]
async fn sentinel_fails_over() {
    let mut redis = Replicated::start().await;
    let backend = Backend::at(redis.url());
    let writers = Writers::on(&backend);
    let (mut replicated, mut promoted) = ([0; WRITERS], [0; WRITERS]);
    let faults = async {
        replicated = writers.counts();
        redis.primary.run("SET marker 1");
        redis.replica.until("KEYS marker", "marker").await;
        redis.primary.kill();
        redis.replica.until("ROLE", "master").await;
        promoted = writers.counts();
    };
    writers.during(faults).await;
    for (writer, acknowledged) in writers.acknowledged.iter().enumerate() {
        let stored = writers.stored(writer).await;
        let at_risk = replicated[writer]..promoted[writer];
        let mut expected = acknowledged
            .take()
            .into_iter()
            .enumerate()
            .collect::<Vec<_>>();
        expected.retain(|(at, message)| !at_risk.contains(at) || stored.contains(message));
        assert_eq!(
            stored,
            Vec::from_iter(expected.into_iter().map(|(_, message)| message))
        );
    }
}
