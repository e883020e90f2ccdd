//! A store in the test's own process.

use std::sync::Arc;

use threadkeep::store::{self, Store};

use super::json;

pub async fn open_store(url: &str) -> Arc<dyn Store> {
    threadkeep::install_tls();
    let prefix = format!("test-{}:", uuid::Uuid::new_v4().simple());
    let settings = json!({"url": url, "prefix": prefix, "pool_size": 1, "timeout_ms": 10_000, "cache_bytes": 0});
    let (store, _) = store::open(&serde_json::from_value(settings).unwrap())
        .await
        .unwrap();
    store
}
