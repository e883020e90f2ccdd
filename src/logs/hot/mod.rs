//! The hot store behind its cache. Its logs are opened and changed only through here.

mod read;
mod write;

use std::sync::{Arc, OnceLock, Weak};

use super::agenda::Agenda;
use super::cache::Cache;
use super::{Event, Listener, Snapshot, Source};
use crate::limits::Limits;
use crate::model::defaults::Defaults;
use crate::model::{Entry, Head, LogKey, Record};
use crate::store::Store;

pub struct Hot {
    pub store: Arc<dyn Store>,
    pub cache: Cache,
    pub listener: OnceLock<Weak<dyn Listener>>,
    pub limits: Limits,
    pub defaults: Arc<Defaults>,
    pub agenda: Agenda,
}

impl Hot {
    pub fn snapshot(&self, key: &LogKey, head: Head, record: Record, tail: Vec<Entry>) -> Snapshot {
        Snapshot::new(key, Source::Hot(self.store.clone()), head, record, tail)
    }

    pub fn announce(&self, event: Event<'_>) {
        if let Some(listener) = self.listener.get().and_then(Weak::upgrade) {
            listener.notice(event);
        }
    }
}
