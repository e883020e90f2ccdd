//! Long-term memories, and search over them and over every message of a user.

pub mod embedder;
pub mod index;
pub mod vector;
