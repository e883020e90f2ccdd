//! Redis comes back older than the archive: from a snapshot, or as a replica that was behind.

use crate::search::holding;
use crate::support::*;

/// Makes each `async fn name(redis: Rewindable)` a test on every way of going back.
macro_rules! on_every_rewind {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            on_every_rewind!(@ $name: snapshot, sentinel, cluster);
        }
    )+};
    (@ $name:ident: $($way:ident),+) => {$(
        #[tokio::test]
        #[ignore = "needs Redis and PostgreSQL"]
        async fn $way() {
            super::$name(crate::support::Rewindable::$way().await).await;
        }
    )+};
}

on_every_rewind!(
    where_redis_is_merely_behind_the_copy_wins,
    where_the_two_have_diverged_both_are_kept,
    what_was_deleted_stays_deleted,
);

async fn where_redis_is_merely_behind_the_copy_wins(mut redis: Rewindable) {
    let setup = Archived::behind(redis.url());
    let services = setup.replicas(&[]);
    let (one, other) = (&services[0], &services[1]);
    let append = async |service: &Service, id: &str, text: &str| {
        let messages = format!("{}/messages", session(id));
        service.post(&messages, said(text)).await.ok();
    };
    // Each is named for the request that first meets it afterwards.
    let ids = ["append", "read", "edit", "fork", "export"];
    for id in ids {
        one.post(SESSIONS, lasting(id, &["one"])).await.expect(201);
    }
    let expiring = json!({"sessionId": "chat", "messages": [user("one")]});
    one.post(SESSIONS, expiring).await.expect(201);
    remember(one, "m", "old").await;
    // Otherwise their visits would come back with Redis, and be the first to meet them.
    redis.until_copied().await;
    redis.mark().await;
    for id in ids.into_iter().chain(["chat"]) {
        append(one, id, "two").await;
    }
    one.post(ARCHIVE, "").await.ok();
    one.post(SESSIONS, lasting("new", &["one"]))
        .await
        .expect(201);
    remember(one, "m", "changed").await;
    remember(one, "n", "new").await;
    redis.until_copied().await;
    redis.rewind(&services).await;

    append(other, "append", "three").await;
    assert_eq!(
        other.contents(&session("read")).await,
        json!(["one", "two"])
    );
    let edited = format!("{}/messages/one", session("edit"));
    one.patch(&edited, json!({"message": user("1")})).await.ok();
    let fork = format!("{}/fork", session("fork"));
    let forked = other.post(&fork, json!({"sessionId": "forked"})).await;
    assert_eq!(forked.expect(201)["messageCount"], 2);
    let exported = one.get(&format!("{}/export", session("export"))).await;
    assert_eq!(texts(&exported.ok()), json!(["one", "two"]));
    assert_eq!(remembered(other).await, ["changed", "new"]);
    append(one, "chat", "three").await;
    append(other, "chat", "four").await;
    one.post(ARCHIVE, "").await.ok();

    redis.until_copied().await;
    for _hot_then_cold in 0..2 {
        for (id, expected) in [
            ("chat", json!(["one", "two", "three", "four"])),
            ("append", json!(["one", "two", "three"])),
            ("edit", json!(["1", "two"])),
            ("new", json!(["one"])),
        ] {
            assert_eq!(one.contents(&session(id)).await, expected, "{id}");
        }
        let listed = one.listed("any").await;
        assert_eq!(listed.as_array().unwrap().len(), 8, "{listed}");
        assert_eq!(one.listed(true).await, json!(["chat"]));
        redis.survivor().run("FLUSHALL");
    }
}

async fn where_the_two_have_diverged_both_are_kept(mut redis: Rewindable) {
    let mut setup = Archived::behind(redis.url()).with_postgres();
    let services = setup.replicas(&[]);
    let (one, other) = (&services[0], &services[1]);
    let mut chat = lasting("chat", &["one"]);
    chat["metadata"] = json!({"topic": "counting"});
    one.post(SESSIONS, chat).await.expect(201);
    for id in ["both", "changed", "forgotten"] {
        remember(one, id, id).await;
    }
    redis.mark().await;
    one.post(MESSAGES, said("two")).await.ok();
    remember(one, "cold", "cold").await;
    remember(one, "changed", "changed since").await;
    one.delete(&format!("{MEMORIES}/forgotten"))
        .await
        .expect(204);
    redis.until_copied().await;

    // With the archive down, nothing can tell that Redis is behind.
    setup.postgres().stop();
    redis.rewind(&services).await;
    other.post(MESSAGES, said("three")).await.ok();
    other.post(MESSAGES, said("four")).await.ok();
    remember(other, "hot", "hot").await;
    setup.postgres().restart();

    redis.until_copied().await;
    for _hot_then_cold in 0..2 {
        assert_eq!(one.contents(CHAT).await, json!(["one", "three", "four"]));
        assert_eq!(one.listed(false).await, json!(["chat"]));
        let archived = one.listed(true).await;
        let [id] = &archived.as_array().unwrap()[..] else {
            panic!("not one recovered session: {archived}");
        };
        let recovered = other.get(&session(id.as_str().unwrap())).await.ok();
        assert_eq!(texts(&recovered), json!(["one", "two"]));
        let metadata = json!({"topic": "counting", "recoveredFrom": "chat"});
        assert_eq!(recovered["metadata"], metadata);
        let memories = remembered(one).await;
        assert_eq!(memories, ["both", "changed since", "cold", "hot"]);
        redis.survivor().run("FLUSHALL");
    }
}

