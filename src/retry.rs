//! Starts a request again when another has changed what it read.

use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Repeats `attempt` while it meets [`Error::Stale`], with random pauses that part the rivals.
pub async fn retrying<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let mut contested: Option<Instant> = None;
    let mut longest_pause_ms = 0;
    loop {
        match attempt().await {
            Err(Error::Stale)
                if contested.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {}
            outcome => return outcome,
        }
        if longest_pause_ms > 0 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..=longest_pause_ms))).await;
        }
        longest_pause_ms = (longest_pause_ms * 2 + 1).min(100);
    }
}
