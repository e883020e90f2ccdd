//! What the model is shown, beside the instructions that the settings hold.

use crate::message::{self, count_tokens, first_tokens};
use crate::model::Entry;

/// A message that needs more calls than this is summarised from its start.
const MAX_PIECES: usize = 16;
const TITLE_INPUT_TOKENS: u32 = 400;

/// The first of `entries` that fit a chunk, or else the very first, and their script in pieces
/// that each fit.
pub fn chunk(mut entries: Vec<Entry>, chunk_tokens: u32) -> (Vec<Entry>, Vec<String>) {
    let (mut script, mut room, mut taken) = (String::new(), chunk_tokens, 0);
    for entry in &entries {
        let lines = message::script(&entry.message(), chunk_tokens / 2);
        let tokens = count_tokens(first_tokens(&lines, chunk_tokens.saturating_mul(2)));
        if tokens > room && taken > 0 {
            break;
        }
        script.push_str(&lines);
        (room, taken) = (room.saturating_sub(tokens), taken + 1);
    }
    entries.truncate(taken);
    if room > 0 {
        return (entries, vec![script]);
    }
    let mut rest = &script[..];
    let pieces = std::iter::from_fn(|| {
        let piece;
        (piece, rest) = rest.split_at(first_tokens(rest, chunk_tokens).len());
        Some(piece.to_owned()).filter(|_| !rest.is_empty() || !piece.is_empty())
    });
    (entries, pieces.take(MAX_PIECES).collect())
}

pub fn summary_input(earlier: Option<&str>, script: &str, words: u32) -> String {
    let earlier = earlier.map(|text| format!("<summary_so_far>\n{text}\n</summary_so_far>\n\n"));
    format!(
        "{}<messages>\n{script}</messages>\n\nWrite the summary, in at most {words} words.",
        earlier.unwrap_or_default()
    )
}

pub fn title_input(question: &str, reply: &str) -> String {
    let [question, reply] = [question, reply].map(|text| first_tokens(text, TITLE_INPUT_TOKENS));
    format!("<messages>\nUser: {question}\nAssistant: {reply}\n</messages>\n\nWrite the title.")
}

/// Whether `answer` acts out the conversation of `input` again, as small models do: in their own
/// words inside its tag, or word for word.
pub fn is_echo(answer: &str, input: &str) -> bool {
    let tagged = answer.strip_prefix("<messages>");
    let first = tagged.unwrap_or(answer).trim().lines().next();
    let is_speech = |line: &&str| line.starts_with("User: ") || line.starts_with("Assistant: ");
    let script = input.split_once("<messages>").unwrap_or_default().1;
    let is_copied = |first: &str| script.lines().any(|line| line.trim() == first.trim());
    (first.filter(is_speech)).is_some_and(|first| tagged.is_some() || is_copied(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_conversation_acted_out_is_an_echo() {
        let input = title_input("Hi, I'm Ada.\nLisbon in May", "Lovely!");
        assert!(is_echo("User: Hi, I'm Ada.\nAssistant: Thanks.", &input));
        assert!(is_echo("<messages>\nUser: I am called Ada.", &input));
        assert!(!is_echo("<messages>\nAda plans a trip.", &input));
        assert!(!is_echo("Lisbon in May", &input));

        let input = format!("<summary_so_far>\nUser: Ada\n</summary_so_far>\n\n{input}");
        assert!(!is_echo("User: Ada\nPlan: Lisbon", &input));
    }
}
