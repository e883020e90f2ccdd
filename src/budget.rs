//! The budget of bytes that large reads and their answers share.
//!
//! Each request runs inside an [`Allowance`]. Code that is about to hold much calls [`reserve`]
//! first, and the answer's bytes keep the share until they are sent. Background jobs have no
//! allowance: their number bounds them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::Mutex;

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::Batch;
use crate::shares::{Share, Shares};

const BUSY: Error = Error::Busy("too many large answers are in flight");

tokio::task_local! {
    static ALLOWANCE: Option<Allowance>;
}

pub struct Budget {
    bytes: Shares,
    /// Waiting requests count as in flight, and must leave places for others.
    queue: Shares,
    /// Work on a whole session takes this much, which leaves its tenant room for a slow download.
    largest_share: usize,
    patience: Duration,
}

impl Budget {
    pub fn new(limits: &Limits, tenants: usize) -> Arc<Self> {
        let bytes = limits.max_answer_bytes_in_flight.get();
        let places = (limits.max_requests_in_flight as usize).div_ceil(4);
        Arc::new(Self {
            bytes: Shares::for_clients(bytes, tenants),
            queue: Shares::for_clients(places, tenants),
            largest_share: (bytes / 8 * 3).max(limits.max_answer_bytes.get()),
            patience: limits.client_timeout(),
        })
    }
}

/// One request's use of the budget.
#[derive(Clone)]
pub struct Allowance {
    account: Arc<Account>,
    may_wait: bool,
}

struct Account {
    budget: Arc<Budget>,
    tenant: Arc<str>,
    held: Mutex<Option<(Share, usize)>>,
}

impl Allowance {
    pub fn new(budget: Arc<Budget>, tenant: Arc<str>) -> Self {
        let held = Mutex::default();
        Self {
            account: Arc::new(Account {
                budget,
                tenant,
                held,
            }),
            may_wait: true,
        }
    }

    /// That of the running request, for a body that is made after its handler has returned.
    pub fn current() -> Option<Self> {
        ALLOWANCE.try_with(Clone::clone).ok().flatten()
    }
}

/// Runs `work` with its reads counted against `allowance`, or with `None` against nothing.
pub fn within<F: Future>(allowance: Option<Allowance>, work: F) -> impl Future<Output = F::Output> {
    ALLOWANCE.scope(allowance, work)
}

/// For work that can be put off: it fails where it would have waited for a share.
pub fn without_waiting<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let impatient = |allowance| Allowance {
        may_wait: false,
        ..allowance
    };
    within(Allowance::current().map(impatient), work)
}

/// Waits until the request may hold `bytes` in all. Up to [`Batch::BYTES`] it needs no share.
pub async fn reserve(bytes: usize) -> Result<()> {
    match (bytes > Batch::BYTES).then(Allowance::current).flatten() {
        Some(allowance) => Box::pin(take(allowance, bytes)).await,
        None => Ok(()),
    }
}

async fn take(Allowance { account, may_wait }: Allowance, bytes: usize) -> Result<()> {
    let Account {
        budget,
        tenant,
        held,
    } = &*account;
    let (mut held, bytes) = (held.lock().await, bytes.min(budget.largest_share));
    if held
        .as_ref()
        .is_some_and(|(_, reserved)| *reserved >= bytes)
    {
        return Ok(());
    }
    // Requests that kept one share while they waited for a larger one could block each other.
    *held = None;
    let share = match budget.bytes.take(tenant, bytes).now_or_never() {
        Some(share) => share,
        None if !may_wait => return Err(BUSY),
        None => {
            let _place = budget.queue.take(tenant, 1).now_or_never().ok_or(BUSY)?;
            let wait = tokio::time::timeout(budget.patience, budget.bytes.take(tenant, bytes));
            wait.await.map_err(|_| BUSY)?
        }
    };
    *held = Some((share, bytes));
    Ok(())
}

/// Takes the share away from the request. Dropping it gives it back.
pub fn release() -> Option<Share> {
    let held =
        |allowance: &Option<Allowance>| allowance.as_ref()?.account.held.try_lock().ok()?.take();
    Some(ALLOWANCE.try_with(held).ok()??.0)
}

/// Bytes to send, which keep what they need of the request's share for as long as they exist.
pub fn attach(answer: Vec<u8>) -> Bytes {
    struct Unsent {
        answer: Vec<u8>,
        _share: Share,
    }
    impl AsRef<[u8]> for Unsent {
        fn as_ref(&self) -> &[u8] {
            &self.answer
        }
    }
    let Some(mut share) = release() else {
        return answer.into();
    };
    share.shrink(answer.len());
    Bytes::from_owner(Unsent {
        answer,
        _share: share,
    })
}
