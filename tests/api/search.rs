use crate::support::*;

on_every_store!(
    every_write_shows_in_the_next_search_on_any_replica,
    scope_session_and_tag_narrow_a_search,
    a_search_does_not_keep_a_session_alive_and_memories_outlive_it,
    a_long_session_and_a_burst_of_writes_are_followed,
    the_context_recalls_from_outside_its_window,
);

pub async fn holding(service: &Service, word: &str) -> Vec<String> {
    let texts = found(service, json!({"query": word, "limit": 1000})).await;
    let mut texts: Vec<String> = serde_json::from_value(texts).unwrap();
    texts.retain(|text| text.contains(word));
    texts.sort();
    texts
}

pub async fn index_bytes(service: &Service) -> u64 {
    let metrics = service.get("/metrics").await.text;
    let mut lines = metrics.lines();
    let bytes = lines.find_map(|line| line.strip_prefix("threadkeep_search_index_bytes "));
    bytes.unwrap().parse().unwrap()
}

async fn every_write_shows_in_the_next_search_on_any_replica(backend: &Backend) {
    let services = replicas(backend);
    let (writer, reader) = (&services[0], services.last().unwrap());
    let (one, memory) = (format!("{MESSAGES}/1"), format!("{MEMORIES}/m"));
    let zebra = |id: &str, text: &str| entry(id, &format!("zebra {text}"));
    let rewound = json!({"entries": [zebra("1", "c")], "rewind": true});
    let again = json!({"create": true, "entries": [zebra("1", "h")]});
    assert_eq!(holding(reader, "zebra").await, [""; 0]);
    for (method, path, body, expected) in [
        ("PUT", MESSAGES, json!({"entries": [zebra("1", "a")]}), "a"),
        (
            "POST",
            MESSAGES,
            json!({"entries": [zebra("2", "b")]}),
            "ab",
        ),
        ("PATCH", &one, json!({"message": user("zebra c")}), "bc"),
        ("POST", MESSAGES, rewound, "c"),
        (
            "POST",
            MESSAGES,
            json!({"messages": [user("zebra d")]}),
            "cd",
        ),
        ("DELETE", &one, json!({}), "d"),
        ("PUT", &memory, json!({"text": "zebra e"}), "de"),
        ("PUT", &memory, json!({"text": "zebra f"}), "df"),
        (
            "PUT",
            MESSAGES,
            json!({"messages": [user("zebra g")]}),
            "fg",
        ),
        ("DELETE", &memory, json!({}), "g"),
        ("DELETE", CHAT, json!({}), ""),
        ("POST", MESSAGES, again, "h"),
    ] {
        assert!(writer.send(method, path, &[], body).await.status < 300);
        let found = holding(reader, "zebra")
            .await
            .concat()
            .replace("zebra ", "");
        assert_eq!(found, expected, "after {method} {path}");
    }
    writer.delete(CHAT).await.expect(204);
    writer
        .create_chat(json!({"entries": [zebra("1", "i")]}))
        .await;
    assert_eq!(holding(reader, "zebra").await, ["zebra i"]);
    let of_another = reader.post("/v1/users/bo/search", json!({"query": "zebra"}));
    assert_eq!(of_another.await.ok()["hits"], json!([]));
}

async fn scope_session_and_tag_narrow_a_search(backend: &Backend) {
    let service = backend.start();
    let said = json!({"id": "e", "createdAt": 7, "message": user("tea in chat")});
    service.create_chat(json!({"entries": [said]})).await;
    let other = json!({"tags": ["work"], "messages": [user("tea at work")]});
    service.post(SESSIONS, other).await.expect(201);
    let memory = json!({"text": "likes tea", "tags": ["diet"]});
    service.post(MEMORIES, memory).await.expect(201);
    for (filter, value, expected) in [
        ("scope", "memories", json!(["likes tea"])),
        ("scope", "messages", json!(["tea at work", "tea in chat"])),
        ("sessionId", "chat", json!(["tea in chat"])),
        ("tag", "work", json!(["tea at work"])),
        ("tag", "diet", json!(["likes tea"])),
    ] {
        let search = json!({"query": "teas", filter: value});
        assert_eq!(found(&service, search).await, expected);
    }
    service.patch(CHAT, json!({"tags": ["new"]})).await.ok();
    let answer = service
        .post(SEARCH, json!({"query": "tea", "tag": "new"}))
        .await
        .ok();
    let hit = json!({"kind": "message", "id": "e", "sessionId": "chat", "text": "tea in chat",
        "score": answer["hits"][0]["score"], "createdAt": 7});
    assert_eq!(
        answer,
        json!({"hits": [hit], "ranking": "keyword", "unembedded": 0})
    );
}

