//! Tells a model's title from what it wrote around it.

use serde_json::Value;

use super::{Block, FENCE, TITLE_BYTES, fenced, start_of};

const INTERJECTIONS: [&str; 7] = [
    "sure",
    "certainly",
    "of course",
    "okay",
    "ok",
    "absolutely",
    "got it",
];
const REFUSALS: [&str; 7] = [
    "i'm sorry",
    "i am sorry",
    "sorry,",
    "i cannot",
    "i can't",
    "i apologize",
    "as an ai",
];

/// The title in a model's answer, without the preamble, label, quotes, Markdown, tags or JSON that
/// models add. Empty if the answer holds none.
pub fn in_answer(answer: &str) -> String {
    let answer = &answer[..answer.floor_char_boundary(TITLE_BYTES)];
    let in_tags = answer
        .find("<title>")
        .and_then(|at| Block::at_start_of(&answer[at..]));
    let in_fence = || answer.find(FENCE).and_then(|at| fenced(&answer[at..]));
    let answer = (in_tags.map(|block| block.inside))
        .or_else(|| Some(in_fence()?.0))
        .unwrap_or(answer);
    let title = match json_in(answer) {
        Some(json) => {
            let value = serde_json::Deserializer::from_str(json).into_iter().next();
            let title = value.and_then(Result::ok).and_then(in_json);
            start_of(unwrapped(&title.unwrap_or_default()))
        }
        None => start_of(unwrapped(title_line(answer))),
    };
    let plain = title.to_lowercase().replace('’', "'");
    let is_refusal = REFUSALS.iter().any(|start| plain.starts_with(start))
        && (plain.ends_with('.') || plain.split(' ').count() > 8);
    match is_refusal || title.chars().all(|it| it.is_ascii_punctuation()) {
        true => String::new(),
        false => title,
    }
}

/// `answer` from the place where a JSON object or a list of strings starts.
fn json_in(answer: &str) -> Option<&str> {
    let opens = |&(at, _): &(usize, &str)| answer[at + 1..].trim_start().starts_with(['"', '\'']);
    let (at, _) = answer.match_indices(['{', '[']).find(opens)?;
    let before = answer[..at].trim_end_matches([' ', '[', '`']);
    (before.is_empty() || before.ends_with(['\n', ':'])).then_some(&answer[at..])
}

fn in_json(value: Value) -> Option<String> {
    match value {
        Value::String(title) => Some(title),
        Value::Array(titles) => in_json(titles.into_iter().next()?),
        Value::Object(members) => {
            let is_alone = members.len() == 1;
            let is_title = |name: &str| is_alone || name.to_lowercase().contains("title");
            in_json(members.into_iter().find(|(name, _)| is_title(name))?.1)
        }
        _ => None,
    }
}

/// The first line that is not about the title, or what such a line ends with.
fn title_line(answer: &str) -> &str {
    let lines = || {
        answer
            .lines()
            .map(str::trim)
            .filter(|line| line.contains(|it: char| !it.is_ascii_punctuation()))
    };
    let mut rest = lines().filter(|line| !line.starts_with(FENCE)).peekable();
    if let Some(title) = lines().take(4).find_map(announced) {
        return title;
    }
    while let Some(line) = rest.next() {
        let plain = line.trim_matches(['*', '#', ' ']).to_lowercase();
        let is_sentence = plain.ends_with(['.', '!']);
        let first_clause = plain.split([',', '.', '!']).next().unwrap_or_default();
        let is_preamble = plain.ends_with([':', '：'])
            || plain == "title"
            || is_sentence && INTERJECTIONS.contains(&first_clause)
            || is_sentence && plain.contains("title") && rest.peek().is_some();
        if !is_preamble {
            return line;
        }
    }
    ""
}

