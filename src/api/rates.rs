//! How many requests each user may make in a second.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota};

use crate::error::{Error, Result};
use crate::model::UserKey;

const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub struct Rates {
    per_second: u32,
    limiter: DefaultKeyedRateLimiter<UserKey>,
}

impl Rates {
    /// Users are forgotten soon after their last request, so memory follows the rate of requests.
    pub fn start(per_second: NonZeroU32) -> Arc<Self> {
        let rates = Arc::new(Self {
            per_second: per_second.get(),
            limiter: DefaultKeyedRateLimiter::keyed(Quota::per_second(per_second)),
        });
        let watched = Arc::downgrade(&rates);
        tokio::spawn(async move {
            while let Some(rates) = watched.upgrade() {
                rates.limiter.retain_recent();
                rates.limiter.shrink_to_fit();
                drop(rates);
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        });
        rates
    }

    pub fn admit(&self, user: &UserKey) -> Result<()> {
        let per_second = self.per_second;
        (self.limiter.check_key(user)).map_err(|_| Error::RateLimited { per_second })
    }
}
