//! Exact `o200k_base` counts, made fast by remembering words.

use std::cell::RefCell;

use bpe_openai::o200k_base;

use super::word_ends::for_each_word_end;

/// A slot holds a word in its low 15 bytes, then the word's length and its count in 4 bits each.
const WORD_BYTES: usize = 15;
const COUNT_SHIFT: u32 = 124;
const SLOT_BITS: u32 = 15;

thread_local! {
    static SLOTS: RefCell<Vec<u128>> = RefCell::new(vec![0; 1 << SLOT_BITS]);
}

/// Loads the tokenizer, so that the first request does not wait for it.
pub fn warm_up() {
    o200k_base();
}

pub fn count_tokens(text: &str) -> u32 {
    SLOTS.with_borrow_mut(|slots| {
        let (mut total, mut start) = (0, 0);
        for_each_word_end(text, |end| {
            total += count_word(slots, &text[start..end], &text.as_bytes()[start..]);
            start = end;
        });
        total
    })
}

/// `onward` starts with `word`: one wide load from it is cheaper than copying the word.
fn count_word(slots: &mut [u128], word: &str, onward: &[u8]) -> u32 {
    if word.len() > WORD_BYTES {
        return o200k_base().count(word) as u32;
    }
    let bytes = onward.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..onward.len()].copy_from_slice(onward);
        padded
    });
    let key = u128::from_le_bytes(bytes) & ((1 << (8 * word.len())) - 1)
        | (word.len() as u128) << (8 * WORD_BYTES);
    let hash =
        (key as u64 ^ ((key >> 64) as u64).rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let slot = &mut slots[(hash >> (64 - SLOT_BITS)) as usize];
    if *slot & ((1 << COUNT_SHIFT) - 1) != key {
        *slot = key | (o200k_base().count(word) as u128) << COUNT_SHIFT;
    }
    (*slot >> COUNT_SHIFT) as u32
}

/// A start of `text` that counts at most `limit` tokens, found without reading the rest.
pub fn first_tokens(text: &str, limit: u32) -> &str {
    // Few tokens are this long, and the bound keeps one endless word from being encoded whole.
    let generous_bytes = (limit as usize).saturating_mul(16);
    let text = &text[..text.floor_char_boundary(generous_bytes)];
    let tokenizer = o200k_base();
    let tokens = (tokenizer.split(text))
        .flat_map(|piece| tokenizer.bpe.encode_via_backtracking(piece.as_bytes()));
    let length = (tokens.take(limit as usize))
        .map(|token| tokenizer.bpe.token_len(token))
        .sum();
    let mut start = &text[..text.floor_char_boundary(length)];
    // A word that was cut can split into more tokens than it did whole.
    while count_tokens(start) > limit {
        start = &start[..start.floor_char_boundary(start.len() - 1)];
    }
    start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn texts() -> impl Strategy<Value = String> {
        let pieces = [
            " ",
            " ",
            " ",
            "  ",
            "\n",
            "\r\n",
            "\t",
            "\u{b}",
            "\u{85}",
            "\u{a0}",
            "\u{3000}",
            "\0",
            "the",
            "The",
            "HTTP",
            "'s",
            "'LL",
            "'",
            "l",
            "_",
            "٣",
            "1",
            "2024",
            "/",
            ".",
            "{\"",
            "é",
            "\u{301}",
            "缓存",
            "为什么失效",
            "。",
            "👩‍👩‍👧",
            "internationalization",
            "𒀱𒀱𒀱",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..40).prop_map(|p| p.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn counts_equal_the_tokenizers(text in texts()) {
            prop_assert_eq!(count_tokens(&text) as usize, o200k_base().count(&text));
        }

        #[test]
        fn a_start_keeps_to_its_limit(text in texts(), limit in 0..30u32) {
            let start = first_tokens(&text, limit);
            prop_assert!(count_tokens(start) <= limit);
            prop_assert!(start == text || count_tokens(start) + 4 >= limit);
        }
    }

    #[test]
    fn long_runs_of_one_character_are_counted() {
        for character in ["a", " ", "缓"] {
            let run = character.repeat(100_000);
            assert!((500..=100_000).contains(&count_tokens(&run)));
        }
    }
}
