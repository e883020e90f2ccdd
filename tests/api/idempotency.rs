use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_repeated_write_gets_the_first_answer,
    parallel_repeats_store_one_copy,
    a_key_of_a_create_belongs_to_the_user,
);

async fn keyed(service: &Service, key: &str, method: &str, path: &str, body: &Value) -> Answer {
    service
        .send(method, path, &[("idempotency-key", key)], body)
        .await
}

async fn a_repeated_write_gets_the_first_answer(backend: &Backend) {
    let service = backend.start();
    let (pop, one) = (format!("{MESSAGES}?last=1"), format!("{MESSAGES}/b"));
    let writes = [
        (
            "POST",
            MESSAGES,
            json!({"messages": [user(1)], "create": true}),
        ),
        (
            "PUT",
            MESSAGES,
            json!({"entries": [entry("a", "a"), entry("b", "b")]}),
        ),
        (
            "POST",
            MESSAGES,
            json!({"entries": [entry("b", "b"), {"message": user(2)}], "rewind": true}),
        ),
        ("POST", MESSAGES, json!({"entries": [entry("a", "a")]})),
        ("POST", MESSAGES, json!({"entries": [entry("a", "edited")]})),
        ("DELETE", &pop, json!({})),
        ("DELETE", &one, json!({})),
        ("POST", MESSAGES, json!({"messages": [user(3), user(4)]})),
    ];
    let mut rounds = Vec::new();
    for _ in 0..2 {
        let mut answers = Vec::new();
        for (key, (method, path, body)) in writes.iter().enumerate() {
            let answer = keyed(&service, &key.to_string(), method, path, body).await;
            let answer = answer.expect(if *path == one { 204 } else { 200 });
            answers
                .push(["ids", "version", "created", "removed"].map(|field| answer[field].clone()));
        }
        assert_eq!(service.contents(CHAT).await, json!(["edited", "3", "4"]));
        rounds.push(answers);
    }
    assert_eq!(rounds[0], rounds[1]);

    let other = json!({"messages": [user("other")], "create": true});
    keyed(&service, "0", "POST", MESSAGES, &other)
        .await
        .problem(422, "idempotency_key_reused");
    service.delete(CHAT).await.expect(204);
    keyed(&service, "0", "POST", MESSAGES, &other).await.ok();
}

async fn parallel_repeats_store_one_copy(backend: &Backend) {
    let service = backend.start();
    let version = service.create_chat(json!({})).await["version"].clone();
    let write = json!({"messages": [user(1)], "ifVersion": version});
    let answers = join_all((0..20).map(|_| keyed(&service, "k", "POST", MESSAGES, &write))).await;
    assert!(
        answers
            .iter()
            .all(|answer| answer.ok()["ids"] == answers[0].ok()["ids"])
    );
    assert_eq!(service.contents(CHAT).await, json!(["1"]));
}

async fn a_key_of_a_create_belongs_to_the_user(backend: &Backend) {
    let service = backend.start();
    let body = json!({"title": "one"});
    let answers = join_all((0..10).map(|_| keyed(&service, "k", "POST", SESSIONS, &body))).await;
    let ids: Vec<_> = answers
        .iter()
        .map(|answer| answer.expect(201)["sessionId"].clone())
        .collect();
    assert_eq!(
        each(&service.get(SESSIONS).await.ok()["sessions"], "/sessionId"),
        json!([ids[0]])
    );
    assert!(ids.iter().all(|id| *id == ids[0]));

    let other = json!({"sessionId": "chat"});
    keyed(&service, "k", "POST", SESSIONS, &other)
        .await
        .problem(422, "idempotency_key_reused");
    keyed(&service, "k", "POST", "/v1/users/bob/sessions", &other)
        .await
        .expect(201);
    service
        .delete(&format!("{SESSIONS}/{}", ids[0].as_str().unwrap()))
        .await
        .expect(204);
    for _ in 0..2 {
        keyed(&service, "k", "POST", SESSIONS, &other)
            .await
            .expect(201);
    }
}
