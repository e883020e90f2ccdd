//! Loads running services over HTTP and checks the answers that it times. One command, one report.
//!
//! - `compare`, `routes`, `stall`, `replay`, `accepted`, `transfer` and `search` are the reports.
//! - `load` keeps many connections busy; `client` sends one request at a time.
//! - `target`, `text`, `chats` and `report` are what the commands share.

mod accepted;
mod chats;
mod client;
mod compare;
mod load;
mod replay;
mod report;
mod routes;
mod search;
mod stall;
mod target;
mod text;
mod transfer;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Throughput, latency and cost of the hot routes, beside peers
    Compare(compare::Options),
    /// The time of every route, at the usual size and at ten and a hundred times it
    Routes(routes::Options),
    /// The latency of small requests while another client sends and reads huge ones
    Stall(stall::Options),
    /// Appends chats message by message, and checks that they come back byte for byte
    Replay(replay::Options),
    /// Whether requests that providers accepted come back unchanged, and whole in every window
    Accepted(accepted::Options),
    /// The speed and memory of a large import, its export and its erase, while a chat is served
    Transfer(transfer::Options),
    /// The time of a search and the memory of its index, for a user with a long history
    Search(search::latency::Options),
    /// How often a question finds a message that answers it
    Recall(search::recall::Options),
    /// How often a piece of a Chinese sentence finds its message
    Phrases(search::phrases::Options),
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare(options) => compare::run(&options),
        Command::Routes(options) => routes::run(&options),
        Command::Stall(options) => stall::run(&options),
        Command::Replay(options) => replay::run(&options),
        Command::Accepted(options) => accepted::run(&options),
        Command::Transfer(options) => transfer::run(&options),
        Command::Search(options) => search::latency::run(&options),
        Command::Recall(options) => search::recall::run(&options),
        Command::Phrases(options) => search::phrases::run(&options),
    }
}
