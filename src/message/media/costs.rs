//! What a medium costs. A message does not say which model will read it, so each estimate follows
//! the provider that charges most for its kind.

use std::sync::OnceLock;

use serde::Deserialize;

use super::{Medium, headers, pdf};
use crate::message::count_tokens;

/// Claude scales an image down to this edge, and charges a token for each patch.
const LONGEST_EDGE: f64 = 2576.0;
const PATCH_EDGE: f64 = 28.0;
/// What OpenAI charges for any image.
const LEAST_IMAGE_TOKENS: u32 = 85;

// For files whose headers cannot be read: 128 kbit/s, 1 Mbit/s, and a guess.
const AUDIO_BYTES_PER_SECOND: f64 = 16_000.0;
const VIDEO_BYTES_PER_SECOND: f64 = 125_000.0;
const FILE_BYTES_PER_TOKEN: usize = 30;

/// Each field is described in `config/default.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct MediaCosts {
    linked_image_tokens: u32,
    linked_audio_tokens: u32,
    linked_video_tokens: u32,
    linked_document_tokens: u32,
    max_image_tokens: u32,
    pdf_page_tokens: u32,
    audio_second_tokens: u32,
    video_second_tokens: u32,
}

/// One for the process, since a stored message can be analysed again wherever it is read.
static COSTS: OnceLock<MediaCosts> = OnceLock::new();

/// Call it before any message is counted. A later call changes nothing.
pub fn set_media_costs(costs: MediaCosts) {
    COSTS.get_or_init(|| costs);
}

impl MediaCosts {
    pub(super) const DEFAULT: Self = Self {
        linked_image_tokens: 1000,
        linked_audio_tokens: 1000,
        linked_video_tokens: 1000,
        linked_document_tokens: 1000,
        max_image_tokens: 4784,
        pdf_page_tokens: 2250,
        audio_second_tokens: 32,
        video_second_tokens: 263,
    };

    pub(super) fn in_use() -> &'static Self {
        COSTS.get().unwrap_or(&Self::DEFAULT)
    }

    pub(super) fn linked(&self, medium: Medium) -> u32 {
        match medium {
            Medium::Image => self.linked_image_tokens,
            Medium::Audio => self.linked_audio_tokens,
            Medium::Video => self.linked_video_tokens,
            Medium::Pdf | Medium::File => self.linked_document_tokens,
        }
    }

    /// Bytes that are no known file and are not `declared` to be one, as a signature's, cost nothing.
    pub(super) fn inline(&self, file: &[u8], declared: Option<Medium>) -> u32 {
        let medium = headers::medium(file).or(declared);
        let measured = self.measured(file, medium);
        let guessed = || medium.map(|medium| self.by_size(file.len(), medium));
        measured.or_else(guessed).unwrap_or(0)
    }

    fn measured(&self, file: &[u8], medium: Option<Medium>) -> Option<u32> {
        let played = |seconds: f64, rate: u32| (seconds * f64::from(rate)).ceil() as u32;
        let heard = || {
            Some(played(
                headers::audio_seconds(file)?,
                self.audio_second_tokens,
            ))
        };
        match medium {
            Some(Medium::Image) => Some(self.image(headers::pixels(file)?)),
            Some(Medium::Pdf) => Some(pdf::pages(file)?.saturating_mul(self.pdf_page_tokens)),
            Some(Medium::Video) => Some(played(
                headers::video_seconds(file)?,
                self.video_second_tokens,
            )),
            Some(Medium::Audio) | None => heard(),
            Some(Medium::File) => match str::from_utf8(file) {
                Ok(text) if !text.contains('\0') => Some(count_tokens(text)),
                _ => heard(),
            },
        }
    }

    fn image(&self, (width, height): (u16, u16)) -> u32 {
        let scale = (LONGEST_EDGE / f64::from(width.max(height))).min(1.0);
        let patches = |edge: u16| ((f64::from(edge) * scale).round() / PATCH_EDGE).ceil() as u32;
        let tokens = patches(width) * patches(height);
        tokens.max(LEAST_IMAGE_TOKENS).min(self.max_image_tokens)
    }

    fn by_size(&self, bytes: usize, medium: Medium) -> u32 {
        let played =
            |per_second: f64, rate: u32| (bytes as f64 / per_second * f64::from(rate)) as u32;
        self.linked(medium).max(match medium {
            Medium::Image => 0,
            Medium::Audio => played(AUDIO_BYTES_PER_SECOND, self.audio_second_tokens),
            Medium::Video => played(VIDEO_BYTES_PER_SECOND, self.video_second_tokens),
            Medium::Pdf | Medium::File => (bytes / FILE_BYTES_PER_TOKEN) as u32,
        })
    }
}
