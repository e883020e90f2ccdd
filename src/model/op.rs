//! The identity and time of one write.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

/// A time that is further ahead than this came from a wrong clock, and later times do not follow it.
pub const MOST_AHEAD_MICROS: u64 = 10_000_000;

/// The later of the two, unless `last` is too far ahead to be believed.
pub(super) fn not_before(last: u64, now: u64) -> u64 {
    if last > now + MOST_AHEAD_MICROS {
        now
    } else {
        now.max(last)
    }
}

/// Names one write among all that any replica makes. Versions, revisions and minted message ids
/// are made from these, which is why none of them repeats, even after a failover loses writes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct OpId(pub u64);

impl OpId {
    pub fn hex(self) -> [u8; 16] {
        std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (60 - 4 * at)) as usize & 15])
    }

    /// The id that the API showed as `text`. Any other text gives one that no write has.
    pub fn parse(text: &str) -> Self {
        let id = u64::from_str_radix(text, 16).ok().map(Self);
        id.filter(|id| id.0 != 0 && id.is(text)).unwrap_or(Self(1))
    }

    /// Whether `text` is this id as the API shows it.
    pub fn is(self, text: &str) -> bool {
        self.hex() == text.as_bytes()
    }
}

impl fmt::Display for OpId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub id: OpId,
    /// Unix microseconds, strictly increasing within the process unless its clock is set far back.
    pub micros: u64,
}

impl Op {
    pub fn begin() -> Self {
        static SEED: LazyLock<u64> = LazyLock::new(|| {
            let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
            high ^ low
        });
        static LAST: AtomicU64 = AtomicU64::new(0);
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let now = now_micros();
        let after = |last| not_before(last + 1, now);
        let micros = after(LAST.update(Relaxed, Relaxed, after));
        // Multiplying by an odd number is a bijection, so no id repeats, whatever the clock does.
        let id = OpId((COUNT.fetch_add(1, Relaxed) ^ *SEED).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        Self { id, micros }
    }
}

/// Unix microseconds.
pub fn now_micros() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_micros() as u64)
}

/// Unix milliseconds.
pub fn now_ms() -> u64 {
    now_micros() / 1000
}
