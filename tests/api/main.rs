//! Black-box tests: each starts the real binary and speaks HTTP to it.
//!
//! Cases that need a server are ignored by a plain `cargo test`; `scripts/test` runs them.

#[macro_use]
mod support;

mod access;
mod archive;
mod archive_faults;
mod archive_postgres;
mod bad_input;
mod clocks;
mod command_line;
mod context;
mod durability;
mod embeddings;
mod erase;
mod eviction;
mod exactly_once;
mod expiry;
mod export;
mod failing_models;
mod fair_shares;
mod formats;
mod full_store;
mod idempotency;
mod import;
mod lost_replies;
mod media;
mod memories;
mod messages;
mod migrations;
mod model;
mod openai;
mod openapi;
mod outages;
mod overload;
mod readme;
mod replicas;
mod route_walk;
mod search;
mod search_archived;
mod sessions;
mod startup;
mod summaries;
mod telemetry;
mod tiering;
mod titles;
mod topologies;
mod whole_lists;
mod write_rules;
