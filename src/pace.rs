//! Ends an upload that has all but stopped, but only once others are waiting for what it holds.

use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::shares::Share;

/// Less than this is no progress, or a byte now and then would hold a share for good.
const PROGRESS_BYTES: usize = 64 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct Pace {
    patience: Duration,
    /// Since the last progress. Only time spent waiting for the client counts.
    waited: Duration,
    received: usize,
}

impl Pace {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            waited: Duration::ZERO,
            received: 0,
        }
    }

    /// Waits for the `next` chunk of an upload that holds `shares`.
    pub async fn receive(
        &mut self,
        next: impl Future<Output = Option<Result<Bytes>>>,
        shares: &[&Share],
    ) -> Result<Option<Bytes>> {
        let mut next = pin!(next);
        loop {
            if self.waited > self.patience && shares.iter().any(|share| share.is_wanted()) {
                return Err(Error::Busy(
                    "the body was arriving too slowly while other uploads waited",
                ));
            }
            let started = Instant::now();
            let outcome = timeout(LOOK_EVERY, &mut next).await;
            // Any longer, and it was this process that was slow.
            self.waited += started.elapsed().min(LOOK_EVERY);
            if let Ok(chunk) = outcome {
                let chunk = chunk.transpose()?;
                self.received += chunk.as_ref().map_or(0, Bytes::len);
                if self.received >= PROGRESS_BYTES {
                    *self = Self::new(self.patience);
                }
                return Ok(chunk);
            }
        }
    }
}
