//! What the tests of the archive share.

use super::{RedisServer, SESSIONS, Service, Value, eventually, json, user};

/// Waits until the archive has every write that was answered before the call. `servers` are all of
/// the store's. The metrics would not do: they leave out a copy that is being made.
pub async fn until_copied<'a>(servers: impl IntoIterator<Item = &'a RedisServer>) {
    for server in servers.into_iter().filter(|server| server.is_primary()) {
        let agenda = || server.call::<Vec<String>>(&["KEYS", "*:agenda:*"]);
        eventually("an empty agenda", async || agenda().is_empty()).await;
    }
}

/// The path of one of ada's sessions.
pub fn session(id: &str) -> String {
    format!("{SESSIONS}/{id}")
}

/// A create of a session with no expiry. Each text is a message, and also its entry's id.
pub fn lasting(id: &str, texts: &[&str]) -> Value {
    let entries = Vec::from_iter(texts.iter().map(|text| super::entry(text, text)));
    json!({"sessionId": id, "ttlSeconds": "never", "entries": entries})
}

/// An append of one message.
pub fn said(text: impl ToString) -> Value {
    json!({"messages": [user(text)]})
}

/// The texts of ada's memories, sorted.
pub async fn remembered(service: &Service) -> Vec<String> {
    let page = service.get(super::MEMORIES).await.ok();
    let mut texts: Vec<String> =
        serde_json::from_value(super::each(&page["memories"], "/text")).unwrap();
    texts.sort();
    texts
}

pub async fn remember(service: &Service, id: &str, text: &str) {
    let path = format!("{}/{id}", super::MEMORIES);
    let answer = service.put(&path, json!({"text": text})).await;
    assert!(answer.status < 300, "{}", answer.text);
}
