//! Varied text for messages, cut to exact sizes.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use fastrand::Rng;
use serde_json::Value;

use crate::chats;

const WORDS: &str = "the of and to a in is that it for you with on as this we can be your have \
    not will from by at or if would please thanks could should about after before because when \
    order flight invoice account refund delivery meeting schedule recipe garden budget report \
    customer password network database migration question example summary weather holiday \
    change cancel confirm explain compare suggest remember arrive upgrade measure translate \
    early late cheaper reliable unexpected quarterly comfortable available different previous \
    Monday Friday March October Lisbon Nairobi Osaka café naïve don't it's we'll e-mail";

#[derive(Args)]
pub struct Source {
    /// JSON Lines of chats to take text from; may be repeated. Without it, prose is generated
    #[arg(long, value_name = "FILE")]
    data: Vec<PathBuf>,
}

pub struct Corpus(String);

impl Source {
    pub fn load(&self) -> Result<Corpus> {
        if self.data.is_empty() {
            return Ok(Corpus::generated());
        }
        let mut text = String::new();
        // Chats repeat their system prompt, which would otherwise be most of the text.
        let mut seen = HashSet::new();
        for path in &self.data {
            for message in chats::read(path)?.iter().flat_map(|chat| &chat.messages) {
                let message: Value = serde_json::from_str(message.get())?;
                if let Some(content) = message["content"].as_str()
                    && seen.insert(content.to_owned())
                {
                    text.extend([content, " "]);
                }
            }
        }
        ensure!(!text.is_empty(), "no message in --data has text `content`");
        Ok(Corpus(text))
    }
}

impl Corpus {
    pub fn generated() -> Self {
        let words: Vec<_> = WORDS.split_whitespace().collect();
        let mut rng = Rng::with_seed(1);
        let mut text = String::new();
        while text.len() < 1 << 20 {
            match rng.u8(..20) {
                0 => text.push_str(&rng.u32(..100_000).to_string()),
                // Names and codes, which a tokenizer has no single token for.
                1 => text.extend((0..rng.u8(4..10)).map(|_| rng.lowercase())),
                _ => text.push_str(words[rng.usize(..words.len())]),
            }
            text.push_str(match rng.u8(..40) {
                0 => ".\n\n",
                1 => "? ",
                2..=4 => ". ",
                5..=7 => ", ",
                _ => " ",
            });
        }
        Self(text)
    }

    /// A JSON string with exactly `bytes` between its quotes. The same `pick` gives the same text.
    pub fn quoted(&self, pick: usize, bytes: usize) -> String {
        let start = Rng::with_seed(pick as u64).usize(..self.0.len());
        let from_start = self.0[self.0.floor_char_boundary(start)..].chars();
        let mut room = bytes;
        let fitting = from_start.chain(self.0.chars().cycle()).map_while(|next| {
            room = room.checked_sub(escaped_length(next))?;
            Some(next)
        });
        let mut text: String = fitting.collect();
        text.push_str(&".".repeat(room));
        Value::from(text).to_string()
    }

    /// A user's message for an even `pick`, and a reply for an odd one.
    pub fn message(&self, pick: usize, bytes: usize) -> String {
        let role = ["user", "assistant"][pick % 2];
        let content = self.quoted(pick, bytes);
        format!(r#"{{"role":"{role}","content":{content}}}"#)
    }

    /// A JSON array of messages.
    pub fn messages(&self, picks: Range<usize>, bytes: usize) -> String {
        let messages: Vec<_> = picks.map(|pick| self.message(pick, bytes)).collect();
        format!("[{}]", messages.join(","))
    }
}

fn escaped_length(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
        ..' ' => 6,
        _ => character.len_utf8(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_has_the_size_asked_for_whatever_it_escapes() {
        let corpus = Corpus("a \"quote\"\n\\ \u{1} 电影 🙂".to_owned());
        for bytes in 0..200 {
            assert_eq!(corpus.quoted(bytes, bytes).len(), bytes + 2);
        }
    }
}
