//! Images, PDFs, sound and other files in a message, and what they cost.
//!
//! They are found in the message's JSON and not by its shape's parser, since a tool can return one
//! in any form and at any depth.

mod costs;
mod encoded;
mod find;
mod headers;
mod pdf;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::costs::{MediaCosts, set_media_costs};
pub use self::encoded::without_base64;
use self::find::Found;
use super::part::Part;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Medium {
    Image,
    Audio,
    Video,
    Pdf,
    /// Any other file.
    File,
}

/// Takes all base64 out of what the parts say, so that it is not counted, searched or summarised.
pub fn hide_base64(parts: &mut [Part]) {
    for part in parts {
        part.text = without_base64(std::mem::take(&mut part.text));
    }
}

/// Gives each part the cost of the media in it. Answers with the cost of those that no part can take.
pub fn weigh(message: &str, parts: &mut [Part]) -> u32 {
    let is_speech = parts.iter().all(|part| part.spoken) && !parts.is_empty();
    if is_speech && !encoded::has_long_run(message) {
        return 0;
    }
    let mut found = find::media(message);
    if found.is_empty() {
        return 0;
    }
    found.sort_by_key(|medium| medium.place.as_ptr());
    let mut take = |place: &str| {
        let inside = lying_in(place, &found);
        sum(found[inside]
            .iter_mut()
            .map(|it| std::mem::take(&mut it.tokens)))
    };
    // Payloads come first, since one may lie inside the place of another part.
    let in_payloads = Vec::from_iter(parts.iter().map(|part| {
        let places =
            (part.payload.iter()).flat_map(|it| it.attachments.into_iter().chain([it.place]));
        sum(places.map(&mut take))
    }));
    let mut unplaced = None;
    for (at, (part, in_payload)) in parts.iter_mut().zip(in_payloads).enumerate() {
        let beside = sum(part.places.iter().map(|place| take(place)));
        // Clipping replaces the payload alone, so it could not bring such a part within a limit.
        part.payload.take_if(|_| beside > 0);
        match in_payload.saturating_add(beside) {
            0 if part.attachment_tokens > 0 && part.places.is_empty() => unplaced = Some(at),
            0 => {}
            tokens => part.attachment_tokens = tokens,
        }
    }
    let rest = take(message);
    if rest == 0 {
        return 0;
    }
    let last = || parts.iter().rposition(|part| part.class.has_substance());
    let Some(at) = unplaced.or_else(last) else {
        return rest;
    };
    let part = &mut parts[at];
    let own = if unplaced.is_some() {
        0
    } else {
        part.attachment_tokens
    };
    // These lie beside its payload too.
    (part.attachment_tokens, part.payload) = (own.saturating_add(rest), None);
    0
}

/// Which of `found` lie in `place`. All are slices of one message, and `found` is in its order.
fn lying_in(place: &str, found: &[Found]) -> Range<usize> {
    let span = place.as_bytes().as_ptr_range();
    let before = |end| found.partition_point(|medium| medium.place.as_ptr() < end);
    before(span.start)..before(span.end)
}

fn sum(tokens: impl Iterator<Item = u32>) -> u32 {
    // Leaves room for what is added to it, whatever a header claims.
    tokens.fold(0, u32::saturating_add).min(u32::MAX / 4)
}
