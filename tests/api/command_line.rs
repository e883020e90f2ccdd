use crate::support::*;

/// Whether the command succeeded, and all that it printed.
fn run(backend: &Backend, settings: &[(&str, &str)], argument: &str) -> (bool, String) {
    let output = backend.command(settings).arg(argument).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat());
    (output.status.success(), printed.unwrap())
}

#[test]
fn help_and_version_need_no_valid_settings() {
    let (backend, broken) = (Backend::memory(), [("LISTEN", "nowhere")]);
    let version = format!("threadkeep {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(&backend, &broken, "--version"), (true, version));
    let (ok, help) = run(&backend, &broken, "--help");
    assert!(
        ok && ["--config", "check", "health"]
            .iter()
            .all(|word| help.contains(word))
    );
}

#[test]
fn check_judges_the_settings_and_opens_nothing() {
    let backend = Backend::sqlite();
    let unreachable = format!("redis+cluster://127.0.0.1:{}", free_port());
    assert!(run(&backend, &[], "check").0 && !backend.database_file().exists());
    assert!(run(&backend, &[("STORE__URL", &unreachable)], "check").0);
    let tls = ("STORE__URL", "rediss://127.0.0.1:1");
    for (settings, named) in [
        (
            &[("STORE__URL", "redis+sentinel://:s3cret@127.0.0.1:1")][..],
            "/NAME",
        ),
        (
            &[("STORE__URL", "redis://:s3cret@127.0.0.1:port")],
            "store.url",
        ),
        (&[tls, ("STORE__CA_FILE", "absent.pem")], "store.ca_file"),
        (&[tls, ("STORE__KEY_FILE", "/dev/null")], "store.cert_file"),
        (
            &[("LIMITS__MAX_BODY_BYTES", "4000000000")],
            "max_body_bytes_in_flight",
        ),
        (&[("LIMITS__MAX_CONNECTIONS", "0")], "max_connections"),
        (&[("LOG__LEVEL", "a=b=c")], "log.level"),
    ] {
        let (ok, said) = run(&backend, settings, "check");
        assert!(
            !ok && said.contains(named) && !said.contains("s3cret"),
            "{named}: {said}"
        );
    }
}

#[test]
#[ignore = "needs Redis"]
fn health_passes_only_while_the_service_and_its_store_answer() {
    let mut redis = RedisServer::start(&[]);
    let backend = Backend::at(redis.url());
    let port = free_port();
    let (local, all) = (format!("127.0.0.1:{port}"), format!("0.0.0.0:{port}"));
    let probe = || {
        run(
            &backend,
            &[("LISTEN", &all), ("AUTH__KEYS", "a:k")],
            "health",
        )
    };
    assert!(!probe().0);
    let _service = backend.start_with(&[("LISTEN", &local), ("AUTH__KEYS", "a:k")]);
    assert_eq!(probe(), (true, String::new()));
    redis.kill();
    assert!(probe().1.contains("503"));
}
