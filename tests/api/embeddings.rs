use crate::support::*;

on_every_store!(
    texts_are_embedded_once_and_found_by_meaning,
    a_text_that_the_model_refuses_holds_up_no_other,
    a_text_edited_while_it_is_embedded_gets_its_own_vector,
);

pub const TEXTS: [&str; 3] = ["I drive a sedan", "We have a beagle", "ramen tonight"];

pub async fn start_chat(service: &Service) {
    let entries = TEXTS.map(|text| entry(&text[..1], text));
    service.create_chat(json!({"entries": entries})).await;
}

/// The best hit once every text has its vector.
pub async fn best(service: &Service, query: &str) -> Value {
    let mut answer = Value::Null;
    eventually("every text is embedded", async || {
        answer = service.post(SEARCH, json!({"query": query})).await.ok();
        answer["unembedded"] == 0 && answer["ranking"] == "hybrid"
    })
    .await;
    answer["hits"][0]["text"].clone()
}

async fn texts_are_embedded_once_and_found_by_meaning(backend: &Backend) {
    let model = EmbeddingsServer::start().await;
    let mut services = vec![model.serve(backend, "m")];
    services.extend((backend.url.starts_with("redis")).then(|| model.serve(backend, "m")));
    start_chat(&services[0]).await;
    eventually("a write is embedded unasked", async || {
        model.times_asked(TEXTS[0]) > 0
    })
    .await;
    for service in &services {
        assert_eq!(best(service, "car").await, TEXTS[0]);
        assert_eq!(best(service, "pet").await, TEXTS[1]);
    }
    assert_eq!(TEXTS.map(|text| model.times_asked(text)), [1; 3]);

    let service = &services[0];
    let counted = r#"threadkeep_model_calls_total{job="embedding",outcome="ok"}"#;
    assert!(service.get("/metrics").await.text.contains(counted));
    let own = json!({"text": "given", "vector": [-1, 0, 0, 0]});
    service.post(MEMORIES, own).await.expect(201);
    let search = json!({"vector": [-1, 0, 0, 0], "limit": 1});
    assert_eq!(found(service, search).await, json!(["given"]));
    assert_eq!(model.times_asked("given"), 0);
    for (path, field) in [(MEMORIES, "text"), (SEARCH, "query")] {
        let refused = service
            .post(path, json!({field: "x", "vector": [1, 2]}))
            .await;
        assert!(refused.problem(400, "invalid_request").contains("have 4"));
    }
}

async fn a_text_that_the_model_refuses_holds_up_no_other(backend: &Backend) {
    let model = EmbeddingsServer::start().await;
    let service = model.serve(backend, "m");
    let long = format!("ramen {}", "é".repeat(50_000));
    let messages = [TEXTS[0], &long, "forbidden words", TEXTS[1]].map(user);
    service.create_chat(json!({"messages": messages})).await;
    assert_eq!(best(&service, "pet").await, TEXTS[1]);
    assert_eq!(best(&service, "food").await, long);
    assert_eq!(best(&service, "words").await, "forbidden words");
    assert!(!service.log().contains("forbidden"));
}

async fn a_text_edited_while_it_is_embedded_gets_its_own_vector(backend: &Backend) {
    let model = EmbeddingsServer::start().await;
    let service = model.serve(backend, "m");
    model.state.lock().stalls_on = Some("sedan");
    start_chat(&service).await;
    eventually("the model is at work", async || {
        model.times_asked(TEXTS[0]) > 0
    })
    .await;
    let edit = json!({"message": user("I walk")});
    service.patch(&format!("{MESSAGES}/I"), edit).await.ok();
    model.state.lock().stalls_on = None;
    assert_eq!(best(&service, "pet").await, TEXTS[1]);
    let answer = service
        .post(SEARCH, json!({"vector": [1, 0, 0, 0]}))
        .await
        .ok();
    assert_eq!(each(&answer["hits"], "/score"), json!([0.0, 0.0, 0.0]));
}

#[tokio::test]
async fn with_the_model_down_keywords_answer_and_the_work_survives_a_restart() {
    let (backend, model) = (Backend::sqlite(), EmbeddingsServer::start().await);
    let service = model.serve(&backend, "m");
    // A 400 for every text is the server's fault, and must not be held against the texts.
    model.state.lock().failure = Some(400);
    start_chat(&service).await;
    for status in [400, 429, 500] {
        model.state.lock().failure = Some(status);
        let answer = service.post(SEARCH, json!({"query": "beagle"})).await.ok();
        assert_eq!(answer["hits"][0]["text"], TEXTS[1]);
        assert_eq!(
            (&answer["ranking"], &answer["unembedded"]),
            (&json!("keyword"), &json!(3))
        );
        assert!(
            answer["degraded"]
                .as_str()
                .unwrap()
                .contains(&status.to_string())
        );
    }
    drop(service);
    model.state.lock().failure = None;
    assert_eq!(best(&model.serve(&backend, "m"), "car").await, TEXTS[0]);
    let asked = model.times_asked(TEXTS[0]);
    assert_eq!(best(&model.serve(&backend, "m"), "car").await, TEXTS[0]);
    assert_eq!(model.times_asked(TEXTS[0]), asked);
}

#[tokio::test]
async fn a_model_that_hangs_delays_no_search_for_long() {
    let (backend, model) = (Backend::memory(), EmbeddingsServer::start().await);
    model.state.lock().stalls_on = Some("");
    let service = model.serve(&backend, "m");
    start_chat(&service).await;
    let answer = service.post(SEARCH, json!({"query": "beagle"})).await.ok();
    assert_eq!(answer["hits"][0]["text"], TEXTS[1]);
    assert_eq!(answer["ranking"], "keyword");
}

#[tokio::test]
async fn another_model_embeds_every_text_again() {
    let (backend, model) = (Backend::sqlite(), EmbeddingsServer::start().await);
    let service = model.serve(&backend, "m");
    start_chat(&service).await;
    let own = json!({"text": "given", "vector": [0, 0, 1, 0]});
    service.post(MEMORIES, own).await.expect(201);
    assert_eq!(best(&service, "car").await, TEXTS[0]);
    drop(service);

    let service = model.serve(&backend, "reversed");
    assert_eq!(best(&service, "car").await, TEXTS[0]);
    assert_eq!(model.times_asked("given"), 1);
    model.state.lock().extra_dimensions = 2;
    assert_eq!(best(&service, "food").await, TEXTS[2]);
    assert_eq!(model.times_asked(TEXTS[2]), 3);
}

#[cfg(feature = "local-embeddings")]
#[tokio::test]
#[ignore = "downloads a model"]
async fn a_model_in_process_loads_by_hub_name_and_from_a_folder() {
    let (backend, name) = (Backend::memory(), "sentence-transformers/all-MiniLM-L6-v2");
    for model in [name, &format!("data/models/{name}")] {
        // So the first search waits for the download.
        let patient = ("EMBEDDING__QUERY_TIMEOUT_MS", "300000");
        let service = backend.start_with(&[("EMBEDDING__MODEL", model), patient]);
        start_chat(&service).await;
        let first = service.post(SEARCH, json!({"query": "dog"})).await.ok();
        assert_eq!(first["ranking"], "hybrid", "{}", service.log());
        assert_eq!(best(&service, "automobile").await, TEXTS[0]);
        assert_eq!(best(&service, "dog").await, TEXTS[1]);
    }
}
