//! `replay`: real chats go in message by message, and must come back as they were.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;

use crate::chats::{self, Chat, Entry};
use crate::client::{Client, in_parallel};
use crate::target::Services;

const USER: &str = "/v1/users/bench-replay";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    /// Write nothing: check what an earlier replay of the same files stored
    #[arg(long)]
    verify_only: bool,
    /// JSON Lines of chats
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(borrow)]
    entries: Vec<Entry<'a>>,
    has_more: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut all = Vec::new();
    for path in &options.files {
        all.extend(chats::read(path)?);
    }
    let messages: usize = all.iter().map(|chat| chat.messages.len()).sum();
    options.services.each(|label, client| {
        in_parallel(all.len(), |index| {
            let id = format!("chat-{}", index + 1);
            if !options.verify_only {
                store(client, &id, &all[index])?;
            }
            verify(client, &id, &all[index]).context(id)
        })?;
        let chats = all.len();
        println!("{label}: {chats} chats, {messages} messages, all identical");
        Ok(())
    })
}

fn store(client: &Client, id: &str, chat: &Chat) -> Result<()> {
    let messages = format!("{USER}/sessions/{id}/messages");
    client.send(&format!("PUT {messages}"), r#"{"messages":[]}"#)?;
    for message in &chat.messages {
        let body = format!(r#"{{"messages":[{message}]}}"#);
        client.send(&format!("POST {messages}"), &body)?;
    }
    Ok(())
}

fn verify(client: &Client, id: &str, chat: &Chat) -> Result<()> {
    let mut sent = chat.messages.iter();
    let mut after = 0;
    loop {
        let request = format!("GET {USER}/sessions/{id}/messages?after={after}");
        let answer = client.send(&request, "")?;
        let page: Page = serde_json::from_str(&answer.body)?;
        for Entry { seq, message } in page.entries {
            let sent = sent
                .next()
                .context("more messages came back than were sent")?;
            ensure!(
                message.get() == compact(sent.get()),
                "{:.600} came back as {:.600}",
                sent.get(),
                message.get()
            );
            after = seq;
        }
        if !page.has_more {
            ensure!(sent.len() == 0, "{} messages are missing", sent.len());
            return Ok(());
        }
    }
}

/// Drops the white space between tokens, which is all that the service may change.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let stays = |character: &char| {
        in_string ^= *character == '"' && !escaped;
        escaped = *character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(stays).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_between_tokens_goes() {
        let spaced = r#"{ "a b": "c \" d\\", "e" : [1.0, " "] }"#;
        assert_eq!(compact(spaced), r#"{"a b":"c \" d\\","e":[1.0," "]}"#);
    }
}
