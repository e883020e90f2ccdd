//! Models: one that writes text, and one that makes vectors. Both are called through `endpoint`.

mod chat;
pub mod embedder;
mod endpoint;
pub mod prompts;
mod prose;
pub mod titles;

pub use self::chat::{ChatModel, Settings};
pub use self::endpoint::{Blame, Failure};
