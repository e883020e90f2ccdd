//! Counts a PDF's pages by looking for their objects.
//!
//! The PDF crates bound what one stream inflates to, at best, and not what a file does. Here time
//! and memory are in proportion to the file's size.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

/// All object streams together may inflate to this many times the file's size.
const MOST_GROWTH: usize = 32;
const MOST_STREAM_BYTES: usize = 8 << 20;
/// What starting on a stream is charged, so that a great many empty ones are no cheaper.
const LEAST_STREAM_BYTES: usize = 4096;

#[derive(Default)]
struct Tally {
    page_objects: u32,
    /// The root of the page tree has the count of all pages.
    largest_count: Option<u32>,
}

/// `None` if none is found, as in an encrypted file.
pub fn pages(file: &[u8]) -> Option<u32> {
    let mut tally = Tally::default();
    tally.add(file);
    let (mut rest, mut allowance) = (file, MOST_GROWTH * file.len());
    while let Some(stream) = next_object_stream(rest).filter(|_| allowance > 0) {
        let (mut inflater, mut objects) = (ZlibDecoder::new(stream), Vec::new());
        let most = allowance.min(MOST_STREAM_BYTES) as u64;
        // What came before an error is still worth a look.
        let _ = inflater.by_ref().take(most).read_to_end(&mut objects);
        tally.add(&objects);
        allowance = allowance.saturating_sub(objects.len().max(LEAST_STREAM_BYTES));
        rest = inflater.into_inner();
    }
    // A file that was edited in place still holds the older versions of its pages.
    let pages = (tally.page_objects).min(tally.largest_count.unwrap_or(u32::MAX));
    (pages > 0).then_some(pages)
}

/// The file from the data of its next stream of compressed objects on.
fn next_object_stream(file: &[u8]) -> Option<&[u8]> {
    let rest = values_of(b"/ObjStm", file).next()?;
    values_of(b"stream", rest).next()
}

/// The bytes that follow each `name` and the white space after it.
fn values_of<'a>(name: &'static [u8], bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(bytes, name).map(move |at| bytes[at + name.len()..].trim_ascii_start())
}

impl Tally {
    fn add(&mut self, objects: &[u8]) {
        let after_page = values_of(b"/Type", objects).filter_map(|it| it.strip_prefix(b"/Page"));
        let ends_name = |rest: &&[u8]| !rest.first().is_some_and(u8::is_ascii_alphanumeric);
        let pages = after_page.filter(ends_name).count() as u32;
        self.page_objects = self.page_objects.saturating_add(pages);
        let counts = values_of(b"/Count", objects).filter_map(|value| {
            let digits = value.iter().take_while(|byte| byte.is_ascii_digit());
            str::from_utf8(&value[..digits.count()]).ok()?.parse().ok()
        });
        self.largest_count = self.largest_count.max(counts.max());
    }
}
