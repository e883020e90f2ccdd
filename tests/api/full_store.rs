//! A store with no room: writes are a 507 that loses nothing, and reads and deletes go on.

use crate::support::*;

const OTHER: &str = "/v1/users/ada/sessions/other";

fn batch() -> Value {
    let message = user("some words ".repeat(1000));
    json!({"messages": vec![message; 10], "create": true})
}

/// Two sessions whose expiry is due to slide at the next read.
async fn seed(service: &Service) {
    for id in ["chat", "other"] {
        let entries = ["a", "b", "c", "d"].map(|id| entry(id, id));
        let session = json!({"sessionId": id, "entries": entries, "ttlSeconds": 100});
        service.post(SESSIONS, session).await.expect(201);
    }
    pause(600).await;
}

/// Appends to `chat` until the store refuses, and answers with how many messages it has.
async fn fill(service: &Service) -> usize {
    for batches in 0..500 {
        let answer = service.post(MESSAGES, batch()).await;
        if answer.status != 200 {
            answer.problem(507, "store_full");
            return 4 + 10 * batches;
        }
    }
    panic!("the store never filled");
}

async fn assert_reads_work(service: &Service, count: usize) {
    assert_eq!(service.get(CHAT).await.ok()["messageCount"], count);
    assert_eq!(
        service.transcript(CHAT).await.as_array().unwrap().len(),
        count
    );
    assert_eq!(
        texts(&service.get(OTHER).await.ok()),
        json!(["a", "b", "c", "d"])
    );
    service.get(&format!("{MESSAGES}/a")).await.ok();
    let listed = service.get(SESSIONS).await.ok();
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 2);
    // The first such read of a session tries to record it.
    service
        .get(&format!("{OTHER}/context?beforeUser=true"))
        .await
        .ok();
    service.get("/readyz").await.ok();
}

async fn assert_deletes_make_room(service: &Service) {
    let key = [("idempotency-key", "k")];
    service
        .send("DELETE", &format!("{OTHER}/messages/b"), &key, "")
        .await
        .expect(204);
    service
        .delete(&format!("{OTHER}/messages?last=1"))
        .await
        .ok();
    assert_eq!(service.contents(OTHER).await, json!(["a", "c"]));
    service
        .delete(&format!("{OTHER}/messages?all=true"))
        .await
        .ok();
    service.send("DELETE", CHAT, &key, "").await.expect(204);
}

async fn assert_writes_resume(service: &Service) {
    eventually("a write", async || {
        service.post(MESSAGES, batch()).await.status == 200
    })
    .await;
    assert_eq!(service.get(CHAT).await.ok()["messageCount"], 10);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_at_maxmemory() {
    let redis = RedisServer::start(&["--maxmemory", "8mb"]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    seed(&service).await;
    let count = fill(&service).await;
    // Buffers come and go, so only well past the limit is every write refused.
    redis.run("CONFIG SET maxmemory 4mb");
    let keys = redis.keys();
    let key = [("idempotency-key", "refused")];
    for (method, path, body) in [
        ("POST", SESSIONS, json!({"messages": [user(1)]})),
        ("POST", MESSAGES, json!({"entries": [entry("new", "1")]})),
        ("PUT", MESSAGES, json!({"messages": [user(1)]})),
        ("PATCH", CHAT, json!({"title": "t"})),
        (
            "PATCH",
            &format!("{MESSAGES}/a"),
            json!({"message": user(1)}),
        ),
    ] {
        for headers in [&key[..], &[]] {
            service
                .send(method, path, headers, &body)
                .await
                .problem(507, "store_full");
        }
    }
    assert_eq!(redis.keys(), keys);
    redis.run("SCRIPT FLUSH");
    assert_reads_work(&backend.start(), count).await;
    assert_deletes_make_room(&service).await;
    assert_writes_resume(&service).await;
}

/// Redis then refuses every write, deletes too.
#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_that_cannot_save() {
    let redis = RedisServer::start(&["--save", "3600", "1"]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    seed(&service).await;
    let obstacle = redis.folder().join("dump.rdb");
    std::fs::create_dir(&obstacle).unwrap();
    redis.run("BGSAVE");
    redis
        .until("INFO persistence", "rdb_last_bgsave_status:err")
        .await;

    service
        .post(MESSAGES, batch())
        .await
        .problem(507, "store_full");
    assert_reads_work(&service, 4).await;
    std::fs::remove_dir(&obstacle).unwrap();
    redis.run("SAVE");
    assert_deletes_make_room(&service).await;
    assert_writes_resume(&service).await;
}

async fn sqlite_under(wrapper: &[&str]) {
    let backend = Backend::sqlite();
    let service = backend.start_under(wrapper);
    seed(&service).await;
    let count = fill(&service).await;
    for _ in 0..3 {
        service
            .post(MESSAGES, batch())
            .await
            .problem(507, "store_full");
    }
    assert_reads_work(&service, count).await;
    assert_deletes_make_room(&service).await;
    assert_writes_resume(&service).await;
}

#[tokio::test]
#[ignore = "needs Linux, with user namespaces"]
async fn sqlite_on_a_full_disk() {
    let on_a_small_disk = r#"mkdir data && mount -t tmpfs -o size=6m tmpfs data && exec "$0""#;
    sqlite_under(&[
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        on_a_small_disk,
    ])
    .await;
}

#[tokio::test]
async fn sqlite_at_a_file_size_limit() {
    sqlite_under(&["sh", "-c", r#"ulimit -f 6000 && exec "$0""#]).await;
}
