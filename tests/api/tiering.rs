use crate::support::*;

on_every_archive!(idle_sessions_move_to_the_archive);

async fn idle_sessions_move_to_the_archive(setup: &Archived) {
    let create = async |service: &Service, id: &str| {
        let fields = json!({"sessionId": id, "messages": [user(id)]});
        service.post(SESSIONS, fields).await.expect(201);
    };
    // Tiering learns of a session that is older than the setting when it is next used.
    let older = "/v1/users/grace/sessions/older";
    let fields = json!({"sessionId": "older", "ttlSeconds": 200});
    setup
        .start()
        .post("/v1/users/grace/sessions", fields)
        .await
        .expect(201);
    let append = json!({"messages": [user(1)]});
    if let Some(redis) = &setup.redis {
        redis.run("ACL SETUSER default -scan");
    }
    let services = setup.replicas(&[("ARCHIVE__AFTER_IDLE_SECONDS", "2")]);
    let service = &services[0];
    service.get(older).await.ok();
    let ids = Vec::from_iter((0..12).map(|at| format!("s{at}")));
    for (id, service) in ids.iter().zip(services.iter().cycle()) {
        create(service, id).await;
    }
    let brief = json!({"sessionId": "brief", "ttlSeconds": 1});
    service.post(SESSIONS, brief).await.expect(201);
    create(service, "chat").await;

    eventually("the idle sessions move", async || {
        service.post(MESSAGES, &append).await.ok();
        service.listed(false).await == json!(["chat"])
    })
    .await;
    assert_eq!(
        service.listed(true).await,
        Value::from_iter(ids.iter().rev().cloned())
    );
    for id in &ids {
        assert_eq!(
            service.contents(&format!("{SESSIONS}/{id}")).await,
            json!([id])
        );
    }
    for round in ["first", "second"] {
        eventually(round, async || service.listed(false).await == json!([])).await;
        service.post(MESSAGES, &append).await.ok();
    }
    let older = format!("{older}?touch=false");
    eventually("the older one moves", async || {
        service.get(&older).await.ok()["archived"] == true
    })
    .await;
}
