//! From a file's bytes to UTF-8.

use std::borrow::Cow;

use encoding_rs::{Decoder, Encoding, UTF_8};

use crate::error::{Error, Result};

/// Enough of a file's start to tell what it is.
pub const TELLING_BYTES: usize = 4;

/// UTF-8 passes as it is, so that a bad byte fails its session rather than change its text.
pub struct Text(Option<Decoder>);

impl Text {
    pub fn starting_with(start: &[u8]) -> Result<Self> {
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\x1f\x8b") {
            return Err(Error::invalid(
                "the body is compressed; unpack it and send the JSON, such as conversations.json",
            ));
        }
        // Windows PowerShell's `>` writes UTF-16.
        let marked = Encoding::for_bom(start).filter(|&(encoding, _)| encoding != UTF_8);
        Ok(Self(marked.map(|(encoding, _)| encoding.new_decoder())))
    }

    pub fn decode<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(decoder) = &mut self.0 else {
            return chunk.into();
        };
        let room = decoder.max_utf8_buffer_length(chunk.len());
        let mut text = String::with_capacity(room.expect("a chunk is small"));
        let _ = decoder.decode_to_string(chunk, &mut text, false);
        text.into_bytes().into()
    }
}
