use crate::support::*;

on_every_store!(tenants_are_apart_and_have_their_own_defaults);

async fn tenants_are_apart_and_have_their_own_defaults(backend: &Backend) {
    let service = backend.start_with(&[
        ("AUTH__KEYS", "acme:old, acme:new,zeta:z:1"),
        ("TENANTS__ACME__TTL_SECONDS", "never"),
        ("TENANTS__ACME__WINDOW__MAX_MESSAGES", "7"),
    ]);
    let call = async |key: &str, method: &str, path: &str, body: &str| {
        service
            .send(
                method,
                path,
                &[("authorization", &format!("Bearer {key}"))],
                body,
            )
            .await
    };
    let settings =
        |session: Value| json!([session["ttlSeconds"], session["window"]["maxMessages"]]);
    let chat = r#"{"sessionId":"chat"}"#;
    call("old", "POST", SESSIONS, chat).await.expect(201);
    assert_eq!(
        settings(call("new", "GET", CHAT, "").await.ok()),
        json!(["never", 7])
    );
    call("z:1", "GET", CHAT, "")
        .await
        .problem(404, "session_not_found");
    assert_eq!(
        settings(call("z:1", "POST", SESSIONS, chat).await.expect(201)),
        json!([604800, null])
    );
    call("ol", "GET", CHAT, "")
        .await
        .problem(401, "unauthorized");
    assert_eq!(
        service.get("/metrics").await.headers["www-authenticate"],
        "Bearer"
    );
    for open in ["/healthz", "/readyz", "/openapi.json", "/docs/"] {
        assert_eq!(service.get(open).await.status, 200, "{open}");
    }
}

#[tokio::test]
async fn a_key_for_the_default_tenant_finds_what_was_stored_without_one() {
    let backend = Backend::sqlite();
    backend.start().create_chat(json!({})).await;
    let service = backend.start_with(&[("AUTH__KEYS", "default:secret")]);
    service
        .send("GET", CHAT, &[("authorization", "bearer secret")], "")
        .await
        .ok();
}

#[tokio::test]
async fn without_a_key_a_web_page_cannot_reach_the_service() {
    let backend = Backend::memory();
    let service = backend.start();
    for header in [
        ("host", "rebound.example"),
        ("host", "127.0.0.1.example:80"),
        ("origin", "https://page.example"),
        ("origin", "http://localhost:3000"),
        ("origin", "null"),
    ] {
        service
            .send("POST", SESSIONS, &[header], "")
            .await
            .problem(403, "forbidden");
    }
    for header in [
        ("host", "localhost:8080"),
        ("host", "[::1]"),
        ("origin", &service.base),
    ] {
        assert_eq!(
            service.send("GET", SESSIONS, &[header], "").await.ok()["sessions"],
            json!([])
        );
    }
}
