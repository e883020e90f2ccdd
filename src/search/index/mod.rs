//! One user's texts, arranged for search. Pure: it is told what changed, and asked what matches.

mod cues;
mod keywords;
mod rank;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use rank::Query;
use vocabulary::{TermId, Vocabulary};

use crate::model::{EVERY_SEQ, Seq, Vector};

/// Stands for no neighbour and for no term.
const NONE: u32 = u32::MAX;

/// Names a log within its index.
pub type LogId = usize;

/// A message or a memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Doc {
    pub seq: Seq,
    pub id: Box<str>,
    /// Shared with the hits that show it.
    pub text: Arc<str>,
    pub created_at: u64,
    /// The author, where the message names one.
    pub name: Option<Box<str>>,
    /// A memory's own. A message has those of its session.
    pub tags: Box<[String]>,
    pub vector: Option<Vector>,
}

impl Doc {
    fn bytes(&self) -> usize {
        let vector = self.vector.as_ref().map_or(0, Vector::dimensions);
        let tags = self.tags.iter().map(|tag| tag.len() + size_of::<String>());
        self.id.len() + self.text.len() + 2 * vector + tags.sum::<usize>()
    }
}

/// What ranking reads of each doc, kept apart so that a pass over all of them stays in cache.
#[derive(Clone, Copy)]
struct Place {
    /// `NONE` once the doc is removed.
    log: u32,
    previous: u32,
    next: u32,
    /// How many docs precede it in its conversation.
    position: u32,
    /// Its words, stop words aside.
    length: u32,
    speaker: TermId,
    asks: bool,
    is_specific: bool,
}

#[derive(Default)]
struct Log {
    /// Whether its docs follow from each other, as messages do and memories do not.
    is_conversation: bool,
    /// In order of seq.
    docs: Vec<u32>,
    length: u64,
    unembedded: usize,
}

/// Docs are numbered as they arrive. A removed one leaves its postings behind, and those are
/// skipped until there are enough of them to be worth a rebuild.
#[derive(Default)]
pub struct Index {
    vocabulary: Vocabulary,
    docs: Vec<Doc>,
    places: Vec<Place>,
    logs: Vec<Log>,
    free_logs: Vec<LogId>,
    live: usize,
    doc_bytes: usize,
    removed_bytes: usize,
}

impl Index {
    pub fn add_log(&mut self, is_conversation: bool) -> LogId {
        let log = self.free_logs.pop().unwrap_or_else(|| {
            self.logs.push(Log::default());
            self.logs.len() - 1
        });
        self.logs[log].is_conversation = is_conversation;
        log
    }

    pub fn remove_log(&mut self, log: LogId) {
        self.replace(log, EVERY_SEQ, Vec::new());
        self.free_logs.push(log);
    }

    /// Makes `docs`, which are in order of seq, all that `log` holds among `seqs`. Those that it
    /// held already are not indexed again, and keep their vectors.
    pub fn replace(&mut self, log: LogId, seqs: RangeInclusive<Seq>, docs: Vec<Doc>) {
        let [from, to] = [seqs.start() - 1, *seqs.end()].map(|seq| self.position_after(log, seq));
        let later = self.logs[log].docs.split_off(to);
        let mut held: BTreeMap<Seq, u32> = (self.logs[log].docs.drain(from..))
            .map(|number| (self.docs[number as usize].seq, number))
            .collect();
        for mut doc in docs {
            let same = held.get(&doc.seq).copied().filter(|&number| {
                let old = &self.docs[number as usize];
                old.text == doc.text
                    && (&old.id, old.created_at) == (&doc.id, doc.created_at)
                    && (&old.name, &old.tags) == (&doc.name, &doc.tags)
            });
            let number = match same {
                Some(number) => {
                    held.remove(&doc.seq);
                    // A memory brings its own vector, so there the old one may be the stale one.
                    if doc.vector.is_some() || !self.logs[log].is_conversation {
                        self.put_vector(number, doc.vector.take());
                    }
                    number
                }
                None => self.insert(log, doc),
            };
            self.logs[log].docs.push(number);
        }
        self.logs[log].docs.extend(later);
        held.into_values().for_each(|number| self.remove(number));
        self.link(log, from);
        if self.removed_bytes > self.doc_bytes {
            self.rebuild();
        }
    }

