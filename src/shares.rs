//! A weighted semaphore that tenants share fairly: what is freed goes to the waiting tenant that
//! holds least, and tenants that hold the same take turns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone)]
pub struct Shares(Arc<Mutex<Ledger>>);

/// Given back when it is dropped.
pub struct Share {
    shares: Shares,
    tenant: Arc<str>,
    amount: usize,
}

impl Shares {
    /// For work that ends by itself, so that one tenant may use all that the others leave.
    pub fn new(total: usize) -> Self {
        Self::with_cap(total, total)
    }

    /// For holders that a slow client can stall. Of several tenants, each may hold only half.
    pub fn for_clients(total: usize, tenants: usize) -> Self {
        Self::with_cap(total, total.div_ceil(tenants.clamp(1, 2)))
    }

    /// No total: each tenant may hold `cap`, whatever the others hold.
    pub fn for_each_tenant(cap: usize) -> Self {
        Self::with_cap(usize::MAX, cap)
    }

    fn with_cap(total: usize, cap: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger {
            free: total,
            cap,
            clock: 0,
            accounts: HashMap::new(),
        })))
    }

    /// Waits for `amount`, or for the most that a tenant may hold if that is less.
    pub async fn take(&self, tenant: &Arc<str>, amount: usize) -> Share {
        let mut share = self.empty(tenant);
        share.grow(amount, amount).await;
        share
    }

    /// A share of nothing, to [grow](Share::grow).
    pub fn empty(&self, tenant: &Arc<str>) -> Share {
        Share {
            shares: self.clone(),
            tenant: tenant.clone(),
            amount: 0,
        }
    }
}

impl Share {
    /// Waits until there is room for the share to reach `at_most`, and raises it to `amount`.
    /// The last one to grow can therefore always finish, so growing shares never deadlock.
    pub async fn grow(&mut self, amount: usize, at_most: usize) {
        let (granted, grant) = oneshot::channel();
        let (place, more) = {
            let mut ledger = self.shares.0.lock();
            let [more, room] = [amount, at_most.max(amount)]
                .map(|size| size.min(ledger.cap).saturating_sub(self.amount));
            if more == 0 {
                return;
            }
            let request = Request {
                more,
                room,
                granted,
            };
            (ledger.queue(&self.tenant, self.amount == 0, request), more)
        };
        let _waiting = Waiting {
            share: self,
            place,
            more,
        };
        let _ = grant.await;
    }

    /// Gives back all but `amount`.
    pub fn shrink(&mut self, amount: usize) {
        let spare = self.amount.saturating_sub(amount);
        if spare > 0 {
            self.amount -= spare;
            self.shares.0.lock().give_back(&self.tenant, spare);
        }
    }

    /// Whether anyone is waiting for room that this share takes up.
    pub fn is_wanted(&self) -> bool {
        let ledger = self.shares.0.lock();
        let is_kept_waiting = |(tenant, account): (&Arc<str>, &Account)| {
            let mut requests = account.waiting.values();
            requests.any(|it| *tenant == self.tenant || account.held + it.room <= ledger.cap)
        };
        self.amount > 0 && ledger.accounts.iter().any(is_kept_waiting)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

/// Settles a request whether its wait ends or is abandoned.
struct Waiting<'a> {
    share: &'a mut Share,
    place: Place,
    more: usize,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let share = &mut *self.share;
        if !share.shares.0.lock().withdraw(&share.tenant, self.place) {
            share.amount += self.more;
        }
    }
}

struct Ledger {
    free: usize,
    /// The most that one tenant may hold.
    cap: usize,
    /// Counts events, to put them in order.
    clock: u64,
    /// Only the tenants that hold or wait.
    accounts: HashMap<Arc<str>, Account>,
}

#[derive(Default)]
struct Account {
    held: usize,
    /// When it arrived or last gave something back.
    turn: u64,
    waiting: BTreeMap<Place, Request>,
}

/// Shares that have begun to grow come first, since they free what they hold only by finishing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_new: bool,
    asked_at: u64,
}

struct Request {
    more: usize,
    /// How much must be free for it to be granted.
    room: usize,
    granted: oneshot::Sender<()>,
}

impl Ledger {
    fn queue(&mut self, tenant: &Arc<str>, is_new: bool, request: Request) -> Place {
        self.clock += 1;
        let asked_at = self.clock;
        let account = self.accounts.entry(tenant.clone()).or_insert(Account {
            turn: asked_at,
            ..Account::default()
        });
        let place = Place { is_new, asked_at };
        account.waiting.insert(place, request);
        self.grant();
        place
    }

    /// Whether the request was still waiting.
    fn withdraw(&mut self, tenant: &str, place: Place) -> bool {
        let account = self.accounts.get_mut(tenant);
        let was_waiting = account.is_some_and(|it| it.waiting.remove(&place).is_some());
        if was_waiting {
            self.grant();
        }
        was_waiting
    }

