//! threadkeep: the conversation memory of LLM applications.

pub mod context;
pub mod entry;
pub mod error;
pub mod json;
pub mod message;
pub mod op;
pub mod recall;
