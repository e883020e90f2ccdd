//! Brings Redis up to our format. The `format` key keeps older releases out, so no head is written
//! until it is raised. Old heads stay as they are until their session's next write.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::RedisStore;
use super::scripts::RAISE_FORMAT;
use crate::error::{Error, Result};
use crate::model::{FORMAT, check_format};

impl RedisStore {
    /// Steps run before the mark is raised, so after a kill they run again, and replicas may run
    /// them side by side. Each must be repeatable, and write only what older releases ignore.
    pub(super) async fn migrate(&self) -> Result<()> {
        let key = self.format_key();
        let found: Option<i64> = self.link.one("start", 0, |_| redis::Cmd::get(&key)).await?;
        let mut found = found.unwrap_or(0);
        if found < FORMAT.into() {
            let raise = |sending| RAISE_FORMAT.call(sending, 1).arg(&key).take();
            found = self.link.one("start", 0, raise).await?;
        }
        check_format(found).map(|()| self.is_migrated.store(true, Relaxed))
    }

    /// For a Redis that took no write at the start, and for one that loses the mark with its data.
    /// Reads are served meanwhile.
    pub(super) fn keep_migrated(self: &Arc<Self>) {
        let store = Arc::downgrade(self);
        let mut is_migrated = self.is_migrated.load(Relaxed);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(if is_migrated { 60 } else { 1 })).await;
                let Some(store) = store.upgrade() else { break };
                match store.migrate().await {
                    Ok(()) => is_migrated = true,
                    Err(_) if is_migrated => {}
                    Err(error) => {
                        tracing::warn!(%error, "no write is taken until Redis is migrated")
                    }
                }
            }
        });
    }

    pub(super) fn require_migrated(&self) -> Result<()> {
        let refusal = || Error::StoreFull("Redis could not store the new format's mark".into());
        (self.is_migrated.load(Relaxed).then_some(())).ok_or_else(refusal)
    }
}
