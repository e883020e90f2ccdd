//! Places in a text that no `o200k_base` token reaches over, found without the tokenizer's pattern.
//!
//! Cutting at punctuation and digits too, and not at spaces alone, breaks JSON and code into words
//! that are short and come again.

const LETTER: u8 = 1;
const DIGIT: u8 = 2;
const SPACE: u8 = 4;
/// It may join a letter as a contraction.
const APOSTROPHE: u8 = 8;
const OTHER_ASCII: u8 = 16;

/// For each byte: its class, and the classes that start a new word after it.
const BYTES: [(u8, u8); 256] = {
    let mut table = [(0, SPACE); 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' => (LETTER, SPACE | DIGIT | OTHER_ASCII),
            b'0'..=b'9' => (DIGIT, !DIGIT),
            b' ' => (SPACE, 0),
            b'\'' => (APOSTROPHE, SPACE | DIGIT),
            _ => (OTHER_ASCII, SPACE | DIGIT),
        };
        byte += 1;
    }
    table
};

/// Calls `visit` with each such place in order, and last with the text's length.
pub fn for_each_word_end(text: &str, mut visit: impl FnMut(usize)) {
    let mut starters = 0;
    for (index, block) in text.as_bytes().chunks(64).enumerate() {
        // Gathered as bits, since a branch on each byte would often be mispredicted.
        let mut ends = 0u64;
        for (at, &byte) in block.iter().enumerate() {
            let (class, next_starters) = BYTES[usize::from(byte)];
            ends |= u64::from(class & starters != 0) << at;
            starters = next_starters;
        }
        while ends != 0 {
            let end = index * 64 + ends.trailing_zeros() as usize;
            // How white space splits depends on what follows it.
            if !text[..end].ends_with(char::is_whitespace) {
                visit(end);
            }
            ends &= ends - 1;
        }
    }
    visit(text.len());
}
