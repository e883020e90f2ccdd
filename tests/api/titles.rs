//! A title that the service made does not outlive the words that it was made from.

use crate::support::*;

on_every_store!(the_opening_title_follows_the_first_message);

#[tokio::test]
async fn a_title_comes_from_the_users_own_words_and_goes_with_them() {
    let backend = Backend::memory();
    let service = backend.start();
    let entries = [
        entry("a", "<environment_context>Linux</environment_context>"),
        entry(
            "b",
            "<app-notice>\nUse tabs.\n</app-notice>\nWhy is it slow?",
        ),
        entry("c", "later"),
    ];
    service.create_chat(json!({"entries": entries})).await;
    assert_eq!(title(&service).await, "Why is it slow?");
    service.delete(&format!("{MESSAGES}/b")).await;
    assert_eq!(title(&service).await, "later");
}

const IMPORT: &str = "/v1/users/ada/import?onConflict=replace";

fn reply(id: &str, text: &str) -> Value {
    json!({"id": id, "message": {"role": "assistant", "content": text}})
}

fn entries() -> Value {
    let prompt = json!({"id": "s", "message": {"role": "system", "content": "Be brief"}});
    json!([
        prompt,
        entry("a", "secret"),
        reply("b", "noted"),
        entry("c", "later")
    ])
}

async fn title(service: &Service) -> Value {
    service.get(SESSIONS).await.ok()["sessions"][0]["title"].take()
}

async fn export(service: &Service) -> Value {
    service.get(&format!("{CHAT}/export")).await.ok()
}

async fn the_opening_title_follows_the_first_message(backend: &Backend) {
    let service = backend.start();
    let (prompt, new) = (&entries()[0], entry("n", "new"));
    for (method, route, body, left) in [
        ("DELETE", "/a", json!({}), Some("later")),
        ("DELETE", "?from=a", json!({}), None),
        ("DELETE", "?last=3", json!({}), None),
        ("PATCH", "/a", json!({"message": user("new")}), Some("new")),
        (
            "POST",
            "",
            json!({"entries": [entry("a", "new")]}),
            Some("new"),
        ),
        (
            "POST",
            "",
            json!({"entries": [prompt, new], "rewind": true}),
            Some("new"),
        ),
        ("PUT", "", json!({"entries": [prompt, new]}), Some("new")),
        ("PUT", "", json!({"entries": [prompt]}), None),
        ("PUT", "", json!({"entries": [new]}), Some("new")),
    ] {
        for own in [None, Some("Mine")] {
            service
                .create_chat(json!({"title": own, "entries": entries()}))
                .await;
            let answer = service
                .send(method, &format!("{MESSAGES}{route}"), &[], &body)
                .await;
            assert!(answer.status < 300, "{}", answer.text);
            assert_eq!(
                title(&service).await,
                json!(own.or(left)),
                "{method} {route} {body}"
            );
            assert!(!export(&service).await.to_string().contains("secret"));
            service.delete(CHAT).await.expect(204);
        }
    }
}

#[tokio::test]
async fn dropping_overflow_leaves_the_title_and_so_does_deleting_what_is_then_first() {
    let backend = Backend::memory();
    let service = backend.start();
    let window = json!({"maxMessages": 4, "overflow": "drop"});
    let session = service
        .create_chat(json!({"window": window, "messages": marked(1..=10)}))
        .await;
    assert_eq!(session["messageCount"], 4);
    service.delete(&format!("{MESSAGES}?last=4")).await.ok();
    assert_eq!(title(&service).await, "m1");
}

#[tokio::test]
async fn the_models_title_goes_with_either_message_that_it_was_shown() {
    let (backend, model) = (Backend::memory(), ScriptedModel::start().await);
    let service = model.serve(&backend, &[]);
    model.script([Reply::Text("A secret"), Reply::Text("Something else")]);
    service.create_chat(json!({"entries": entries()})).await;
    eventually("a title", async || title(&service).await == "A secret").await;
    let exported = export(&service).await;
    assert_eq!(exported["state"]["titleMadeFrom"], json!([2, 3]));
    let edit = json!({"message": user("new")});
    service.patch(&format!("{MESSAGES}/a"), edit).await.ok();
    eventually("another", async || {
        title(&service).await == "Something else"
    })
    .await;
    assert!(!model.calls()[1].input.contains("secret"));

    // Format 1 neither stored nor exported what a title was made from.
    let mut old = exported.clone();
    old["state"]
        .as_object_mut()
        .unwrap()
        .remove("titleMadeFrom");
    model.hold(true);
    for document in [exported, old] {
        for (id, left) in [("a", "later"), ("b", "secret"), ("c", "A secret")] {
            assert_eq!(service.post(IMPORT, &document).await.ok()["imported"], 1);
            assert_eq!(export(&service).await["state"], document["state"]);
            let longer = json!({"message": reply("b", "noted, thanks")["message"]});
            service.patch(&format!("{MESSAGES}/b"), longer).await.ok();
            service
                .delete(&format!("{MESSAGES}/{id}"))
                .await
                .expect(204);
            assert_eq!(title(&service).await, left);
        }
    }
}

#[tokio::test]
async fn titles_that_format_1_stored_go_with_their_first_message() {
    let fixture = Fixture::embedded("format-1/embedded");
    let service = &fixture.start_replicas(&[])[0];
    let mut checked = 0;
    let answers = fixture.answers();
    let exports = answers.iter().filter(|recorded| recorded.kind == "export");
    for (recorded, document) in exports.flat_map(|it| {
        it.answer
            .as_array()
            .unwrap()
            .iter()
            .map(move |document| (it, document))
    }) {
        let source = document["state"]["titleSource"].as_str();
        if matches!(source, None | Some("caller")) || document["state"]["dropped"]["messages"] != 0
        {
            continue;
        }
        let id = encoded(document["sessionId"].as_str().unwrap());
        let path = &recorded.path.replace("/export", &format!("/sessions/{id}"));
        let mut entries = document["entries"].as_array().unwrap().iter();
        let first = entries
            .find(|entry| entry["message"]["role"] == "user")
            .unwrap();
        let target = format!("{path}/messages/{}", encoded(first["id"].as_str().unwrap()));
        recorded
            .send(service, "PATCH", &target, json!({"message": user("new")}))
            .await
            .ok();
        assert_eq!(
            recorded.get(service, path).await.ok()["title"],
            "new",
            "{path}"
        );
        checked += 1;
    }
    assert!(checked > 0);
}
