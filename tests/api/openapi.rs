use crate::support::*;

#[test]
fn the_committed_document_is_the_one_that_the_routes_make() {
    let backend = Backend::memory();
    let made = backend.command(&[]).arg("openapi").output().unwrap().stdout;
    let committed = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.yaml")).unwrap();
    assert!(
        made == committed,
        "run `cargo run -q -- openapi > openapi.yaml`"
    );
}

#[tokio::test]
async fn spliced_answers_have_the_fields_that_the_document_lists() {
    let backend = Backend::memory();
    let service = backend.start();
    let document = service.get("/openapi.json").await.ok();
    let session = service.create_chat(json!({"messages": [user(1)]})).await;
    let page = service.get(MESSAGES).await.ok();
    for (schema, answer) in [
        ("Session", session),
        ("Entry", page["entries"][0].clone()),
        ("EntryPage", page),
        ("SessionList", service.get(SESSIONS).await.ok()),
        (
            "Removed",
            service.delete(&format!("{MESSAGES}?last=1")).await.ok(),
        ),
    ] {
        assert_eq!(
            usual_fields(&answer),
            usual_fields(&document["components"]["schemas"][schema]["properties"])
        );
    }
}
