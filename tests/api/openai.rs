//! The Conversations API's ids and shapes. `scripts/test-python` drives it with OpenAI's own SDKs.

use std::collections::HashSet;

use futures_util::future::join_all;

use crate::support::*;

const CONVERSATIONS: &str = "/v1/users/ada/openai/conversations";
const ITEMS: &str = "/v1/users/ada/openai/conversations/chat/items";

on_every_store!(
    an_id_that_repeats_never_replaces_an_item,
    a_repeated_request_gets_the_first_ids,
    minted_ids_suit_the_type_and_outlast_their_item_as_cursors,
);

async fn with_chat(backend: &Backend) -> Service {
    let service = backend.start();
    service.create_chat(json!({})).await;
    service
}

async fn listed(service: &Service, query: &str) -> Value {
    service
        .get(&format!("{ITEMS}?order=asc&{query}"))
        .await
        .ok()["data"]
        .clone()
}

async fn an_id_that_repeats_never_replaces_an_item(backend: &Backend) {
    let service = with_chat(backend).await;
    let item =
        |text: usize| json!({"id": "__fake_id__", "role": "user", "content": text.to_string()});
    let writes = (0..10).map(|at| service.post(ITEMS, json!({"items": [item(at), item(at + 10)]})));
    for answer in join_all(writes).await {
        assert_eq!(answer.ok()["data"].as_array().unwrap().len(), 2);
    }
    // Items that were listed and are sent again, as when a history is copied.
    let items = listed(&service, "").await;
    assert_eq!(items[0]["id"], "__fake_id__");
    service.post(ITEMS, json!({"items": items})).await.ok();

    let items = listed(&service, "limit=100").await;
    let distinct =
        |pointer| HashSet::<&Value>::from_iter(each(&items, pointer).as_array().unwrap()).len();
    assert_eq!((distinct("/id"), distinct("/content/0/text")), (40, 20));
}

async fn a_repeated_request_gets_the_first_ids(backend: &Backend) {
    let service = with_chat(backend).await;
    let body = json!({"items": [user("a"), {"type": "reasoning", "id": "rs_1", "summary": []}]});
    for path in [ITEMS, CONVERSATIONS] {
        let send = || service.send("POST", path, &[("idempotency-key", "k")], &body);
        let first = send().await.ok();
        service
            .post(ITEMS, json!({"items": [user("later")]}))
            .await
            .ok();
        assert_eq!(send().await.ok(), first);
    }
    assert_eq!(
        service.contents(CHAT).await,
        json!(["a", null, "later", "later"])
    );
}

async fn minted_ids_suit_the_type_and_outlast_their_item_as_cursors(backend: &Backend) {
    let service = with_chat(backend).await;
    let items = json!([
        {"type": "function_call", "id": "", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "id": null, "call_id": "c", "output": "1"},
        user("a"),
    ]);
    let added = service.post(ITEMS, json!({"items": items})).await.ok()["data"].clone();
    for (at, prefix) in ["fc_", "fco_", "msg_"].into_iter().enumerate() {
        let id = added[at]["id"].as_str().unwrap();
        assert!(id.starts_with(prefix), "{id}");
        let path = format!("{ITEMS}/{id}");
        assert_eq!(service.get(&path).await.ok(), added[at]);
        assert_eq!(service.delete(&path).await.ok()["id"], "chat");
        service.get(&path).await.problem(404, "message_not_found");
        let rest = listed(&service, &format!("after={id}")).await;
        assert_eq!(
            rest.as_array().unwrap(),
            &added.as_array().unwrap()[at + 1..]
        );
    }
}

#[tokio::test]
async fn an_item_is_stored_as_sent_and_listed_with_parts() {
    let backend = Backend::memory();
    let service = with_chat(&backend).await;
    let sent = r#"{"z":1.0,"id":"m","role":"assistant","content":[{"type":"text","text":"a"},{"n":9007199254740993}]}"#;
    service
        .post(
            ITEMS,
            format!(r#"{{"items":[{sent},{{"role":"user"}},{{}}]}}"#),
        )
        .await
        .ok();
    assert!(service.get(MESSAGES).await.text.contains(sent));
    assert_eq!(
        service.get(&format!("{ITEMS}/m")).await.text,
        concat!(
            r#"{"z":1.0,"id":"m","role":"assistant","content":[{"type":"output_text","text":"a","annotations":[]},"#,
            r#"{"n":9007199254740993}],"type":"message","status":"completed"}"#
        )
    );
    assert_eq!(listed(&service, "").await[1]["content"], json!([]));
}

#[tokio::test]
async fn every_problem_carries_openais_error_object() {
    let backend = Backend::memory();
    let service = with_chat(&backend).await;
    for (answer, status, code) in [
        (service.post(ITEMS, json!({})).await, 400, "invalid_request"),
        (
            service.post(ITEMS, json!({"items": ["hi"]})).await,
            400,
            "invalid_request",
        ),
        (
            service.post(CONVERSATIONS, json!({"item": []})).await,
            400,
            "invalid_request",
        ),
        (
            service.get(&format!("{ITEMS}?limit=0")).await,
            400,
            "invalid_request",
        ),
        (
            service.get(&format!("{ITEMS}?after=x")).await,
            404,
            "message_not_found",
        ),
        (
            service.delete(&format!("{CONVERSATIONS}/x")).await,
            404,
            "session_not_found",
        ),
        (
            service.post("/v1/users/ada/openai/responses", "").await,
            404,
            "route_not_found",
        ),
    ] {
        let detail = answer.problem(status, code);
        let error = json!({"message": detail, "type": "invalid_request_error", "param": null, "code": code});
        assert_eq!(answer.expect(status)["error"], error);
    }
    assert_eq!(
        service
            .get("/v1/users/openai/sessions/x")
            .await
            .expect(404)
            .get("error"),
        None
    );
}
