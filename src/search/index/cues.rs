//! What a text's form says about it, beside its words. A missed cue costs only a small boost.

const MAX_LABEL_BYTES: usize = 32;

/// Words that place something in time. "May" is mostly a verb.
pub const TIME_WORDS: &str = "yesterday today tonight tomorrow ago last next recently week \
    weekend month year summer winter monday tuesday wednesday thursday friday saturday sunday \
    january february march april june july august september october november december";

pub fn asks(text: &str) -> bool {
    text.contains(['?', '？', '؟'])
}

pub fn asks_for_a_time(query: &str) -> bool {
    let opens_with = |opening: &&str| {
        let start = query.trim_start().get(..opening.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(opening))
    };
    ["when ", "how long "].iter().any(opens_with)
}

/// Whether it opens like `Ada: hello`, which is how group chats and transcripts say who speaks.
pub fn has_speaker_label(text: &str) -> bool {
    let opening = &text[..text.floor_char_boundary(MAX_LABEL_BYTES)];
    (opening.split_once(": ").or(opening.split_once('：')))
        .is_some_and(|(label, _)| label.split_whitespace().count() <= 2)
}

/// Whether it holds a number, or a name in the run of a sentence, which "Thanks, Ada" does not.
pub fn is_specific(text: &str) -> bool {
    let is_name = |word: &str| {
        let mut letters = word.trim_start_matches(['"', '“', '\'', '(']).chars();
        letters.next().is_some_and(char::is_uppercase)
            && letters.next().is_some_and(char::is_alphabetic)
    };
    let mut previous = "";
    text.bytes().any(|byte| byte.is_ascii_digit())
        || text.split_whitespace().any(|word| {
            let before = std::mem::replace(&mut previous, word);
            is_name(word) && !before.is_empty() && before.chars().all(char::is_lowercase)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_a_short_name_before_a_colon() {
        assert!(has_speaker_label("Ada King: hello"));
        assert!(!has_speaker_label("here is the list: one"));
        assert!(!has_speaker_label("https://example.com"));
    }

    #[test]
    fn a_greeting_is_not_specific() {
        assert!(is_specific("we flew to Oslo") && is_specific("seat 14"));
        assert!(!is_specific(
            "Hey Ada! Thanks, Ada. Then I'm glad that I came"
        ));
    }
}
