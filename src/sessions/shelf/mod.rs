//! Sessions in the archive: reading them there, and moving them.
//!
//! The store and the archive share no transaction, so one rule stands in for it: **while a live
//! copy may stand behind a hot session, that session is marked [`Transit`]**. A marked session
//! takes no write, and is never served: whoever meets one finishes the move first (`settle.rs`).
//! So the two never differ, a stopped replica holds nothing up, and no step rests on a clock.
//!
//! [`Transit`]: crate::model::record::Transit

mod moves;
mod reads;
mod settle;
mod tiering;

use std::hash::BuildHasher;

use tokio::sync::{Mutex, RwLock};

use self::tiering::Tiering;
use super::Sessions;
use crate::archive::Archive;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::ids::SessionKey;

const STRIPES: usize = 64;

pub struct Shelf {
    archive: Archive,
    tiering: Option<Tiering>,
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

impl Shelf {
    pub fn new(archive: Archive, config: &Config) -> Self {
        Self {
            archive,
            tiering: Tiering::new(config),
            stripes: std::array::from_fn(|_| Stripe::default()),
            hasher: Default::default(),
        }
    }

    fn stripe(&self, key: &SessionKey) -> &Stripe {
        &self.stripes[self.hasher.hash_one(key) as usize % STRIPES]
    }
}

impl Sessions {
    pub fn archive(&self) -> Option<&Archive> {
        self.shelf.as_ref().map(|shelf| &shelf.archive)
    }

    fn require_shelf(&self) -> Result<&Shelf> {
        self.shelf.as_ref().ok_or(Error::NoArchive)
    }

    /// The shelf, if the session could be on it.
    fn shelf_of(&self, key: &SessionKey) -> Option<&Shelf> {
        self.shelf.as_ref().filter(|_| !key.is_memory_log())
    }
}
