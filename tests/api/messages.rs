use crate::support::*;

on_every_store!(
    messages_come_back_as_they_were_sent,
    a_known_id_is_replaced_in_place,
    a_list_with_minted_ids_can_be_sent_back,
    rewind_serves_edit_and_regenerate,
    an_unknown_id_ahead_of_a_known_one_is_a_conflict_unless_dropping,
    if_version_guards_every_write,
    one_message_is_edited_and_removed,
    a_large_session_is_created_and_cleared_whole,
);

async fn messages_come_back_as_they_were_sent(backend: &Backend) {
    let service = backend.start();
    let odd = r#"{"z":[],"content":null,"n":9007199254740993,"f":1.0,"arguments":"{no","id":"x","nul":"a\u0000b"}"#;
    let body = format!(
        r#"{{"sessionId":"chat","title":"cut \ud83d a\u0000b","metadata":{odd},
            "messages":[{odd},{odd},{{ "role" : "user", "content" : "cut \ud83d" }}]}}"#
    );
    let form = [("content-type", "application/x-www-form-urlencoded")];
    service
        .send("POST", SESSIONS, &form, body)
        .await
        .expect(201);
    let read = service.get(CHAT).await;
    assert_eq!(read.text.matches(odd).count(), 3);
    assert!(
        read.text
            .contains(r#"{"role":"user","content":"cut \ufffd"}"#)
    );
    assert_eq!(read.ok()["title"], "cut \u{fffd} a\0b");
}

async fn a_known_id_is_replaced_in_place(backend: &Backend) {
    let service = backend.start();
    let first = json!({"id": "a", "message": user("draft"), "meta": {"k": 1}, "createdAt": 5, "tokens": 99});
    let write = json!({"entries": [first, entry("b", "two")], "create": true});
    let written = service.post(MESSAGES, write).await.ok();
    assert_eq!(
        (&written["ids"], &written["created"]),
        (&json!(["a", "b"]), &json!(true))
    );
    assert_eq!(service.transcript(CHAT).await[0]["tokens"], 99);

    service
        .post(MESSAGES, json!({"entries": [entry("a", "final")]}))
        .await
        .ok();
    let list = json!({"entries": [entry("a", "final"), entry("b", "two"), entry("c", "three")]});
    let grown = service.post(MESSAGES, &list).await.ok();
    assert_eq!(
        service.post(MESSAGES, &list).await.ok()["version"],
        grown["version"]
    );

    let stored = service.transcript(CHAT).await;
    assert_eq!(
        each(&stored, "/message/content"),
        json!(["final", "two", "three"])
    );
    assert_eq!(each(&stored, "/seq"), json!([1, 2, 3]));
    assert_eq!(
        (&stored[0]["createdAt"], &stored[0]["meta"]),
        (&json!(5), &json!({"k": 1}))
    );
    assert_ne!(stored[0]["tokens"], 99);
}

async fn a_list_with_minted_ids_can_be_sent_back(backend: &Backend) {
    let service = backend.start();
    service
        .create_chat(json!({"messages": [user(1), user(2)]}))
        .await;
    let mut entries = service.transcript(CHAT).await;
    entries[0]["message"] = user("one");
    entries
        .as_array_mut()
        .unwrap()
        .push(json!({"message": user(3)}));
    let written = service
        .post(MESSAGES, json!({"entries": entries}))
        .await
        .ok();
    assert_eq!(written["ids"], each(&service.transcript(CHAT).await, "/id"));
    assert_eq!(service.contents(CHAT).await, json!(["one", "2", "3"]));
}

async fn rewind_serves_edit_and_regenerate(backend: &Backend) {
    let service = backend.start();
    let chat = ["u1", "a1", "u2", "a2"].map(|id| entry(id, id));
    service.create_chat(json!({"entries": chat})).await;
    let regenerate = json!({"entries": [entry("u2", "u2"), entry("a3", "a3")], "rewind": true});
    service.post(MESSAGES, regenerate).await.ok();
    assert_eq!(
        service.contents(CHAT).await,
        json!(["u1", "a1", "u2", "a3"])
    );

    service
        .post(
            MESSAGES,
            json!({"entries": [entry("u1", "edited")], "rewind": true}),
        )
        .await
        .ok();
    service
        .post(
            MESSAGES,
            json!({"entries": [entry("a1", "again")], "rewind": true}),
        )
        .await
        .ok();
    assert_eq!(service.contents(CHAT).await, json!(["edited", "again"]));
    assert_eq!(each(&service.transcript(CHAT).await, "/seq"), json!([1, 6]));
}

