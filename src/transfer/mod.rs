//! Moving a user's data out and in. `docs/transfer.md` describes the forms.

mod chatgpt;
mod dates;
mod decode;
mod document;
mod export;
mod forms;
mod import;
mod report;
mod save;
mod scan;
mod split;
mod transcript;

use std::sync::Arc;

pub use self::import::check_import_size;
pub use self::report::Report;
pub use self::save::OnConflict;
use crate::chats::Sessions;
use crate::logs::Logs;
use crate::memories::Memories;
use crate::shares::Shares;

/// A session is whole in memory on its way in. Past this size, sessions take turns.
const LARGE_BYTES: usize = 4 << 20;

pub struct Transfer {
    logs: Arc<Logs>,
    sessions: Sessions,
    memories: Arc<Memories>,
    imports: Shares,
    large_in: Shares,
    huge_in: Shares,
}

impl Transfer {
    pub fn new(
        logs: Arc<Logs>,
        sessions: Sessions,
        memories: Arc<Memories>,
        tenants: usize,
    ) -> Arc<Self> {
        let imports = sessions.rules.limits.max_imports_in_flight.get();
        Arc::new(Self {
            logs,
            sessions,
            memories,
            imports: Shares::for_clients(imports as usize, tenants),
            large_in: Shares::for_clients(tenants.min(2), tenants),
            huge_in: Shares::new(1),
        })
    }
}
