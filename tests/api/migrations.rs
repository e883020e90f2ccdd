//! Starting on data of an older or a newer format, with kills and with other replicas.

use std::process::Stdio;

use crate::support::*;

const PREFIX: [(&str, &str); 1] = [("STORE__PREFIX", "p:")];
const LOG: &str = "p:{default:ada}:log:chat";

fn start_together(backend: &Backend, settings: &[(&str, &str)]) -> [Service; 3] {
    std::thread::scope(|scope| {
        let starts = [(); 3].map(|()| scope.spawn(|| backend.start_with(settings)));
        starts.map(|start| start.join().unwrap())
    })
}

async fn assert_archives(service: &Service) {
    service
        .put(MESSAGES, json!({"messages": [user(1)]}))
        .await
        .ok();
    service.post(ARCHIVE, "").await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["1"]));
}

#[tokio::test]
async fn replicas_migrate_one_sqlite_archive_together_and_refuse_a_newer_one() {
    let (backend, settings) = (Backend::memory(), [("ARCHIVE__URL", "sqlite://archive.db")]);
    assert_archives(&start_together(&backend, &settings)[0]).await;
    let file = rusqlite::Connection::open(backend.folder().join("archive.db")).unwrap();
    let format = file.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
    assert_eq!(format.unwrap(), 2);
    file.pragma_update(None, "user_version", 3).unwrap();
    assert!(refusal(backend.command(&settings)).contains("newer threadkeep"));
}

#[tokio::test]
async fn a_kill_during_the_first_start_harms_nothing() {
    let backend = Backend::sqlite();
    let log = backend.database_file().with_extension("db-wal");
    for _ in 0..4 {
        let logged = || log.metadata().map_or(0, |file| file.len());
        let before = logged();
        let mut process = backend.command(&[]).stderr(Stdio::null()).spawn().unwrap();
        // Each start is killed as soon as it writes more than the last one did.
        for _ in (0..2000).take_while(|_| logged() <= before) {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        process.kill().unwrap();
        process.wait().unwrap();
    }
    assert_archives(&backend.start()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_survives_a_kill_and_a_race_and_then_needs_no_right_to_create() {
    let (postgres, backend) = (PostgresServer::start(), Backend::memory());
    let url = postgres.url();
    let settings = [("ARCHIVE__URL", &*url)];
    let (owner, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    let run = async |sql: &str| owner.batch_execute(sql).await;
    run("CREATE ROLE limited LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        .await
        .unwrap();
    let limited = url.replace("app@", "limited@");
    let limited = [("ARCHIVE__URL", &*limited)];
    let said = refusal(backend.command(&limited));
    assert!(
        said.contains("step 1") && said.contains("permission denied"),
        "{said}"
    );

    // The second step waits for this transaction, which holds a name that it needs.
    run("BEGIN; CREATE TABLE threadkeep_deletions ()")
        .await
        .unwrap();
    let mut killed = backend.command(&settings).spawn().unwrap();
    let waiting = "SELECT ''::bytea FROM pg_locks WHERE NOT granted";
    eventually("a step waits", async || {
        !postgres.column(waiting).await.is_empty()
    })
    .await;
    killed.kill().unwrap();
    killed.wait().unwrap();
    // PostgreSQL would finish the batch of a client that has gone.
    let end = "SELECT pg_terminate_backend(pid)::text::bytea FROM pg_stat_activity
               WHERE application_name = 'threadkeep'";
    postgres.column(end).await;
    run("ROLLBACK").await.unwrap();
    drop(start_together(&backend, &settings));

    run("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO limited")
        .await
        .unwrap();
    assert_archives(&backend.start_with(&limited)).await;
    // This is what format 1 tries at its start.
    assert!(
        run("CREATE TABLE IF NOT EXISTS threadkeep_roster ()")
            .await
            .is_err()
    );
    run("INSERT INTO threadkeep_migrations VALUES ('archive', 99)")
        .await
        .unwrap();
    assert!(refusal(backend.command(&settings)).contains("newer threadkeep"));
}

/// A Redis as format 1 left it, with a session whose expiry is due to slide.
async fn redis_in_format_1() -> (RedisServer, Backend) {
    let redis = RedisServer::start(&["--save", "3600", "1"]);
    let backend = Backend::at(redis.url());
    let session = json!({"entries": [entry("a", "a")], "ttlSeconds": 100});
    backend.start_with(&PREFIX).create_chat(session).await;
    let old_head = "local head = redis.call('LINDEX', KEYS[1], -1)
                    redis.call('LSET', KEYS[1], -1, '\\1' .. head:sub(2, 69))";
    redis.call::<()>(&["EVAL", old_head, "1", LOG]);
    redis.run("SET p:format 1");
    pause(600).await;
    (redis, backend)
}

/// Of the mark, and of the session's head.
fn formats(redis: &RedisServer) -> (u8, u8) {
    let head: Vec<u8> = redis.call(&["LINDEX", LOG, "-1"]);
    (redis.call(&["GET", "p:format"]), head[0])
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_full_redis_is_marked_at_the_start_and_a_head_at_its_next_write() {
    let (redis, backend) = redis_in_format_1().await;
    redis.run("CONFIG SET maxmemory 1");
    let [service, ..] = start_together(&backend, &PREFIX);
    assert_eq!(service.listed(false).await, json!(["chat"]));
    assert_eq!(formats(&redis), (2, 1));
    redis.run("CONFIG SET maxmemory 0");
    service
        .post(MESSAGES, json!({"entries": [entry("b", "b")]}))
        .await
        .ok();
    assert_eq!(formats(&redis), (2, 2));
    assert_eq!(service.contents(CHAT).await, json!(["a", "b"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_redis_that_takes_no_write_serves_reads_and_is_marked_before_any_head() {
    let (redis, backend) = redis_in_format_1().await;
    std::fs::create_dir(redis.folder().join("dump.rdb")).unwrap();
    redis.run("BGSAVE");
    redis
        .until("INFO persistence", "rdb_last_bgsave_status:err")
        .await;
    let (service, append) = (backend.start_with(&PREFIX), json!({"messages": [user(1)]}));
    assert_eq!(service.contents(CHAT).await, json!(["a"]));
    service
        .post(MESSAGES, &append)
        .await
        .problem(507, "store_full");
    assert_eq!(formats(&redis), (1, 1));

    redis.run("CONFIG SET stop-writes-on-bgsave-error no");
    eventually("a write", async || {
        service.get(CHAT).await.ok();
        let status = service.post(MESSAGES, &append).await.status;
        assert_ne!(formats(&redis), (1, 2));
        status == 200
    })
    .await;
    assert_eq!(formats(&redis), (2, 2));
}
