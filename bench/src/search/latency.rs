//! `search`: the time of a search, and the memory of the index, for a user with a long history.

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Found, User};
use crate::client::{Client, in_parallel};
use crate::report::{figure, median, milliseconds, print_table, quantile};
use crate::target::{Services, positive};
use crate::text::{Corpus, Source};

const TEXT_BYTES: usize = 200;
const QUERY_BYTES: usize = 60;
const SESSION_MESSAGES: usize = 50;

#[derive(Args)]
pub struct Options {
    /// With no embedding model
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    source: Source,
    /// Texts that the user has
    #[arg(long, value_delimiter = ',', default_value = "10000,100000", value_parser = positive())]
    sizes: Vec<usize>,
    /// Timed searches of each kind
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    searches: usize,
    /// The length of the vectors
    #[arg(long, default_value_t = 384, value_parser = positive())]
    dimensions: usize,
}

/// One user's history, and the searches of it.
struct Trial<'a> {
    options: &'a Options,
    corpus: &'a Corpus,
    user: &'a User<'a>,
    size: usize,
}

type Rows = Vec<Vec<String>>;

pub fn run(options: &Options) -> Result<()> {
    let corpus = &options.source.load()?;
    options.services.each(|label, client| {
        let mut rows = Vec::new();
        for &size in &options.sizes {
            for report in [time_messages, time_memories] {
                rows.extend(User::with(client, |user| {
                    report(&Trial {
                        options,
                        corpus,
                        user,
                        size,
                    })
                })?);
            }
        }
        let header = ["Search", "Texts", "p50", "p99", "First search", "Index"];
        print_table(label, 1, header, rows);
        Ok(())
    })
}

fn time_messages(trial: &Trial) -> Result<Rows> {
    let Trial { user, size, .. } = *trial;
    in_parallel(size.div_ceil(SESSION_MESSAGES), |session| {
        let picks = (session * SESSION_MESSAGES..size).take(SESSION_MESSAGES);
        let messages = Vec::from_iter(picks.map(|pick| trial.corpus.message(pick, TEXT_BYTES)));
        let messages = messages.join(",");
        let body = format!(r#"{{"sessionId":"{session}","messages":[{messages}]}}"#);
        user.post("sessions", &body)
    })?;
    let first = trial.first_search()?;
    let by_keywords = |bytes| {
        trial.time(|pick| {
            let found = user.search(&json!({"query": trial.text(pick, bytes)?}))?;
            ensure!(
                !found.hits.is_empty(),
                "a message's own words found nothing"
            );
            Ok(found)
        })
    };
    let (short, long) = (by_keywords(QUERY_BYTES)?, by_keywords(TEXT_BYTES)?);
    let mut appended = 0;
    let after_append = trial.time(|pick| {
        appended += 1;
        let text = format!("{} new{appended}x", trial.text(pick, QUERY_BYTES)?);
        let body = json!({"messages": [{"role": "user", "content": text}]});
        let route = format!("sessions/{}/messages", pick / SESSION_MESSAGES);
        user.post(&route, &body.to_string())?;
        let found = user.search(&json!({"query": text}))?;
        let is_found = found.hits.iter().any(|hit| hit.text == text);
        ensure!(is_found, "a message was not found once it was appended");
        Ok(found)
    })?;
    Ok(vec![
        trial.row("keywords", &short, first),
        trial.row("keywords, a whole message", &long, [f64::NAN; 2]),
        trial.row("keywords, after an append", &after_append, [f64::NAN; 2]),
    ])
}

/// Without a model, only memories have vectors.
fn time_memories(trial: &Trial) -> Result<Rows> {
    let user = trial.user;
    in_parallel(trial.size, |pick| {
        let (text, vector) = (trial.text(pick, TEXT_BYTES)?, trial.vector(pick));
        let memory = json!({"id": pick.to_string(), "text": text, "vector": vector});
        user.post("memories", &memory.to_string())
    })?;
    let first = trial.first_search()?;
    let by_vector = |with_keywords: bool| {
        trial.time(|pick| {
            let query = with_keywords.then(|| trial.text(pick, QUERY_BYTES));
            let search = json!({"query": query.transpose()?, "vector": trial.vector(pick)});
            let found = user.search(&search)?;
            let is_right = match (with_keywords, found.hits.first()) {
                (_, None) => false,
                // Among so many texts, others may hold the same words and rank higher.
                (true, Some(_)) => found.ranking == "hybrid",
                (false, Some(best)) => best.id == pick.to_string(),
            };
            ensure!(is_right, "a memory was not found by its own vector");
            Ok(found)
        })
    };
    Ok(vec![
        trial.row("a given vector", &by_vector(false)?, first),
        trial.row("keywords and a vector", &by_vector(true)?, [f64::NAN; 2]),
    ])
}

impl Trial<'_> {
    /// Its milliseconds, and the megabytes of the index that it builds.
    fn first_search(&self) -> Result<[f64; 2]> {
        let before = index_megabytes(self.user.client)?;
        let query = self.text(0, QUERY_BYTES)?;
        let found = self.user.search(&json!({"query": query}))?;
        let has_model = found.ranking != "keyword" || found.degraded.is_some();
        ensure!(!has_model, "start the service with no embedding model");
        let index = index_megabytes(self.user.client)? - before;
        Ok([milliseconds(found.elapsed), index])
    }

    /// The milliseconds of `search` for texts picked at random, one at a time.
    fn time(&self, mut search: impl FnMut(usize) -> Result<Found>) -> Result<Vec<f64>> {
        let mut rng = Rng::with_seed(1);
        let timed = |_| Ok(milliseconds(search(rng.usize(..self.size))?.elapsed));
        (0..self.options.searches).map(timed).collect()
    }

    fn row(&self, kind: &str, times: &[f64], [first, index]: [f64; 2]) -> Vec<String> {
        vec![
            kind.to_owned(),
            self.size.to_string(),
            figure(median(times.iter().copied()), 2, " ms"),
            figure(quantile(times.iter().copied(), 0.99), 2, " ms"),
            figure(first, 0, " ms"),
            figure(index, 1, " MB"),
        ]
    }

    fn text(&self, pick: usize, bytes: usize) -> Result<String> {
        Ok(serde_json::from_str(&self.corpus.quoted(pick, bytes))?)
    }

    fn vector(&self, pick: usize) -> Value {
        let mut rng = Rng::with_seed(pick as u64);
        Value::from_iter((0..self.options.dimensions).map(|_| rng.i16(..)))
    }
}

fn index_megabytes(client: &Client) -> Result<f64> {
    let metrics = client.send("GET /metrics", "")?.body;
    let mut lines = metrics.lines();
    let bytes = lines.find_map(|line| line.strip_prefix("threadkeep_search_index_bytes "));
    Ok(bytes
        .context("/metrics lacks the index's size")?
        .parse::<f64>()?
        / 1e6)
}
