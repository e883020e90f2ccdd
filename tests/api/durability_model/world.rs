//! The servers of the model check, and the faults that they suffer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillService(usize),
    StopPostgres,
    StartPostgres,
    /// Redis saves as it stops, so it loses nothing.
    RestartRedis,
    Snapshot,
    /// Redis is killed, and comes back from its last snapshot, which may be rounds old.
    BackToSnapshot,
    /// The replica stops following.
    Lag,
    FailOver,
    Flush,
}

impl Fault {
    pub fn loses_data(self) -> bool {
        matches!(self, Self::BackToSnapshot | Self::FailOver | Self::Flush)
    }

    /// One way for Redis to lose data, or in every fourth round none, amid faults that lose nothing.
    pub fn of_round(round: u64, random: &mut Rng) -> Vec<Self> {
        use Fault::*;
        let mut faults = match round % 4 {
            0 => vec![RestartRedis],
            1 if random.u8(..4) == 0 => vec![BackToSnapshot],
            1 => vec![Snapshot, BackToSnapshot],
            2 => vec![Lag, FailOver],
            _ => vec![Flush],
        };
        let mut mix_in = |fault, from: usize, random: &mut Rng| {
            let at = random.usize(from..=faults.len());
            faults.insert(at, fault);
            at
        };
        let stopped = mix_in(StopPostgres, 0, random);
        mix_in(StartPostgres, stopped + 1, random);
        mix_in(KillService(random.usize(..2)), 0, random);
        if round > 4 {
            let extra = random
                .choice([Snapshot, Lag, BackToSnapshot, RestartRedis])
                .unwrap();
            if !(round.is_multiple_of(4) && extra.loses_data()) {
                mix_in(extra, 0, random);
            }
        }
        faults
    }
}

/// What the clients share with the faults.
pub struct Gateway {
    services: [Mutex<Option<Arc<Service>>>; 2],
    /// Raised before and after each loss of Redis's data, so it is odd during one.
    losses: AtomicU32,
    history: Mutex<Vec<String>>,
    started: Instant,
}

impl Gateway {
    /// `None` while it restarts.
    pub fn service(&self, at: usize) -> Option<Arc<Service>> {
        self.services[at].lock().clone()
    }

    pub fn losses(&self) -> u32 {
        self.losses.load(Ordering::SeqCst)
    }

    /// Whether Redis has kept all its data since `losses` gave `then`.
    pub fn has_lost_nothing_since(&self, then: u32) -> bool {
        then.is_multiple_of(2) && self.losses() == then
    }

    pub fn note(&self, event: String) {
        let at = self.started.elapsed().as_secs_f32();
        self.history.lock().push(format!("{at:8.3} {event}"));
    }

    pub fn history(&self) -> String {
        self.history.lock().join("\n")
    }
}

/// Redis stands behind one address, as a managed service has it, so that it can fail over at once
/// and any number of times.
pub struct World {
    pub gateway: Arc<Gateway>,
    setup: Archived,
    with_tiering: bool,
    is_postgres_down: bool,
    proxy: Proxy,
    primary: RedisServer,
    replica: RedisServer,
}

impl World {
    pub async fn start(with_tiering: bool) -> Self {
        let primary = RedisServer::start(&REPLICATING);
        let proxy = Proxy::to(&primary);
        let world = Self {
            gateway: Arc::new(Gateway {
                services: Default::default(),
                losses: AtomicU32::new(0),
                history: Mutex::default(),
                started: Instant::now(),
            }),
            setup: Archived::behind(&proxy.url).with_postgres(),
            with_tiering,
            is_postgres_down: false,
            proxy,
            replica: primary.start_replica().await,
            primary,
        };
        (0..2).for_each(|at| world.start_service(at));
        world
    }

    fn start_service(&self, at: usize) {
        let mut settings = vec![("SESSION__TTL_SECONDS", "never")];
        if self.with_tiering {
            settings.push(("ARCHIVE__AFTER_IDLE_SECONDS", "1"));
        }
        let service = self.setup.start_with(&settings);
        *self.gateway.services[at].lock() = Some(Arc::new(service));
    }

    pub async fn inflict(&mut self, fault: Fault) {
        self.gateway.note(format!("** {fault:?}"));
        let loses = fault.loses_data();
        self.gateway
            .losses
            .fetch_add(loses.into(), Ordering::SeqCst);
        match fault {
            Fault::KillService(at) => {
                let service = self.gateway.services[at].lock().take();
                service.unwrap().signal("KILL");
                // A service does not start without its archive.
                if !self.is_postgres_down {
                    self.start_service(at);
                }
            }
            Fault::StopPostgres => {
                self.setup.postgres().stop();
                self.is_postgres_down = true;
            }
            Fault::StartPostgres => self.heal(),
            Fault::RestartRedis => {
                // It closes the connection in place of an answer.
                self.primary
                    .try_call::<()>(&["SHUTDOWN", "SAVE"])
                    .unwrap_err();
                self.restart_redis().await;
            }
            // It is refused while a snapshot for the replica is being made.
            Fault::Snapshot => self.primary.until("SAVE", "ok").await,
            Fault::BackToSnapshot => self.restart_redis().await,
            Fault::Lag => self.replica.run("REPLICAOF NO ONE"),
            Fault::FailOver => {
                self.primary.kill();
                self.replica.run("REPLICAOF NO ONE");
                self.proxy.faults.lock().target = self.replica.address();
                let next = self.replica.start_replica().await;
                self.primary = std::mem::replace(&mut self.replica, next);
            }
            Fault::Flush => self.primary.run("FLUSHALL"),
        }
        self.gateway
            .losses
            .fetch_add(loses.into(), Ordering::SeqCst);
    }

    async fn restart_redis(&mut self) {
        self.primary.restart();
        self.primary.until("DBSIZE", "int").await;
    }

    /// Starts whatever is down.
    pub fn heal(&mut self) {
        if std::mem::take(&mut self.is_postgres_down) {
            self.setup.postgres().restart();
        }
        for at in (0..2).filter(|at| self.gateway.service(*at).is_none()) {
            self.start_service(at);
        }
    }

    pub async fn until_copied(&self) {
        // A replica keeps to itself the visits that Redis refused, until its next poll.
        pause(300).await;
        until_copied([&self.primary]).await;
    }
}
