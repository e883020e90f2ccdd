//! What is particular to an archive in PostgreSQL.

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
#[ignore = "needs Redis and PostgreSQL"]
async fn hot_sessions_need_no_archive_and_misses_wait_for_it() {
    let mut setup = Archived::redis_and_postgres();
    let service = setup.start();
    service.create_chat(json!({"messages": [user(1)]})).await;
    service.post(ARCHIVE, "").await.ok();
    let hot = format!("{SESSIONS}/hot/messages");
    let append = json!({"messages": [user(2)], "create": true, "context": {}});
    service.post(&hot, &append).await.ok();

    setup.postgres.as_mut().unwrap().stop();
    service.post(&hot, &append).await.ok();
    assert_eq!(texts(&service.get(&hot).await.ok()), json!(["2", "2"]));
    service.post(SESSIONS, "").await.expect(201);
    service.get(SESSIONS).await.ok();
    service.get(CHAT).await.problem(503, "store_unavailable");
    service
        .post(MESSAGES, &append)
        .await
        .problem(503, "store_unavailable");
    service
        .post(&format!("{SESSIONS}/hot/archive"), "")
        .await
        .problem(503, "store_unavailable");
    service.post(&hot, &append).await.ok();

    setup.postgres.as_mut().unwrap().restart();
    service.post(MESSAGES, &append).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["1", "2"]));
}
