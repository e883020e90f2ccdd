use crate::support::*;

on_every_store!(
    an_export_moves_to_another_store_and_back_unchanged,
    the_deepest_message_that_a_write_takes_imports_again,
);

on_every_archive!(archived_sessions_are_exported_and_go_back_to_the_archive);

async fn fill(service: &Service) {
    let odd = r#"{"sessionId":"chat","title":"a\u0000b \ud83d","tags":["x"],"systemPrompt":"Be brief.",
        "metadata":{"z":9007199254740993,"a":[1.0]},"ttlSeconds":5000,"window":{"maxTokens":900},
        "entries":[{"id":"given","createdAt":1,"tokens":3,"meta":{"k":1e3},
        "message":{"z":null,"role":"user","content":"a\u0000b"}}]}"#;
    service.post(SESSIONS, odd).await.expect(201);
    let more = json!({"messages": Vec::from_iter((0..1000).map(|at| user(format!("{at:0200}"))))});
    let ids = service.post(MESSAGES, more).await.ok()["ids"].clone();
    let second = format!("{MESSAGES}/{}", ids[1].as_str().unwrap());
    service.delete(&second).await.expect(204);
    service.delete(&format!("{MESSAGES}?last=2")).await.ok();
    let summary = json!({"text": "so far", "throughSeq": 10});
    service.put(&format!("{CHAT}/summary"), summary).await.ok();
    let create = async |at: usize| {
        let fields = json!({"messages": vec![user(at); at % 3]});
        service.post(SESSIONS, fields).await.expect(201)
    };
    futures_util::future::join_all((0..210).map(create)).await;
    let remember = async |at: usize| {
        let memory = json!({"text": format!("fact {at}"), "tags": ["t"], "metadata": {"n": 1.5}, "vector": [0.1, at]});
        service
            .post("/v1/users/ada/memories", memory)
            .await
            .expect(201)
    };
    futures_util::future::join_all((0..110).map(remember)).await;
}

async fn an_export_moves_to_another_store_and_back_unchanged(backend: &Backend) {
    let (service, other) = (backend.start(), Backend::sqlite());
    let other = other.start();
    fill(&service).await;
    let exported = service.get(EXPORT).await.text;
    assert_eq!(exported.lines().count(), 321);
    assert!(exported.contains(&service.get(&format!("{CHAT}/export")).await.text));

    assert_eq!(other.post(IMPORT, &exported).await.ok()["imported"], 321);
    assert_eq!(other.post(IMPORT, &exported).await.ok()["skipped"], 321);
    assert!(other.get(EXPORT).await.text == exported);
    assert_eq!(other.transcript(CHAT).await, service.transcript(CHAT).await);
    assert_eq!(other.listed(false).await, service.listed(false).await);

    service.post("/v1/users/grace/import", &exported).await.ok();
    let moved = service.get("/v1/users/grace/export").await.text;
    assert!(moved.replace(r#""userId":"grace""#, r#""userId":"ada""#) == exported);

    // Minted ids still find their entries, and the seqs of removed ones are not used again.
    let minted = other.transcript(CHAT).await[3].clone();
    let path = format!("{MESSAGES}/{}", minted["id"].as_str().unwrap());
    assert_eq!(other.get(&path).await.ok(), minted);
    other
        .post(MESSAGES, json!({"messages": [user(1)]}))
        .await
        .ok();
    assert_eq!(
        other.get(&format!("{CHAT}?limit=1")).await.ok()["entries"][0]["seq"],
        1002
    );
}

async fn the_deepest_message_that_a_write_takes_imports_again(backend: &Backend) {
    let service = backend.start();
    let nested = |depth: usize| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    service
        .create_chat(json!({"entries": [entry("m", "")]}))
        .await;
    let patch = format!(r#"{{"message":{0},"meta":{0}}}"#, nested(99));
    service.patch(&format!("{MESSAGES}/m"), patch).await.ok();
    let exported = service.get(EXPORT).await.text;
    let too_deep = format!(r#"{{"messages":[{}]}}"#, nested(101));
    let file = format!("[{exported},{too_deep}]");
    let report = service.post("/v1/users/grace/import", file).await.ok();
    assert_eq!(report["results"][0]["status"], "imported");
    assert_eq!(report["results"][1]["error"]["code"], "too_deep");
}

async fn archived_sessions_are_exported_and_go_back_to_the_archive(setup: &Archived) {
    let (service, other) = (setup.start(), Backend::sqlite());
    let other = other.start();
    service
        .create_chat(json!({"messages": marked(1..=3)}))
        .await;
    service.post(ARCHIVE, "").await.ok();
    service
        .post(SESSIONS, json!({"sessionId": "hot"}))
        .await
        .expect(201);
    let exported = service.get(EXPORT).await.text;
    assert_eq!(other.post(IMPORT, &exported).await.ok()["imported"], 2);
    assert_eq!(other.get(EXPORT).await.text, exported);
    assert_eq!(other.listed(true).await, json!(["chat"]));

    assert_eq!(service.post(IMPORT, &exported).await.ok()["skipped"], 2);
    let other_chat = json!({"id": "chat", "messages": [user("new")]});
    service
        .post(&format!("{IMPORT}?onConflict=replace"), other_chat)
        .await
        .ok();
    assert_eq!(service.contents(CHAT).await, json!(["new"]));
    assert_eq!(service.listed(true).await, json!([]));
}
