use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_memory_is_added_read_replaced_and_deleted,
    memories_are_paged_newest_first_and_are_no_session,
    a_repeated_add_makes_one_memory,
    the_first_vector_fixes_the_length,
);

async fn a_memory_is_added_read_replaced_and_deleted(backend: &Backend) {
    let service = backend.start();
    let sent =
        r#"{"text":"Runs Acme","tags":["work"],"metadata":{"z":1.0,"a":[]},"vector":[0.1,-2]}"#;
    let added = service.post(MEMORIES, sent).await.expect(201);
    let path = format!("{MEMORIES}/{}", added["id"].as_str().unwrap());
    let read = service.get(&path).await;
    assert_eq!(read.ok(), added);
    assert_eq!(added["vector"], json!([0.1, -2.0]));
    assert!(read.text.contains(r#""metadata":{"z":1.0,"a":[]}"#));
    let of_another = service.get(&path.replace("/ada/", "/bo/")).await;
    of_another.problem(404, "memory_not_found");
    let twin = json!({"id": added["id"], "text": "other"});
    (service.post(MEMORIES, twin).await).problem(409, "memory_exists");

    pause(5).await;
    let replaced = service.put(&path, json!({"text": "Runs Initech"})).await;
    let expected = json!({"id": added["id"], "text": "Runs Initech", "tags": [], "metadata": {},
        "createdAt": added["createdAt"]});
    assert_eq!(replaced.ok(), expected);
    assert_eq!(service.get(&path).await.ok(), expected);

    service.delete(&path).await.expect(204);
    service.delete(&path).await.expect(204);
    service.get(&path).await.problem(404, "memory_not_found");
    service.put(&path, json!({"text": "x"})).await.expect(201);
}

async fn memories_are_paged_newest_first_and_are_no_session(backend: &Backend) {
    let service = backend.start();
    for number in 1..=5 {
        let tags = [if number % 2 == 1 { "odd" } else { "even" }];
        let memory = json!({"text": number.to_string(), "tags": tags});
        service.post(MEMORIES, memory).await.expect(201);
    }
    let first = service
        .get(&format!("{MEMORIES}?limit=2&tag=odd"))
        .await
        .ok();
    assert_eq!(each(&first["memories"], "/text"), json!(["5", "3"]));
    let cursor = first["nextCursor"].as_str().unwrap();
    let rest = service
        .get(&format!("{MEMORIES}?limit=2&cursor={cursor}"))
        .await
        .ok();
    assert_eq!(each(&rest["memories"], "/text"), json!(["2", "1"]));
    assert_eq!(rest["nextCursor"], Value::Null);
    assert_eq!(service.get(SESSIONS).await.ok()["sessions"], json!([]));
}

async fn a_repeated_add_makes_one_memory(backend: &Backend) {
    let services = replicas(backend);
    let add = async |at: usize, key: &str, text: &str| {
        let (headers, body) = ([("Idempotency-Key", key)], json!({"text": text}));
        (services[at % services.len()].send("POST", MEMORIES, &headers, body)).await
    };
    let twins = join_all((0..6).map(|at| add(at, "k", "once"))).await;
    assert!(
        twins
            .iter()
            .all(|twin| twin.expect(201)["id"] == twins[0].expect(201)["id"])
    );
    (add(0, "k", "other").await).problem(422, "idempotency_key_reused");
    join_all((0..20).map(async |at| add(at, &at.to_string(), "many").await.expect(201))).await;
    let listed = services[0].get(MEMORIES).await.ok();
    assert_eq!(listed["memories"].as_array().unwrap().len(), 21);
}

async fn the_first_vector_fixes_the_length(backend: &Backend) {
    let service = backend.start();
    for (text, vector) in [("east", [9, 0]), ("north", [0, 1]), ("between", [3, 4])] {
        let memory = json!({"text": text, "vector": vector});
        service.post(MEMORIES, memory).await.expect(201);
    }
    let answer = service.post(SEARCH, json!({"vector": [2, 0]})).await.ok();
    assert_eq!(answer["ranking"], "vector");
    assert_eq!(
        each(&answer["hits"], "/text"),
        json!(["east", "between", "north"])
    );
    assert!((answer["hits"][1]["score"].as_f64().unwrap() - 0.6).abs() < 1e-4);
    let both = json!({"query": "north", "vector": [3, 4]});
    assert_eq!(service.post(SEARCH, both).await.ok()["ranking"], "hybrid");

    for (vector, cause) in [
        ("[1,2,3]", "length"),
        ("[]", "length"),
        ("[1,1e999]", "finite"),
        ("[1,1e39]", "finite"),
        ("[1,null]", "finite"),
        ("[1,NaN]", "finite"),
        ("[1,-Infinity]", "finite"),
        (r#"[1,"NaN"]"#, "finite"),
        ("[0,0]", "zeros"),
        ("7", "array"),
    ] {
        for (path, field) in [(MEMORIES, "text"), (SEARCH, "query")] {
            let body = format!(r#"{{"{field}":"x","vector":{vector}}}"#);
            let problem = service.post(path, body).await.expect(400);
            assert!(
                problem["detail"].as_str().unwrap().contains(cause),
                "{problem}"
            );
        }
    }
    let of_another = json!({"text": "x", "vector": [1, 2, 3]});
    (service.post("/v1/users/bo/memories", of_another).await).expect(201);
}

#[tokio::test]
async fn bad_memories_and_searches_are_refused_by_name() {
    let backend = Backend::memory();
    let service = backend.start();
    for (path, body, named) in [
        (MEMORIES, json!({}), "text"),
        (MEMORIES, json!({"text": " "}), "text"),
        (MEMORIES, json!({"text": "x", "id": ""}), "id"),
        (MEMORIES, json!({"text": "x", "colour": 1}), "colour"),
        (SEARCH, json!({"query": ""}), "query"),
        (SEARCH, json!({"query": "x", "limit": 0}), "limit"),
        (SEARCH, json!({"query": "x", "scope": "some"}), "scope"),
        (
            "/v1/users/anonymous/memories",
            json!({"text": "x"}),
            "anonymous",
        ),
        (
            "/v1/users/anonymous/search",
            json!({"query": "x"}),
            "anonymous",
        ),
    ] {
        let detail = (service.post(path, body).await).problem(400, "invalid_request");
        assert!(detail.contains(named), "{detail}");
    }
    assert_eq!(service.get(MEMORIES).await.ok()["memories"], json!([]));
}
