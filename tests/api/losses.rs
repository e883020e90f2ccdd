//! The rows of "What each deployment can lose" in `docs/operations.md`. The embedded store's is in
//! `durability.rs`, and that of a Redis that syncs every write in `exactly_once.rs`.

use std::fs::File;

use crate::support::*;

async fn append(service: &Service, text: &str) {
    let body = json!({"messages": [user(text)], "create": true});
    let key = [("idempotency-key", text)];
    service.send("POST", MESSAGES, &key, body).await.ok();
}

/// The lost write is lost whole, so its repeat is stored, and that of the kept one is not.
async fn assert_only_the_second_is_lost(service: &Service) {
    assert_eq!(service.contents(CHAT).await, json!(["first"]));
    append(service, "first").await;
    append(service, "second").await;
    assert_eq!(service.contents(CHAT).await, json!(["first", "second"]));
}

async fn assert_loses_what_follows_the_mark(mut redis: Rewindable) {
    let backend = Backend::at(redis.url());
    let services = [backend.start_with(&[("SESSION__TTL_SECONDS", "never")])];
    let service = &services[0];
    append(service, "first").await;
    remember(service, "a", "first").await;
    redis.mark().await;
    append(service, "second").await;
    remember(service, "b", "second").await;
    redis.rewind(&services).await;
    assert_only_the_second_is_lost(service).await;
    assert_eq!(remembered(service).await, ["first"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_alone_loses_all_since_its_last_snapshot() {
    assert_loses_what_follows_the_mark(Rewindable::snapshot().await).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_sentinel_failover_loses_what_the_replica_had_not_received() {
    assert_loses_what_follows_the_mark(Rewindable::sentinel().await).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cluster_failover_loses_what_the_replica_had_not_received() {
    assert_loses_what_follows_the_mark(Rewindable::cluster().await).await;
}

/// Cutting the file stands in for a machine that fails before the sync.
#[tokio::test]
#[ignore = "needs Redis"]
async fn an_append_only_file_loses_the_writes_that_were_not_synced() {
    let mut redis = RedisServer::start(&["--appendonly", "yes", "--appendfsync", "everysec"]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    // Redis 7 keeps its files in a folder.
    let files = ["appendonlydir/appendonly.aof.1.incr.aof", "appendonly.aof"];
    let open = |name| {
        File::options()
            .write(true)
            .open(redis.folder().join(name))
            .ok()
    };
    let file = files.into_iter().find_map(open).unwrap();
    let mut lengths = Vec::new();
    for text in ["first", "second"] {
        append(&service, text).await;
        redis
            .until("INFO persistence", r"aof_buffer_length:0\r")
            .await;
        lengths.push(file.metadata().unwrap().len());
    }
    redis.kill();
    file.set_len(lengths[0].midpoint(lengths[1])).unwrap();
    redis.restart();
    redis.until("PING", "PONG").await;
    assert_only_the_second_is_lost(&service).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn with_an_archive_only_what_expires_or_is_not_yet_copied_can_be_lost() {
    let mut redis = Rewindable::snapshot().await;
    let setup = Archived::behind(redis.url());
    let services = [setup.start()];
    let service = &services[0];
    let kept = session("kept/messages");
    append(service, "first").await;
    redis.mark().await;
    append(service, "second").await;
    service
        .post(SESSIONS, lasting("kept", &["copied"]))
        .await
        .expect(201);
    remember(service, "m", "copied").await;
    redis.until_copied().await;
    service.post(&kept, said("within the delay")).await.ok();
    redis.rewind(&services).await;

    assert_only_the_second_is_lost(service).await;
    let contents = service.contents(&session("kept")).await;
    let allowed = [json!(["copied"]), json!(["copied", "within the delay"])];
    assert!(allowed.contains(&contents), "{contents}");
    assert_eq!(remembered(service).await, ["copied"]);
}
