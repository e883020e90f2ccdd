//! `compare`: the hot routes under load, each side in turn, round after round.

pub mod meters;
mod side;
mod tables;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use crate::load::{Api, Endpoint, Messages};
use crate::target::{Address, Labelled, Services, find, positive, seconds};
use crate::text::Source;
use meters::Meters;
use side::Side;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    /// A service that speaks Motorhead's API; may be repeated
    #[arg(long = "peer", value_name = "LABEL=URL")]
    peers: Vec<Labelled<Address>>,
    /// A second replica of the service with this label, for the `replica` work
    #[arg(long = "replica", value_name = "LABEL=URL")]
    replicas: Vec<Labelled<Address>>,
    /// The process of a service or peer on this (Linux) machine, for its memory and CPU time
    #[arg(long = "pid", value_name = "LABEL=PID")]
    pids: Vec<Labelled<u32>>,
    /// The Redis that the sides use, and nothing else does, for its memory and costs
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    #[command(flatten)]
    text: Source,
    /// Only these works
    #[arg(long, value_delimiter = ',')]
    works: Vec<Work>,
    #[arg(long, default_value_t = 3, value_parser = positive())]
    rounds: usize,
    /// For each work, side and round
    #[arg(long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    #[arg(long, default_value_t = 64, value_parser = positive())]
    connections: usize,
    #[arg(long, default_value_t = 1000, value_parser = positive())]
    sessions: usize,
    /// The working set of the `cold` work
    #[arg(long, default_value_t = 10_000, value_parser = positive())]
    cold_sessions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Work {
    /// A route that does nothing: the ceiling
    Health,
    /// Read the newest 50 messages
    Read,
    /// Read the same messages as a prompt
    Context,
    /// Append one message
    Append,
    /// Store the user's message, get the last 50, store the reply
    Turn,
    /// Read sessions that another replica has just written to
    Replica,
    /// Read a working set far above the in-process copy
    Cold,
}

impl Options {
    fn works(&self) -> Vec<Work> {
        let all = Work::value_variants().iter().copied();
        all.filter(|work| self.works.is_empty() || self.works.contains(work))
            .collect()
    }

    fn sides<'a>(&'a self, messages: &'a Messages, meters: &'a Meters) -> Result<Vec<Side<'a>>> {
        let ours = (self.services.services.iter()).map(|service| (service, Api::Threadkeep));
        let peers = self.peers.iter().map(|peer| (peer, Api::Motorhead));
        let side = |(Labelled { label, value }, api): (&'a Labelled<Address>, Api)| {
            let key = self.services.key.clone().filter(|_| api == Api::Threadkeep);
            let endpoint = |Address(address)| Endpoint {
                api,
                address,
                key: key.clone(),
            };
            Side {
                label,
                endpoint: endpoint(*value),
                replica: find(&self.replicas, label).map(endpoint),
                pid: find(&self.pids, label),
                options: self,
                messages,
                meters,
                sessions: Default::default(),
                rounds: Default::default(),
                at_rest: None,
            }
        };
        let sides: Vec<_> = ours.chain(peers).map(side).collect();
        let replicas = self.replicas.iter().map(|replica| &replica.label);
        for label in replicas.chain(self.pids.iter().map(|pid| &pid.label)) {
            let is_known = sides.iter().any(|side| side.label == label);
            ensure!(is_known, "no --service or --peer is labelled {label}");
        }
        Ok(sides)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let messages = Messages::new(&options.text.load()?);
    let meters = Meters::connect(options.redis.as_deref())?;
    let mut sides = options.sides(&messages, &meters)?;
    for side in &mut sides {
        side.weigh().context(side.label.to_owned())?;
    }
    // The cold working set comes last, so that it is not in the other works' memory figures.
    let (cold, warm): (Vec<_>, _) = (options.works().iter()).partition(|work| **work == Work::Cold);
    for works in [warm, cold] {
        for round in 0..options.rounds {
            for &work in &works {
                eprintln!("round {}: {work:?}", round + 1);
                // A different side goes first in each round.
                for turn in round..round + sides.len() {
                    let index = turn % sides.len();
                    let side = &mut sides[index];
                    (side.measure(work)).with_context(|| format!("{}: {work:?}", side.label))?;
                }
            }
        }
    }
    for side in &sides {
        side.verify().context(side.label.to_owned())?;
    }
    tables::print(options, &sides);
    sides.iter().try_for_each(Side::clean_up)
}
