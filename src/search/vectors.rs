//! Bringing the vectors that were made in the background into a user's index.

use std::time::{Duration, Instant};

use super::Searcher;
use super::follow::{Followed, UserIndex};
use super::index::Index;
use crate::error::Result;
use crate::llm::embedder::Embedder;
use crate::logs::{Cause, Event};
use crate::model::Seq;

/// How often searches tell the jobs which vectors are missing.
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
const VECTORS_AT_ONCE: usize = 1000;

impl Searcher {
    /// Reads the missing vectors of the logs that have `changed`, and asks for those not made yet.
    pub(super) async fn follow_vectors(
        &self,
        held: &mut UserIndex,
        changed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let Some(embedder) = self.embedder.as_deref() else {
            return Ok(());
        };
        let dimensions = embedder.dimensions();
        let resized = held.model_dimensions != dimensions;
        let announces = held
            .announced_at
            .is_none_or(|at| at.elapsed() >= ANNOUNCE_EVERY);
        let index = &mut held.index;
        if resized {
            index.retain_vectors(|vector| embedder.fits(vector));
        }
        for followed in held.logs.values() {
            if index.unembedded(followed.log) > 0 && (resized || changed(&followed.key.id)) {
                read_vectors(embedder, index, followed).await?;
            }
            if announces && let Some(first) = missing(index, followed).next() {
                self.logs.announce(Event {
                    new_text_after: Some(first - 1),
                    ..Event::of(&followed.key, followed.head(), Cause::Search)
                });
            }
        }
        held.model_dimensions = dimensions;
        if announces {
            held.announced_at = Some(Instant::now());
        }
        Ok(())
    }
}

async fn read_vectors(embedder: &Embedder, index: &mut Index, followed: &Followed) -> Result<()> {
    for seqs in Vec::from_iter(missing(index, followed)).chunks(VECTORS_AT_ONCE) {
        let before = index.unembedded(followed.log);
        let stored = followed.source.vectors(&followed.key, seqs).await?;
        for (&seq, stored) in seqs.iter().zip(stored) {
            index.set_vector(followed.log, seq, |doc| {
                embedder.decode(&doc.text, stored.as_ref()?)
            });
        }
        // A log is embedded from its start, and each step of that comes as a change.
        if index.unembedded(followed.log) == before {
            break;
        }
    }
    Ok(())
}

/// The seqs of the log's texts that have no vector.
fn missing(index: &Index, followed: &Followed) -> impl Iterator<Item = Seq> {
    (index.docs(followed.log).filter(|doc| doc.vector.is_none()))
        .map(|doc| doc.seq)
        .take(index.unembedded(followed.log))
}
