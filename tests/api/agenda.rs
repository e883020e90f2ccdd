//! No write is left without a copy to come.

use std::time::Duration;

use threadkeep::model::UserKey;

use crate::support::*;

async fn a_write_during_a_visit_gets_another(url: &str) {
    let store = open_store(url).await;
    let (tenant, id) = ("default".into(), "ada".into());
    let key = UserKey { tenant, id }.session("chat");
    let take_due = async |horizon| {
        let mut taken = Vec::new();
        for shard in 0..store.shards() {
            let due = store.take_due(shard, 9, horizon, Duration::from_secs(5));
            taken.extend(due.await.unwrap().taken);
        }
        taken
    };
    store.schedule(&key, Duration::ZERO).await.unwrap();
    // The next visit may be asked for within the lease of this one, or after it.
    for (seconds, left) in [(Some(1), 1), (Some(60), 1), (None, 0)] {
        let visit = take_due(Duration::from_secs(100)).await.remove(0);
        if let Some(seconds) = seconds {
            store
                .schedule(&key, Duration::from_secs(seconds))
                .await
                .unwrap();
        }
        store.finish(&visit, None).await.unwrap();
        let mut backlog = 0;
        for shard in 0..store.shards() {
            let due = store.take_due(shard, 0, Duration::from_secs(100), Duration::ZERO);
            backlog += due.await.unwrap().backlog;
        }
        assert_eq!(backlog, left, "{seconds:?}");
    }
}

#[tokio::test]
async fn a_write_during_a_visit_gets_another_in_the_embedded_store() {
    a_write_during_a_visit_gets_another("memory:").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_write_during_a_visit_gets_another_in_redis() {
    a_write_during_a_visit_gets_another(&Backend::redis().url).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_replica_that_stops_leaves_the_visits_that_another_counts_on() {
    let setup = Archived::redis_and_sqlite();
    let mut replicas = setup.replicas(&[("ARCHIVE__COPY_AFTER_SECONDS", "5")]);
    let (mut stopping, service) = (replicas.remove(0), replicas.remove(0));
    service
        .post(SESSIONS, lasting("chat", &["one"]))
        .await
        .expect(201);
    stopping.signal("TERM");
    stopping.process.wait().unwrap();
    service.post(MESSAGES, said("two")).await.ok();
    setup.flush_once_copied().await;
    assert_eq!(service.contents(CHAT).await, json!(["one", "two"]));
}
