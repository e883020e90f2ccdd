//! Keeps long computations off the async workers.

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
