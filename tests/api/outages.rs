//! Redis stops, stalls, forgets or steps down; the service carries on without a restart.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::*;

const DEADLINE: [(&str, &str); 1] = [("STORE__TIMEOUT_MS", "1500")];

async fn append(service: &Service, text: impl ToString) -> Answer {
    service
        .post(MESSAGES, json!({"messages": [user(text)], "create": true}))
        .await
}

async fn assert_unavailable(service: &Service) {
    let calls = [CHAT, SESSIONS, "/readyz"].map(|path| service.get(path));
    let (reads, write) = tokio::join!(join_all(calls), service.patch(CHAT, json!({"title": "t"})));
    for answer in reads.iter().chain([&write]) {
        answer.problem(503, "store_unavailable");
        assert_eq!(answer.headers["retry-after"], "1");
    }
    service.get("/healthz").await.ok();
}

async fn until_ready(service: &Service) {
    eventually("readiness", async || {
        service.get("/readyz").await.status == 200
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_killed_or_frozen_redis_is_a_503_until_it_is_back() {
    let mut redis = RedisServer::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let backend = Backend::at(redis.url());
    let service = backend.start_with(&DEADLINE);
    eventually("a write", async || append(&service, 1).await.status == 200).await;

    redis.kill();
    assert_unavailable(&service).await;
    redis.restart();
    until_ready(&service).await;

    redis.signal("STOP");
    assert_unavailable(&service).await;
    assert_unavailable(&service).await;
    redis.signal("CONT");
    until_ready(&service).await;
    assert_eq!(service.contents(CHAT).await[0], "1");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_next_request_succeeds_after_a_script_flush_or_an_idle_close() {
    let redis = RedisServer::start(&["--timeout", "1"]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    let long = "word ".repeat(60_000);
    for text in ["short", &long] {
        append(&service, text).await.ok();
        redis.run("SCRIPT FLUSH");
        append(&service, text).await.ok();
        redis.until("INFO clients", r"connected_clients:1\r").await;
        append(&service, text).await.ok();
    }
    redis.run("SCRIPT FLUSH");
    let transcript = backend.start().contents(CHAT).await;
    assert_eq!(
        transcript,
        json!(["short", "short", "short", long, long, long])
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_next_request_succeeds_after_the_address_moves_to_a_new_primary() {
    let redis = Replicated::start().await;
    drop(redis.sentinels);
    let proxy = Proxy::to(&redis.primary);
    let backend = Backend::at(&proxy.url);
    let service = backend.start();
    append(&service, 1).await.ok();
    redis.replica.until("KEYS *", ":log:chat").await;

    // As a managed service does it: open connections stay with the demoted server.
    redis.replica.run("REPLICAOF NO ONE");
    redis
        .primary
        .run(&format!("REPLICAOF 127.0.0.1 {}", redis.replica.port));
    proxy.faults.lock().target = redis.replica.address();
    append(&service, 2).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["1", "2"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_backlog_of_requests_does_not_keep_the_service_from_reconnecting() {
    let redis = RedisServer::start(&[]);
    let proxy = Proxy::to(&redis);
    let backend = Backend::at(&proxy.url);
    let service = backend.start_with(&DEADLINE);
    proxy.faults.lock().setup = Duration::from_secs(600);
    redis.run("CLIENT KILL TYPE normal");

    // Requests come far more often than a connection can be made, and the queue never empties.
    let steady_load = (0..250).map(async |turn| {
        pause(turn * 20).await;
        if turn == 100 {
            proxy.faults.lock().setup = Duration::from_millis(200);
        }
        service.get("/readyz").await.status
    });
    let statuses = join_all(steady_load).await;
    assert_eq!((statuses[0], statuses[225]), (503, 200), "{statuses:?}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_frozen_cluster_node_stops_only_its_own_users_until_its_replica_takes_over() {
    let mut cluster = Cluster::start(&[]).await;
    let frozen = cluster.home("ada");
    cluster.add_replica(frozen, &[]).await;
    let other = ["bo", "cy", "di"]
        .into_iter()
        .find(|user| cluster.home(user) != frozen);
    let others = format!("/v1/users/{}/sessions", other.unwrap());
    let backend = Backend::at(cluster.url());
    let service = backend.start_with(&DEADLINE);
    append(&service, 1).await.ok();
    cluster.nodes[3].until("KEYS *", ":log:chat").await;

    cluster.nodes[frozen].signal("STOP");
    for _ in 0..2 {
        service.get(CHAT).await.problem(503, "store_unavailable");
        service.post(&others, "").await.expect(201);
    }
    cluster.nodes[3].run("CLUSTER FAILOVER TAKEOVER");
    eventually("the failover", async || {
        service.get(CHAT).await.status == 200
    })
    .await;
    append(&service, 2).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["1", "2"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_primary_that_sentinel_replaced_is_left_before_it_refuses_anything() {
    let redis = Replicated::start().await;
    let backend = Backend::at(redis.url());
    let service = backend.start();
    append(&service, 1).await.ok();
    redis.replica.until("KEYS *", ":log:chat").await;

    redis.sentinels[2].run("SENTINEL FAILOVER chats");
    eventually("the switch", async || {
        service.log().contains("a new primary")
    })
    .await;
    append(&service, 2).await.ok();
    let log = redis
        .replica
        .keys()
        .into_iter()
        .find(|key| key.ends_with(":log:chat"));
    // The record, two entries and the head.
    assert_eq!(redis.replica.call::<u32>(&["LLEN", &log.unwrap()]), 4);
}
