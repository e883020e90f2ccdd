//! Every operation in the OpenAPI document, called by strangers and then by the data's owner.

use crate::support::*;

on_every_archive!(no_route_shows_or_changes_anothers_data);

const SECRET: &str = "xylophone";
const OPEN: [&str; 2] = ["/healthz", "/readyz"];

/// A query string and a body with which the owner's call succeeds.
fn arguments(method: &str, route: &str) -> (&'static str, Option<Value>) {
    let tail = route.trim_start_matches("/v1/users/{userId}");
    let body = match (method, tail.replace("/{sessionId}", "/ID").as_str()) {
        ("DELETE", "/sessions/ID/messages") => return ("?all=true", None),
        ("GET", "/sessions/ID/context") => return ("?recall=3", None),
        ("GET" | "DELETE", _) => return ("", None),
        ("POST", "/import") => {
            let file = json!({"sessionId": "chat", "messages": [user("new")]});
            return ("?onConflict=replace", Some(file));
        }
        ("PATCH", "/sessions/ID") => json!({"title": "new"}),
        (_, "/sessions/ID/messages") => json!({"messages": [user("new")]}),
        (_, "/sessions/ID/messages/{messageId}") => json!({"message": user("new")}),
        ("PUT", "/sessions/ID/summary") => json!({"text": "new", "throughSeq": 1}),
        (_, "/memories" | "/memories/{memoryId}") => json!({"text": "new"}),
        (_, "/search") => json!({"query": SECRET}),
        (_, "/openai/conversations/ID") => json!({"metadata": {"topic": "new"}}),
        (_, "/openai/conversations/ID/items") => json!({"items": [user("new")]}),
        _ => json!({}),
    };
    ("", Some(body))
}

struct Caller<'a> {
    service: &'a Service,
    key: Option<&'a str>,
    user: String,
}

impl Caller<'_> {
    async fn send(&self, method: &str, path: &str, body: Option<Value>) -> Answer {
        let bearer = self.key.map(|key| format!("Bearer {key}"));
        let headers = Vec::from_iter(bearer.as_deref().map(|key| ("authorization", key)));
        let path = path.replace("{userId}", &self.user);
        let body = body.as_ref().map(Value::to_string).unwrap_or_default();
        self.service.send(method, &path, &headers, body).await
    }

    async fn call(&self, method: &str, route: &str) -> Answer {
        let (query, body) = arguments(method, route);
        let path = (route.split('/')).map(|part| match part {
            "{sessionId}" => "chat",
            "{messageId}" | "{itemId}" | "{memoryId}" => "first",
            other => other,
        });
        let path = path.collect::<Vec<_>>().join("/") + query;
        self.send(method, &path, body).await
    }

    async fn store_secrets(&self) {
        let entries = [entry("first", SECRET), entry("second", SECRET)];
        let session = json!({"sessionId": "chat", "title": SECRET, "entries": entries});
        let memory = json!({"id": "first", "text": SECRET});
        for (kind, body) in [("sessions", session), ("memories", memory)] {
            let path = format!("/v1/users/{{userId}}/{kind}");
            self.send("POST", &path, Some(body)).await.expect(201);
        }
    }

    async fn belongings(&self) -> String {
        let export = self.call("GET", "/v1/users/{userId}/export").await.text;
        assert!(export.contains(SECRET), "{export}");
        export
    }
}

async fn no_route_shows_or_changes_anothers_data(setup: &Archived) {
    let service = setup.start_with(&[("AUTH__KEYS", "acme:own,zeta:foreign")]);
    let document = service.get("/openapi.json").await.ok();
    let paths = document["paths"].as_object().unwrap();
    let operations = paths.iter().flat_map(|(route, methods)| {
        let methods = methods.as_object().unwrap().keys();
        methods.map(move |method| (method.to_uppercase(), route))
    });
    let cases = operations.flat_map(|operation| [(operation.clone(), false), (operation, true)]);
    for (number, ((method, route), archived)) in cases.enumerate() {
        println!("{method} {route}, archived: {archived}");
        let caller = |key, name: &str| Caller {
            service: &service,
            key,
            user: format!("{name}{number}"),
        };
        let owner = caller(Some("own"), "ada");
        owner.store_secrets().await;
        if archived {
            let archive = "/v1/users/{userId}/sessions/{sessionId}/archive";
            owner.call("POST", archive).await.ok();
        }
        let before = owner.belongings().await;

        for key in [None, Some("wrong")] {
            let answer = caller(key, "ada").call(&method, route).await;
            let expected = if OPEN.contains(&&**route) { 200 } else { 401 };
            assert_eq!(answer.status, expected);
        }
        // Not even a status may tell a stranger that the owner has data.
        let nobody = caller(Some("foreign"), "nobody").call(&method, route).await;
        for stranger in [caller(Some("foreign"), "ada"), caller(Some("own"), "bob")] {
            let answer = stranger.call(&method, route).await;
            assert_eq!(answer.status, nobody.status, "{}", answer.text);
            assert!(!answer.text.contains(SECRET), "{}", answer.text);
        }
        assert_eq!(owner.belongings().await, before);

        // So the strangers' requests were well-formed. There is no model to summarise with.
        let answer = owner.call(&method, route).await;
        let served = answer.status < 300 || answer.text.contains("model_not_configured");
        assert!(served, "extend `arguments`: {}", answer.text);
    }
}
