//! The small fixed part of a session that every write moves and every read checks.

use bytes::{Buf, BufMut};

use crate::error::{Error, Result};
use crate::model::entry::Seq;
use crate::model::op::OpId;
use crate::model::record::{Duties, Ttl};

/// The version of everything that the stores keep.
pub const FORMAT: u8 = 1;
const HEAD_BYTES: usize = 69;

/// `redis/lua/session.lua` reads and writes the same layout.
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
    /// The latest stamp's time in microseconds. Stamps never go back, whatever the clocks do.
    pub written_at: u64,
    /// `lastActiveAt` in microseconds, which keeps a list in the order of the writes.
    pub active_at: u64,
    /// Unix milliseconds, or 0 for never.
    pub expires_at: u64,
    pub life: Life,
    pub duties: Duties,
    /// Whether any entry ever had an id of the caller's choosing.
    pub has_given_ids: bool,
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

    pub fn encode(&self) -> [u8; HEAD_BYTES] {
        let mut bytes = [0; HEAD_BYTES];
        let mut out = &mut bytes[..];
        out.put_u8(FORMAT);
        out.put_u64(self.epoch.0);
        out.put_u64(self.version.0);
        out.put_u32(self.count);
        out.put_u32(self.last_seq);
        out.put_uint(self.tokens, 7);
        out.put_uint(self.bytes, 7);
        out.put_uint(self.written_at, 7);
        out.put_uint(self.active_at, 8);
        out.put_uint(self.expires_at, 7);
        out.put_u32(self.life.seconds);
        out.put_u16(self.life.grace_ms);
        out.put_u8(self.duties.0);
        out.put_u8(self.has_given_ids.into());
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        if let Some(&format) = bytes.first() {
            check_format(format.into())?;
        }
        if bytes.len() != HEAD_BYTES {
            return Err(Error::damaged("session head"));
        }
        bytes.advance(1);
        Ok(Self {
            epoch: OpId(bytes.get_u64()),
            version: OpId(bytes.get_u64()),
            count: bytes.get_u32(),
            last_seq: bytes.get_u32(),
            tokens: bytes.get_uint(7),
            bytes: bytes.get_uint(7),
            written_at: bytes.get_uint(7),
            active_at: bytes.get_uint(8),
            expires_at: bytes.get_uint(7),
            life: Life {
                seconds: bytes.get_u32(),
                grace_ms: bytes.get_u16(),
            },
            duties: Duties(bytes.get_u8()),
            has_given_ids: bytes.get_u8() != 0,
        })
    }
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
