//! `recall`: how often a question finds a message that answers it.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{User, share_within};
use crate::chats;
use crate::report::print_table;
use crate::target::Services;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    /// JSON Lines of `{"userId", "sessions", "questions": [{"query", "evidence": [ID]}]}`
    file: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    user_id: String,
    /// Each is the body of a create.
    sessions: Vec<Box<RawValue>>,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Question {
    query: String,
    evidence: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let histories: Vec<History> = chats::read_lines(&options.file)?;
    options.services.each(|label, client| {
        let (mut rows, mut all, mut ranking) = (Vec::new(), Vec::new(), String::new());
        for history in &histories {
            let ranks;
            (ranks, ranking) = User::with(client, |user| ask(user, history))?;
            rows.push(row(&history.user_id, &ranks));
            all.extend(ranks);
        }
        rows.push(row("all", &all));
        let header = ["History", "Questions", "hit@1", "hit@5", "hit@10"];
        print_table(&format!("{label}: {ranking} ranking"), 1, header, rows);
        Ok(())
    })
}

/// The rank of each question's first evidence, and the kind of ranking that the service used.
fn ask(user: &User, history: &History) -> Result<(Vec<Option<usize>>, String)> {
    for session in &history.sessions {
        user.post("sessions", session.get())?;
    }
    user.await_vectors()?;
    let (mut ranks, mut ranking) = (Vec::new(), String::new());
    for Question { query, evidence } in &history.questions {
        let found = user.search_in_full(&json!({"query": query, "limit": 10}))?;
        ranks.push(found.hits.iter().position(|hit| evidence.contains(&hit.id)));
        ranking = found.ranking;
    }
    Ok((ranks, ranking))
}

fn row(name: &str, ranks: &[Option<usize>]) -> Vec<String> {
    let mut row = vec![name.to_owned(), ranks.len().to_string()];
    row.extend([1, 5, 10].map(|count| share_within(ranks, count)));
    row
}
