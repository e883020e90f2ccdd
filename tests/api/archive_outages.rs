//! What goes on, and what waits, while the archive is down.

use crate::support::*;

const BACKLOG: &str = "threadkeep_archive_copy_backlog";
const LAG: &str = "threadkeep_archive_copy_lag_seconds";
const COPIES: &str = "threadkeep_archive_copies_total{outcome=";

/// Ada has `cold`, which only the archive has; `chat` and a memory, which both have; and
/// `expiring`, which only Redis has. Bo has a memory that only the archive has.
async fn with_the_archive_down() -> (Archived, Service) {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start();
    let cold = lasting("cold", &["zebra cold"]);
    service.post(SESSIONS, cold).await.expect(201);
    let memory = json!({"text": "bo's"});
    service
        .post("/v1/users/bo/memories", memory)
        .await
        .expect(201);
    setup.flush_once_copied().await;

    let chat = lasting("chat", &["a", "b", "zebra hot"]);
    service.post(SESSIONS, chat).await.expect(201);
    let expiring =
        json!({"sessionId": "expiring", "entries": [entry("a", "a"), entry("z", "zebra?")]});
    service.post(SESSIONS, expiring).await.expect(201);
    remember(&service, "m", "a fact").await;
    setup.until_copied().await;
    setup.postgres().stop();
    (setup, service)
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn only_archiving_misses_and_deletes_of_what_has_a_copy_wait_for_the_archive() {
    let (mut setup, service) = with_the_archive_down().await;
    let (memory, none) = (format!("{MEMORIES}/m"), || json!({}));
    let append = || json!({"messages": [user("c")], "create": true, "context": {}});
    for (method, path, body) in [
        ("POST", MESSAGES, append()),
        (
            "PATCH",
            &session("chat/messages/a"),
            json!({"message": user("A")}),
        ),
        ("PATCH", CHAT, json!({"title": "renamed"})),
        ("PUT", SUMMARY, json!({"text": "so far", "throughSeq": 1})),
        ("GET", CHAT, none()),
        ("GET", CONTEXT, none()),
        ("POST", SESSIONS, json!({"ttlSeconds": "never"})),
        ("POST", &session("chat/fork"), none()),
        ("POST", MEMORIES, json!({"text": "another"})),
        ("PUT", &memory, json!({"text": "changed"})),
        ("POST", &session("expiring/messages"), append()),
        ("DELETE", &session("expiring/messages/a"), none()),
        ("DELETE", &session("expiring"), none()),
        ("GET", "/readyz", none()),
    ] {
        let answer = service.send(method, path, &[], body).await;
        assert!(answer.status < 300, "{method} {path}: {}", answer.text);
    }
    for (method, path, body) in [
        ("GET", &*session("cold"), none()),
        ("POST", &session("cold/messages"), append()),
        ("POST", SESSIONS, lasting("cold", &[])),
        ("POST", "/v1/users/bo/memories", json!({"text": "more"})),
        ("POST", ARCHIVE, none()),
        ("PATCH", CHAT, json!({"ttlSeconds": 1})),
        ("DELETE", &session("chat/messages/b"), none()),
        ("DELETE", &session("chat/messages?all=true"), none()),
        ("DELETE", &memory, none()),
        ("DELETE", CHAT, none()),
        ("DELETE", &session("cold"), none()),
        ("DELETE", USER, none()),
    ] {
        let answer = service.send(method, path, &[], body).await;
        assert_eq!(answer.status, 503, "{method} {path}: {}", answer.text);
        answer.problem(503, "store_unavailable");
    }

    setup.postgres().restart();
    service.post(&session("cold/messages"), append()).await.ok();
    let contents = service.contents(&session("cold")).await;
    assert_eq!(contents, json!(["zebra cold", "c"]));
    for path in [CHAT, &memory] {
        service.delete(path).await.expect(204);
    }
    setup.flush_once_copied().await;
    service.get(CHAT).await.problem(404, "session_not_found");
    assert_eq!(remembered(&service).await, ["another"]);
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn lists_search_and_recall_give_what_is_hot_and_say_so() {
    let (mut setup, service) = with_the_archive_down().await;
    let ask = async || {
        let recall = session("expiring/context?recall=5");
        [
            service.get(SESSIONS).await.ok(),
            service.get(&format!("{SESSIONS}?archived=any")).await.ok(),
            service.post(SEARCH, json!({"query": "zebra"})).await.ok(),
            service.get(&recall).await.ok(),
        ]
    };
    for answer in ask().await {
        assert!(answer["degraded"].is_string(), "{answer}");
        let text = answer.to_string();
        assert!(text.contains(r#""chat""#), "{text}");
        assert!(!text.contains(r#""cold""#), "{text}");
    }
    // An export that lacks the cold sessions must not look complete.
    let export = service.try_send("GET", EXPORT, &[], "").await;
    assert!(!export.is_ok_and(|export| export.status == 200));

    setup.postgres().restart();
    for answer in ask().await {
        assert!(answer["degraded"].is_null(), "{answer}");
        assert!(answer.to_string().contains(r#""cold""#), "{answer}");
    }
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn due_copies_show_in_the_metrics_and_outlive_the_outage_and_a_kill() {
    let (mut setup, service) = with_the_archive_down().await;
    assert!(service.metric(COPIES).await >= Some(1.0));
    service.post(MESSAGES, said("during")).await.ok();
    remember(&service, "n", "during").await;
    eventually("a backlog that lags", async || {
        service.metric(BACKLOG).await >= Some(1.0) && service.metric(LAG).await >= Some(2.0)
    })
    .await;
    drop(service);

    setup.postgres().restart();
    let service = setup.start();
    setup.flush_once_copied().await;
    eventually("no backlog", async || {
        service.metric(BACKLOG).await == Some(0.0) && service.metric(LAG).await == Some(0.0)
    })
    .await;
    assert_eq!(service.contents(CHAT).await[3], "during");
    assert_eq!(remembered(&service).await, ["a fact", "during"]);
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_user_without_memories_costs_the_archive_one_question() {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start();
    assert_eq!(remembered(&service).await, [""; 0]);
    for marker in setup.redis().keys() {
        assert!(setup.redis().call::<i64>(&["TTL", &marker]) > 0, "{marker}");
    }
    setup.postgres().stop();
    assert_eq!(remembered(&service).await, [""; 0]);
}
