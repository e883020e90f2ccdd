use memchr::memmem;

use crate::support::*;

on_every_archive!(erase_leaves_nothing_of_the_user_and_all_of_the_others);
on_every_store!(erase_counts_what_it_removes);

/// Each is a user's id, and stands in all of that user's text.
const ERASED: &str = "zebrafish";
const KEPT: &str = "okapi";

/// Enough, and mixed enough, that SQLite moves rows between pages.
async fn fill(service: &Service) {
    for round in 0..40 {
        for name in [ERASED, KEPT] {
            let post = async |rest: String, body: Value| {
                let key = [("idempotency-key", &*format!("{round}"))];
                let answer = service
                    .send("POST", &format!("/v1/users/{name}/{rest}"), &key, body)
                    .await;
                assert!(answer.status < 300, "{}", answer.text);
            };
            let text = |at: usize| format!("{name} ").repeat(1 + (round * 37 + at * 101) % 600);
            let entries =
                Vec::from_iter((0..4).map(|at| entry(&format!("{name}{round}-{at}"), &text(at))));
            let session = format!("{name}{}", round % 10);
            if round < 10 {
                let fields = json!({"sessionId": session, "title": name, "metadata": {"of": name}});
                post("sessions".into(), fields).await;
                post(
                    "memories".into(),
                    json!({"text": text(0), "vector": [1, 2]}),
                )
                .await;
            }
            post(
                format!("sessions/{session}/messages"),
                json!({"entries": entries}),
            )
            .await;
            if round % 3 == 0 {
                post(format!("sessions/{session}/archive"), json!({})).await;
            }
        }
    }
}

/// Where the text stands: in which Redis keys, rows of PostgreSQL and files.
async fn places(setup: &Archived, text: &str) -> Vec<String> {
    let mut stored = Vec::new();
    if let Some(redis) = &setup.redis {
        redis.run("CONFIG SET rdbcompression no");
        for key in redis.keys() {
            let value: Option<Vec<u8>> = redis.call(&["DUMP", &key]);
            stored.push((
                key.clone(),
                [key.into_bytes(), value.unwrap_or_default()].concat(),
            ));
        }
    }
    if let Some(postgres) = &setup.postgres {
        for sql in [
            "SELECT convert_to(user_id || session_id, 'UTF8') || record FROM threadkeep_copies",
            "SELECT record FROM threadkeep_entries",
            "SELECT hash FROM threadkeep_deletions",
        ] {
            stored.push((sql.into(), postgres.column(sql).await.concat()));
        }
    }
    for file in setup
        .backend
        .folder()
        .join("data")
        .read_dir()
        .into_iter()
        .flatten()
    {
        let path = file.unwrap().path();
        stored.push((path.display().to_string(), std::fs::read(path).unwrap()));
    }
    stored.retain(|(_, bytes)| memmem::find(bytes, text.as_bytes()).is_some());
    stored.into_iter().map(|(place, _)| place).collect()
}

async fn erase_leaves_nothing_of_the_user_and_all_of_the_others(setup: &Archived) {
    let services = setup.replicas(&[("ARCHIVE__AFTER_IDLE_SECONDS", "3600")]);
    let (erased, kept) = (format!("/v1/users/{ERASED}"), format!("/v1/users/{KEPT}"));
    fill(&services[0]).await;
    let session = format!("{erased}/sessions/{ERASED}1");
    let hits = async |service: &Service| {
        let path = format!("{erased}/search");
        let found = service.post(&path, json!({"query": ERASED}));
        found.await.ok()["hits"].as_array().unwrap().len()
    };
    for service in &services {
        assert!(hits(service).await > 0);
        service.get(&session).await.ok();
    }
    let before = services[0].get(&format!("{kept}/export")).await.text;
    assert!(!places(setup, ERASED).await.is_empty());

    let counts = services[0].delete(&erased).await.ok();
    assert_eq!(counts, json!({"sessions": 10, "memories": 10}));
    assert_eq!(places(setup, ERASED).await, [""; 0]);
    for service in &services {
        assert_eq!(hits(service).await, 0);
        service
            .get(&session)
            .await
            .problem(404, "session_not_found");
        assert_eq!(service.get(&format!("{erased}/export")).await.text, "");
        assert!(service.get(&format!("{kept}/export")).await.text == before);
    }
    drop(services);
    for name in ["threadkeep.db", "archive.db"] {
        let file = setup.backend.folder().join("data").join(name);
        if file.exists() {
            let database = rusqlite::Connection::open(file).unwrap();
            let verdict =
                database.query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0));
            assert_eq!(verdict.unwrap(), "ok");
        }
    }
}

async fn erase_counts_what_it_removes(backend: &Backend) {
    let service = backend.start_with(&[("AUTH__KEYS", "one:first,two:second")]);
    let send = async |key: &str, method: &str, path: &str, body: &str| {
        let headers = [("authorization", &*format!("Bearer {key}"))];
        service.send(method, path, &headers, body).await
    };
    let file = format!("{}\n", json!([user(1)])).repeat(70);
    for key in ["first", "second"] {
        send(key, "POST", "/v1/users/ada/import", &file).await.ok();
    }
    for (key, sessions) in [("first", 70), ("first", 0), ("second", 70)] {
        let counts = send(key, "DELETE", "/v1/users/ada", "").await.ok();
        assert_eq!(counts, json!({"sessions": sessions, "memories": 0}));
    }
    send("first", "DELETE", "/v1/users/anonymous", "")
        .await
        .problem(400, "invalid_request");
}

#[tokio::test]
async fn an_erase_that_waits_for_a_backup_holds_up_no_other_request() {
    let backend = Backend::sqlite();
    let service = backend.start();
    service
        .create_chat(json!({"messages": [user(ERASED)]}))
        .await;
    // `VACUUM INTO` holds just such a read.
    let backup = rusqlite::Connection::open(backend.database_file()).unwrap();
    backup
        .execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT * FROM sqlite_schema")
        .unwrap();
    let others = async {
        eventually("the rows are deleted", async || {
            service.get(CHAT).await.status == 404
        })
        .await;
        for _ in 0..3 {
            pause(50).await;
            service
                .post("/v1/users/grace/sessions", "")
                .await
                .expect(201);
        }
        backup.execute_batch("COMMIT").unwrap();
    };
    // The erase succeeds only if the others were served while it waited.
    tokio::join!(service.delete("/v1/users/ada"), others).0.ok();
    assert!(
        memmem::find(
            &std::fs::read(backend.database_file()).unwrap(),
            ERASED.as_bytes()
        )
        .is_none()
    );
}
