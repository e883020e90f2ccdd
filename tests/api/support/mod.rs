//! Starting services and stores, and calling them.

mod archives;
mod certificates;
mod copies;
mod deployments;
mod embeddings_server;
mod fixture;
mod pgbouncer;
mod postgres_server;
mod proxy;
pub mod raw_client;
mod redis_server;
mod rewindable;
mod scripted_model;
mod service;
mod store;
mod turnstile;

use std::time::{Duration, Instant};

pub use archives::Archived;
pub use certificates::Certificates;
pub use copies::{lasting, remember, remembered, said, session, until_copied};
pub use deployments::{Cluster, REPLICATING, Replicated};
pub use embeddings_server::EmbeddingsServer;
pub use fixture::{Fixture, Recorded};
pub use pgbouncer::PgBouncer;
pub use postgres_server::PostgresServer;
pub use proxy::Proxy;
pub use redis_server::{RedisServer, free_port};
pub use rewindable::Rewindable;
pub use scripted_model::{Reply, ScriptedModel};
pub use serde_json::{Value, json};
pub use service::{Answer, Backend, Service};
pub use store::open_store;
pub use turnstile::Turnstile;

/// Makes each `async fn name(backend: &Backend)` a test on every store.
macro_rules! on_every_store {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Backend;

            #[tokio::test]
            async fn memory() {
                super::$name(&Backend::memory()).await;
            }

            #[tokio::test]
            async fn sqlite() {
                super::$name(&Backend::sqlite()).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn redis() {
                super::$name(&Backend::redis()).await;
            }
        }
    )+};
}

/// Makes each `async fn name(setup: &Archived)` a test on every kind of archive.
macro_rules! on_every_archive {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Archived;

            #[tokio::test]
            async fn embedded() {
                super::$name(&Archived::embedded()).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn redis() {
                super::$name(&Archived::deployment_and_sqlite()).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis and PostgreSQL"]
            async fn redis_and_postgres() {
                super::$name(&Archived::redis_and_postgres()).await;
            }
        }
    )+};
}

/// The same, for the archives that stand behind a Redis of the test's own.
macro_rules! behind_redis {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::support::Archived;

            #[tokio::test]
            #[ignore = "needs Redis"]
            async fn sqlite() {
                super::$name(&Archived::redis_and_sqlite()).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis and PostgreSQL"]
            async fn postgres() {
                super::$name(&Archived::redis_and_postgres()).await;
            }
        }
    )+};
}

pub const USER: &str = "/v1/users/ada";
pub const SESSIONS: &str = "/v1/users/ada/sessions";
pub const CHAT: &str = "/v1/users/ada/sessions/chat";
pub const MESSAGES: &str = "/v1/users/ada/sessions/chat/messages";
pub const ARCHIVE: &str = "/v1/users/ada/sessions/chat/archive";
pub const RESTORE: &str = "/v1/users/ada/sessions/chat/restore";
pub const CONTEXT: &str = "/v1/users/ada/sessions/chat/context";
pub const SUMMARY: &str = "/v1/users/ada/sessions/chat/summary";

pub const EXPORT: &str = "/v1/users/ada/export";
pub const IMPORT: &str = "/v1/users/ada/import";
pub const MEMORIES: &str = "/v1/users/ada/memories";
pub const SEARCH: &str = "/v1/users/ada/search";

/// Two replicas where the store can be shared.
pub fn replicas(backend: &Backend) -> Vec<Service> {
    let count = if backend.url.starts_with("redis") {
        2
    } else {
        1
    };
    (0..count).map(|_| backend.start()).collect()
}

/// The texts that a search finds, best first.
pub async fn found(service: &Service, search: Value) -> Value {
    each(&service.post(SEARCH, search).await.ok()["hits"], "/text")
}

pub fn user(text: impl ToString) -> Value {
    json!({"role": "user", "content": text.to_string()})
}

/// Messages that say `m1`, `m2` and so on: the odd ones the user's, the even ones replies.
pub fn marked(numbers: std::ops::RangeInclusive<u32>) -> Vec<Value> {
    let role = |n: u32| ["assistant", "user"][n as usize % 2];
    Vec::from_iter(numbers.map(|n| json!({"role": role(n), "content": format!("m{n}")})))
}

pub fn entry(id: &str, text: &str) -> Value {
    json!({"id": id, "message": user(text)})
}

/// What a JSON pointer finds in each item of an array.
pub fn each(items: &Value, pointer: &str) -> Value {
    let items = items
        .as_array()
        .unwrap_or_else(|| panic!("not an array: {items}"));
    items
        .iter()
        .map(|item| item.pointer(pointer).cloned())
        .collect()
}

/// The contents of an answer's `entries`.
pub fn texts(answer: &Value) -> Value {
    each(&answer["entries"], "/message/content")
}

pub fn encoded(id: &str) -> String {
    percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC).to_string()
}

/// What a start that must fail prints.
pub fn refusal(mut command: std::process::Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

fn signal(process: &std::process::Child, name: &str) {
    let kill = format!("kill -{name} {}", process.id());
    let shell = std::process::Command::new("sh")
        .args(["-c", &kill])
        .status();
    assert!(shell.unwrap().success());
}

pub async fn pause(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

/// Waits for something that happens in the background.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(
            started.elapsed() < Duration::from_secs(30),
            "never happened: {what}"
        );
        pause(50).await;
    }
}

/// The names of an object's members, but for `degraded`, which is there only while the archive is down.
pub fn usual_fields(object: &Value) -> Vec<String> {
    let names = object.as_object().unwrap().keys();
    names.filter(|&name| name != "degraded").cloned().collect()
}
