//! BM25 over a message together with its neighbours, plus BM25 over its whole conversation.
//!
//! In a chat the subject is often named in one message and the fact given in the next ("Which
//! breed?" "A beagle."), so a word counts in part for the messages around it.

use indexmap::IndexMap;

use super::vocabulary::TermId;
use super::{Index, NONE, cues, words};

const SATURATION: f32 = 1.0;
const LENGTH_DAMPING: f32 = 0.4;
const CONVERSATION_SATURATION: f32 = 1.2;
const CONVERSATION_LENGTH_DAMPING: f32 = 0.75;
const CONVERSATION_WEIGHT: f32 = 0.45;

/// What a word counts for in its own message and in the next. A question's words describe the
/// answer as well as they describe the question.
const IN_STATEMENT: [f32; 2] = [1.0, 0.35];
const IN_QUESTION: [f32; 2] = [0.7, 0.65];
/// The same author goes on after the other's reply.
const TWO_LATER: f32 = 0.35;
const EARLIER: [f32; 2] = [0.2, 0.1];

const KIN_WEIGHT: f32 = 0.5;
const FRAGMENT_WEIGHT: f32 = 0.4;
/// A longer query keeps its rarest terms, which carry nearly all of its score.
const MAX_TERMS: usize = 32;

/// How a query's words match, by doc number.
pub struct Matches {
    pub scores: Vec<f32>,
    exact_terms: Vec<u8>,
    asked_terms: usize,
    terms: Vec<TermId>,
    /// Empty unless the query asks for a time.
    tells_time: Vec<bool>,
}

impl Matches {
    /// Whether the doc itself holds every word asked for.
    pub fn is_complete(&self, doc: usize) -> bool {
        usize::from(self.exact_terms[doc]) == self.asked_terms.max(1)
    }

    pub fn tells_the_time_asked_for(&self, doc: usize) -> bool {
        self.tells_time.get(doc) == Some(&true)
    }

    pub fn asks_for(&self, term: TermId) -> bool {
        term != NONE && self.terms.contains(&term)
    }
}

struct Term {
    exact: Option<TermId>,
    kin: Vec<TermId>,
    weight: f32,
}

impl Term {
    fn ids(&self) -> impl Iterator<Item = TermId> {
        self.exact.iter().chain(&self.kin).copied()
    }
}

/// Sums by doc, with the docs that have one, so that clearing costs no more than filling.
struct Sums {
    values: Vec<f32>,
    touched: Vec<u32>,
}

impl Sums {
    fn new(size: usize) -> Self {
        Self {
            values: vec![0.0; size],
            touched: Vec::new(),
        }
    }

    fn add(&mut self, at: u32, amount: f32) {
        if let Some(value) = self.values.get_mut(at as usize) {
            if *value == 0.0 {
                self.touched.push(at);
            }
            *value += amount;
        }
    }

    fn drain(&mut self) -> impl Iterator<Item = (usize, f32)> {
        let take = |at: u32| (at as usize, std::mem::take(&mut self.values[at as usize]));
        self.touched.drain(..).map(take)
    }
}

impl Index {
    pub(super) fn match_keywords(&self, query: &str, admitted: impl Fn(&usize) -> bool) -> Matches {
        let stems = stems(query);
        let terms = self.rarest_terms(&stems, admitted);
        let mut matches = Matches {
            scores: vec![0.0; self.docs.len()],
            exact_terms: vec![0; self.docs.len()],
            asked_terms: stems.len(),
            terms: terms.iter().filter_map(|term| term.exact).collect(),
            tells_time: match cues::asks_for_a_time(query) {
                true => self.holders_of_any(cues::TIME_WORDS),
                false => Vec::new(),
            },
        };
        let total_length = self.logs.iter().map(|log| log.length).sum::<u64>();
        let mean_length = total_length.max(1) as f32 / self.live.max(1) as f32;
        let conversation_norms = self.conversation_norms();
        let mut conversation_scores = vec![0.0; self.logs.len()];
        let (mut own, mut nearby) = (Sums::new(self.docs.len()), Sums::new(self.docs.len()));
        let mut in_conversation = Sums::new(self.logs.len());

        for term in &terms {
            let holders = self.count(term, &mut own, &mut matches.exact_terms);
            let rarity = (1.0 + (self.live as f32 - holders + 0.5) / (holders + 0.5)).ln();
            let weight = term.weight * rarity;
            for (doc, count) in own.drain() {
                let place = &self.places[doc];
                let relative_length = place.length as f32 / mean_length;
                self.spread(
                    doc,
                    count / norm(relative_length, LENGTH_DAMPING),
                    &mut nearby,
                );
                if self.logs[place.log as usize].is_conversation {
                    in_conversation.add(place.log, count);
                } else {
                    // A memory stands for a very short conversation, to compete on equal terms.
                    let count = count / norm(0.0, CONVERSATION_LENGTH_DAMPING);
                    matches.scores[doc] += weight * conversation_score(count);
                }
            }
            for (doc, count) in nearby.drain() {
                matches.scores[doc] += weight * count / (count + SATURATION);
            }
            for (log, count) in in_conversation.drain() {
                conversation_scores[log] +=
                    weight * conversation_score(count / conversation_norms[log]);
            }
        }
        for (score, place) in matches.scores.iter_mut().zip(&self.places) {
            if *score > 0.0 {
                *score += conversation_scores[place.log as usize];
            }
        }
        matches
    }

