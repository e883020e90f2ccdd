//! Tells base64 from the text around it.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};

/// From this length on, base64 is known by its looks.
const LONG_RUN: usize = 256;
/// From this length on, it is known in JSON by what comes before it.
const SHORT_RUN: usize = 32;
/// The lines of PEM, MIME and the `base64` command, with room for escapes.
const WRAPPED_LINE: RangeInclusive<usize> = 60..=100;
/// A member with one of these in its name holds nothing that a model reads.
const OPAQUE_NAMES: [&str; 5] = ["signature", "encrypted", "cipher", "redacted", "base64"];
/// A member with one of these names holds a file.
pub const DATA_NAMES: [&str; 4] = ["data", "bytes", "blob", "base64"];
const STAND_IN: &str = "…";

/// Both alphabets, line ends, and the backslash of JSON's `\/` and `\n`.
const IN_RUN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(
                byte,
                b'+' | b'/' | b'-' | b'_' | b'=' | b'\\' | b'\r' | b'\n'
            );
        byte += 1;
    }
    table
};

/// `text` with an ellipsis in the place of all base64, signatures and ciphertext.
pub fn without_base64(text: Cow<'_, str>) -> Cow<'_, str> {
    let (mut kept, mut copied) = (String::new(), 0);
    for span in spans(&text) {
        kept.extend([&text[copied..span.start], STAND_IN]);
        copied = span.end;
    }
    match copied {
        0 => text,
        _ => (kept + &text[copied..]).into(),
    }
}

/// Whether `text` may hold a file. It looks at a few bytes in every [`LONG_RUN`] of prose.
pub fn has_long_run(text: &str) -> bool {
    next_run(text.as_bytes(), 0, LONG_RUN).is_some()
}

/// Where `text` has base64, in order.
pub fn spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    let shortest = match text.starts_with(['{', '[']) {
        true => SHORT_RUN,
        false => LONG_RUN,
    };
    let mut run = 0..0;
    std::iter::from_fn(move || {
        loop {
            if run.is_empty() {
                run = next_run(text.as_bytes(), run.end, shortest)?;
            }
            let (length, with_line_end) = first_block(&text.as_bytes()[run.clone()]);
            let span = run.start..run.start + length;
            run.start += with_line_end;
            if length >= shortest && is_base64(&text[..span.start], &text[span.clone()]) {
                return Some(span);
            }
        }
    })
}

/// Tries each window from its end, so that one byte which cannot be in a run skips the whole window.
fn next_run(text: &[u8], mut start: usize, shortest: usize) -> Option<Range<usize>> {
    let ends_run = |byte: &u8| !IN_RUN[usize::from(*byte)];
    while let Some(at) = text
        .get(start..start + shortest)?
        .iter()
        .rposition(ends_run)
    {
        start += at + 1;
    }
    let length = text[start..].iter().position(ends_run);
    Some(start..length.map_or(text.len(), |length| start + length))
}

/// The length of a run's first line, or of the lines that it was wrapped into: without the last
/// line's end, and with it.
fn first_block(run: &[u8]) -> (usize, usize) {
    let mut start = 0;
    for at in memchr::memchr2_iter(b'\n', b'\\', run) {
        let next = match run[at..] {
            [b'\n', ..] => at + 1,
            [b'\\', b'n', ..] => at + 2,
            _ => continue,
        };
        if !WRAPPED_LINE.contains(&(at - start)) {
            return (at, next);
        }
        start = next;
    }
    (run.len(), run.len())
}

fn is_base64(before: &str, run: &str) -> bool {
    if before.ends_with(";base64,") {
        return true;
    }
    let name = member_name(before).to_ascii_lowercase();
    let is_opaque = OPAQUE_NAMES.iter().any(|word| name.contains(word));
    match run.len() >= LONG_RUN {
        true => is_opaque || looks_random(run),
        false => (is_opaque || DATA_NAMES.contains(&&*name)) && looks_random(run),
    }
}

/// The name of the member whose string opens at the end of `before`, however often it is escaped.
pub fn member_name(before: &str) -> &str {
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(64))..];
    let quoting = ['"', '\'', '\\', ' '];
    let name = before.trim_end_matches(quoting).strip_suffix(':');
    let name = name.filter(|_| before.ends_with(['"', '\'']));
    let mut words = name
        .unwrap_or_default()
        .trim_end_matches(quoting)
        .rsplit(quoting);
    words.next().unwrap_or_default()
}

/// Hex, DNA, paths and names in camel case are text, and have no such mix of letters.
fn looks_random(run: &str) -> bool {
    let count = |class: fn(&u8) -> bool| run.bytes().filter(class).count();
    let (upper, lower) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    lower > 0 && upper * 4 >= lower && run.contains(|it: char| it.is_ascii_digit())
}

/// Whether all of `text` could be base64.
pub fn is_all_base64(text: &str) -> bool {
    text.bytes().all(|byte| IN_RUN[usize::from(byte)])
}

/// Takes either alphabet, wrapped or not, and data that was cut off.
pub fn decode(encoded: &str) -> Vec<u8> {
    const ENGINE: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        NO_PAD.with_decode_allow_trailing_bits(true),
    );
    let mut digits = Vec::from(encoded);
    digits.retain_mut(|byte| {
        *byte = match *byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        };
        byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
    });
    if digits.len() % 4 == 1 {
        digits.pop();
    }
    ENGINE.decode(digits).unwrap_or_default()
}