    fn give_back(&mut self, tenant: &str, amount: usize) {
        self.clock += 1;
        self.free += amount;
        if let Some(account) = self.accounts.get_mut(tenant) {
            account.held -= amount;
            account.turn = self.clock;
        }
        self.grant();
    }

    fn grant(&mut self) {
        while let Some((tenant, place)) = self.next()
            && let Some(account) = self.accounts.get_mut(&tenant)
            && let Some(request) = account.waiting.remove(&place)
        {
            account.held += request.more;
            self.free -= request.more;
            let _ = request.granted.send(());
        }
        (self.accounts).retain(|_, account| account.held > 0 || !account.waiting.is_empty());
    }

    /// No new request passes one that does not fit, or small ones would starve large ones. But a
    /// tenant that waits only because of its cap holds up nobody else.
    fn next(&self) -> Option<(Arc<str>, Place)> {
        let mut line = Vec::from_iter(self.accounts.iter().filter(|it| !it.1.waiting.is_empty()));
        line.sort_by_key(|(_, account)| (account.held, account.turn));
        let mut is_short = false;
        for (tenant, account) in line {
            for (ahead, (place, request)) in account.waiting.iter().enumerate() {
                if place.is_new && (is_short || ahead > 0) {
                    break;
                }
                if account.held + request.room <= self.cap {
                    if request.room <= self.free {
                        return Some((tenant.clone(), *place));
                    }
                    is_short = true;
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures_util::FutureExt;

    use super::*;

    type Wait = Pin<Box<dyn Future<Output = Share>>>;

    fn now(shares: &Shares, tenant: &str, amount: usize) -> Option<Share> {
        shares.take(&tenant.into(), amount).now_or_never()
    }

    fn queued(shares: &Shares, tenant: &'static str, amount: usize) -> Wait {
        let shares = shares.clone();
        let mut wait: Wait = Box::pin(async move { shares.take(&tenant.into(), amount).await });
        assert!(granted(&mut wait).is_none());
        wait
    }

    fn granted(wait: &mut Wait) -> Option<Share> {
        wait.now_or_never()
    }

    #[test]
    fn a_freed_share_goes_to_the_tenant_that_holds_least() {
        for total in [1, 3] {
            let shares = Shares::new(total);
            let mut held = Vec::from_iter((0..total).map(|_| now(&shares, "busy", 1).unwrap()));
            let (mut busy, mut quiet) = (queued(&shares, "busy", 1), queued(&shares, "quiet", 1));
            held.pop();
            assert!(granted(&mut busy).is_none());
            drop(granted(&mut quiet).unwrap());
            assert!(granted(&mut busy).is_some());
        }
    }

    #[test]
    fn one_of_several_tenants_holds_at_most_half_and_keeps_nobody_waiting() {
        let shares = Shares::for_clients(10, 3);
        let stalled = now(&shares, "a", 99).unwrap();
        let _more = queued(&shares, "a", 1);
        let other = now(&shares, "b", 5).unwrap();
        assert!(stalled.is_wanted() && !other.is_wanted());
        assert_eq!(
            now(&Shares::for_clients(10, 1), "a", 99).unwrap().amount,
            10
        );
    }

    #[test]
    fn small_requests_do_not_pass_a_large_one_until_it_is_abandoned() {
        let shares = Shares::new(10);
        let _held = now(&shares, "a", 5).unwrap();
        let (large, mut small) = (queued(&shares, "b", 8), queued(&shares, "c", 1));
        drop(large);
        assert!(granted(&mut small).is_some());
    }

    #[test]
    fn a_grant_that_nobody_collects_is_given_back() {
        let shares = Shares::new(4);
        let mut held = now(&shares, "a", 4).unwrap();
        let wait = queued(&shares, "b", 3);
        held.shrink(1);
        assert_eq!(shares.0.lock().free, 0);
        drop((wait, held));
        let ledger = shares.0.lock();
        assert_eq!((ledger.free, ledger.accounts.len()), (4, 0));
    }

    #[test]
    fn shares_that_grow_side_by_side_all_finish() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let shares = Shares::for_clients(20, random.usize(1..3));
            let mut growing = Vec::from_iter((0..8).map(|_| {
                let mut share = shares.empty(&random.choice(["a", "b", "c"]).unwrap().into());
                let size = random.usize(1..=20);
                Box::pin(async move {
                    for amount in 1..=size {
                        share.grow(amount, size).await;
                        tokio::task::yield_now().await;
                    }
                })
            }));
            for _ in 0..8 * 41 {
                random.shuffle(&mut growing);
                growing.retain_mut(|it| it.now_or_never().is_none());
            }
            assert!(growing.is_empty());
            assert_eq!(shares.0.lock().free, 20);
        }
    }
}
