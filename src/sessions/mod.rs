//! The use cases. Each reads a [`Snapshot`], decides, and hands the store one guarded write; if the
//! session moved meanwhile it meets `Error::Stale` and starts again.

mod append;
mod cache;
mod commit;
mod context;
mod create;
mod edit;
mod erase;
mod fork;
mod idempotency;
pub mod input;
mod list;
mod memories;
mod read;
mod recalled;
mod remember;
mod searched;
mod settings;
mod shelf;
mod snapshot;
mod upkeep;
mod view;

use std::sync::{Arc, Weak};

pub use self::append::{Append, Appended};
use self::cache::Cache;
pub use self::commit::{Change, Committed};
pub use self::context::ContextOptions;
pub use self::create::Unpublished;
pub use self::edit::{EntryPatch, Removed, Selection};
pub use self::erase::Erased;
pub use self::idempotency::Idempotency;
pub use self::list::{ListQuery, SessionPage, Tier};
pub use self::memories::{MemoryPage, MemoryQuery, NewMemory};
pub use self::read::{Page, Want};
pub use self::remember::OnKnown;
pub use self::settings::{SessionPatch, WindowPatch};
use self::shelf::Shelf;
pub use self::snapshot::{Described, Snapshot};
pub use self::upkeep::NewSummary;
use crate::archive::Archive;
use crate::config::Config;
use crate::cpu::BRIEF_BYTES;
pub use crate::cpu::compute;
use crate::error::Result;
use crate::llm;
pub use crate::retry::retrying;
use crate::search::Recall;
use crate::store::Store;

pub struct Sessions {
    pub store: Arc<dyn Store>,
    pub config: Arc<Config>,
    pub recall: Recall,
    cache: Cache,
    shelf: Option<Shelf>,
    model: Option<llm::Client>,
    tasks: upkeep::Tasks,
    /// For the tasks that outlive a request.
    this: Weak<Self>,
}

impl Sessions {
    pub fn new(
        store: Arc<dyn Store>,
        archive: Option<Archive>,
        config: Arc<Config>,
    ) -> Result<Arc<Self>> {
        let cache = Cache::new(config.store.cache_bytes);
        let model = llm::Client::new(&config.llm)?;
        let recall = Recall::new(store.clone(), &config)?;
        let shelf = archive.map(|archive| Shelf::new(archive, &config));
        let sessions = Arc::new_cyclic(|this| Self {
            store,
            config,
            recall,
            cache,
            shelf,
            model,
            tasks: upkeep::Tasks::default(),
            this: this.clone(),
        });
        sessions.start_archive_work();
        sessions.recall.start_embedding(sessions.this.clone());
        Ok(sessions)
    }
}
