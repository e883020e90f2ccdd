//! The ways in which Redis is deployed. `scripts/test-deployments` runs every store test on some.

use crate::support::*;

const PASSWORD: &str = "p@ss/w#rd";

/// Before Redis 7, all of `CLUSTER` counts as dangerous.
fn add_restricted_user(redis: &RedisServer) {
    redis.run(&format!(
        "ACL SETUSER app on >{PASSWORD} ~test-* +@all -@dangerous +cluster|slots"
    ));
}

/// Runs each script, over the shared connection and a pooled one.
async fn assert_works(service: &Service) {
    let long = "word ".repeat(60_000);
    let first = json!({"sessionId": "chat", "entries": [entry("a", "a"), entry("b", "b")]});
    let key = [("idempotency-key", "k")];
    service
        .send("POST", SESSIONS, &key, first)
        .await
        .expect(201);
    service
        .post(MESSAGES, json!({"messages": [user(&long)]}))
        .await
        .ok();
    service.delete(&format!("{MESSAGES}/a")).await.expect(204);
    assert_eq!(
        texts(&service.get(&format!("{MESSAGES}?before=3")).await.ok()),
        json!(["b"])
    );
    assert_eq!(service.contents(CHAT).await, json!(["b", long]));
    assert_eq!(
        service.get(SESSIONS).await.ok()["sessions"][0]["messageCount"],
        2
    );
    service.delete(CHAT).await.expect(204);
    service.get("/readyz").await.ok();
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_acl_user_needs_no_dangerous_command_and_may_have_any_password() {
    let redis = RedisServer::start(&[]);
    add_restricted_user(&redis);
    redis.run("ACL SETUSER default off");
    for password in [PASSWORD, &encoded(PASSWORD)] {
        let url = format!("redis://app:{password}@{}/3", redis.address());
        assert_works(&Backend::at(url).start()).await;
    }
    let said = refusal(Backend::at(format!("redis://app:wr0ng@{}", redis.address())).command(&[]));
    assert!(
        said.contains("WRONGPASS") && !said.contains("wr0ng"),
        "{said}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_unix_socket_works_with_and_without_a_login() {
    let redis = RedisServer::start(&["--unixsocket", "redis.sock"]);
    add_restricted_user(&redis);
    let socket = redis.folder().join("redis.sock");
    for login in ["", &format!("app:{PASSWORD}@")] {
        let url = format!("redis+unix://{login}{}?db=2", socket.display());
        assert_works(&Backend::at(url).start()).await;
    }
    redis.until("INFO keyspace", "db2:keys=2").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_trusts_a_private_ca_only_when_told_to() {
    let certificates = Certificates::new();
    let (_redis, port) = certificates.serve("tls-auth-clients no", &[]);
    let backend = Backend::at(format!("rediss://127.0.0.1:{port}"));
    let [ca, ..] = certificates.files();
    assert_works(&backend.start_with(&[("STORE__CA_FILE", &ca)])).await;
    let said = refusal(backend.command(&[]));
    assert!(said.contains("certificate"), "{said}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tls_with_a_client_certificate_works_in_every_topology() {
    let certificates = Certificates::new();
    let (_primary, primary) = certificates.serve("", &[]);
    let watch = format!("tls-replication yes\nsentinel monitor chats 127.0.0.1 {primary} 1");
    let (_sentinel, sentinel) = certificates.serve(&watch, &["--sentinel"]);
    let (node, clustered) = certificates.serve("cluster-enabled yes\ntls-cluster yes", &[]);
    let slots: String = (0..16384).map(|slot| format!(" {slot}")).collect();
    node.run(&format!("CLUSTER ADDSLOTS{slots}"));
    node.until("CLUSTER INFO", "cluster_state:ok").await;

    let [ca, cert, key] = certificates.files();
    let files = [
        ("STORE__CA_FILE", &*ca),
        ("STORE__CERT_FILE", &cert),
        ("STORE__KEY_FILE", &key),
    ];
    for url in [
        format!("rediss://127.0.0.1:{primary}"),
        format!("rediss+sentinel://127.0.0.1:{sentinel}/chats"),
        format!("rediss+cluster://127.0.0.1:{clustered}"),
    ] {
        assert_works(&Backend::at(url).start_with(&files)).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_cluster_spreads_users_and_takes_a_restricted_login_and_any_id() {
    let cluster = Cluster::start(&[]).await;
    cluster.nodes.iter().for_each(add_restricted_user);
    let dead = free_port();
    let url = format!(
        "redis+cluster://app:{PASSWORD}@127.0.0.1:{dead},{}",
        cluster.addresses()
    );
    let backend = Backend::at(url);
    let service = backend.start();
    assert_works(&service).await;

    let ids = ["{}", "a}b", "{a", "*", "a:b", "b:c", "a", "c"];
    let pairs = ids
        .iter()
        .flat_map(|user| ids.map(|id| (encoded(user), encoded(id))));
    let paths: Vec<_> = pairs
        .map(|(user, id)| format!("/v1/users/{user}/sessions/{id}"))
        .collect();
    for path in &paths {
        let body = json!({"messages": [user(path)], "create": true});
        service.post(&format!("{path}/messages"), body).await.ok();
    }
    for path in &paths {
        assert_eq!(service.contents(path).await, json!([path]));
    }
    let used = cluster.nodes.iter().filter(|node| !node.keys().is_empty());
    assert!(used.count() > 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn sentinels_take_their_own_login_and_need_not_all_answer() {
    let mut redis = Replicated::start().await;
    add_restricted_user(&redis.primary);
    for sentinel in &redis.sentinels {
        sentinel.run("ACL SETUSER watcher on >w@tch +sentinel");
        sentinel.run("ACL SETUSER default off");
    }
    let backend = Backend::at(format!(
        "redis+sentinel://app:{PASSWORD}@{}/chats/1?sentinel_username=watcher&sentinel_password=w%40tch",
        redis.addresses()
    ));
    redis.sentinels[0].signal("STOP");
    redis.sentinels[1].kill();
    let service = backend.start();
    assert_works(&service).await;

    redis.sentinels[2].kill();
    redis.primary.run("CLIENT KILL USER app");
    assert_works(&service).await;
    redis.primary.until("INFO keyspace", "db1:keys").await;
}