async fn an_unknown_id_ahead_of_a_known_one_is_a_conflict_unless_dropping(backend: &Backend) {
    let service = backend.start();
    service
        .create_chat(json!({"entries": [entry("b", "b")]}))
        .await;
    let list = json!({"entries": [entry("a", "a"), entry("b", "b"), entry("c", "c")]});
    assert!(
        service
            .post(MESSAGES, &list)
            .await
            .problem(409, "out_of_order")
            .contains("entries[0]")
    );
    assert_eq!(service.contents(CHAT).await, json!(["b"]));
    service
        .patch(CHAT, json!({"window": {"overflow": "drop"}}))
        .await
        .ok();
    service.post(MESSAGES, &list).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["b", "c"]));
}

async fn if_version_guards_every_write(backend: &Backend) {
    let service = backend.start();
    service
        .post(MESSAGES, json!({"messages": [user(0)]}))
        .await
        .problem(404, "session_not_found");
    let old = service
        .put(MESSAGES, json!({"entries": [entry("a", "1")]}))
        .await
        .ok()["version"]
        .clone();
    let write = json!({"messages": [user(2)], "ifVersion": old});
    service.post(MESSAGES, &write).await.ok();
    let old = old.as_str().unwrap();
    for refused in [
        service.post(MESSAGES, &write).await,
        service.put(MESSAGES, &write).await,
        service
            .post(
                MESSAGES,
                json!({"messages": [user(2)], "ifVersion": "0000000000000000"}),
            )
            .await,
        service
            .delete(&format!("{MESSAGES}?all=true&ifVersion={old}"))
            .await,
        service
            .delete(&format!("{MESSAGES}/a?ifVersion={old}"))
            .await,
        service
            .patch(
                &format!("{MESSAGES}/a?ifVersion={old}"),
                json!({"message": user(3)}),
            )
            .await,
    ] {
        refused.problem(409, "version_mismatch");
    }
    assert_eq!(service.contents(CHAT).await, json!(["1", "2"]));
}

async fn one_message_is_edited_and_removed(backend: &Backend) {
    let service = backend.start();
    let entries =
        json!([{"message": user(1), "meta": {"a": 1}}, entry("two", "2"), entry("three", "3")]);
    service.create_chat(json!({"entries": entries})).await;
    let minted = service.transcript(CHAT).await[0]["id"].clone();
    let path = format!("{MESSAGES}/{}", minted.as_str().unwrap());
    let edited = service
        .patch(&path, json!({"message": user("one"), "meta": {"b": 2}}))
        .await
        .ok();
    assert_eq!(
        (&edited["id"], &edited["meta"]),
        (&minted, &json!({"a": 1, "b": 2}))
    );
    assert_eq!(service.get(&path).await.ok(), edited);

    service.delete(&format!("{MESSAGES}/two")).await.expect(204);
    service
        .get(&format!("{MESSAGES}/two"))
        .await
        .problem(404, "message_not_found");
    service
        .delete(&format!("{MESSAGES}?from=two"))
        .await
        .problem(404, "message_not_found");
    let popped = service.delete(&format!("{MESSAGES}?last=1")).await.ok();
    assert_eq!(
        (&popped["removed"], texts(&popped)),
        (&json!(1), json!(["3"]))
    );
    assert_eq!(service.contents(CHAT).await, json!(["one"]));
}

async fn a_large_session_is_created_and_cleared_whole(backend: &Backend) {
    let service = backend.start_with(&[("LIMITS__MAX_MESSAGES_PER_WRITE", "9000")]);
    let entries: Vec<_> = (0..9000)
        .map(|at| entry(&format!("m{at}"), "text"))
        .collect();
    service.create_chat(json!({"entries": entries})).await;
    assert_eq!(
        service.get(&format!("{MESSAGES}/m4321")).await.ok()["seq"],
        4322
    );
    service
        .put(MESSAGES, json!({"entries": entries[1..]}))
        .await
        .ok();
    assert_eq!(
        service.transcript(CHAT).await.as_array().unwrap().len(),
        8999
    );
    assert_eq!(
        service.delete(&format!("{MESSAGES}?from=m10")).await.ok()["removed"],
        8990
    );
    assert_eq!(
        service.delete(&format!("{MESSAGES}?all=true")).await.ok()["removed"],
        9
    );
    let read = service.get(CHAT).await.ok();
    assert_eq!(
        ["messageCount", "tokenCount", "byteCount"].map(|field| read[field].as_u64()),
        [Some(0); 3]
    );
}