    /// Sets the vector of the doc at `seq`, if there is one, to what `vector` makes of it.
    pub fn set_vector(&mut self, log: LogId, seq: Seq, vector: impl Fn(&Doc) -> Option<Vector>) {
        let at = self.position_after(log, seq.saturating_sub(1));
        if let Some(&number) = self.logs[log].docs.get(at)
            && self.docs[number as usize].seq == seq
        {
            self.put_vector(number, vector(&self.docs[number as usize]));
        }
    }

    /// Forgets the vectors that `keeps` does not.
    pub fn retain_vectors(&mut self, keeps: impl Fn(&Vector) -> bool) {
        for number in 0..self.docs.len() {
            if self.docs[number]
                .vector
                .as_ref()
                .is_some_and(|it| !keeps(it))
            {
                self.put_vector(number as u32, None);
            }
        }
    }

    /// Every log's id is below this.
    pub fn log_id_bound(&self) -> LogId {
        self.logs.len()
    }

    /// The docs of `log`, in order.
    pub fn docs(&self, log: LogId) -> impl Iterator<Item = &Doc> {
        (self.logs[log].docs.iter()).map(|&number| &self.docs[number as usize])
    }

    /// How many docs of `log` have no vector.
    pub fn unembedded(&self, log: LogId) -> usize {
        self.logs[log].unembedded
    }

    /// About how much memory the index takes.
    pub fn bytes(&self) -> usize {
        let per_doc = size_of::<Doc>() + size_of::<Place>() + size_of::<u32>();
        self.vocabulary.bytes + self.doc_bytes + self.docs.capacity() * per_doc
    }

    fn position_after(&self, log: LogId, seq: Seq) -> usize {
        (self.logs[log].docs).partition_point(|&number| self.docs[number as usize].seq <= seq)
    }

    fn insert(&mut self, log: LogId, doc: Doc) -> u32 {
        let number = self.docs.len() as u32;
        let (mut length, mut first_term) = (0, NONE);
        for text in doc.name.as_deref().into_iter().chain([&*doc.text]) {
            self.vocabulary.add(number, text, |term| {
                first_term = if length == 0 { term } else { first_term };
                length += 1;
            });
        }
        let names_speaker = doc.name.is_some() || cues::has_speaker_label(&doc.text);
        self.places.push(Place {
            log: log as u32,
            previous: NONE,
            next: NONE,
            position: 0,
            length,
            speaker: if names_speaker { first_term } else { NONE },
            asks: cues::asks(&doc.text),
            is_specific: cues::is_specific(&doc.text),
        });
        self.logs[log].length += u64::from(length);
        self.logs[log].unembedded += usize::from(doc.vector.is_none());
        self.live += 1;
        self.doc_bytes += doc.bytes();
        self.docs.push(doc);
        number
    }

    fn remove(&mut self, number: u32) {
        let doc = std::mem::take(&mut self.docs[number as usize]);
        let place = &mut self.places[number as usize];
        let log = &mut self.logs[std::mem::replace(&mut place.log, NONE) as usize];
        log.length -= u64::from(place.length);
        log.unembedded -= usize::from(doc.vector.is_none());
        self.live -= 1;
        self.doc_bytes -= doc.bytes();
        self.removed_bytes += doc.bytes();
    }

    fn put_vector(&mut self, number: u32, vector: Option<Vector>) {
        let doc = &mut self.docs[number as usize];
        let log = &mut self.logs[self.places[number as usize].log as usize];
        log.unembedded += usize::from(vector.is_none());
        log.unembedded -= usize::from(doc.vector.is_none());
        self.doc_bytes -= doc.bytes();
        doc.vector = vector;
        self.doc_bytes += doc.bytes();
    }

    /// Ties each doc of a conversation to its neighbours, from the one before position `from`.
    fn link(&mut self, log: LogId, from: usize) {
        let log = &self.logs[log];
        if !log.is_conversation {
            return;
        }
        let number_at = |position: usize| log.docs.get(position).copied().unwrap_or(NONE);
        for position in from.saturating_sub(1)..log.docs.len() {
            let place = &mut self.places[log.docs[position] as usize];
            place.position = position as u32;
            place.previous = position.checked_sub(1).map_or(NONE, number_at);
            place.next = number_at(position + 1);
        }
    }

    fn rebuild(&mut self) {
        let mut old = std::mem::take(self);
        for log in old.logs {
            let take = |&number: &u32| std::mem::take(&mut old.docs[number as usize]);
            let docs = log.docs.iter().map(take).collect();
            let log = self.add_log(log.is_conversation);
            self.replace(log, EVERY_SEQ, docs);
        }
        self.free_logs = old.free_logs;
    }
}
