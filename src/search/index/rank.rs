//! From keyword scores and cosines to the best hits.

use super::keywords::Matches;
use super::{Doc, Index, LogId, NONE};
use crate::model::Vector;

/// Keyword scores and similarities are each scaled so that the best is 1, then added up.
const SIMILARITY_WEIGHT: f32 = 0.4;
/// What the similarity of the message before, and of the one after, counts for.
const NEIGHBOUR_SIMILARITY: [f32; 2] = [0.4, 0.25];
/// Puts a text that holds the whole query ahead of its neighbours, though their priors be higher.
const COMPLETE_MATCH: f32 = 1.5;

/// "Thanks!" seldom holds the answer. Past a sentence or two, length says no more.
const SUBSTANCE_BOOST: f32 = 0.5;
const SUBSTANTIAL_WORDS: u32 = 24;
/// People open a conversation with their news or their subject.
const OPENING_BOOST: f32 = 0.25;
/// What is asked about someone was mostly said by them.
const SPEAKER_BOOST: f32 = 0.5;
/// Facts come with names and numbers, and the answer to "when" with a word of time.
const SPECIFIC_BOOST: f32 = 0.2;
const TIME_BOOST: f32 = 0.4;

pub struct Query<'a> {
    pub text: Option<&'a str>,
    pub vector: Option<&'a Vector>,
    pub limit: usize,
}

pub struct Ranked<'a> {
    pub log: LogId,
    pub doc: &'a Doc,
    pub score: f32,
}

impl Index {
    /// The best docs among those that `admits` lets through, best first; of equals, the newest.
    /// With a vector and no text the score is the cosine.
    pub fn search(&self, query: &Query, admits: impl Fn(LogId, &Doc) -> bool) -> Vec<Ranked<'_>> {
        let admitted = |&doc: &usize| {
            let log = self.places[doc].log;
            log != NONE && admits(log as usize, &self.docs[doc])
        };
        let candidates: Vec<usize> = (0..self.docs.len()).filter(admitted).collect();
        let cosines = query.vector.map_or_else(Vec::new, |vector| {
            let cosine =
                |&doc: &usize| Some((doc, self.docs[doc].vector.as_ref()?.cosine(vector)?));
            candidates.iter().filter_map(cosine).collect()
        });
        let mut scored = match query.text {
            Some(text) => self.fuse(&candidates, &self.match_keywords(text, admitted), &cosines),
            None => cosines,
        };
        let best_first = |a: &(usize, f32), b: &(usize, f32)| {
            let age = |doc: usize| (self.docs[doc].created_at, self.docs[doc].seq);
            (b.1.total_cmp(&a.1))
                .then_with(|| age(b.0).cmp(&age(a.0)))
                .then_with(|| self.docs[a.0].id.cmp(&self.docs[b.0].id))
        };
        if scored.len() > query.limit {
            scored.select_nth_unstable_by(query.limit, best_first);
            scored.truncate(query.limit);
        }
        scored.sort_unstable_by(best_first);
        let ranked = |(doc, score): (usize, f32)| Ranked {
            log: self.places[doc].log as usize,
            doc: &self.docs[doc],
            score,
        };
        scored.into_iter().map(ranked).collect()
    }

    fn fuse(
        &self,
        candidates: &[usize],
        matches: &Matches,
        cosines: &[(usize, f32)],
    ) -> Vec<(usize, f32)> {
        let keyword_scores = candidates.iter().map(|&doc| matches.scores[doc]);
        let best = keyword_scores.fold(f32::MIN_POSITIVE, f32::max);
        let similarities = self.similarities(cosines);
        let similarity = |doc: u32| similarities.get(doc as usize).copied().unwrap_or(0.0);
        let score = |&doc: &usize| {
            let place = &self.places[doc];
            // A memory has no neighbours to gain from, so it stands in for the one before.
            let previous = match self.logs[place.log as usize].is_conversation {
                true => place.previous,
                false => doc as u32,
            };
            let meaning = similarity(doc as u32)
                + NEIGHBOUR_SIMILARITY[0] * similarity(previous)
                + NEIGHBOUR_SIMILARITY[1] * similarity(place.next);
            let evidence = matches.scores[doc] / best
                + SIMILARITY_WEIGHT * meaning
                + boost(matches.is_complete(doc), COMPLETE_MATCH);
            (evidence > 0.0).then(|| (doc, evidence * self.prior(doc, matches)))
        };
        candidates.iter().filter_map(score).collect()
    }

    /// Cosines by doc, from 0 at their mean to 1 at their best, since each model has its own range.
    fn similarities(&self, cosines: &[(usize, f32)]) -> Vec<f32> {
        let values = cosines.iter().map(|&(_, cosine)| cosine);
        let Some(best) = values.clone().reduce(f32::max) else {
            return Vec::new();
        };
        // One imagined unrelated text keeps the mean below the best when there are few vectors.
        let mean = (values.map(f64::from).sum::<f64>() / (cosines.len() + 1) as f64) as f32;
        let floor = mean.max(0.0);
        let mut similarities = vec![0.0; self.docs.len()];
        for &(doc, cosine) in cosines.iter().filter(|(_, cosine)| *cosine > floor) {
            similarities[doc] = (cosine - floor) / (best - floor);
        }
        similarities
    }

    /// How likely a text is to be an answer, whatever its score.
    fn prior(&self, doc: usize, matches: &Matches) -> f32 {
        let place = &self.places[doc];
        let substance = match self.logs[place.log as usize].is_conversation {
            true => place.length.min(SUBSTANTIAL_WORDS) as f32 / SUBSTANTIAL_WORDS as f32,
            // Someone chose to keep it.
            false => 1.0,
        };
        (1.0 + SUBSTANCE_BOOST * substance)
            * (1.0 + OPENING_BOOST / (1 + place.position) as f32)
            * (1.0 + boost(matches.asks_for(place.speaker), SPEAKER_BOOST))
            * (1.0 + boost(place.is_specific, SPECIFIC_BOOST))
            * (1.0 + boost(matches.tells_the_time_asked_for(doc), TIME_BOOST))
    }
}

fn boost(applies: bool, amount: f32) -> f32 {
    if applies { amount } else { 0.0 }
}
