//! `archived` is the user's flag, and says nothing of where a session is stored.

use crate::support::*;

on_every_archive!(
    only_a_restore_or_a_new_message_clears_the_flag,
    the_list_is_one_order_wherever_the_sessions_are,
    a_repeated_delete_spares_a_new_chat_of_that_id,
);

on_every_store!(
    meta_alone_does_not_move_a_session_up_the_list,
    without_an_archive_too_a_repeated_delete_spares_a_new_chat,
);

#[tokio::test]
async fn the_memory_store_keeps_the_flag_by_the_same_rules() {
    assert_flag_rules(&Backend::memory().start()).await;
}

async fn only_a_restore_or_a_new_message_clears_the_flag(setup: &Archived) {
    assert_flag_rules(&setup.start()).await;
}

async fn assert_flag_rules(service: &Service) {
    let chat = lasting("chat", &["a", "b", "c"]);
    service.post(SESSIONS, chat).await.expect(201);
    let (message, none) = (format!("{MESSAGES}/a"), || json!({}));
    let rewind = json!({"entries": [entry("a", "A"), entry("d", "d")], "rewind": true});
    for (method, path, body, stays_archived) in [
        ("GET", CONTEXT, none(), true),
        (
            "POST",
            &session("chat/fork"),
            json!({"sessionId": "fork"}),
            true,
        ),
        ("PATCH", CHAT, json!({"title": "new", "tags": ["t"]}), true),
        ("PATCH", &message, json!({"meta": {"liked": true}}), true),
        ("PATCH", &message, json!({"message": user("A")}), true),
        (
            "PUT",
            SUMMARY,
            json!({"text": "so far", "throughSeq": 1}),
            true,
        ),
        (
            "POST",
            MESSAGES,
            json!({"entries": [entry("c", "c")]}),
            true,
        ),
        ("DELETE", &session("chat/messages/b"), none(), true),
        ("POST", RESTORE, none(), false),
        ("POST", MESSAGES, said("more"), false),
        ("POST", MESSAGES, rewind, false),
        ("PUT", MESSAGES, said("anew"), false),
    ] {
        assert_eq!(service.post(ARCHIVE, "").await.ok()["archived"], true);
        let what = format!("{method} {path} {body}");
        let answer = service.send(method, path, &[], body).await;
        assert!(answer.status < 300, "{what}: {}", answer.text);
        if path.ends_with("/fork") {
            assert_eq!(answer.expect(201)["archived"], false);
            service.delete(&session("fork")).await.expect(204);
        }
        let archived = &service.get(CHAT).await.ok()["archived"];
        assert_eq!(*archived, stays_archived, "{what}");
        assert_eq!(
            service.listed(stays_archived).await,
            json!(["chat"]),
            "{what}"
        );
        assert_eq!(service.listed(!stays_archived).await, json!([]), "{what}");
        assert_eq!(service.listed("any").await, json!(["chat"]), "{what}");
    }
    let unknown = service.get(&format!("{SESSIONS}?archived=some")).await;
    unknown.problem(400, "invalid_request");
}

/// Every page of a list.
async fn paged(service: &Service, query: &str) -> Vec<Value> {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = service
            .get(&format!("{SESSIONS}?{query}{cursor}"))
            .await
            .ok();
        let sessions = page["sessions"].as_array().unwrap();
        ids.extend(sessions.iter().map(|session| session["sessionId"].clone()));
        match page["nextCursor"].as_str() {
            Some(next) => cursor = format!("&cursor={}", encoded(next)),
            None => return ids,
        }
    }
}

