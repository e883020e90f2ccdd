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