/// What follows a label such as `Title:`, or a phrase such as `A good title would be:`.
fn announced(line: &str) -> Option<&str> {
    let labels = [
        "title",
        "titre",
        "titel",
        "título",
        "titolo",
        "заголовок",
        "标题",
        "標題",
        "タイトル",
        "제목",
    ];
    let qualifiers = [
        "",
        "suggested",
        "proposed",
        "possible",
        "chat",
        "conversation",
        "short",
    ];
    let (before, after) = match line.split_once([':', '：']) {
        Some(halves) => halves,
        None => line.split_at(
            line.find(['"', '“'])
                .filter(|&at| line[..at].ends_with(" is ") || line[..at].ends_with(" be "))?,
        ),
    };
    let before = before.trim_matches(['*', '#', ' ']).to_lowercase();
    // In `**Title:** Rain` the label's emphasis ends after the colon.
    let after = after.strip_prefix("** ").unwrap_or(after).trim();
    let is_label = |label: &&str| {
        (before.strip_suffix(label)).is_some_and(|start| qualifiers.contains(&start.trim()))
    };
    let is_phrase = labels.iter().any(|label| before.contains(label))
        && (before.split(' ').count() > 3
            || before.starts_with("here")
            || after.starts_with(['"', '“', '«', '*']));
    let has_title = after.contains(|it: char| !it.is_ascii_punctuation());
    (has_title && (labels.iter().any(is_label) || is_phrase)).then_some(after)
}

/// `title` without the marks of a heading or a list before it, and the quotes around it.
fn unwrapped(mut title: &str) -> &str {
    let marks = [
        "# ", "## ", "### ", "- ", "* ", "• ", "> ", "1. ", "1) ", "Title:",
    ];
    let quotes = [
        "\"\"", "''", "``", "**", "“”", "‘’", "„“", "«»", "「」", "『』", "《》",
    ];
    loop {
        let bare = (marks.iter()).fold(title.trim(), |title, mark| title.trim_start_matches(mark));
        let unquoted = quotes.iter().find_map(|pair| {
            let (open, close) = pair.split_at(pair.ceil_char_boundary(1));
            let inside = bare
                .strip_prefix(open)?
                .trim_end_matches('.')
                .strip_suffix(close)?;
            // In `"A" or "B"` the quotes belong to the title.
            (!inside.trim_matches('*').contains(open)).then_some(inside)
        });
        match unquoted.unwrap_or(bare) {
            shorter if shorter.len() < title.len() => title = shorter,
            _ => return title,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_loses_its_wrapping() {
        for answer in [
            "Rain",
            "\"Rain\"",
            "“Rain”.",
            "Title: 'Rain'\nBecause",
            "**Title:** Rain",
            "**Title**: **Rain**",
            "\"Title: Rain\"",
            "标题：Rain",
            "**「Rain」**",
            "# Rain",
            "## Title\nRain",
            "```\nRain\n```",
            "```text\nRain\n```",
            "```Rain```",
            "```text\nRain",
            "```json\n{\n  \"title\": \"Rain\"\n}\n```",
            r#"{"language":"en","Title":"Rain"}"#,
            r#"{"name":"Rain"}"#,
            r#"["Rain", "Snow"]"#,
            "Here you go: {\"title\": \"Rain\"} Enjoy!",
            "Here is a title for this chat:\n\nRain",
            "Voici une proposition :\n« Rain »",
            "Sure!\n\n**Rain**\n\nLet me know if you want another.",
            "Sure, here's a short title: \"Rain\"",
            "A good title would be \"Rain\".",
            "The chat is about the weather.\nSuggested title: Rain",
            "Some options:\n1. Rain\n2. Snow",
            "Here it is. <title>Rain</title>",
            "---\nRain\n---",
        ] {
            assert_eq!(in_answer(answer), "Rain", "{answer}");
        }
    }

    #[test]
    fn a_title_keeps_what_belongs_to_it() {
        for title in [
            "\"Rain\" or \"Snow\"",
            "Oslo: rain or snow?",
            "Job title: engineer",
            "Parsing {\"a\": 1} in Go",
            "[Bug] Login hangs",
            "I can't log in",
            "Fixing the page title.",
        ] {
            assert_eq!(in_answer(title), title);
        }
    }

    #[test]
    fn an_answer_can_hold_no_title() {
        for answer in [
            "```json\n{\"title\": \"Ra",
            r#"{"title": null}"#,
            r#"{"error": "none", "code": 1}"#,
            "{}",
            "```\n```",
            "Here is a title:",
            "Sure!",
            "I’m sorry, but I can’t help with that.",
        ] {
            assert_eq!(in_answer(answer), "", "{answer}");
        }
    }
}
