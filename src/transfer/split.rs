//! Cuts a stream of JSON into pieces of one session each, whether they come singly, in an array
//! or a line at a time. A broken piece costs none of its neighbours.

use bytes::{Buf, Bytes, BytesMut};
use serde::de::IgnoredAny;

use super::scan::{Looks, looks};

pub struct Piece {
    /// Where it starts, from 1.
    pub line: u64,
    pub json: Result<Bytes, Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TooLarge,
    /// The file ends inside the array that holds its sessions.
    CutShort,
}

#[derive(Default)]
pub struct Splitter {
    limit: usize,
    /// Starts with the open piece. Scanned up to `at`.
    buffer: BytesMut,
    at: usize,
    newlines: u64,
    mid_line: bool,
    /// Whether pieces are the items of an array.
    in_array: bool,
    open: Option<Open>,
}

#[derive(Default)]
struct Open {
    newlines_before: u64,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that was not white space.
    last: u8,
    /// It starts with no bracket, and so is no session.
    bare: bool,
    /// An outer array may hold sessions or messages. Until one tells, this is its item's start.
    undecided: Option<usize>,
    too_large: bool,
}

enum Step {
    Next,
    Closed,
    /// The byte cannot belong to the piece.
    EndedBefore,
    ItemClosed(usize),
}

impl Splitter {
    /// No more than about `limit` bytes are ever held.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub fn push(&mut self, chunk: &[u8], pieces: &mut Vec<Piece>) {
        self.buffer.extend_from_slice(chunk);
        while self.at < self.buffer.len() {
            match self.open.take() {
                Some(open) => self.scan(open, pieces),
                None => self.start(),
            }
        }
        if let Some(open) = self.open.as_mut().filter(|_| self.at > self.limit) {
            if open.undecided.take().is_some() && open.depth > 1 {
                (self.in_array, open.depth) = (true, open.depth - 1);
            }
            (open.too_large, self.buffer, self.at) = (true, BytesMut::new(), 0);
        }
    }

    pub fn finish(&mut self, pieces: &mut Vec<Piece>) {
        match self.open.take() {
            Some(open) => self.emit_broken(&open, pieces),
            None if self.in_array => pieces.push(Piece {
                line: self.newlines + 1,
                json: Err(Flaw::CutShort),
            }),
            None => {}
        }
    }

    /// Passes one byte between pieces, or opens a piece with it.
    fn start(&mut self) {
        let byte = self.buffer[0];
        self.mid_line = byte != b'\n';
        match byte {
            b'\n' => self.newlines += 1,
            b']' => self.in_array = false,
            // The last three are a byte order mark's, which joined files have in their middle.
            b' ' | b'\t' | b'\r' | b',' | 0xEF | 0xBB | 0xBF => {}
            _ => {
                self.mid_line = true;
                self.open = Some(Open {
                    newlines_before: self.newlines,
                    bare: !opens(byte),
                    undecided: (byte == b'[' && !self.in_array).then_some(0),
                    ..Open::default()
                });
                return;
            }
        }
        self.buffer.advance(1);
    }

    fn scan(&mut self, mut open: Open, pieces: &mut Vec<Piece>) {
        loop {
            if open.in_string && !open.escaped {
                let rest = &self.buffer[self.at..];
                self.at += memchr::memchr3(b'"', b'\\', b'\n', rest).unwrap_or(rest.len());
            }
            let Some(&byte) = self.buffer.get(self.at) else {
                self.open = Some(open);
                return;
            };
            let step = open.step(byte, self.at, !self.mid_line, self.in_array);
            if let Step::EndedBefore = step {
                return self.emit_broken(&open, pieces);
            }
            self.at += 1;
            self.mid_line = byte != b'\n';
            self.newlines += u64::from(byte == b'\n');
            match step {
                Step::Closed => return pieces.push(self.take(&open)),
                Step::ItemClosed(start) => match looks(&self.buffer[start..self.at]) {
                    Looks::Message => open.undecided = None,
                    Looks::Unknown => {}
                    Looks::Session => {
                        self.buffer.advance(1);
                        (self.at, self.newlines, self.in_array) = (0, open.newlines_before, true);
                        return;
                    }
                },
                _ => {}
            }
        }
    }

    fn take(&mut self, open: &Open) -> Piece {
        let json = self.buffer.split_to(std::mem::take(&mut self.at)).freeze();
        if json.len() > super::LARGE_BYTES {
            // Or what follows would keep the large piece's memory alive.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        let fits = !open.too_large && json.len() <= self.limit;
        Piece {
            line: open.newlines_before + 1,
            json: fits.then_some(json).ok_or(Flaw::TooLarge),
        }
    }

    /// A line that was cut where a value could follow has swallowed the next. That one is set free.
    fn emit_broken(&mut self, open: &Open, pieces: &mut Vec<Piece>) {
        let mut broken = self.take(open);
        let mut freed = None;
        if let Ok(json) = &mut broken.json
            && let Some(newline) = memchr::memrchr(b'\n', json.trim_ascii_end())
            && opens(json[newline + 1])
            && serde_json::from_slice::<IgnoredAny>(&json[newline..]).is_ok()
        {
            let last_line = json.split_off(newline + 1);
            freed = Some(Piece {
                line: broken.line + memchr::memchr_iter(b'\n', json).count() as u64,
                json: Ok(last_line),
            });
        }
        pieces.extend([broken].into_iter().chain(freed));
    }
}