async fn the_list_is_one_order_wherever_the_sessions_are(setup: &Archived) {
    let service = setup.start();
    // Three at a time were last active in the same millisecond. Ties must break in the same way in
    // every store, so the ids are some that collations order differently.
    let ids = [
        "a", "B", "é", "b", "Z", "_", "10", "9", "{d}", "e'", "E", "e",
    ];
    let is_archived = |at: usize| at % 4 == 1;
    for (at, id) in ids.iter().enumerate() {
        let date = 1_700_000_000_000 + at / 3;
        let entries = [json!({"message": user(id), "createdAt": date})];
        let line = json!({"id": id, "ttlSeconds": "never", "createdAt": date, "lastActiveAt": date,
            "tags": [(at % 3).to_string()], "entries": entries});
        assert_eq!(service.post(IMPORT, line).await.ok()["imported"], 1);
    }
    let order = paged(&service, "limit=200").await;
    let places = Vec::from_iter(
        order
            .iter()
            .map(|id| ids.iter().position(|one| id == one).unwrap()),
    );
    assert!(
        places.len() == 12 && places.is_sorted_by_key(|at| 3 - at / 3),
        "{order:?}"
    );
    for (_, id) in ids.iter().enumerate().filter(|(at, _)| is_archived(*at)) {
        let archive = format!("{}/archive", session(&encoded(id)));
        service.post(&archive, "").await.ok();
    }
    if setup.redis.is_some() {
        setup.flush_once_copied().await;
    }
    // These become hot, and the copies lag behind their new tags.
    for id in ids.iter().step_by(2) {
        let patch = json!({"tags": ["moved"]});
        service.patch(&session(&encoded(id)), patch).await.ok();
    }

    let filters: [(&str, &dyn Fn(usize) -> bool); 5] = [
        ("archived=any", &|_| true),
        ("archived=true", &is_archived),
        ("archived=false", &|at| !is_archived(at)),
        ("archived=any&tag=0", &|at| at % 6 == 3),
        ("tag=moved", &|at| at % 2 == 0),
    ];
    for (filter, holds) in filters {
        let expected = places.iter().filter(|at| holds(**at));
        let expected = Vec::from_iter(expected.map(|at| json!(ids[*at])));
        for limit in [1, 2, 5, 200] {
            let query = format!("{filter}&limit={limit}");
            assert_eq!(paged(&service, &query).await, expected, "{query}");
        }
    }
}

async fn meta_alone_does_not_move_a_session_up_the_list(backend: &Backend) {
    let service = backend.start();
    let created = service
        .create_chat(json!({"entries": [entry("a", "a")]}))
        .await;
    pause(5).await;
    service
        .post(SESSIONS, lasting("later", &["a"]))
        .await
        .expect(201);
    pause(5).await;
    let message = format!("{MESSAGES}/a");
    service
        .patch(&message, json!({"meta": {"liked": true}}))
        .await
        .ok();
    assert_eq!(
        service.get(CHAT).await.ok()["lastActiveAt"],
        created["lastActiveAt"]
    );
    assert_eq!(service.listed(false).await, json!(["later", "chat"]));
    service
        .patch(&message, json!({"message": user("A")}))
        .await
        .ok();
    assert_eq!(service.listed(false).await, json!(["chat", "later"]));
}

async fn a_repeated_delete_spares_a_new_chat_of_that_id(setup: &Archived) {
    assert_a_repeated_delete_spares(&setup.replicas(&[]), true).await;
}

async fn without_an_archive_too_a_repeated_delete_spares_a_new_chat(backend: &Backend) {
    assert_a_repeated_delete_spares(&replicas(backend), false).await;
}

async fn assert_a_repeated_delete_spares(services: &[Service], archive_first: bool) {
    let (one, other) = (&services[0], services.last().unwrap());
    let delete = async |service: &Service, key: &str| {
        let answer = service
            .send("DELETE", CHAT, &[("idempotency-key", key)], "")
            .await;
        answer.expect(204);
    };
    delete(one, "of nothing").await;
    one.create_chat(said("old")).await;
    if archive_first {
        one.post(ARCHIVE, "").await.ok();
    }
    delete(one, "of the old").await;
    one.create_chat(said("new")).await;
    for key in ["of the old", "of nothing"] {
        delete(other, key).await;
        assert_eq!(one.contents(CHAT).await, json!(["new"]), "{key}");
    }
    delete(other, "of the new").await;
    one.get(CHAT).await.problem(404, "session_not_found");
}
