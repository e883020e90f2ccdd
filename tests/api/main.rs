//! Black-box tests: each starts the real binary and speaks HTTP to it.
//!
//! Cases that need a server are ignored by a plain `cargo test`; `scripts/test` runs them.

#[macro_use]
mod support;

mod access;
mod agenda;
mod archive;
mod archive_faults;
mod archive_outages;
mod archive_postgres;
mod archived_flag;
mod bad_input;
mod bounds;
mod clocks;
mod command_line;
mod context;
mod copies;
mod durability;
mod durability_model;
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
mod losses;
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
mod rewinds;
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
mod windows;
mod write_rules;
