//! How work is run: again when it is overtaken, and off the async workers when it is long.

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

/// Work on more input than this would hold up other requests.
pub const BRIEF_BYTES: usize = 32 * 1024;

/// Runs CPU work on about `bytes` of input: in place if that is brief, else off the async workers.
pub async fn compute<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes <= BRIEF_BYTES {
        return work();
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
