//! Moves sessions that have gone unused to the archive.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use hashlink::LruCache;
use parking_lot::Mutex;

use super::runner::repeat;
use crate::archive::Visit;
use crate::error::{Error, Result};
use crate::logs::{Logs, Tier, Tiers};
use crate::model::{Head, UserKey, now_ms};

const ENROL_EVERY: Duration = Duration::from_millis(100);
const VISIT_EVERY: Duration = Duration::from_millis(500);
const LONGEST_RETRY_MS: u64 = 60_000;
const REMEMBERED_USERS: usize = 65_536;

pub struct Tiering {
    logs: Arc<Logs>,
    idle_ms: u64,
    /// Users are written to the archive's schedule in the background, so no request waits for it.
    to_enrol: Mutex<HashSet<UserKey>>,
    enrolled: Mutex<LruCache<UserKey, ()>>,
}

impl Tiering {
    pub fn start(logs: Arc<Logs>, idle_seconds: NonZeroU32) -> Arc<Self> {
        let tiering = Arc::new(Self {
            logs,
            idle_ms: u64::from(idle_seconds.get()) * 1000,
            to_enrol: Mutex::default(),
            enrolled: Mutex::new(LruCache::new(REMEMBERED_USERS)),
        });
        repeat("tiering", ENROL_EVERY, &tiering, Self::enrol);
        repeat("tiering", VISIT_EVERY, &tiering, Self::visit_due_users);
        tiering
    }

    /// Has a user visited who has a new session, or one in use that may be older than the setting.
    pub fn watch(&self, user: &UserKey, has_new_session: bool) {
        if self.enrolled.lock().insert(user.clone(), ()).is_none() || has_new_session {
            self.to_enrol.lock().insert(user.clone());
        }
    }

    pub fn forget(&self, user: &UserKey) {
        self.to_enrol.lock().remove(user);
    }

    async fn enrol(self: Arc<Self>) -> Result<()> {
        let archive = &self.logs.tiers()?.archive;
        let users = Vec::from_iter(std::mem::take(&mut *self.to_enrol.lock()));
        for (at, some) in users.chunks(32).enumerate() {
            let enrolled = join_all(some.iter().map(|user| archive.enrol(user))).await;
            if let Some(error) = enrolled.into_iter().find_map(Result::err) {
                (self.to_enrol.lock()).extend(users[at * 32..].iter().cloned());
                return Err(error);
            }
        }
        Ok(())
    }

    async fn visit_due_users(self: Arc<Self>) -> Result<()> {
        let tiers = self.logs.tiers()?;
        loop {
            let now = now_ms();
            let retry_at = now + (self.idle_ms / 4).min(LONGEST_RETRY_MS);
            let visits = tiers.archive.take_visits(now, retry_at).await?;
            if visits.is_empty() {
                return Ok(());
            }
            let visits = visits.iter().map(|visit| self.visit(tiers, visit));
            join_all(visits).await.into_iter().collect::<Result<()>>()?;
        }
    }

    async fn visit(&self, tiers: &Tiers, visit: &Visit) -> Result<()> {
        let mut sessions = pin!(self.logs.list(&visit.user, Tier::Hot, None, u32::MAX));
        let (mut next, mut failure) = (None, Ok(()));
        // A session that is created after this visit cannot be idle before then.
        let latest = now_ms() + self.idle_ms;
        while let Some((listed, _)) = sessions.try_next().await? {
            let due = match self.idle_at(&listed.head) {
                Some(idle_at) if idle_at <= now_ms() => {
                    let key = visit.user.session(&listed.position.id);
                    match tiers.move_to_archive(&key).await {
                        Ok(_) | Err(Error::SessionNotFound) => {}
                        // One session that cannot move must not keep the rest from it.
                        Err(error @ (Error::Internal(_) | Error::Stale)) => failure = Err(error),
                        Err(error) => return Err(error),
                    }
                    continue;
                }
                Some(idle_at) => self.visit_at(&listed.head, idle_at),
                None => latest,
            };
            next = Some(due.min(next.unwrap_or(latest)));
        }
        failure?;
        tiers.archive.end_visit(visit, next).await
    }

    /// When the session will have been idle for long enough, unless it is to expire first.
    fn idle_at(&self, head: &Head) -> Option<u64> {
        // Reads leave no trace but the expiry that they slide.
        let ttl_ms = u64::from(head.life.seconds) * 1000;
        let used_at = (head.expires_at.saturating_sub(ttl_ms)).max(head.written_at / 1000);
        (ttl_ms == 0 || ttl_ms > self.idle_ms).then_some(used_at + self.idle_ms)
    }

    /// A little late, so that one visit finds several sessions, but well before the expiry.
    fn visit_at(&self, head: &Head, idle_at: u64) -> u64 {
        let spare = (head.expiry()).map_or(u64::MAX, |expiry| expiry.saturating_sub(idle_at));
        idle_at + (self.idle_ms / 32).min(spare / 4)
    }
}
