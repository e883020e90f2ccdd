//! What is particular to an archive in PostgreSQL.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_follows_sslmode() {
    let (certificates, strangers) = (Certificates::new(), Certificates::new());
    let postgres = PostgresServer::with_tls(Some(&certificates));
    let ([ca, ..], [other_ca, ..]) = (certificates.files(), strangers.files());
    let (backend, url) = (Backend::memory(), postgres.url());
    // The certificate is not for this name.
    let by_name = url.replace("127.0.0.1", "localhost");
    let misnamed = format!("{by_name}?hostaddr=127.0.0.1");
    for url in [
        format!("{url}?sslmode=verify-full&sslrootcert={ca}"),
        format!("{misnamed}&sslmode=verify-ca&sslrootcert={ca}"),
        format!("{misnamed}&sslmode=require&sslrootcert={ca}"),
        format!("{url}?sslmode=require"),
        url.clone(),
    ] {
        let service = backend.start_with(&[("ARCHIVE__URL", &url)]);
        service
            .put(MESSAGES, json!({"messages": [user(&url)]}))
            .await
            .ok();
        service.post(ARCHIVE, "").await.ok();
        assert_eq!(service.contents(CHAT).await, json!([url]));
    }
    for (url, cause) in [
        (format!("{url}?sslmode=verify-ca"), "certificate"),
        (
            format!("{url}?sslmode=verify-ca&sslrootcert={other_ca}"),
            "certificate",
        ),
        (
            format!("{url}?sslmode=require&sslrootcert={other_ca}"),
            "certificate",
        ),
        (format!("{misnamed}&sslrootcert={ca}"), "certificate"),
        (format!("{url}?sslmode=verify-full"), "certificate"),
        (
            format!("{url}?sslmode=verify-full&sslrootcert={other_ca}"),
            "certificate",
        ),
        (
            format!("{misnamed}&sslmode=verify-full&sslrootcert={ca}"),
            "certificate",
        ),
        (format!("{url}?sslrootcert=absent.pem"), "absent.pem"),
        (format!("{url}?sslmode=disable"), "no encryption"),
        (format!("{url}?sslmode=sometimes"), "sslmode"),
    ] {
        let url = url.replace("app@", "app:hunter2@");
        let said = refusal(backend.command(&[("ARCHIVE__URL", &url)]));
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs Redis, PostgreSQL and PgBouncer"]
async fn pgbouncer_in_transaction_mode_is_enough() {
    let mut setup = Archived::redis_and_postgres();
    let bouncer = PgBouncer::before(setup.postgres());
    let services = setup.replicas(&[("ARCHIVE__URL", &bouncer.url())]);
    let live = async |number: usize| {
        let (service, id) = (&services[number % 2], format!("s{number}"));
        let created = service.post(SESSIONS, lasting(&id, &["one"])).await;
        created.expect(201);
        let path = session(&id);
        if number.is_multiple_of(3) {
            service.post(&format!("{path}/archive"), "").await.ok();
        }
        let messages = format!("{path}/messages");
        service.post(&messages, said("two")).await.ok();
    };
    join_all((0..60).map(live)).await;
    let service = &services[0];
    remember(service, "m", "a memory").await;
    service.delete(&session("s0")).await.expect(204);

    setup.flush_once_copied().await;
    for number in 1..60 {
        let contents = service.contents(&session(&format!("s{number}"))).await;
        assert_eq!(contents, json!(["one", "two"]));
    }
    let counts = service.delete(USER).await.ok();
    assert_eq!(counts, json!({"sessions": 59, "memories": 1}));
}

#[tokio::test]
#[ignore = "needs Redis and PostgreSQL"]
async fn an_append_to_a_large_session_copies_only_itself() {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start();
    let mut random = fastrand::Rng::with_seed(1);
    // Text that PostgreSQL cannot compress.
    let mut noise = || String::from_iter((0..20_000).map(|_| random.alphanumeric()));
    let entries = Vec::from_iter((0..150).map(|_| json!({"message": user(noise()), "tokens": 1})));
    let fields = json!({"ttlSeconds": "never", "entries": entries});
    service.create_chat(fields).await;
    service.post(ARCHIVE, "").await.ok();

    let before = bytes_logged(setup.postgres()).await;
    service.post(MESSAGES, said("more")).await.ok();
    let expected = service.contents(CHAT).await;
    setup.flush_once_copied().await;
    let written = bytes_logged(setup.postgres()).await - before;
    assert!(written < 500_000, "{written} bytes for a session of 3 MB");
    assert!(service.contents(CHAT).await == expected);
}

async fn bytes_logged(postgres: &PostgresServer) -> i64 {
    let sql = "SELECT int8send((pg_current_wal_insert_lsn() - '0/0')::bigint)";
    i64::from_be_bytes(postgres.column(sql).await.concat().try_into().unwrap())
}
