//! Tidies what a model or a user wrote into what is stored.

use unicode_segmentation::UnicodeSegmentation;

const TITLE_CHARACTERS: usize = 80;
/// One character can be made of any number of marks.
const TITLE_BYTES: usize = 4096;

/// What follows a reasoning model's `<think>` block, or `None` if that never ends. Some servers
/// put the opening tag in the prompt, so that the reply has only the closing one.
pub fn after_thinking(reply: &str) -> Option<&str> {
    let reply = reply.trim();
    let opens = reply.starts_with("<think>");
    match reply.split_once("</think>") {
        Some((thought, answer)) if opens || !thought.contains("<think>") => {
            Some(answer.trim_start())
        }
        None if opens => None,
        _ => Some(reply),
    }
}

/// `answer` without the tags around it. Small models copy the manner of their input.
pub fn untagged(answer: &str) -> &str {
    let tags = ["title", "summary", "summary_so_far", "messages"];
    let inside = tags.iter().find_map(|tag| {
        let inside = answer.strip_prefix(&format!("<{tag}>"))?;
        Some(inside.strip_suffix(&format!("</{tag}>")).unwrap_or(inside))
    });
    inside.unwrap_or(answer).trim()
}

/// The start of `text` on one line, as long as a title may be.
pub fn opening(text: &str) -> String {
    let text = text.trim_start();
    let words = text[..text.floor_char_boundary(TITLE_BYTES)].split_whitespace();
    let line = words.collect::<Vec<_>>().join(" ");
    let start: String = line.graphemes(true).take(TITLE_CHARACTERS).collect();
    start.trim_end().to_owned()
}

/// The title in a model's answer, without the label, quotes and Markdown that models add.
pub fn title(answer: &str) -> String {
    let mut title = answer.lines().next().unwrap_or_default();
    let quotes = [
        "\"\"", "''", "``", "**", "“”", "‘’", "„“", "«»", "「」", "『』", "《》",
    ];
    loop {
        let bare = title
            .trim()
            .trim_start_matches("# ")
            .trim_start_matches("## ");
        let bare = bare
            .trim_start_matches("**Title:**")
            .trim_start_matches("Title:");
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
            _ => return opening(title),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_answer_follows_the_thinking() {
        assert_eq!(
            after_thinking("\n<think>Hm.</think>\n\nIt rained."),
            Some("It rained.")
        );
        assert_eq!(after_thinking("Hm.</think>It rained."), Some("It rained."));
        assert_eq!(after_thinking("<think>Hm"), None);
        let about_tags = "They asked about <think> and </think>.";
        assert_eq!(after_thinking(about_tags), Some(about_tags));
    }

    #[test]
    fn an_answer_loses_the_tags_around_it() {
        assert_eq!(untagged("<title>Rain</title>"), "Rain");
        assert_eq!(untagged("<messages>\n\nIt rained."), "It rained.");
        assert_eq!(untagged("<div> or <span>"), "<div> or <span>");
    }

    #[test]
    fn a_title_loses_its_wrapping() {
        for answer in [
            "Rain",
            "\"Rain\"",
            "“Rain”.",
            "Title: 'Rain'\nBecause",
            "**「Rain」**",
            "# Rain",
        ] {
            assert_eq!(title(answer), "Rain");
        }
        assert_eq!(title("\"Rain\" or \"Snow\""), "\"Rain\" or \"Snow\"");
    }

    #[test]
    fn an_opening_has_eighty_characters_as_a_reader_counts_them() {
        assert_eq!(opening(&"👩‍👩‍👧".repeat(100)), "👩‍👩‍👧".repeat(80));
        assert_eq!(opening("\n two\n\tlines "), "two lines");
    }
}
