//! The archive's background work: moving idle sessions, and sweeping up after stopped replicas.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use hashlink::LruCache;
use parking_lot::Mutex;

use crate::archive::{Archive, Visit};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::model::head::{Head, Life};
use crate::model::ids::{SessionKey, UserKey};
use crate::model::op::now_ms;
use crate::model::record::Ttl;
use crate::sessions::{Sessions, Tier};

const SWEEP_EVERY: Duration = Duration::from_secs(60);
const ENROL_EVERY: Duration = Duration::from_millis(100);
const VISIT_EVERY: Duration = Duration::from_millis(500);
const LONGEST_RETRY_MS: u64 = 60_000;
const REMEMBERED_USERS: usize = 65_536;

pub struct Tiering {
    idle_ms: u64,
    /// The roster is written in the background, so no request waits for the archive.
    to_enrol: Mutex<HashSet<UserKey>>,
    enrolled: Mutex<LruCache<UserKey, ()>>,
}

impl Tiering {
    pub fn new(config: &Config) -> Option<Self> {
        let idle_seconds = config.archive.after_idle_seconds?.get();
        if matches!(config.session_defaults("").0, Ttl::Seconds(ttl) if ttl <= idle_seconds) {
            tracing::warn!(
                "archive.after_idle_seconds is not below session.ttl_seconds, so sessions with \
                 that TTL expire without being archived"
            );
        }
        Some(Self {
            idle_ms: u64::from(idle_seconds) * 1000,
            to_enrol: Mutex::default(),
            enrolled: Mutex::new(LruCache::new(REMEMBERED_USERS)),
        })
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

impl Sessions {
    pub(in crate::sessions) fn start_archive_work(self: &Arc<Self>) {
        let Some(shelf) = &self.shelf else {
            return;
        };
        let jobs = match shelf.tiering {
            Some(_) => &[Job::Sweep, Job::Enrol, Job::Visit][..],
            None => &[Job::Sweep],
        };
        for &job in jobs {
            tokio::spawn(repeat(Arc::downgrade(self), job));
        }
    }

    /// A use within the grace of the last one leaves no trace, so tiering needs a grace that is
    /// small beside its idle time.
    pub(in crate::sessions) fn traced(&self, mut life: Life) -> Life {
        if let Some(tiering) = self.shelf.as_ref().and_then(|shelf| shelf.tiering.as_ref()) {
            life.grace_ms = u64::from(life.grace_ms).min(tiering.idle_ms / 8) as u16;
        }
        life
    }

    fn tiering_of(&self, key: &SessionKey) -> Option<&Tiering> {
        (self.shelf.as_ref()?.tiering.as_ref()).filter(|_| key.is_listed())
    }

    /// Has tiering look after a session that has just appeared.
    pub(in crate::sessions) fn watch_new(&self, key: &SessionKey) {
        if let Some(tiering) = self.tiering_of(key) {
            tiering.to_enrol.lock().insert(key.user.clone());
        }
    }

    /// The same for one in use, which may be older than the setting.
    pub(in crate::sessions) fn watch(&self, key: &SessionKey) {
        if let Some(tiering) = self.tiering_of(key)
            && (tiering.enrolled.lock().insert(key.user.clone(), ())).is_none()
        {
            self.watch_new(key);
        }
    }

    /// Takes an erased user off the roster, and off its waiting list.
    pub(in crate::sessions) async fn unwatch(&self, user: &UserKey) -> Result<()> {
        let shelf = self.require_shelf()?;
        if let Some(tiering) = &shelf.tiering {
            tiering.to_enrol.lock().remove(user);
        }
        shelf.archive.strike_off(user).await
    }

    async fn run(&self, job: Job) -> Result<()> {
        let shelf = self.require_shelf()?;
        let archive = &shelf.archive;
        match (job, &shelf.tiering) {
            (Job::Enrol, Some(tiering)) => enrol(archive, tiering).await,
            (Job::Visit, Some(tiering)) => loop {
                let now = now_ms();
                let retry_at = now + (tiering.idle_ms / 4).min(LONGEST_RETRY_MS);
                let visits = archive.take_visits(now, retry_at).await?;
                if visits.is_empty() {
                    return Ok(());
                }
                let visits = (visits.iter()).map(|visit| self.visit(archive, tiering, visit));
                join_all(visits).await.into_iter().collect::<Result<()>>()?;
            },
            _ => archive.sweep().await,
        }
    }

    async fn visit(&self, archive: &Archive, tiering: &Tiering, visit: &Visit) -> Result<()> {
        let mut sessions = pin!(self.all_listed(&visit.user, Tier::Hot));
        let (mut next, mut failure) = (None, Ok(()));
        // A session that is created after this visit cannot be idle before then.
        let latest = now_ms() + tiering.idle_ms;
        while let Some(listed) = sessions.try_next().await? {
            let due = match tiering.idle_at(&listed.head) {
                Some(idle_at) if idle_at <= now_ms() => {
                    let key = visit.user.session(&listed.position.id);
                    match self.move_to_archive(&key).await {
                        Ok(_) | Err(Error::SessionNotFound) => {}
                        // One session that cannot move must not keep the rest from it.
                        Err(error @ (Error::Internal(_) | Error::Stale)) => failure = Err(error),
                        Err(error) => return Err(error),
                    }
                    continue;
                }
                Some(idle_at) => tiering.visit_at(&listed.head, idle_at),
                None => latest,
            };
            next = Some(due.min(next.unwrap_or(latest)));
        }
        failure?;
        archive.end_visit(visit, next).await
    }
}

async fn enrol(archive: &Archive, tiering: &Tiering) -> Result<()> {
    let users = Vec::from_iter(std::mem::take(&mut *tiering.to_enrol.lock()));
    for (at, some) in users.chunks(32).enumerate() {
        let enrolled = join_all(some.iter().map(|user| archive.enrol(user))).await;
        if let Some(error) = enrolled.into_iter().find_map(Result::err) {
            (tiering.to_enrol.lock()).extend(users[at * 32..].iter().cloned());
            return Err(error);
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
enum Job {
    Sweep,
    Enrol,
    Visit,
}

async fn repeat(sessions: Weak<Sessions>, job: Job) {
    const AFTER_FAILURE: Duration = Duration::from_secs(2);
    while let Some(sessions) = sessions.upgrade() {
        let mut pause = match job {
            Job::Sweep => SWEEP_EVERY,
            Job::Enrol => ENROL_EVERY,
            Job::Visit => VISIT_EVERY,
        };
        if let Err(error) = sessions.run(job).await {
            tracing::warn!(?job, %error, "the archive's background work was put off");
            pause = pause.max(AFTER_FAILURE);
        }
        drop(sessions);
        tokio::time::sleep(pause).await;
    }
}
