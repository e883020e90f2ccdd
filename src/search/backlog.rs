//! Embedding in the background.
//!
//! What is due follows from the store: a text with no vector of the present model. The queue here
//! only says where to look, and a search refills it with whatever a restart or an overflow lost.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::index::Doc;
use super::source::{self, Lineage, LogState, Logs};
use crate::error::Error;
use crate::llm::embedder::{Embedder, Failure};
use crate::model::entry::Seq;
use crate::model::ids::SessionKey;
use crate::store::{Lease, Store};

const MOST_QUEUED: usize = 100_000;
/// Calls to a server at once. A model in process is busy with one.
const SERVER_CALLS: usize = 4;
/// Entries that one log gets through before the others have a turn.
const TURN: u32 = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Backlog {
    store: Arc<dyn Store>,
    embedder: Arc<Embedder>,
    queue: Mutex<Queue>,
    added: Notify,
}

#[derive(Default)]
struct Queue {
    /// Each log with the seq after which to look.
    waiting: LinkedHashMap<SessionKey, Seq>,
    running: HashSet<SessionKey>,
}

#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Model(#[from] Failure),
}

impl Backlog {
    pub fn new(store: Arc<dyn Store>, embedder: Arc<Embedder>) -> Arc<Self> {
        Arc::new(Self {
            store,
            embedder,
            queue: Mutex::default(),
            added: Notify::new(),
        })
    }

    pub fn start(self: &Arc<Self>, logs: Weak<dyn Logs>) {
        let workers = (self.embedder.settings.base_url.as_ref()).map_or(1, |_| SERVER_CALLS);
        for _ in 0..workers {
            tokio::spawn(self.clone().work(logs.clone()));
        }
    }

    pub fn add(&self, key: SessionKey, after: Seq) {
        let waiting = &mut self.queue.lock().waiting;
        if let Some(queued) = waiting.get_mut(&key) {
            *queued = after.min(*queued);
        } else if waiting.len() < MOST_QUEUED {
            waiting.insert(key, after);
            self.added.notify_one();
        }
    }

    fn take(&self) -> Option<(SessionKey, Seq)> {
        let Queue { waiting, running } = &mut *self.queue.lock();
        let key = waiting.keys().find(|key| !running.contains(key))?.clone();
        running.insert(key.clone());
        waiting.remove_entry(&key)
    }

    async fn work(self: Arc<Self>, logs: Weak<dyn Logs>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let Some((key, after)) = self.take() else {
                self.added.notified().await;
                continue;
            };
            let Some(logs) = logs.upgrade() else {
                return;
            };
            let resume_after = match self.take_turn(&*logs, &key, after).await {
                Ok(next) => {
                    pause = FIRST_PAUSE;
                    next
                }
                Err(Setback::Store(Error::SessionNotFound)) => None,
                // The log has changed, or another replica is at work on it.
                Err(Setback::Store(Error::Stale)) => {
                    tokio::time::sleep(FIRST_PAUSE).await;
                    Some(after)
                }
                Err(error) => {
                    tracing::warn!(%error, "embedding failed, and will be tried again");
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    Some(after)
                }
            };
            self.queue.lock().running.remove(&key);
            if let Some(after) = resume_after {
                self.add(key, after);
            }
        }
    }

    /// Embeds what is due among the next entries. Answers with where to go on, if there are more.
    async fn take_turn(
        &self,
        logs: &dyn Logs,
        key: &SessionKey,
        after: Seq,
    ) -> Result<Option<Seq>, Setback> {
        // The length tells which stored vectors still count.
        self.embedder.learn_dimensions().await?;
        let state = logs.state(key).await?.ok_or(Error::SessionNotFound)?;
        let work = self.embed_page(logs, key, &state, after);
        // A lease lives with a hot session. Without one, replicas may embed the same batch.
        if state.archived.is_some() {
            return work.await;
        }
        let lease = Lease::take(&*self.store, key, "vectors", false).await?;
        let lease = lease.ok_or(Error::Stale)?;
        let done = lease.during(work).await;
        lease.end(Duration::ZERO).await?;
        done
    }

    async fn embed_page(
        &self,
        logs: &dyn Logs,
        key: &SessionKey,
        state: &LogState,
        after: Seq,
    ) -> Result<Option<Seq>, Setback> {
        let (embedder, limit) = (&*self.embedder, TURN.min(state.head.page()));
        let entries = logs.entries_after(key, state, after, limit).await?;
        let next = entries.get(limit as usize - 1).map(|last| last.seq);
        let mut docs = source::docs(key, entries, Some(embedder)).await;
        docs.retain(|doc| doc.vector.is_none());
        let seqs = Vec::from_iter(docs.iter().map(|doc| doc.seq));
        let stored = logs.vectors(key, state.archived, &seqs).await?;
        let due: Vec<&Doc> = (docs.iter().zip(stored))
            .filter(|(doc, stored)| {
                let vector = (stored.as_ref()).and_then(|it| embedder.unseal(&doc.text, it));
                vector.is_none()
            })
            .map(|(doc, _)| doc)
            .collect();
        for batch in due.chunks(embedder.settings.batch_size.get()) {
            let texts = Vec::from_iter(batch.iter().map(|doc| &*doc.text));
            let sealed: Vec<_> = (batch.iter().zip(embedder.embed(&texts).await?))
                .filter_map(|(doc, vector)| Some((doc.seq, embedder.seal(&doc.text, &vector?))))
                .collect();
            // A title, an edit or a move may have begun a new epoch during the call.
            let now = logs.state(key).await?.ok_or(Error::SessionNotFound)?;
            let edited = Lineage::of(&state.record).edited(&now.record);
            if edited.is_some_and(|edited| sealed.iter().any(|(seq, _)| edited.contains(seq))) {
                return Err(Error::Stale.into());
            }
            if !sealed.is_empty() {
                logs.keep_vectors(key, &now, sealed).await?;
            }
        }
        Ok(next)
    }
}
