//! Tells what a user typed from what an app added to it.

use super::{Block, fenced};

/// Each is a search for its closing tag, so there must be a limit.
const MOST_TAGS: usize = 64;
/// Tags that apps put around what the user typed, with or without `user_` before them.
const TYPED_TAGS: [&str; 7] = [
    "query", "question", "message", "request", "input", "prompt", "task",
];
/// Tags of one word that apps put around what they add. Any tag of several words is taken for one.
const ADDED_TAGS: [&str; 7] = [
    "system",
    "context",
    "instructions",
    "rules",
    "memory",
    "memories",
    "environment",
];

/// A user's message without what the app added to it, and without pasted material that comes
/// before the user's words. Empty if the app wrote all of it.
pub fn own_words(message: &str) -> String {
    let (mut words, mut rest, mut pasted) = (String::new(), message, "");
    for _ in 0..MOST_TAGS {
        // A heading may announce the block below it.
        let is_leading = words.trim().is_empty() || is_heading(&words);
        if is_leading && let Some((code, after)) = fenced(rest) {
            (pasted, rest) = (code, after);
            continue;
        }
        let Some(at) = rest.find('<') else { break };
        words.push_str(&rest[..at]);
        rest = &rest[at..];
        let Some(Block { tag, inside, after }) = Block::at_start_of(rest) else {
            words.push('<');
            rest = &rest[1..];
            continue;
        };
        let is_leading = words.trim().is_empty() || is_heading(&words);
        let starts_line = is_leading || words.trim_end_matches(' ').ends_with('\n');
        let ends_line = after.lines().next().is_none_or(|it| it.trim().is_empty());
        let is_typed = TYPED_TAGS.contains(&tag.trim_start_matches("user_"));
        let is_added = tag.contains('_') || ADDED_TAGS.contains(&&*tag);
        if is_typed && starts_line && (is_leading || tag.contains('_')) {
            return inside.trim().into();
        } else if is_added && (starts_line || ends_line) || is_leading && ends_line {
            pasted = if is_added {
                pasted
            } else {
                &rest[..rest.len() - after.len()]
            };
            words.truncate(if is_leading { 0 } else { words.len() });
        } else {
            words.push_str(&rest[..rest.len() - after.len()]);
        }
        rest = after;
    }
    words.push_str(rest);
    match words.trim() {
        "" => pasted.trim().into(),
        words => words.into(),
    }
}

fn is_heading(text: &str) -> bool {
    text.ends_with('\n') && text.trim().starts_with("# ") && !text.trim().contains('\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_words_lose_what_was_added_around_them() {
        for message in [
            "<system-reminder>\nUse tabs.\n</system-reminder>\nWhy?",
            "<ide_selection file=\"a\">x < y</ide_selection><CONTEXT>Monday</CONTEXT> Why?",
            "Why? <system-reminder>Be brief.</system-reminder>",
            "<task>\nWhy?\n</task>\n<environment_details>Linux</environment_details>",
            "Open files: none\n<user_query>Why?</user_query>",
            "<documents>\n<document>Rain</document>\n</documents>\n\nWhy?",
            "```js\nlogin()\n```\nWhy?",
        ] {
            assert_eq!(own_words(message), "Why?", "{message}");
        }
        for message in [
            "<environment_context>\n<cwd>/app</cwd>\n</environment_context>",
            "# Rules for /app\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>",
        ] {
            assert_eq!(own_words(message), "", "{message}");
        }
    }

    #[test]
    fn markup_that_a_user_asks_about_stays() {
        for message in [
            "<b>Bold</b> does not show",
            "What does <my-tag>x</my-tag> do?",
            "Centre this:\n<div>Hi</div>",
            "<div>Hi</div>",
            "Is a < b, or Vec<my_type> better?",
            &"<a_b>".repeat(10_000),
        ] {
            assert_eq!(own_words(message), message);
        }
    }
}
