//! threadkeep: the conversation memory of LLM applications.
//!
//! A module imports only from the lines below its own. `tests/layout.rs` holds it to this list.
//!
//! - [`run`]: opens the store and the archive, puts the parts together, and serves
//! - [`config`]: reads every module's settings from the defaults, a file and the environment
//! - [`api`]: routes, request types, who is asking, problem bodies
//! - [`users`], [`transfer`]: erase, export and import, over every kind of log
//! - [`jobs`]: the background runner, with summaries, titles, vectors and copies
//! - [`chats`], [`memories`]: the use cases
//! - [`search`]: the index of a user's logs, and its ranking
//! - [`llm`]: the chat and embedding models
//! - [`logs`]: the cache and the tiers, behind open, mutate, publish and delete
//! - [`store`], [`archive`]: bytes in Redis or SQL, with no policy
//! - [`sqlite`]: the database thread that the embedded store and the archive share
//! - [`migrate`]: runs the steps that bring SQL tables up to date
//! - [`context`]: the pure rules that make a prompt
//! - [`message`]: what a message is, in each provider's shape
//! - [`budget`]: the bytes that large reads and their answers share
//! - [`logging`], [`limits`]: the log's lines; the limits on input
//! - [`model`]: ids, entries, records and heads: what is stored, and the rules of a write
//! - [`pace`]: ends a stalled upload that others are waiting behind
//! - [`json`], [`metrics`], [`retry`], [`cpu`], [`shares`]: small tools that know nothing of chats
//! - [`error`]: the one error type

pub mod api;
pub mod archive;
pub mod budget;
pub mod chats;
pub mod config;
pub mod context;
pub mod cpu;
pub mod error;
pub mod jobs;
pub mod json;
pub mod limits;
pub mod llm;
pub mod logging;
pub mod logs;
pub mod memories;
pub mod message;
pub mod metrics;
pub mod migrate;
pub mod model;
pub mod pace;
pub mod retry;
pub mod run;
#[cfg(test)]
mod samples;
pub mod search;
pub mod shares;
pub mod sqlite;
pub mod store;
pub mod transfer;
pub mod users;

pub use self::run::{install_tls, run};
