//! Sessions in the archive: reading them there, and moving them.
//!
//! The store and the archive share no transaction, so one rule stands in for it: **while a live
//! copy may stand behind a hot session, that session is marked [`Transit`]**. A marked session
//! takes no write, and is never served: whoever meets one finishes the move first (`finish.rs`).
//! So the two never differ, a stopped replica holds nothing up, and no step rests on a clock.
//!
//! [`Transit`]: crate::model::Transit

mod finish;
mod moves;
mod reads;

use std::hash::BuildHasher;
use std::sync::Arc;

use tokio::sync::{Mutex, RwLock};

use super::Source;
use super::hot::Hot;
use crate::archive::{Archive, CopyId};
use crate::model::{LogKey, LogKind};

const STRIPES: usize = 64;

pub struct Tiers {
    hot: Arc<Hot>,
    pub archive: Arc<Archive>,
    stripes: [Stripe; STRIPES],
    hasher: foldhash::quality::RandomState,
}

#[derive(Default)]
struct Stripe {
    /// Keeps a burst of requests from each copying the same session. Safety doesn't rest on it.
    moving: Mutex<()>,
    /// Shared by creates that rely on [`Archive::may_hold`].
    creating: RwLock<()>,
}

impl Tiers {
    pub(super) fn new(hot: Arc<Hot>, archive: Archive) -> Self {
        Self {
            hot,
            archive: Arc::new(archive),
            stripes: std::array::from_fn(|_| Stripe::default()),
            hasher: Default::default(),
        }
    }

    pub(super) fn may_archive(key: &LogKey) -> bool {
        key.kind == LogKind::Chat
    }

    pub(super) fn source(&self, copy: CopyId) -> Source {
        Source::Archive {
            archive: self.archive.clone(),
            copy,
        }
    }

    fn stripe(&self, key: &LogKey) -> &Stripe {
        &self.stripes[self.hasher.hash_one(key) as usize % STRIPES]
    }
}