async fn a_search_does_not_keep_a_session_alive_and_memories_outlive_it(backend: &Backend) {
    let service = backend.start_with(&[("SESSION__TTL_SECONDS", "2")]);
    let memory = json!({"text": "kept zebra"});
    service.post(MEMORIES, memory).await.expect(201);
    service
        .create_chat(json!({"messages": [user("zebra")]}))
        .await;
    assert_eq!(holding(&service, "zebra").await.len(), 2);
    eventually("the session expires", async || {
        let is_gone = service.get(&format!("{CHAT}?touch=false")).await.status == 404;
        let texts = holding(&service, "zebra").await;
        assert!(!is_gone || texts == ["kept zebra"]);
        is_gone
    })
    .await;
}

async fn a_long_session_and_a_burst_of_writes_are_followed(backend: &Backend) {
    let service = backend.start();
    let batch = |from: usize| Vec::from_iter((from..from + 700).map(|at| user(format!("n{at}x"))));
    service
        .create_chat(json!({"entries": [entry("first", "old")]}))
        .await;
    assert_eq!(holding(&service, "old").await, ["old"]);
    for from in [0, 700, 1400] {
        service
            .post(MESSAGES, json!({"messages": batch(from)}))
            .await
            .ok();
    }
    // More edits than a record remembers, and more writes than the embedded store's feed does.
    service
        .delete(&format!("{MESSAGES}/first"))
        .await
        .expect(204);
    for number in 0..260 {
        let draft = json!({"entries": [entry("draft", &format!("draft {number}"))]});
        service.post(MESSAGES, draft).await.ok();
    }
    assert_eq!(holding(&service, "old").await, [""; 0]);
    assert_eq!(holding(&service, "draft").await, ["draft 259"]);
    for word in ["n0x", "n999x", "n1000x", "n2099x"] {
        assert_eq!(holding(&service, word).await, [word]);
    }
}

async fn the_context_recalls_from_outside_its_window(backend: &Backend) {
    let service = backend.start();
    let memory = json!({"text": "The company is in Oslo"});
    service.post(MEMORIES, memory).await.expect(201);
    let mut messages = vec![user("My company is called Acme")];
    messages.extend((0..8).map(user));
    let window = json!({"maxMessages": 2});
    service
        .create_chat(json!({"messages": messages, "window": window}))
        .await;
    let asked = json!({"messages": [user("What is my company called?")], "context": {"recall": 2}});
    let context = &service.post(MESSAGES, asked).await.ok()["context"];
    assert_eq!(
        each(&context["recalled"], "/text"),
        json!(["My company is called Acme", "The company is in Oslo"])
    );
    assert_eq!(context["system"], Value::Null);

    let plain = service.get(&format!("{CHAT}/context")).await.ok();
    assert!(plain["tokens"].as_u64() < context["tokens"].as_u64());
    let tight = service
        .get(&format!("{CHAT}/context?recall=2&maxTokens=21"))
        .await
        .ok();
    assert_eq!(tight["recalled"].as_array().unwrap().len(), 1);
    assert!(tight["tokens"].as_u64() <= Some(21));
}

#[tokio::test]
async fn indexes_make_room_and_are_built_again() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("SEARCH__CACHE_BYTES", "1")]);
    let mut sizes = Vec::new();
    for (round, name) in ["aa", "bb", "cc", "aa"].into_iter().enumerate() {
        let (user, text) = (
            format!("/v1/users/{name}"),
            format!("我叫{name}，喜欢恋恋笔记本"),
        );
        if round < 3 {
            (service
                .post(&format!("{user}/memories"), json!({"text": text}))
                .await)
                .expect(201);
        }
        let answer = service
            .post(&format!("{user}/search"), json!({"query": "笔记本"}))
            .await;
        assert_eq!(each(&answer.ok()["hits"], "/text"), json!([text]));
        sizes.push(index_bytes(&service).await);
    }
    assert!(
        sizes.iter().all(|&size| size > 0 && size == sizes[0]),
        "{sizes:?}"
    );
}

#[tokio::test]
async fn an_idle_index_is_dropped() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("SEARCH__IDLE_SECONDS", "1")]);
    service
        .create_chat(json!({"messages": [user("tea")]}))
        .await;
    for _ in 0..2 {
        assert_eq!(holding(&service, "tea").await, ["tea"]);
        eventually("the index is dropped", async || {
            index_bytes(&service).await == 0
        })
        .await;
    }
}
