//! Black-box tests: each starts the real binary and speaks HTTP to it.
//!
//! Cases that need a server are ignored by a plain `cargo test`; `scripts/test` runs them.

#[macro_use]
mod support;

mod access;
mod bad_input;
mod context;
mod durability;
mod expiry;
mod idempotency;
mod messages;
mod model;
mod openai;
mod openapi;
mod replicas;
mod sessions;
mod startup;
mod summaries;
