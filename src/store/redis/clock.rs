//! Redis's time as this process knows it, and since when Redis cannot have gone back in time.
//!
//! A restart or a failover may bring Redis back with older data. No command that every deployment
//! allows tells of either, but each of them breaks a connection.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::model::now_ms;

/// A static, because the Cluster client makes its connections through a function with no state.
static BREAKS: AtomicU64 = AtomicU64::new(1);

pub fn note_broken_connection() {
    BREAKS.fetch_add(1, SeqCst);
}

#[derive(Default)]
pub struct Clock {
    /// How far Redis's clock was ahead of ours when it last told the time, in milliseconds.
    skew: AtomicI64,
    /// The count of breaks that was last seen, and when that was.
    trust: Mutex<(u64, u64)>,
}

impl Clock {
    pub fn set(&self, redis_ms: u64) {
        self.skew.store(redis_ms as i64 - now_ms() as i64, SeqCst);
    }

    /// Redis's time in milliseconds, without asking it.
    pub fn now(&self) -> u64 {
        now_ms().saturating_add_signed(self.skew.load(SeqCst))
    }

    /// A time of Redis's by our own clock.
    pub fn to_local(&self, redis_ms: u64) -> u64 {
        redis_ms.saturating_add_signed(-self.skew.load(SeqCst))
    }

    pub fn trusted_since(&self) -> u64 {
        let (breaks, mut trust) = (BREAKS.load(SeqCst), self.trust.lock());
        if trust.0 < breaks {
            *trust = (breaks, self.now().max(trust.1) + 1);
        }
        trust.1
    }
}
