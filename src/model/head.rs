//! The small fixed part of a session that every write moves and every read checks.

use bytes::{Buf, BufMut};

use super::{Duties, OpId, Seq, Ttl};
use crate::error::{Error, Result};

/// The version of everything that the stores keep.
pub const FORMAT: u8 = 2;
const FORMAT_1_BYTES: usize = 69;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The last write that was not a plain append. While it stands, so do the record and every
    /// entry that was read before.
    pub epoch: OpId,
    /// The last write by which a caller changed the transcript.
    pub version: OpId,
    pub count: u32,
    /// The highest seq ever used.
    pub last_seq: Seq,
    pub tokens: u64,
    pub bytes: u64,
    /// The latest stamp's time in microseconds. Stamps go back only from a time that is far ahead.
    pub written_at: u64,
    /// `lastActiveAt` in microseconds, which keeps a list in the order of the writes.
    pub active_at: u64,
    /// Unix milliseconds, or 0 for never.
    pub expires_at: u64,
    pub life: Life,
    pub duties: Duties,
    /// Whether any entry since the transcript was last empty had an id of the caller's choosing.
    pub has_given_ids: bool,
    /// The user's flag. It is here, not in the record, because a plain append clears it.
    pub archived: bool,
    /// When the log was made, in microseconds of the store's clock. A deletion ends only what was
    /// made before it, whatever dates an import carries.
    pub born_at: u64,
    /// When the log was last known to be no older than its copy in the archive, in milliseconds.
    pub checked_at: u64,
    /// The number of the latest copy that was begun from this log, or 0. The log descends from
    /// every copy of it with a number up to this one.
    pub copy_number: u64,
}

/// A TTL as stores apply it. Each slide overshoots by a grace, so that most uses need no slide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Life {
    /// 0 for never.
    pub seconds: u32,
    pub grace_ms: u16,
}

impl From<Ttl> for Life {
    fn from(ttl: Ttl) -> Self {
        let Ttl::Seconds(seconds) = ttl else {
            return Self::default();
        };
        // Half of what the contract allows: 1% of the TTL, or one second.
        let grace_ms = (u64::from(seconds) * 5).clamp(500, 30_000) as u16;
        Self { seconds, grace_ms }
    }
}

impl Head {
    pub fn expiry(&self) -> Option<u64> {
        (self.expires_at != 0).then_some(self.expires_at)
    }

    /// Whether the log never expires.
    pub fn is_lasting(&self) -> bool {
        self.life.seconds == 0
    }

    /// How many entries to move at a time: about a mebibyte of them.
    pub fn page(&self) -> u32 {
        (u64::from(self.count) * (1 << 20) / self.bytes.max(1)).clamp(1, 1000) as u32
    }

    pub fn slide_is_due(&self, now: u64) -> bool {
        self.life.seconds != 0 && self.expires_at < now + u64::from(self.life.seconds) * 1000
    }

    pub fn slide(&mut self, now: u64) {
        self.expires_at = match self.life.seconds {
            0 => 0,
            seconds => now + u64::from(seconds) * 1000 + u64::from(self.life.grace_ms),
        };
    }
}

/// Makes the encoder, the decoder and what the Redis scripts need from one list of fields.
macro_rules! layout {
    ($($field:ident $(.$part:tt)?: $code:literal,)+) => {
        impl Head {
            /// The format's number, then [`Self::FIELDS`], in the notation of [`pack`].
            pub const LAYOUT: &str = concat!("I1", $($code),+);
            pub const FIELDS: &[&str] = &[$(stringify!($field $(.$part)?)),+];

            pub fn encode(&self) -> Vec<u8> {
                pack(Self::LAYOUT, &[FORMAT.into(), $(self.$field $(.$part)?.into()),+])
            }

            pub fn decode(mut bytes: &[u8]) -> Result<Self> {
                let damaged = || Error::damaged("session head");
                let (mut head, is_whole) = (Self::default(), bytes.len() >= FORMAT_1_BYTES);
                check_format(bytes.try_get_u8().unwrap_or(0).into())?;
                $(let value = bytes.try_get_uint(width($code.as_bytes())).unwrap_or(0);
                head.$field $(.$part)? = value.try_into().map_err(|_| damaged())?;)+
                (is_whole && bytes.is_empty()).then_some(head).ok_or_else(damaged)
            }
        }
    };
}

// Add at the end only. A field that an older, shorter head lacks reads as zero.
layout! {
    epoch.0: "c8", version.0: "c8", count: "I4", last_seq: "I4", tokens: "I7", bytes: "I7",
    written_at: "I7", active_at: "I8", expires_at: "I7", life.seconds: "I4", life.grace_ms: "I2",
    duties.0: "I1", has_given_ids: "I1", archived: "I1", born_at: "I7", checked_at: "I6",
    copy_number: "I6",
}

/// Writes big-endian numbers for Lua's `struct.unpack`. For each, `layout` has a letter and a width
/// in bytes: `I` is unsigned, `i` is signed, and `c` stays bytes, as Lua's numbers have 53 bits.
pub fn pack(layout: &str, values: &[u64]) -> Vec<u8> {
    let mut out = Vec::with_capacity(size_of_val(values));
    for (code, &value) in layout.as_bytes().chunks(2).zip(values) {
        out.put_uint(value, width(code));
    }
    out
}

fn width(code: &[u8]) -> usize {
    usize::from(code[1] - b'0')
}

pub fn check_format(found: i64) -> Result<()> {
    if found > FORMAT.into() {
        return Err(Error::NewerFormat(format!(
            "the data is in format {found}, written by a newer threadkeep, and this one reads \
             format {FORMAT}; upgrade it"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As format 1 wrote it.
    const OLD: &[u8] = b"\x01AAAAAAAABBBBBBBB\0\0\0\x03\0\0\0\x04\0\0\0\0\0\0\x05\0\0\0\0\0\0\x06\
        \0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x08\0\0\0\0\0\0\x09\0\0\0\x0a\0\x0b\x0c\x01";

    #[test]
    fn a_head_of_format_1_is_read_and_then_written_in_ours() {
        let head = Head::decode(OLD).unwrap();
        assert_eq!(head.version, OpId(u64::from_be_bytes(*b"BBBBBBBB")));
        assert_eq!(
            (head.count, head.last_seq, head.tokens, head.bytes),
            (3, 4, 5, 6)
        );
        assert_eq!(
            (head.written_at, head.active_at, head.expires_at),
            (7, 8, 9)
        );
        assert_eq!((head.life.seconds, head.life.grace_ms), (10, 11));
        assert_eq!((head.duties, head.has_given_ids), (Duties(12), true));
        let new = head.encode();
        assert_eq!((new[0], &new[1..OLD.len()]), (FORMAT, &OLD[1..]));
        assert_eq!(Head::decode(&new).unwrap(), head);
    }

    #[test]
    fn a_head_that_is_cut_or_too_long_or_newer_is_refused() {
        assert!((0..OLD.len()).all(|cut| Head::decode(&OLD[..cut]).is_err()));
        assert!(Head::decode(&[Head::default().encode(), vec![0]].concat()).is_err());
        assert!(matches!(
            Head::decode(&[FORMAT + 1]),
            Err(Error::NewerFormat(_))
        ));
    }
}
