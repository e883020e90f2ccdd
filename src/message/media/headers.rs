//! What a file says of itself. Anyone can have written it, so no header is trusted.

use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::panic::catch_unwind;

use bytes::Buf;
use imagesize::ImageType;
use lofty::config::ParseOptions;
use lofty::file::AudioFile;
use lofty::probe::Probe;

use super::Medium;

/// No codec in use packs a second into fewer.
const LEAST_BYTES_PER_SECOND: f64 = 50.0;

/// Images and PDFs are known by their first bytes, whatever they are declared to be.
pub fn medium(file: &[u8]) -> Option<Medium> {
    if file.starts_with(b"%PDF-") {
        return Some(Medium::Pdf);
    }
    let is_image = match imagesize::image_type(file).ok()? {
        // MP4 video and M4A sound start as HEIF does.
        ImageType::Heif(_) => pixels(file).is_some(),
        _ => true,
    };
    is_image.then_some(Medium::Image)
}

/// Width and height.
pub fn pixels(file: &[u8]) -> Option<(u16, u16)> {
    // A small buffer, since each seek throws it away.
    let read = || imagesize::reader_size(BufReader::with_capacity(16, Metered::new(file)));
    let size = catch_unwind(read).ok()?.ok()?;
    let edge = |pixels: usize| u16::try_from(pixels).ok().filter(|&pixels| pixels > 0);
    edge(size.width).zip(edge(size.height))
}

pub fn audio_seconds(file: &[u8]) -> Option<f64> {
    let read = || {
        let options = ParseOptions::new().read_tags(false).read_cover_art(false);
        let probe = Probe::new(Metered::new(file)).options(options);
        let sound = probe.guess_file_type().ok()?.read().ok()?;
        Some(sound.properties().duration().as_secs_f64())
    };
    believed(catch_unwind(read).ok()??, file)
}

/// From the movie header of an MP4 or a MOV. A silent video has no sound track to ask.
pub fn video_seconds(file: &[u8]) -> Option<f64> {
    let header = &file[memchr::memmem::find(file, b"mvhd")? + 4..];
    // Its version says whether the two dates that are skipped, and the length, have 4 bytes or 8.
    let width = if *header.first()? == 0 { 4 } else { 8 };
    let mut fields = header.get(4 + 2 * width..)?;
    let ticks_per_second = fields.try_get_u32().ok()?;
    let ticks = fields.try_get_uint(width).ok()?;
    believed(ticks as f64 / f64::from(ticks_per_second), file)
}

fn believed(seconds: f64, file: &[u8]) -> Option<f64> {
    (seconds > 0.0 && seconds * LEAST_BYTES_PER_SECOND <= file.len() as f64).then_some(seconds)
}

/// Fails once a file has been read several times over, so that offsets which lead in a circle
/// cannot hold a parser for ever.
struct Metered<'a> {
    file: Cursor<&'a [u8]>,
    allowance: usize,
}

impl<'a> Metered<'a> {
    fn new(file: &'a [u8]) -> Self {
        Self {
            allowance: 8 * file.len() + 256,
            file: Cursor::new(file),
        }
    }

    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        let left = self.allowance.checked_sub(bytes.max(1));
        self.allowance = left.ok_or(io::ErrorKind::QuotaExceeded)?;
        Ok(())
    }
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.spend(bytes).map(|()| bytes)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.spend(1)?;
        self.file.seek(to)
    }
}
