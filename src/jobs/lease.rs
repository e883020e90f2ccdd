//! Keeps replicas from paying for the same model call. Safety does not rest on it: every result
//! is checked against the session when it is committed.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::logs::Logs;
use crate::model::{LogKey, Op, Receipt};
use crate::store::Claim;

/// Short, so that a replica that dies holds nothing up for long.
const LIFE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(2);
/// Stands in a holder's place during the back-off after a failure.
const PAUSED: &[u8] = b"paused";

pub struct Lease<'a> {
    logs: &'a Logs,
    key: &'a LogKey,
    job: &'static str,
    holder: [u8; 8],
}

impl<'a> Lease<'a> {
    /// `None` if another has it or, unless it is `urgent`, the job is pausing after a failure.
    pub async fn take(
        logs: &'a Logs,
        key: &'a LogKey,
        job: &'static str,
        urgent: bool,
    ) -> Result<Option<Self>> {
        let lease = Self {
            logs,
            key,
            job,
            holder: Op::begin().id.0.to_be_bytes(),
        };
        match lease.claim(&lease.holder, LIFE, Claim::IfAbsent).await? {
            Some(held) if held == PAUSED && urgent => {
                lease.claim(&lease.holder, LIFE, Claim::Overwrite).await?;
            }
            Some(held) if held != lease.holder => return Ok(None),
            _ => {}
        }
        Ok(Some(lease))
    }

    /// Renews the lease while `work` runs. If it is lost, as it is when the session is deleted,
    /// the work is abandoned.
    pub async fn during<T, E: From<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let renewing = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                if !self.set_if_held(&self.holder, LIFE).await? {
                    return Err(Error::Stale.into());
                }
            }
        };
        tokio::select! {
            done = work => done,
            lost = renewing => lost,
        }
    }

    /// Lets go. No replica takes the job up again until `pause` has passed.
    pub async fn end(self, pause: Duration) -> Result<()> {
        self.set_if_held(PAUSED, pause).await.map(drop)
    }

    async fn set_if_held(&self, value: &[u8], life: Duration) -> Result<bool> {
        let held = self.claim(value, life, Claim::ReadOnly).await?;
        let is_ours = held.is_some_and(|held| held == self.holder);
        if is_ours {
            self.claim(value, life, Claim::Overwrite).await?;
        }
        Ok(is_ours)
    }

    async fn claim(&self, value: &[u8], life: Duration, mode: Claim) -> Result<Option<Vec<u8>>> {
        let receipt = Receipt {
            name: self.job.into(),
            value: value.into(),
            life,
        };
        self.logs.claim(self.key, receipt, mode).await
    }
}
