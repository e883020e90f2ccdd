//! Models: one that writes text, and one that makes vectors. Both are called through `endpoint`.

mod chat;
pub mod embedder;
mod endpoint;
pub mod prompts;
pub mod prose;

pub use self::chat::{ChatModel, Settings};
pub use self::endpoint::{Blame, Failure};
