//! The reports on search, and the steps that they share.

pub mod latency;
pub mod phrases;
pub mod recall;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::Client;
use crate::target::unique_name;

/// How long the embedding model may go without progress; it may have to be downloaded first.
const PATIENCE: Duration = Duration::from_secs(300);

/// A user that exists for one report.
struct User<'a> {
    client: &'a Client,
    path: String,
}

#[derive(Deserialize)]
struct Found {
    hits: Vec<Hit>,
    ranking: String,
    unembedded: usize,
    degraded: Option<String>,
    #[serde(skip)]
    elapsed: Duration,
}

#[derive(Deserialize)]
struct Hit {
    id: String,
    text: String,
}

impl<'a> User<'a> {
    /// Runs `report` on a new user, who is erased afterwards.
    fn with<T>(client: &'a Client, report: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let path = format!("/v1/users/{}", unique_name());
        let user = Self { client, path };
        let figures = report(&user)?;
        client.send(&format!("DELETE {}", user.path), "")?;
        Ok(figures)
    }

    fn post(&self, route: &str, body: &str) -> Result<()> {
        let request = format!("POST {}/{route}", self.path);
        self.client.send(&request, body).map(drop)
    }

    fn search(&self, search: &Value) -> Result<Found> {
        let request = format!("POST {}/search", self.path);
        let answer = self.client.send(&request, &search.to_string())?;
        Ok(Found {
            elapsed: answer.elapsed,
            ..serde_json::from_str(&answer.body)?
        })
    }

    /// Like `search`, but an answer that lacks part of its ranking is an error.
    fn search_in_full(&self, search: &Value) -> Result<Found> {
        let found = self.search(search)?;
        let cause = found.degraded.as_deref().unwrap_or_default();
        ensure!(cause.is_empty(), "a search fell back to keywords: {cause}");
        Ok(found)
    }

    fn await_vectors(&self) -> Result<()> {
        let (mut fewest, mut since) = (usize::MAX, Instant::now());
        loop {
            let left = self.search(&json!({"query": "ready"}))?.unembedded;
            if left == 0 {
                return Ok(());
            } else if left < fewest {
                (fewest, since) = (left, Instant::now());
            }
            ensure!(since.elapsed() < PATIENCE, "{left} texts get no vector");
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

/// The share of `ranks` that are among the first `count`, counting from 0.
fn share_within(ranks: &[Option<usize>], count: usize) -> String {
    let within = ranks.iter().flatten().filter(|&&rank| rank < count);
    format!("{:.3}", within.count() as f64 / ranks.len() as f64)
}
