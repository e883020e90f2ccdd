//! Logs that the store does not have: reading them in the archive, and copying them back.

use std::sync::Arc;
use std::time::Duration;

use super::Tiers;
use crate::budget;
use crate::error::{Error, Result};
use crate::logs::{Cause, NewLog, Snapshot, Source, Want};
use crate::metrics::METRICS;
use crate::model::{Head, LogKey, Op, Receipt, Record, Seq};
use crate::store::{Claim, Scope};

/// For how long the store remembers that the archive had no memories of a user.
const ABSENCE: Duration = Duration::from_secs(60);
const UNCOUNTED_BYTES: usize = 256 << 10;

impl Tiers {
    pub async fn find_cold(&self, key: &LogKey) -> Result<Option<Snapshot>> {
        let found = self.archive.find(key).await?;
        found.copy.map(|copy| self.snapshot(key, &copy)).transpose()
    }

    /// Follows a miss in the store.
    pub async fn open_cold(&self, key: &LogKey, want: Want) -> Result<Arc<Snapshot>> {
        let mut cold = self.find_cold(key).await?.ok_or(Error::SessionNotFound)?;
        let (wanted, max_bytes) = (want.count(&cold.record), self.hot.limits.max_answer_bytes);
        cold.lengthen_tail(wanted, max_bytes.get()).await?;
        Ok(Arc::new(cold))
    }

    /// Follows a miss on a user's memories. They are read with every search, so they go back to the
    /// store at once ([`Error::Stale`]), and that there are none is remembered for a while.
    pub async fn open_cold_memories(&self, key: &LogKey, want: Want) -> Result<Arc<Snapshot>> {
        let checked_at = self.hot.store.check_time();
        let noted = self
            .absence(key, 0, Duration::ZERO, Claim::ReadOnly)
            .await?;
        let noted_at = noted.and_then(|time| Some(u64::from_be_bytes(time.try_into().ok()?)));
        if noted_at >= Some(self.hot.store.trusted_since()) {
            return Err(Error::SessionNotFound);
        }
        self.require_answers()?;
        match self.restore(key).await {
            Ok(()) => Err(Error::Stale),
            Err(Error::StoreFull(_)) => self.open_cold(key, want).await,
            Err(Error::SessionNotFound) => {
                // Without the note, the next miss only asks again.
                let _ = self
                    .absence(key, checked_at, ABSENCE, Claim::Overwrite)
                    .await;
                Err(Error::SessionNotFound)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn forget_absence(&self, key: &LogKey) -> Result<()> {
        self.absence(key, 0, Duration::ZERO, Claim::Overwrite)
            .await
            .map(drop)
    }

    async fn absence(
        &self,
        key: &LogKey,
        checked_at: u64,
        life: Duration,
        mode: Claim,
    ) -> Result<Option<Vec<u8>>> {
        let receipt = Receipt {
            name: "memories".into(),
            value: checked_at.to_be_bytes().into(),
            life,
        };
        self.hot
            .store
            .claim(Scope::Absent(&key.user), receipt, mode)
            .await
    }

    /// Follows a miss in the store, and puts the log's copy there. It takes nothing from the archive.
    ///
    /// The log arrives unchecked. So if it was deleted or copied again while it was being read,
    /// its first use finds that out.
    pub async fn restore(&self, key: &LogKey) -> Result<()> {
        let cold = self.find_cold(key).await?.ok_or(Error::SessionNotFound)?;
        // A request that has a share of the budget may be waiting for the lock.
        cold.reserve_for(cold.head.bytes as usize, usize::MAX)
            .await?;
        let _turn = self.lock(key).await;
        if self.hot.read_uncached(key).await?.is_some() {
            return Ok(());
        }
        // The whole log passes through memory. A usual one does not wait behind the large ones.
        let bytes = (cold.head.bytes as usize).saturating_sub(UNCOUNTED_BYTES);
        let _room = self.restored_bytes.take(&key.user.tenant, bytes).await;
        let entries = budget::within(None, cold.between(0, Seq::MAX)).await?;
        if entries.len() != cold.head.count as usize {
            return Err(Error::damaged("archive copy"));
        }
        let record = Record {
            receipts: Vec::new(),
            ..Record::clone(&cold.record)
        };
        let new = NewLog {
            op: Op::begin(),
            head: cold.head,
            record,
            entries,
            max_sessions: u32::MAX,
        };
        if let (_, Some(hot)) = self
            .hot
            .publish(key, new, false, None, Cause::Arrival)
            .await?
        {
            METRICS.sessions_restored.inc();
            self.census.note(key, -1);
            // Vectors that a failure leaves behind are embedded again.
            let _ = self.return_vectors(&cold, &hot.head).await;
        }
        Ok(())
    }

    async fn return_vectors(&self, cold: &Snapshot, hot: &Head) -> Result<()> {
        let mut after = 0;
        while let Source::Archive { copy, .. } = cold.source
            && let seqs @ &[.., last] = &self.archive.seqs(copy, true, after).await?[..]
        {
            let vectors = cold.source.vectors_by_seq(&cold.key, seqs).await?;
            self.hot.store.attach(&cold.key, hot, vectors).await?;
            after = last;
        }
        Ok(())
    }
}