async fn what_was_deleted_stays_deleted(mut redis: Rewindable) {
    let setup = Archived::behind(redis.url());
    let services = setup.replicas(&[]);
    let (one, other) = (&services[0], &services[1]);
    let doomed = ["read", "append", "fork", "create", "unmet", "reborn"];
    for id in doomed {
        one.post(SESSIONS, lasting(id, &["secret"]))
            .await
            .expect(201);
    }
    let chat = lasting("chat", &["kept", "secret"]);
    one.post(SESSIONS, chat).await.expect(201);
    remember(one, "kept", "kept").await;
    remember(one, "m", "secret").await;
    redis.until_copied().await;
    let uncopied = lasting("uncopied", &["secret"]);
    one.post(SESSIONS, uncopied).await.expect(201);
    redis.mark().await;
    for id in ["uncopied", "chat/messages/secret"]
        .into_iter()
        .chain(doomed)
    {
        one.delete(&session(id)).await.expect(204);
    }
    one.delete(&format!("{MEMORIES}/m")).await.expect(204);
    let reborn = lasting("reborn", &["again"]);
    one.post(SESSIONS, reborn).await.expect(201);
    one.post(&session("reborn/archive"), "").await.ok();
    redis.rewind(&services).await;

    for answer in [
        other.get(&session("read")).await,
        other.post(&session("append/messages"), said("more")).await,
        other.post(&session("fork/fork"), "").await,
    ] {
        answer.problem(404, "session_not_found");
    }
    let created = lasting("create", &["new"]);
    other.post(SESSIONS, created).await.expect(201);
    for _hot_then_cold in 0..2 {
        let listed = one.listed("any").await;
        assert_eq!(listed, json!(["create", "reborn", "chat"]));
        assert_eq!(holding(other, "secret").await, [""; 0]);
        assert!(!one.get(EXPORT).await.text.contains("secret"));
        assert_eq!(one.contents(CHAT).await, json!(["kept"]));
        assert_eq!(one.contents(&session("reborn")).await, json!(["again"]));
        assert_eq!(remembered(one).await, ["kept"]);
        redis.until_copied().await;
        let hot = redis.survivor().hot_sessions();
        assert!(!hot.contains(&"read".into()), "{hot:?}");
        redis.survivor().run("FLUSHALL");
    }
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn an_erased_user_stays_erased_and_a_later_import_is_new() {
    let mut redis = Rewindable::snapshot().await;
    let setup = Archived::behind(redis.url()).with_postgres();
    let services = [setup.start()];
    let service = &services[0];
    let old = |id: &str| {
        let entries = [json!({"message": user(id), "createdAt": 1_000_000_000_000_u64})];
        json!({"id": id, "ttlSeconds": "never", "createdAt": "2001-09-09T00:00:00Z", "entries": entries})
    };
    service.post(IMPORT, old("chat")).await.ok();
    remember(service, "m", "a fact").await;
    let exported = service.get(EXPORT).await.text;
    redis.until_copied().await;
    service.post(IMPORT, old("uncopied")).await.ok();
    let expiring = json!({"sessionId": "expiring"});
    service.post(SESSIONS, expiring).await.expect(201);
    redis.mark().await;
    service.delete(USER).await.ok();
    redis.rewind(&services).await;

    for _hot_then_cold in 0..2 {
        assert_eq!(service.get(EXPORT).await.text, "");
        assert_eq!(service.listed("any").await, json!([]));
        service.get(CHAT).await.problem(404, "session_not_found");
        assert_eq!(remembered(service).await, [""; 0]);
        redis.flush_once_copied().await;
    }

    // First after the erase, and then after a delete.
    for imported in [2, 1] {
        let report = service.post(IMPORT, &exported).await.ok();
        assert_eq!(report["imported"], imported);
        redis.flush_once_copied().await;
        assert_eq!(service.get(EXPORT).await.text, exported);
        service.delete(CHAT).await.expect(204);
    }
}

#[tokio::test]
#[ignore = "needs Redis, PostgreSQL and PgBouncer"]
async fn a_delete_that_meets_the_end_of_an_outage_reaches_what_only_the_copy_has() {
    let mut redis = Rewindable::snapshot().await;
    let mut setup = Archived::behind(redis.url()).with_postgres();
    // One process, which can be frozen, stands for the whole archive.
    let bouncer = PgBouncer::before(setup.postgres());
    let services = [setup.start_with(&[("ARCHIVE__URL", &bouncer.url())])];
    let service = &services[0];
    remember(service, "kept", "kept").await;
    redis.until_copied().await;
    redis.mark().await;
    remember(service, "m", "secret").await;
    redis.until_copied().await;
    redis.rewind(&services).await;

    bouncer.signal("STOP");
    assert!(service.get(SESSIONS).await.ok()["degraded"].is_string());
    let memory = format!("{MEMORIES}/m");
    let delete = eventually("the delete", async || {
        service.delete(&memory).await.status == 204
    });
    let thaw = async {
        pause(300).await;
        bouncer.signal("CONT");
    };
    tokio::join!(delete, thaw);
    assert_eq!(remembered(service).await, ["kept"]);
}
