//! What the logs tell the background jobs.

use crate::model::{Head, LogKey, Seq};

/// Something happened to a log that may have made work due.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub key: &'a LogKey,
    pub head: Head,
    pub cause: Cause,
    /// The entries after this seq may hold text that has no vector yet.
    pub new_text_after: Option<Seq>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A caller made the log.
    Create,
    /// A caller changed it.
    Write,
    /// It arrived whole, by an import or from the archive.
    Arrival,
    /// The service changed it by itself.
    Background,
    /// A caller asked for its prompt.
    Prompt,
    /// A search found that some of its texts have no vector.
    Search,
}

pub trait Listener: Send + Sync {
    /// Runs on the request's path, so it must not wait for anything.
    fn notice(&self, event: Event<'_>);
}

impl<'a> Event<'a> {
    /// An event that brings no new text.
    pub fn of(key: &'a LogKey, head: Head, cause: Cause) -> Self {
        Self {
            key,
            head,
            cause,
            new_text_after: None,
        }
    }
}
