//! The use cases. Each reads a [`Snapshot`], decides, and hands the store one guarded write; if the
//! session moved meanwhile it meets [`Error::Stale`] and starts again.

mod append;
mod cache;
mod commit;
mod context;
mod create;
mod edit;
mod fork;
mod idempotency;
pub mod input;
mod list;
mod read;
mod settings;
mod snapshot;
mod upkeep;
mod view;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use self::append::{Append, Appended};
use self::cache::Cache;
pub use self::commit::{Change, Committed};
pub use self::context::ContextOptions;
pub use self::create::Unpublished;
pub use self::edit::{EntryPatch, Removed, Selection};
pub use self::idempotency::Idempotency;
pub use self::list::{ListQuery, SessionPage};
pub use self::read::{Page, Want};
pub use self::settings::{SessionPatch, WindowPatch};
pub use self::snapshot::Snapshot;
pub use self::upkeep::NewSummary;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::llm;
use crate::store::Store;

pub struct Sessions {
    pub store: Arc<dyn Store>,
    pub config: Arc<Config>,
    cache: Cache,
    model: Option<llm::Client>,
    tasks: upkeep::Tasks,
    /// For the tasks that outlive a request.
    this: Weak<Self>,
}

impl Sessions {
    pub fn new(store: Arc<dyn Store>, config: Arc<Config>) -> Result<Arc<Self>> {
        let cache = Cache::new(config.store.cache_bytes);
        let model = llm::Client::new(&config.llm)?;
        Ok(Arc::new_cyclic(|this| Self {
            store,
            config,
            cache,
            model,
            tasks: upkeep::Tasks::default(),
            this: this.clone(),
        }))
    }
}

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
const BRIEF_BYTES: usize = 32 * 1024;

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
