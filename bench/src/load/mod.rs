//! The load generator. It shares cores with what it measures, so it is one thread on raw
//! keep-alive sockets that parses no JSON while the clock runs.

mod check;
mod connection;
mod script;
mod sessions;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Poll, Token};

use crate::report::milliseconds;
use connection::Connection;
pub use script::{Call, Script};
pub use sessions::{Api, Endpoint, MESSAGE_BYTES, Messages, Sessions, WINDOW};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Until<'a> {
    /// Every session has had the script once.
    OnePass,
    /// The sessions take turns until this says to stop.
    Told(&'a dyn Fn(Duration) -> bool),
}

#[derive(Default)]
pub struct Timing {
    pub elapsed: Duration,
    /// Of each run of the script, from its first request to its last answer, in milliseconds.
    pub latencies: Vec<f64>,
}

struct Job {
    session: usize,
    step: usize,
    started: Instant,
}

pub struct Generator {
    poll: Poll,
    connections: Vec<Connection>,
}

impl Generator {
    pub fn connect(address: SocketAddr, connections: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let open = |lane| Connection::open(address, poll.registry(), Token(lane));
        let connections = (0..connections).map(open).collect::<Result<_>>()?;
        Ok(Self { poll, connections })
    }

    /// A session is on one connection at a time, so what each answer must hold is known exactly.
    pub fn run(&mut self, script: &mut Script, until: Until) -> Result<Timing> {
        let mut idle: VecDeque<usize> = (0..script.sessions()).collect();
        let mut events = Events::with_capacity(self.connections.len());
        let mut latencies = Vec::new();
        let began = Instant::now();
        let start = |connection: &mut Connection, script: &Script, session, started| {
            connection.send(|out| script.request(session, 0, out))?;
            anyhow::Ok(Job {
                session,
                step: 0,
                started,
            })
        };
        let mut jobs = Vec::new();
        for connection in &mut self.connections {
            let first = idle.pop_front();
            let job = first.map(|session| start(connection, script, session, Instant::now()));
            jobs.push(job.transpose()?);
        }
        let mut running = jobs.iter().flatten().count();
        while running > 0 {
            self.poll.poll(&mut events, Some(PATIENCE))?;
            ensure!(!events.is_empty(), "no answer within {PATIENCE:?}");
            for event in &events {
                let Token(lane) = event.token();
                let connection = &mut self.connections[lane];
                let Some(job) = &mut jobs[lane] else { continue };
                let Some((status, body)) = connection.advance(event)? else {
                    continue;
                };
                script.check(job.session, job.step, status, body)?;
                job.step += 1;
                if job.step < script.steps() {
                    connection.send(|out| script.request(job.session, job.step, out))?;
                    continue;
                }
                let now = Instant::now();
                latencies.push(milliseconds(now - job.started));
                match until {
                    Until::OnePass => {}
                    Until::Told(stop) if stop(now - began) => idle.clear(),
                    Until::Told(_) => idle.push_back(job.session),
                }
                if let Some(session) = idle.pop_front() {
                    *job = start(connection, script, session, now)?;
                } else {
                    jobs[lane] = None;
                    running -= 1;
                }
            }
        }
        let elapsed = began.elapsed();
        script.parse_samples()?;
        Ok(Timing { elapsed, latencies })
    }

    /// Makes one call on each of the sessions.
    pub fn pass(&mut self, endpoint: &Endpoint, sessions: &Sessions, call: Call) -> Result<()> {
        let mut script = Script::new(endpoint, &[(sessions, call)]);
        self.run(&mut script, Until::OnePass).map(drop)
    }
}
