use crate::support::*;

#[test]
fn bad_settings_stop_the_start_by_name_and_show_no_secret() {
    let unreachable = format!("127.0.0.1:{}", free_port());
    let redis = format!("redis://ada:s3cret@/#s3cret@{unreachable}");
    for (setting, named) in [
        (("LISTEN", "0.0.0.0:0"), "THREADKEEP_AUTH__KEYS"),
        (("LISTEN", "8080"), "listen"),
        (("STORE__URL", &*redis), &*unreachable),
        (
            ("STORE__URL", "mysql://ada:s3cret@localhost"),
            "THREADKEEP_STORE__URL",
        ),
        (("AUTH__KEYS", "s3cret"), "tenant:key"),
        (("AUTH__KEYS", "a:s3cret,b:s3cret"), "another tenant"),
        (("SESSION__TTL_SECONDS", "0"), "ambiguous"),
        (("SESSION__WINDOW__MAX_MESSAGES", "many"), "max_messages"),
    ] {
        let backend = Backend::memory();
        let said = refusal(backend.command(&[setting]));
        assert!(said.contains(named) && !said.contains("s3cret"), "{said}");
    }
}

#[tokio::test]
async fn the_environment_overrides_the_file_and_only_the_file_is_strict() {
    let backend = Backend::memory();
    let with_file = |text: &str| {
        std::fs::write(backend.folder().join("settings.toml"), text).unwrap();
        let mut command =
            backend.command(&[("SESSION__TTL_SECONDS", "60"), ("SERVICE_PORT", "80")]);
        command.args(["--config", "settings.toml"]);
        command
    };
    assert!(refusal(with_file("[session]\nttl = 5")).contains("session.ttl"));
    let said = refusal(with_file("[auth]\nkeys = a:s3cret"));
    assert!(
        said.contains("line 2") && !said.contains("s3cret"),
        "{said}"
    );

    let service = Service::spawn(with_file(
        "\u{feff}[session]\r\nttl_seconds = 5\r\nwindow.max_messages = 9\r\n",
    ));
    let session = service.create_chat(json!({})).await;
    assert_eq!(
        (&session["ttlSeconds"], &session["window"]["maxMessages"]),
        (&json!(60), &json!(9))
    );
    assert!(service.log().contains("THREADKEEP_SERVICE_PORT"));
}

#[test]
fn the_embedded_store_refuses_a_second_service_and_a_newer_format() {
    let backend = Backend::sqlite();
    let first = backend.start();
    assert!(refusal(backend.command(&[])).contains("another threadkeep"));
    drop(first);
    let database = rusqlite::Connection::open(backend.database_file()).unwrap();
    database.pragma_update(None, "user_version", 3).unwrap();
    assert!(refusal(backend.command(&[])).contains("newer threadkeep"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn redis_in_a_newer_format_is_refused() {
    let redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let prefix = [("STORE__PREFIX", "p:")];
    let service = backend.start_with(&prefix);
    service.create_chat(json!({})).await;
    redis.call::<()>(&[
        "LSET",
        "p:{default:ada}:log:chat",
        "-1",
        "\u{3}a later head",
    ]);
    service.get(CHAT).await.problem(500, "newer_format");
    service
        .post(MESSAGES, json!({"messages": [user(1)]}))
        .await
        .problem(500, "newer_format");
    redis.call::<()>(&["SET", "p:format", "3"]);
    assert!(refusal(backend.command(&prefix)).contains("newer threadkeep"));
}

#[tokio::test]
async fn a_hang_up_changes_nothing() {
    let backend = Backend::memory();
    let mut service = backend.start();
    service.signal("HUP");
    pause(100).await;
    service.get("/readyz").await.ok();
    assert!(service.process.try_wait().unwrap().is_none());
}