fn opens(byte: u8) -> bool {
    matches!(byte, b'{' | b'[')
}

impl Open {
    fn step(&mut self, byte: u8, at: usize, starts_line: bool, in_array: bool) -> Step {
        if self.in_string {
            // No string holds a raw newline, so one ends the damage of a lost quote.
            self.in_string = byte != b'\n' && (self.escaped || byte != b'"');
            self.escaped = self.in_string && !self.escaped && byte == b'\\';
            return Step::Next;
        }
        if byte.is_ascii_whitespace() {
            return Step::Next;
        }
        let value_may_follow = !self.bare && matches!(self.last, b',' | b'[' | b':');
        let item_ends = self.bare && in_array && matches!(byte, b',' | b']');
        if item_ends || (starts_line && opens(byte) && !value_may_follow) {
            return Step::EndedBefore;
        }
        self.last = byte;
        match byte {
            b'"' => self.in_string = true,
            _ if self.bare => {}
            b'{' | b'[' => {
                self.depth += 1;
                if let (2, Some(start)) = (self.depth, &mut self.undecided) {
                    *start = at;
                }
            }
            b'}' | b']' => {
                self.depth -= 1;
                match (self.depth, self.undecided) {
                    (0, _) => return Step::Closed,
                    (1, Some(start)) => return Step::ItemClosed(start),
                    _ => {}
                }
            }
            _ => {}
        }
        Step::Next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SESSION: &str = r#"{"messages":[{"role":"user","content":"a \"]} \\"}]}"#;
    const MESSAGES: &str = r#"[{"role":"user"},{"role":"assistant"}]"#;

    /// Each piece with its line. How the stream is chunked must make no difference.
    fn split(file: &str, limit: usize) -> Vec<(u64, Result<String, Flaw>)> {
        let in_chunks_of = |size| {
            let (mut splitter, mut pieces) = (Splitter::new(limit), Vec::new());
            for chunk in file.as_bytes().chunks(size) {
                splitter.push(chunk, &mut pieces);
            }
            splitter.finish(&mut pieces);
            let text = |json: Bytes| String::from_utf8_lossy(&json).trim().to_owned();
            let pieces = pieces.into_iter();
            Vec::from_iter(pieces.map(|piece| (piece.line, piece.json.map(text))))
        };
        assert_eq!(in_chunks_of(1), in_chunks_of(7));
        in_chunks_of(7)
    }

    fn found(line: u64, json: &str) -> (u64, Result<String, Flaw>) {
        (line, Ok(json.into()))
    }

    #[test]
    fn sessions_come_singly_in_arrays_or_in_lines() {
        for one in [SESSION, MESSAGES] {
            assert_eq!(split(one, 999), [found(1, one)]);
            let both = [found(1, one), found(3, one)];
            assert_eq!(split(&format!("[{one},\n\n {one}]"), 999), both);
            assert_eq!(split(&format!("\u{feff}{one}\r\n\r\n{one}\r\n"), 999), both);
        }
        let unindented = "{\"messages\":[\n{\"role\":\"user\"},\n{\"role\":\"user\"}\n]}";
        assert_eq!(split(unindented, 999), [found(1, unindented)]);
    }

    #[test]
    fn a_line_cut_anywhere_costs_no_other() {
        for one in [SESSION, MESSAGES] {
            for cut in 2..one.len() {
                let broken = &one[..cut];
                let pieces = split(&format!("{one}\n{broken}\n{one}\n{one}"), 999);
                let expected = [(1, one), (2, broken.trim()), (3, one), (4, one)];
                assert_eq!(pieces, expected.map(|(line, json)| found(line, json)));
            }
        }
    }

    #[test]
    fn an_array_may_open_with_what_is_no_session() {
        let pieces = split(&format!(r#"[42,"a,b",{{"x":}},{SESSION}]"#), 999);
        let expected = ["42", r#""a,b""#, r#"{"x":}"#, SESSION];
        assert_eq!(pieces, expected.map(|json| found(1, json)));
    }

    #[test]
    fn a_piece_past_the_limit_is_passed_over() {
        let large = format!(r#"{{"messages":["{}"]}}"#, "x".repeat(500));
        let expected = [(1, Err(Flaw::TooLarge)), found(2, SESSION)];
        assert_eq!(split(&format!("{large}\n{SESSION}"), 99), expected);
        assert_eq!(split(&format!("[{large},\n {SESSION}]"), 99), expected);
    }

    #[test]
    fn an_unclosed_array_is_noticed() {
        let expected = [found(1, SESSION), (1, Err(Flaw::CutShort))];
        assert_eq!(split(&format!("[{SESSION},"), 999), expected);
    }
}
