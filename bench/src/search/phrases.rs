//! `phrases`: whether a title, a name or any other piece of a Chinese sentence finds its message.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{User, share_within};
use crate::chats;
use crate::report::print_table;
use crate::target::Services;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    /// JSON Lines of chats
    file: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let chats = chats::read(&options.file)?;
    let mut texts = Vec::new();
    for message in chats.iter().flat_map(|chat| &chat.messages) {
        let message: Value = serde_json::from_str(message.get())?;
        texts.extend(message["content"].as_str().map(str::to_owned));
    }
    let mut rng = Rng::with_seed(1);
    let titles = BTreeSet::from_iter(texts.iter().flat_map(|text| titles(text)));
    let pieces = BTreeSet::from_iter(texts.iter().filter_map(|text| piece(text, &mut rng)));
    options.services.each(|label, client| {
        let rows = User::with(client, |user| {
            for chat in &chats {
                user.post("sessions", &json!({"messages": chat.messages}).to_string())?;
            }
            user.await_vectors()?;
            let titles = row(user, "Titles in 《》", &titles)?;
            Ok(vec![titles, row(user, "2 to 8 characters", &pieces)?])
        })?;
        let title = format!("{label}: {} messages of one user", texts.len());
        print_table(&title, 1, ["Phrases", "Count", "hit@1", "hit@10"], rows);
        Ok(())
    })
}

/// A hit counts if its text holds the phrase as it is.
fn row(user: &User, kind: &str, phrases: &BTreeSet<String>) -> Result<Vec<String>> {
    let rank = |phrase: &String| {
        let hits = user.search_in_full(&json!({"query": phrase}))?.hits;
        Ok(hits.iter().position(|hit| hit.text.contains(phrase)))
    };
    let ranks: Vec<_> = phrases.iter().map(rank).collect::<Result<_>>()?;
    let mut row = vec![kind.to_owned(), ranks.len().to_string()];
    row.extend([1, 10].map(|count| share_within(&ranks, count)));
    Ok(row)
}

fn titles(text: &str) -> impl Iterator<Item = String> {
    let opened = text.split('《').skip(1);
    let titles = opened.filter_map(|rest| Some(rest.split_once('》')?.0.to_owned()));
    titles.filter(|title| title.contains(char::is_alphanumeric))
}

/// Some characters from the middle of `text`, unless they run into punctuation or a spaced word.
fn piece(text: &str, rng: &mut Rng) -> Option<String> {
    let characters = Vec::from_iter(text.chars());
    let middle = characters.get(1..characters.len().checked_sub(1)?)?;
    let length = rng.usize(2..=8);
    let piece = rng.choice(middle.windows(length))?;
    let is_unspaced = |character: &char| character.is_alphabetic() && !character.is_ascii();
    piece
        .iter()
        .all(is_unspaced)
        .then(|| piece.iter().collect())
}
