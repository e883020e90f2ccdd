//! Watching a service copy to its archive.

use super::{SESSIONS, Service, Value, eventually, json, pause, user};

/// `archive.copy_after_seconds` in the tests.
pub const COPY_AFTER_SECONDS: u64 = 1;

/// Waits until the archive has every write that was answered before the call.
pub async fn until_copied(service: &Service) {
    pause(COPY_AFTER_SECONDS * 1000 + 500).await;
    let is_idle = async || service.metric("threadkeep_archive_copy_backlog").await == Some(0.0);
    eventually("an empty backlog", is_idle).await;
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
