use std::cell::Cell;

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn every_acknowledged_write_survives_a_kill() {
    let backend = Backend::sqlite();
    let service = backend.start();
    let total = Cell::new(0);
    let write_until_killed = async |writer: usize| {
        let (path, mut acknowledged) = (format!("{SESSIONS}/s{writer}/messages"), 0);
        loop {
            let body = json!({"messages": [user(acknowledged)], "create": true}).to_string();
            let Ok(answer) = service.try_send("POST", &path, &[], body).await else {
                return acknowledged;
            };
            answer.ok();
            acknowledged += 1;
            if total.replace(total.get() + 1) == 600 {
                service.signal("KILL");
            }
        }
    };
    let acknowledged = join_all((0..16).map(write_until_killed)).await;
    drop(service);

    let service = backend.start();
    for (writer, count) in acknowledged.into_iter().enumerate() {
        let stored = service.contents(&format!("{SESSIONS}/s{writer}")).await;
        let expected: Vec<_> = (0..count).map(|number| json!(number.to_string())).collect();
        assert_eq!(stored.as_array().unwrap()[..count], expected);
    }
}

#[tokio::test]
async fn expired_sessions_are_swept_and_their_space_is_reused() {
    let backend = Backend::sqlite();
    let service = backend.start_with(&[("SESSION__TTL_SECONDS", "1")]);
    let database = rusqlite::Connection::open(backend.database_file()).unwrap();
    let number = |sql: &str| {
        database
            .query_row(sql, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let messages = vec![user("some words ".repeat(40)); 1000];
    let mut pages = Vec::new();
    for _ in 0..2 {
        service
            .post(SESSIONS, json!({"messages": messages}))
            .await
            .expect(201);
        pages.push(number("PRAGMA page_count"));
        let rows = "SELECT (SELECT count(*) FROM entries) + (SELECT count(*) FROM sessions)";
        eventually("the sweep", async || number(rows) == 0).await;
    }
    assert!(pages[1] <= pages[0] + 2, "{pages:?}");
}
