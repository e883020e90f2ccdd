//! Text as the words that are indexed and searched for.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Longer runs are encoded data, which nobody types into a search.
const MAX_WORD_BYTES: usize = 128;

/// Calls `visit` with each word of `text`, in lower case and without accents.
///
/// Where a script does not mark the ends of words, each character and each pair of adjacent
/// characters is a word. Unlike a dictionary, that finds names and titles of any kind.
pub fn each_word(text: &str, mut visit: impl FnMut(&str)) {
    let text = fold(text);
    // The last character seen of such a script, as a range of `text`.
    let mut previous = 0..0;
    for (start, word) in text.unicode_word_indices() {
        if word.is_ascii() || !word.contains(is_unspaced) {
            each_part(word, &mut visit);
            continue;
        }
        let mut spaced_from = 0;
        for (at, character) in word.grapheme_indices(true) {
            if !character.starts_with(is_unspaced) {
                continue;
            }
            each_part(&word[spaced_from..at], &mut visit);
            spaced_from = at + character.len();
            if character.len() > MAX_WORD_BYTES {
                continue;
            }
            visit(character);
            if !previous.is_empty() && previous.end == start + at {
                visit(&text[previous.start..start + spaced_from]);
            }
            previous = start + at..start + spaced_from;
        }
        each_part(&word[spaced_from..], &mut visit);
    }
}

/// Unicode's rules keep `user_id` and `example.com` whole, but people search for their parts.
fn each_part(word: &str, visit: &mut impl FnMut(&str)) {
    let is_number = word.starts_with(|first: char| first.is_ascii_digit());
    word.split(|mark| mark == '_' || (!is_number && matches!(mark, '.' | ':')))
        .filter(|part| (1..=MAX_WORD_BYTES).contains(&part.len()))
        .for_each(visit);
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    (text.nfkd())
        .filter(|character| !('\u{300}'..='\u{36f}').contains(character))
        .flat_map(char::to_lowercase)
        .map(|character| if character == '’' { '\'' } else { character })
        .nfc()
        .collect()
}

/// Thai, Lao, Myanmar, Khmer, kana and Han; and Hangul, whose particles join the word before.
fn is_unspaced(character: char) -> bool {
    matches!(
        u32::from(character),
        0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF | 0x3040..=0x30FF
            | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x323AF
    )
}

/// Whether `word` is one character of a longer word, for all that is known.
pub fn is_fragment(word: &str) -> bool {
    word.starts_with(is_unspaced) && word.graphemes(true).count() == 1
}

/// A stemmer only removes endings, so "bought" is first made "buy": questions and their answers
/// often differ in just that way.
pub fn stem(word: &str) -> Cow<'_, str> {
    static BASE_FORMS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let lines = include_str!("irregular.txt").lines();
        (lines.filter_map(|line| line.split_once(' ')))
            .flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base)))
            .collect()
    });
    let base = BASE_FORMS.get(without_possessive(word));
    Stemmer::create(Algorithm::English).stem(base.copied().unwrap_or(word))
}

pub fn is_stop_word(word: &str) -> bool {
    static STOP_WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| stop_words::get("en").iter().copied().collect());
    STOP_WORDS.contains(without_possessive(word))
}

fn without_possessive(word: &str) -> &str {
    word.strip_suffix("'s").unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        let mut found = Vec::new();
        each_word(text, |word| found.push(word.to_owned()));
        found.join(" ")
    }

    #[test]
    fn case_accents_and_width_are_folded() {
        assert_eq!(
            words("Café CAFE\u{301} ＡＢＣ Ada’s"),
            "cafe cafe abc ada's"
        );
    }

    #[test]
    fn identifiers_are_split_and_numbers_kept() {
        assert_eq!(words("user_id a.com 3.14"), "user id a com 3.14");
    }

    #[test]
    fn unspaced_scripts_give_characters_and_pairs() {
        assert_eq!(words("看电影，好"), "看 电 看电 影 电影 好");
        assert_eq!(words("東京タワー"), "東 京 東京 タ 京タ ワ タワ ー ワー");
        assert_eq!(words("iPhone을 서울"), "iphone 을 서 울 서울");
    }
}
