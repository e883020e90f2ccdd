//! A model check of durability: clients write through two replicas while every server suffers.
//!
//! After each round the faults end, the archive catches up, and what is stored is held against what
//! the clients were told. `TEST_SEED` and `TEST_ROUNDS` choose a run. The seed fixes the faults and
//! the clients' choices but not how they interleave, so a failure also prints its history.

mod client;
mod ledger;
mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use futures_util::future::join_all;

use crate::support::*;
use client::Client;
use world::{Fault, Gateway, World};

const CLIENTS: usize = 3;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Prints the run if the test fails.
struct Report(u64, Arc<Gateway>);

impl Drop for Report {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\nThis was TEST_SEED={}", self.1.history(), self.0);
        }
    }
}

/// Starting a server blocks the test's own thread, so the clients run on another.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn what_the_archive_had_is_never_lost_doubled_or_brought_back() {
    let seed = setting("TEST_SEED", 1);
    let mut random = Rng::with_seed(seed);
    let mut world = World::start(seed % 2 == 1).await;
    let gateway = world.gateway.clone();
    let _report = Report(seed, gateway.clone());
    let new_client = |at| Client::new(format!("u{at}"), random.fork(), gateway.clone());
    let mut clients = Vec::from_iter((0..CLIENTS).map(new_client));

    for round in 0..setting("TEST_ROUNDS", 4) {
        gateway.note(format!("== round {round}"));
        let is_over = Arc::new(AtomicBool::new(false));
        let run = |mut client: Client| {
            let is_over = is_over.clone();
            tokio::spawn(async move {
                while !is_over.load(Ordering::SeqCst) {
                    client.act().await;
                }
                client
            })
        };
        let running = Vec::from_iter(clients.into_iter().map(run));
        for fault in Fault::of_round(round, &mut random) {
            // Before a loss there is time for deletes, and for the archive to get ahead.
            let least = if fault.loses_data() { 1200 } else { 50 };
            pause(least + random.u64(..500)).await;
            world.inflict(fault).await;
        }
        pause(random.u64(..500)).await;
        world.heal();
        is_over.store(true, Ordering::SeqCst);
        clients = Vec::from_iter(join_all(running).await.into_iter().map(Result::unwrap));

        // A log that Redis brought back is compared with its copy only at its next use.
        for client in &clients {
            client.look().await;
        }
        world.until_copied().await;
        for client in &mut clients {
            client.settle().await;
        }
        if random.bool() {
            world.inflict(Fault::Flush).await;
            for client in &mut clients {
                client.assert_unchanged().await;
            }
        }
    }
}
