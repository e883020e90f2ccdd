//! Tiering frees Redis's memory, and changes nothing that a caller sees.

use crate::support::*;

on_every_archive!(
    idle_sessions_leave_redis_and_look_the_same,
    a_ttl_above_the_idle_time_is_stored_as_never,
);

const TIERING: [(&str, &str); 1] = [("ARCHIVE__AFTER_IDLE_SECONDS", "2")];

/// The same, with a TTL that a test can outwait.
const BRIEF: [(&str, &str); 2] = [TIERING[0], ("SESSION__TTL_SECONDS", "3")];

async fn until_hot_are(setup: &Archived, ids: &[&str]) {
    match &setup.redis {
        Some(redis) => {
            eventually("idle sessions leave", async || redis.hot_sessions() == ids).await
        }
        None => pause(3000).await,
    }
}

async fn idle_sessions_leave_redis_and_look_the_same(setup: &Archived) {
    let services = setup.replicas(&TIERING);
    let service = &services[0];
    if let Some(redis) = &setup.redis {
        redis.until("KEYS *:scanned", "scanned").await;
        redis.run("ACL SETUSER default -scan");
    }
    let ids = Vec::from_iter((0..12).map(|at| format!("s{at}")));
    for (id, service) in ids.iter().zip(services.iter().cycle()) {
        let fields = json!({"sessionId": id, "tags": ["pinned"], "messages": [user(id)]});
        service.post(SESSIONS, fields).await.expect(201);
    }
    let look = async || {
        let mut seen = vec![service.get(&format!("{SESSIONS}?tag=pinned")).await.ok()];
        for id in &ids {
            seen.push(service.get(&session(id)).await.ok());
        }
        seen
    };
    let before = look().await;
    let brief = json!({"sessionId": "brief", "ttlSeconds": 1});
    service.post(SESSIONS, brief).await.expect(201);
    service.create_chat(json!({})).await;

    let mut appended = 0;
    let keep_busy = async {
        loop {
            pause(100).await;
            appended += 1;
            service
                .post(
                    MESSAGES,
                    json!({"entries": [entry(&appended.to_string(), "")]}),
                )
                .await
                .ok();
        }
    };
    tokio::select! { () = until_hot_are(setup, &["chat"]) => {}, _ = keep_busy => {} }
    assert_eq!(look().await, before);
    assert_eq!(service.listed(true).await, json!([]));
    assert_eq!(service.listed(false).await.as_array().unwrap().len(), 13);

    for round in ["first", "second"] {
        until_hot_are(setup, &[]).await;
        service
            .post(&session("s0/messages"), said(round))
            .await
            .ok();
    }
    let contents = service.contents(&session("s0")).await;
    assert_eq!(contents, json!(["s0", "first", "second"]));
    assert_eq!(service.listed(false).await[0], "s0");
}

async fn a_ttl_above_the_idle_time_is_stored_as_never(setup: &Archived) {
    let service = setup.start_with(&[("ARCHIVE__AFTER_IDLE_SECONDS", "600")]);
    assert_eq!(service.create_chat(json!({})).await["ttlSeconds"], "never");
    for (ttl, stored) in [(600, json!(600)), (601, json!("never"))] {
        let fields = json!({"ttlSeconds": ttl});
        let id = format!("imported{ttl}");
        let line = json!({"id": id, "ttlSeconds": ttl, "messages": [user(1)]});
        service.post(IMPORT, line).await.ok();
        for answer in [
            service.post(SESSIONS, &fields).await.expect(201),
            service.patch(CHAT, &fields).await.ok(),
            service.get(&session(&id)).await.ok(),
        ] {
            assert_eq!(answer["ttlSeconds"], stored);
            assert_eq!(answer["expiresAt"].is_null(), stored == "never");
        }
        let ownerless = service.post("/v1/users/anonymous/sessions", &fields).await;
        assert_eq!(ownerless.expect(201)["ttlSeconds"], ttl);
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn sessions_from_before_tiering_was_on_are_kept_too() {
    let setup = Archived::redis_and_sqlite();
    let service = setup.start();
    service
        .post(SESSIONS, lasting("chat", &["chat"]))
        .await
        .expect(201);
    let older = json!({"sessionId": "older", "ttlSeconds": 200, "messages": [user("older")]});
    service.post(SESSIONS, older).await.expect(201);
    setup.until_copied().await;
    drop(service);

    let service = setup.start_with(&TIERING);
    // The user comes back, though not to the session that would expire.
    service.get(CHAT).await.ok();
    until_hot_are(&setup, &[]).await;
    for id in ["chat", "older"] {
        let kept = service.get(&session(id)).await.ok();
        assert_eq!(texts(&kept), json!([id]));
        assert_eq!(
            json!([kept["ttlSeconds"], kept["archived"]]),
            json!(["never", false])
        );
    }
}

/// Gives the path of a first chat of each of ten users.
async fn chats_of_new_users(service: &Service) -> Vec<String> {
    let mut paths = Vec::new();
    for at in 0..10 {
        let sessions = format!("/v1/users/new{at}/sessions");
        let created = service.post(&sessions, said("hello")).await.expect(201);
        paths.push(format!(
            "{sessions}/{}",
            created["sessionId"].as_str().unwrap()
        ));
    }
    paths
}

async fn assert_all_in_the_archive(setup: &Archived, service: &Service, paths: &[String]) {
    until_hot_are(setup, &[]).await;
    setup.redis().run("FLUSHALL");
    for path in paths {
        assert_eq!(service.contents(path).await, json!(["hello"]));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn new_users_chats_outlive_a_stop_right_after_them() {
    let setup = Archived::redis_and_sqlite();
    let mut service = setup.start_with(&BRIEF);
    let paths = chats_of_new_users(&service).await;
    service.signal("TERM");
    assert!(service.process.wait().unwrap().success());
    pause(4000).await;
    assert_all_in_the_archive(&setup, &setup.start_with(&BRIEF), &paths).await;
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn chats_outlive_an_archive_that_is_down_for_longer_than_their_ttl() {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start_with(&BRIEF);
    setup.postgres().stop();
    let paths = chats_of_new_users(&service).await;
    pause(4000).await;
    assert_eq!(setup.redis().hot_sessions().len(), 10);
    setup.postgres().restart();
    assert_all_in_the_archive(&setup, &service, &paths).await;
}

/// `TEST_DUE_CHATS` sets how many the busy user has.
#[tokio::test]
#[ignore = "needs Redis"]
async fn chats_are_kept_while_another_user_has_a_great_many_due() {
    let many = std::env::var("TEST_DUE_CHATS").map_or(500, |many| many.parse().unwrap());
    let setup = Archived::redis_and_sqlite();
    let service = setup.start_with(&BRIEF);
    let line = |at: usize| {
        format!(
            "{}\n",
            json!({"id": format!("s{at}"), "messages": [user("hello")]})
        )
    };
    let file = String::from_iter((0..many).map(line));
    assert_eq!(service.post(IMPORT, file).await.ok()["imported"], many);
    let mut paths = chats_of_new_users(&service).await;

    let mut hot = usize::MAX;
    while hot > 0 {
        let count = || setup.redis().hot_sessions().len();
        eventually("progress", async || count() < hot).await;
        pause(500).await;
        hot = count();
    }
    paths.extend([0, many / 2, many - 1].map(|at| session(&format!("s{at}"))));
    assert_all_in_the_archive(&setup, &service, &paths).await;
}
