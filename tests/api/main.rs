//! Black-box tests: each starts the real binary and speaks HTTP to it.
//!
//! Cases that need a server are ignored by a plain `cargo test`; `scripts/test` runs them.

#[macro_use]
mod support;

mod access;
mod bad_input;
mod command_line;
mod context;
mod durability;
mod embeddings;
mod eviction;
mod exactly_once;
mod expiry;
mod full_store;
mod idempotency;
mod lost_replies;
mod memories;
mod messages;
mod model;
mod openai;
mod openapi;
mod outages;
mod overload;
mod replicas;
mod search;
mod sessions;
mod startup;
mod summaries;
mod telemetry;
mod topologies;
