//! Which texts hold which stems.

use std::collections::BTreeMap;
use std::ops::Bound;

use foldhash::HashMap;

use super::words;

pub type TermId = u32;

/// Shorter stems begin too many unrelated words.
const MIN_KIN_CHARS: usize = 4;
const MAX_KIN: usize = 16;
/// What a table entry takes beside its key's text.
const ENTRY_BYTES: usize = 56;

/// A text's number, and in the low four bits how often it holds a term. BM25 has all but stopped
/// rising by fifteen.
#[derive(Clone, Copy)]
pub struct Posting(u32);

impl Posting {
    const MAX_COUNT: u32 = 15;

    pub fn doc(self) -> usize {
        (self.0 >> 4) as usize
    }

    pub fn count(self) -> f32 {
        (self.0 & Self::MAX_COUNT) as f32
    }
}

#[derive(Default)]
pub struct Vocabulary {
    /// Each word as written, so that it is stemmed once; with whether it is a stop word.
    words: HashMap<Box<str>, (TermId, bool)>,
    stems: BTreeMap<Box<str>, TermId>,
    postings: Vec<Vec<Posting>>,
    pub bytes: usize,
}

impl Vocabulary {
    /// Records the words of `text` under `doc`, the highest number so far. Calls `visit` with the
    /// term of each that is not a stop word.
    pub fn add(&mut self, doc: u32, text: &str, mut visit: impl FnMut(TermId)) {
        words::each_word(text, |word| {
            let (term, is_stop_word) = self.intern(word);
            if !is_stop_word {
                visit(term);
            }
            let postings = &mut self.postings[term as usize];
            match postings.last_mut() {
                Some(last) if last.doc() == doc as usize => {
                    last.0 += u32::from(last.0 & Posting::MAX_COUNT < Posting::MAX_COUNT);
                }
                _ => {
                    let before = postings.capacity();
                    postings.push(Posting(doc << 4 | 1));
                    self.bytes += (postings.capacity() - before) * size_of::<Posting>();
                }
            }
        });
    }

    fn intern(&mut self, word: &str) -> (TermId, bool) {
        if let Some(&known) = self.words.get(word) {
            return known;
        }
        let stem = words::stem(word);
        let term = *self.stems.entry(stem.into()).or_insert_with_key(|stem| {
            self.bytes += stem.len() + ENTRY_BYTES + size_of::<Vec<Posting>>();
            self.postings.push(Vec::new());
            self.postings.len() as TermId - 1
        });
        let interned = (term, words::is_stop_word(word));
        self.bytes += word.len() + ENTRY_BYTES;
        self.words.insert(word.into(), interned);
        interned
    }

    pub fn term(&self, stem: &str) -> Option<TermId> {
        self.stems.get(stem).copied()
    }

    pub fn postings(&self, term: TermId) -> &[Posting] {
        &self.postings[term as usize]
    }

    /// The terms that begin `stem` or begin with it, such as `photo` and `photograph`. They catch
    /// what the stemmer misses, and the endings of languages that it does not know.
    pub fn kin<'a>(&'a self, stem: &'a str) -> impl Iterator<Item = TermId> + 'a {
        let is_word = stem.chars().all(char::is_alphabetic);
        let is_long = stem.chars().count() >= MIN_KIN_CHARS;
        let shorter = (stem.char_indices().skip(MIN_KIN_CHARS))
            .filter_map(|(end, _)| self.term(&stem[..end]));
        let longer = (self.stems)
            .range::<str, _>((Bound::Excluded(stem), Bound::Unbounded))
            .take_while(move |(other, _)| other.starts_with(stem))
            .map(|(_, &term)| term);
        let most = if is_word && is_long { MAX_KIN } else { 0 };
        shorter.chain(longer).take(most)
    }
}
