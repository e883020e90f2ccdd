//! Loads running services over HTTP and checks the answers that it times. One command, one report.
//!
//! - `compare` is a report.
//! - `load` is the generator for many connections.
//! - `target`, `text`, `chats` and `report` are what the commands share.

mod chats;
mod compare;
mod load;
mod report;
mod target;
mod text;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Throughput, latency and cost of the hot routes, beside peers
    Compare(compare::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare(options) => compare::run(&options),
    }
}
