//! Whichever keys Redis evicts, a session is whole or gone, and the routes agree on which.

use crate::support::*;

const KINDS: [&str; 6] = [
    "log:chat",
    "aux:chat",
    "receipts:chat",
    "active",
    "expiry",
    "claims",
];

#[tokio::test]
#[ignore = "needs Redis"]
async fn every_combination_of_lost_keys_leaves_a_session_whole_or_gone() {
    let redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let [warm, cold] = ["50000000", "0"]
        .map(|bytes| backend.start_with(&[("STORE__PREFIX", "p:"), ("STORE__CACHE_BYTES", bytes)]));
    for (combination, first) in (1..1 << KINDS.len()).flat_map(|n| [(n, 0), (n, 1), (n, 2)]) {
        let name = format!("u{combination}-{first}");
        let sessions = format!("/v1/users/{name}/sessions");
        let (chat, messages) = (
            format!("{sessions}/chat"),
            format!("{sessions}/chat/messages"),
        );
        let session = json!({"sessionId": "chat", "entries": [entry("a", "a"), entry("b", "b")]});
        warm.send("POST", &sessions, &[("idempotency-key", "k")], &session)
            .await
            .expect(201);
        let lost = KINDS
            .iter()
            .enumerate()
            .filter(|(at, _)| combination >> at & 1 == 1);
        let lost: Vec<_> = lost.map(|(_, kind)| *kind).collect();
        for kind in &lost {
            assert_eq!(
                redis.call::<u32>(&["DEL", &format!("p:{{default:{name}}}:{kind}")]),
                1
            );
        }

        let gone =
            lost.contains(&"log:chat") || (lost.contains(&"active") && lost.contains(&"expiry"));
        let whole = |contents| if gone { json!(404) } else { contents };
        let seen = |answer: Answer, pointer: &str| match answer.status {
            200 => each(&answer.ok()["entries"], pointer),
            status => json!(status),
        };
        // Each route heals what it finds, so each gets to be the first.
        for step in first..first + 3 {
            match step % 3 {
                0 => {
                    for service in [&warm, &cold] {
                        let ids = seen(service.get(&chat).await, "/id");
                        assert_eq!(ids, whole(json!(["a", "b"])), "{lost:?}");
                    }
                }
                1 => {
                    let listed = warm.get(&sessions).await.ok();
                    assert_eq!(listed["sessions"] == json!([]), gone, "{lost:?}");
                }
                _ => {
                    let edit = warm
                        .post(&messages, json!({"entries": [entry("a", "A")]}))
                        .await;
                    assert_eq!(json!(edit.status), whole(json!(200)), "{lost:?}");
                }
            }
        }
        let contents = seen(cold.get(&chat).await, "/message/content");
        assert_eq!(contents, whole(json!(["A", "b"])), "{lost:?}");
        warm.delete(&chat).await.expect(204);
        warm.post(&sessions, session).await.expect(201);
        warm.delete(&chat).await.expect(204);
    }
    let mut left = redis.keys();
    // A claim holds no text, and lapses within ten minutes.
    left.retain(|key| !key.ends_with(":claims"));
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn under_an_lru_policy_writes_go_on_and_old_sessions_go_whole() {
    let redis = RedisServer::start(&["--maxmemory", "6mb", "--maxmemory-policy", "volatile-lru"]);
    let backend = Backend::at(redis.url());
    let service = backend.start();
    let path = |number: usize| format!("/v1/users/u{}/sessions/s{number}", number % 20);
    service
        .create_chat(json!({"ttlSeconds": "never", "messages": [user(1)]}))
        .await;
    let batch = json!({"messages": vec![user("some words ".repeat(500)); 10], "create": true});
    for number in 0..200 {
        service
            .post(&format!("{}/messages", path(number)), &batch)
            .await
            .ok();
    }
    let mut kept = 0;
    for number in 0..200 {
        let answer = service.get(&path(number)).await;
        if answer.status != 404 {
            assert_eq!(answer.ok()["entries"].as_array().unwrap().len(), 10);
            kept += 1;
        }
    }
    assert!((1..200).contains(&kept), "{kept}");
    assert_eq!(service.contents(CHAT).await, json!(["1"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn with_an_archive_no_combination_of_lost_keys_loses_anything() {
    let setup = Archived::redis_and_sqlite();
    let (service, redis) = (setup.start_with(&[("STORE__PREFIX", "p:")]), setup.redis());
    let kinds = &KINDS[..5];
    let cases = || (1..1 << kinds.len()).flat_map(|n| [(n, 0), (n, 1), (n, 2)]);
    for (combination, first) in cases() {
        let sessions = format!("/v1/users/u{combination}-{first}/sessions");
        let key = [("idempotency-key", "k")];
        let created = service.send("POST", &sessions, &key, lasting("chat", &["a", "b"]));
        created.await.expect(201);
    }
    setup.until_copied().await;

    for (combination, first) in cases() {
        let name = format!("u{combination}-{first}");
        let sessions = format!("/v1/users/{name}/sessions");
        let chat = format!("{sessions}/chat");
        for (at, kind) in kinds.iter().enumerate() {
            if combination >> at & 1 == 1 {
                redis.run(&format!("DEL p:{{default:{name}}}:{kind}"));
            }
        }
        for step in first..first + 3 {
            let (seen, expected) = match step % 3 {
                0 => (texts(&service.get(&chat).await.ok()), json!(["a", "b"])),
                1 => {
                    let listed = service.get(&sessions).await.ok();
                    (each(&listed["sessions"], "/sessionId"), json!(["chat"]))
                }
                _ => {
                    let (messages, again) = (format!("{chat}/messages"), [entry("a", "a")]);
                    let answer = service.post(&messages, json!({"entries": again})).await;
                    (answer.ok()["ids"].clone(), json!(["a"]))
                }
            };
            assert_eq!(seen, expected, "{name}");
        }
        let messages = format!("{chat}/messages");
        service.post(&messages, said("c")).await.ok();
    }
    setup.flush_once_copied().await;
    for (combination, first) in cases() {
        let chat = format!("/v1/users/u{combination}-{first}/sessions/chat");
        let contents = service.contents(&chat).await;
        assert_eq!(contents, json!(["a", "b", "c"]), "{chat}");
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_is_copied_although_the_registry_of_users_was_evicted() {
    let setup = Archived::redis_and_sqlite();
    let (service, redis) = (setup.start(), setup.redis());
    let created = service.post(SESSIONS, lasting("chat", &["one"])).await;
    created.expect(201);
    setup.until_copied().await;
    for shard in redis.call::<Vec<String>>(&["KEYS", "*:agenda:*"]) {
        redis.run(&format!("DEL {shard}"));
    }
    service.post(MESSAGES, said("two")).await.ok();
    setup.flush_once_copied().await;
    assert_eq!(service.contents(CHAT).await, json!(["one", "two"]));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn with_an_archive_allkeys_lru_takes_no_memory_and_no_lasting_session() {
    let redis = RedisServer::start(&["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"]);
    let setup = Archived::behind(redis.url());
    let service = setup.start();
    let created = service.post(SESSIONS, lasting("chat", &["one"])).await;
    created.expect(201);
    remember(&service, "m", "keeps bees").await;
    until_copied([&redis]).await;

    let entry = json!({"message": user("some words ".repeat(2000)), "tokens": 1});
    let filler = json!({"entries": vec![entry; 10]});
    eventually("ada's keys are evicted", async || {
        let created = service.post("/v1/users/bo/sessions", &filler).await;
        created.expect(201);
        !redis.keys().iter().any(|key| key.contains(":ada}"))
    })
    .await;
    assert_eq!(service.listed(false).await, json!(["chat"]));
    let hits = found(&service, json!({"query": "bees"})).await;
    assert_eq!(hits, json!(["keeps bees"]));
    remember(&service, "n", "sells honey").await;
    assert_eq!(remembered(&service).await, ["keeps bees", "sells honey"]);
    service.post(MESSAGES, said("two")).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["one", "two"]));
}