    fn holders_of_any(&self, words: &str) -> Vec<bool> {
        let mut holds = vec![false; self.docs.len()];
        let stems = stems(words);
        let terms = stems.keys().filter_map(|stem| self.vocabulary.term(stem));
        for posting in terms.flat_map(|term| self.vocabulary.postings(term)) {
            holds[posting.doc()] = true;
        }
        holds
    }

    fn rarest_terms(
        &self,
        stems: &IndexMap<String, f32>,
        admitted: impl Fn(&usize) -> bool,
    ) -> Vec<Term> {
        let term = |(stem, &weight): (&String, &f32)| Term {
            exact: self.vocabulary.term(stem),
            kin: self.vocabulary.kin(stem).collect(),
            weight,
        };
        let postings = |id| self.vocabulary.postings(id);
        let frequency = |term: &Term| -> usize { term.ids().map(|id| postings(id).len()).sum() };
        let mut terms: Vec<Term> = stems.iter().map(term).collect();
        terms.retain(|term| frequency(term) > 0);
        if terms.len() <= MAX_TERMS {
            return terms;
        }
        terms.sort_by_cached_key(frequency);
        // The rarest words of a stored message are often its own alone, and it cannot be a hit.
        let can_hit = |term: &Term| term.ids().flat_map(postings).any(|it| admitted(&it.doc()));
        terms.into_iter().filter(can_hit).take(MAX_TERMS).collect()
    }

    /// Adds to `own` how often each doc holds `term`. Returns how many docs hold it.
    fn count(&self, term: &Term, own: &mut Sums, exact_terms: &mut [u8]) -> f32 {
        let live = |id: TermId| {
            let postings = self.vocabulary.postings(id).iter();
            postings.filter(|posting| self.places[posting.doc()].log != NONE)
        };
        for posting in term.exact.into_iter().flat_map(live) {
            own.add(posting.doc() as u32, posting.count());
            exact_terms[posting.doc()] += 1;
        }
        let exact = own.touched.len();
        for posting in term.kin.iter().copied().flat_map(live) {
            own.add(posting.doc() as u32, KIN_WEIGHT * posting.count());
        }
        exact as f32 + KIN_WEIGHT * (own.touched.len() - exact) as f32
    }

    fn spread(&self, doc: usize, count: f32, nearby: &mut Sums) {
        let place = &self.places[doc];
        let [itself, reply] = match place.asks && place.next != NONE {
            true => IN_QUESTION,
            false => IN_STATEMENT,
        };
        nearby.add(doc as u32, itself * count);
        if let Some(next) = self.places.get(place.next as usize) {
            nearby.add(place.next, reply * count);
            nearby.add(next.next, TWO_LATER * count);
        }
        if let Some(previous) = self.places.get(place.previous as usize) {
            nearby.add(place.previous, EARLIER[0] * count);
            nearby.add(previous.previous, EARLIER[1] * count);
        }
    }

    fn conversation_norms(&self) -> Vec<f32> {
        let (count, total) = (self.logs.iter())
            .filter(|log| log.is_conversation && log.length > 0)
            .fold((0, 0), |(count, total), log| {
                (count + 1, total + log.length)
            });
        let mean = total.max(1) as f32 / count.max(1) as f32;
        (self.logs.iter())
            .map(|log| norm(log.length as f32 / mean, CONVERSATION_LENGTH_DAMPING))
            .collect()
    }
}

fn norm(relative_length: f32, damping: f32) -> f32 {
    1.0 - damping + damping * relative_length
}

fn conversation_score(count: f32) -> f32 {
    CONVERSATION_WEIGHT * count / (count + CONVERSATION_SATURATION)
}

/// The stems of `query` with their weights. Stop words count only where there is nothing else.
fn stems(query: &str) -> IndexMap<String, f32> {
    let (mut telling, mut stop_words) = (IndexMap::new(), IndexMap::new());
    words::each_word(query, |word| {
        let kind = match words::is_stop_word(word) {
            true => &mut stop_words,
            false => &mut telling,
        };
        let weight = match words::is_fragment(word) {
            true => FRAGMENT_WEIGHT,
            false => 1.0,
        };
        kind.insert(words::stem(word).into_owned(), weight);
    });
    if telling.is_empty() {
        stop_words
    } else {
        telling
    }
}
