//! One service or peer: its sessions, and how each work is run on it.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;

use super::meters::{Cost, Meters, megabytes};
use super::{Options, Work};
use crate::load::{
    Api, Call, Endpoint, Generator, Messages, Script, Sessions, Timing, Until, WINDOW,
};
use crate::report::quantile;

pub struct Side<'a> {
    pub label: &'a str,
    pub endpoint: Endpoint,
    pub replica: Option<Endpoint>,
    pub pid: Option<u32>,
    pub options: &'a Options,
    pub messages: &'a Messages,
    pub meters: &'a Meters,
    /// Each work that writes has sessions of its own, so that those of `Read` stay at 50 messages.
    pub sessions: BTreeMap<Work, Sessions<'a>>,
    pub rounds: BTreeMap<Work, Vec<Round>>,
    pub at_rest: Option<AtRest>,
}

/// Bytes for each session.
pub struct AtRest {
    pub redis: f64,
    pub json: f64,
}

pub struct Round {
    pub runs: f64,
    pub per_second: f64,
    pub p50: f64,
    pub p99: f64,
    pub cost: Cost,
    pub resident_megabytes: f64,
}

impl Side<'_> {
    fn connect(&self, endpoint: &Endpoint) -> Result<Generator> {
        Generator::connect(endpoint.address, self.options.connections)
    }

    /// Fills the sessions of `Read` a message at a time, as chats do, and sees what Redis grew by.
    pub fn weigh(&mut self) -> Result<()> {
        // Others go first, so that what Redis allocates on first use is not counted.
        self.seed(Work::Append)?;
        let mut generator = self.connect(&self.endpoint)?;
        let sessions = Sessions::new(self.messages, self.options.sessions);
        let before = self.meters.redis_bytes()?;
        generator.pass(&self.endpoint, &sessions, Call::Create(1))?;
        for _ in 1..WINDOW {
            generator.pass(&self.endpoint, &sessions, Call::Append)?;
        }
        let count = self.options.sessions as f64;
        self.at_rest = Some(AtRest {
            redis: (self.meters.redis_bytes()? - before) / count,
            json: sessions.json_bytes() as f64 / count,
        });
        self.sessions.insert(Work::Read, sessions);
        Ok(())
    }

    fn seed(&mut self, work: Work) -> Result<()> {
        if self.sessions.contains_key(&work) {
            return Ok(());
        }
        let count = match work {
            Work::Cold => self.options.cold_sessions,
            _ => self.options.sessions,
        };
        let sessions = Sessions::new(self.messages, count);
        (self.connect(&self.endpoint)?).pass(&self.endpoint, &sessions, Call::Create(WINDOW))?;
        self.sessions.insert(work, sessions);
        Ok(())
    }

    /// The calls of a work, each with the work whose sessions it is made on.
    fn calls(&self, work: Work) -> Vec<(Work, Call)> {
        match (work, self.endpoint.api) {
            (Work::Health, _) => vec![(Work::Read, Call::Health)],
            (Work::Read | Work::Cold, _) => vec![(work, Call::Read)],
            (Work::Append, _) => vec![(work, Call::Append)],
            (Work::Context, Api::Threadkeep) => vec![(Work::Read, Call::Context)],
            (Work::Context, Api::Motorhead) => vec![],
            (Work::Turn, Api::Threadkeep) => {
                vec![(work, Call::AppendWithContext), (work, Call::Append)]
            }
            // Its read gives the whole list, so it reads sessions that do not grow.
            (Work::Turn, Api::Motorhead) => vec![
                (work, Call::Append),
                (Work::Read, Call::Read),
                (work, Call::Append),
            ],
            (Work::Replica, _) if self.options.replicas.is_empty() => vec![],
            // It keeps no copy, so who wrote a session makes no difference to it.
            (Work::Replica, Api::Motorhead) => vec![(Work::Read, Call::Read)],
            (Work::Replica, _) if self.replica.is_some() => vec![(work, Call::Read)],
            (Work::Replica, _) => vec![],
        }
    }

    pub fn measure(&mut self, work: Work) -> Result<()> {
        let calls = self.calls(work);
        if calls.is_empty() {
            return Ok(());
        }
        calls.iter().try_for_each(|(owner, _)| self.seed(*owner))?;
        let on_sessions = |(owner, call): &(Work, Call)| (&self.sessions[owner], *call);
        let calls: Vec<_> = calls.iter().map(on_sessions).collect();
        let mut script = Script::new(&self.endpoint, &calls);
        let mut generator = self.connect(&self.endpoint)?;
        generator.run(&mut script, Until::OnePass)?;

        let (mut timing, mut cost) = (Timing::default(), Cost::default());
        let mut timed = |until: Until| {
            let before = self.meters.cost(self.pid)?;
            let part = generator.run(&mut script, until)?;
            cost.add_interval(&before, &self.meters.cost(self.pid)?);
            timing.elapsed += part.elapsed;
            timing.latencies.extend(part.latencies);
            anyhow::Ok(())
        };
        if let (Work::Replica, Some(replica)) = (work, &self.replica) {
            // Only the reads are timed, and every one of them finds its copy behind.
            let mut writer = self.connect(replica)?;
            let began = Instant::now();
            while began.elapsed() <= self.options.seconds {
                writer.pass(replica, &self.sessions[&work], Call::Append)?;
                timed(Until::OnePass)?;
            }
        } else {
            timed(Until::Told(&|elapsed| elapsed >= self.options.seconds))?;
        }

        let runs = timing.latencies.len() as f64;
        self.rounds.entry(work).or_default().push(Round {
            runs,
            per_second: runs / timing.elapsed.as_secs_f64(),
            p50: quantile(timing.latencies.iter().copied(), 0.5),
            p99: quantile(timing.latencies, 0.99),
            cost,
            resident_megabytes: megabytes(self.pid, "VmRSS"),
        });
        Ok(())
    }

    /// Reads every session back: each must hold exactly the writes that were acknowledged.
    pub fn verify(&self) -> Result<()> {
        self.on_every_session(Call::Read)
    }

    pub fn clean_up(&self) -> Result<()> {
        self.on_every_session(Call::Delete)
    }

    fn on_every_session(&self, call: Call) -> Result<()> {
        let mut generator = self.connect(&self.endpoint)?;
        (self.sessions.values()).try_for_each(|each| generator.pass(&self.endpoint, each, call))
    }
}
