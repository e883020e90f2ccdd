//! A search: what it asks for, and what it finds.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Searcher;
use super::follow::{Followed, UserIndex};
use super::index::{Doc, LogId, Query};
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::limits::check_limit;
use crate::llm::Failure;
use crate::model::{ENVELOPE_BYTES, LogKey, LogKind, Numbers, Seq, UserKey, Vector};
use crate::{budget, json};

const DEFAULT_HITS: u32 = 10;
pub const MOST_HITS: u32 = 1000;
/// The words of a longer query are taken from its start and its end.
const QUERY_BYTES: usize = 16 * 1024;

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Search {
    pub query: Option<String>,
    /// Used in place of the embedding of `query`.
    #[schema(value_type = Option<Vec<f32>>)]
    pub vector: Option<Numbers>,
    #[schema(minimum = 1, maximum = 1000, default = 10)]
    pub limit: Option<u32>,
    pub scope: Option<Scope>,
    /// Only this session's messages.
    pub session_id: Option<String>,
    /// Only memories with this tag, and messages of sessions with it.
    pub tag: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = SearchScope)]
pub enum Scope {
    All,
    Messages,
    Memories,
}

/// The messages that a prompt holds anyway.
pub struct Shown {
    pub session: LogKey,
    pub seqs: HashSet<Seq>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = SearchResult)]
pub struct Found {
    /// Best first.
    pub hits: Vec<Hit>,
    ranking: Ranking,
    /// How many of the user's texts still await a vector.
    unembedded: usize,
    /// Why only what is hot was searched, or why the ranking is by keywords alone although a model
    /// is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub degraded: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Ranking {
    Keyword,
    Vector,
    Hybrid,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    kind: HitKind,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    session_id: Option<String>,
    #[schema(value_type = String)]
    pub text: Arc<str>,
    /// The cosine for a search by vector alone. Otherwise it compares within one answer only.
    score: f32,
    created_at: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum HitKind {
    Message,
    Memory,
}

impl Searcher {
    /// The hits end early where they would pass `max_bytes`.
    pub async fn search(
        &self,
        user: &UserKey,
        mut search: Search,
        shown: Option<Shown>,
        max_bytes: usize,
    ) -> Result<Found> {
        user.require_named()?;
        search.check()?;
        let (vector, degraded) = match self.query_vector(&search).await {
            Ok(vector) => (vector, None),
            Err(failure) => (None, Some(format!("the embedding model failed: {failure}"))),
        };
        if let (Some(numbers), Some(embedder)) = (&search.vector, &self.embedder) {
            embedder.check_length(numbers).await?;
        }
        let (held, failure) = self.current_index(user).await?;
        let degraded = failure.map(|failure| failure.detail()).or(degraded);
        if let Some(numbers) = search.vector.as_ref().filter(|_| self.embedder.is_none()) {
            numbers.check_length(held.given_dimensions, None)?;
        }
        let awaiting = held.logs.values().map(|it| held.index.unembedded(it.log));
        let unembedded = self.embedder.as_ref().map_or(0, |_| awaiting.sum());
        let ranking = match (&search.query, &vector) {
            (_, None) => Ranking::Keyword,
            (None, _) => Ranking::Vector,
            _ => Ranking::Hybrid,
        };
        // A search takes about as long as parsing a thirty-second of the index would.
        let effort = held.bytes() / 32 + search.query.as_ref().map_or(0, |query| query.len() * 8);
        let (hits, bytes) = compute(effort, move || {
            best_within(search.run(&held, vector, shown), max_bytes)
        })
        .await;
        budget::reserve(bytes).await?;
        Ok(Found {
            hits,
            ranking,
            unembedded,
            degraded,
        })
    }

    async fn query_vector(&self, search: &Search) -> Result<Option<Vector>, Failure> {
        let (None, Some(embedder), Some(query)) = (&search.vector, &self.embedder, &search.query)
        else {
            return Ok(search.vector.as_ref().map(Numbers::direction));
        };
        let mut vectors = embedder.promptly(embedder.embed(&[query])).await?;
        let vector = vectors.pop().flatten().filter(|it| it.dimensions() > 0);
        vector.map(Some).ok_or(Failure::Empty)
    }
}

/// The first hits that fit in an answer of `max_bytes`, at least one, and their size there.
fn best_within(mut hits: Vec<Hit>, max_bytes: usize) -> (Vec<Hit>, usize) {
    let mut bytes = ENVELOPE_BYTES;
    for (at, hit) in hits.iter().enumerate() {
        let size = json::size(hit) + 1;
        if at > 0 && bytes + size > max_bytes {
            hits.truncate(at);
            break;
        }
        bytes += size;
    }
    (hits, bytes)
}

impl Search {
    fn check(&mut self) -> Result<()> {
        self.query.take_if(|query| query.trim().is_empty());
        if let Some(query) = self.query.as_mut().filter(|it| it.len() > QUERY_BYTES) {
            let end = query.ceil_char_boundary(query.len() - QUERY_BYTES / 2);
            query.replace_range(query.floor_char_boundary(QUERY_BYTES / 2)..end, " ");
        }
        if self.query.is_none() && self.vector.is_none() {
            return Err(Error::invalid(
                "send a `query` that is not empty, a `vector`, or both",
            ));
        }
        check_limit(self.limit, DEFAULT_HITS, MOST_HITS)?;
        if self.session_id.is_some() && self.scope == Some(Scope::Memories) {
            return Err(Error::invalid(
                "memories belong to no session; omit `sessionId` or change `scope`",
            ));
        }
        Ok(())
    }

    fn covers(&self, log: &Followed) -> bool {
        if log.key.kind == LogKind::Memories {
            return self.scope != Some(Scope::Messages) && self.session_id.is_none();
        }
        self.scope != Some(Scope::Memories)
            && (self.session_id.as_deref()).is_none_or(|id| *id == *log.key.id)
            && self.is_tagged(&log.tags)
    }

    fn is_tagged(&self, tags: &[String]) -> bool {
        self.tag.as_ref().is_none_or(|tag| tags.contains(tag))
    }

    fn run(&self, held: &UserIndex, vector: Option<Vector>, shown: Option<Shown>) -> Vec<Hit> {
        // By log: its key, if it is covered.
        let mut covered: Vec<Option<&LogKey>> = vec![None; held.index.log_id_bound()];
        for log in held.logs.values().filter(|log| self.covers(log)) {
            covered[log.log] = Some(&log.key);
        }
        let shown = shown.and_then(|it| Some((held.logs.get(&it.session.id)?.log, it.seqs)));
        let admits = |log: LogId, doc: &Doc| match covered[log] {
            None => false,
            Some(key) if key.kind == LogKind::Memories => self.is_tagged(&doc.tags),
            _ => !(shown.as_ref()).is_some_and(|(of, seqs)| *of == log && seqs.contains(&doc.seq)),
        };
        let query = Query {
            text: self.query.as_deref(),
            vector: vector.as_ref(),
            limit: self.limit.unwrap_or(DEFAULT_HITS) as usize,
        };
        let hits = held.index.search(&query, admits).into_iter().map(|ranked| {
            let key = covered[ranked.log].expect("it was admitted");
            let (kind, session_id) = match key.kind {
                LogKind::Chat => (HitKind::Message, Some(key.id.to_string())),
                LogKind::Memories => (HitKind::Memory, None),
            };
            Hit {
                kind,
                id: ranked.doc.id.to_string(),
                session_id,
                text: ranked.doc.text.clone(),
                score: ranked.score,
                created_at: ranked.doc.created_at,
            }
        });
        hits.collect()
    }
}
