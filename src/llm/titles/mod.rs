//! Finds a title in a model's answer, and in the first thing that a user said.

mod answer;
mod question;

use unicode_segmentation::UnicodeSegmentation;

pub use self::answer::in_answer;
pub use self::question::own_words;

const TITLE_CHARACTERS: usize = 80;
/// One character can be made of any number of marks.
const TITLE_BYTES: usize = 4096;
const FENCE: &str = "```";

/// The start of `text` on one line, as long as a title may be.
pub fn start_of(text: &str) -> String {
    let text = text.trim_start();
    let words = text[..text.floor_char_boundary(TITLE_BYTES)].split_whitespace();
    let line = words.collect::<Vec<_>>().join(" ");
    let start: String = line.graphemes(true).take(TITLE_CHARACTERS).collect();
    start.trim_end().to_owned()
}

/// `<tag …>inside</tag>after`.
struct Block<'a> {
    /// In lower case, and with `_` between its words.
    tag: String,
    inside: &'a str,
    after: &'a str,
}

impl<'a> Block<'a> {
    fn at_start_of(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('<')?;
        let in_name = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
        let (name, rest) = text.split_at(text.find(|it| !in_name(it))?);
        if !name.starts_with(char::is_alphabetic) || !rest.starts_with(['>', ' ', '\n']) {
            return None;
        }
        let (inside, after) = rest.split_once('>')?.1.split_once(&format!("</{name}>"))?;
        let tag = name.to_ascii_lowercase().replace('-', "_");
        Some(Self { tag, inside, after })
    }
}

/// The code in the fence that `text` opens with, and what follows it.
fn fenced(text: &str) -> Option<(&str, &str)> {
    let (code, after) = text.trim_start().strip_prefix(FENCE)?.split_once(FENCE)?;
    let is_language = |line: &str| !line.trim().contains(' ');
    match code.split_once('\n') {
        Some((first, code)) if is_language(first) && !code.trim().is_empty() => Some((code, after)),
        _ => Some((code, after)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_has_eighty_characters_as_a_reader_counts_them() {
        assert_eq!(start_of(&"👩‍👩‍👧".repeat(100)), "👩‍👩‍👧".repeat(80));
        assert_eq!(start_of("\n two\n\tlines "), "two lines");
    }
}
