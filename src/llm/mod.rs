//! Asks a model for a text, through any OpenAI-compatible server.

mod client;
pub mod embedder;
pub mod prompts;
pub mod prose;

pub use self::client::{Client, Failure, Settings};
