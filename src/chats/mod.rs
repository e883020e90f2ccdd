//! The use cases on chats. Each reads a snapshot through `logs`, decides, and hands back one change.
//!
//! [`Sessions`] works on a session as a whole, [`Messages`] on its transcript, and [`Prompts`]
//! makes what is sent to the model next.

pub mod input;
mod messages;
mod overflow;
mod prompts;
mod sessions;
mod settings;
pub mod title;

pub use self::messages::{Append, Appended, EntryPatch, Messages, Selection};
pub use self::overflow::Windows;
pub use self::prompts::{ContextOptions, Prompts};
pub use self::sessions::{ListQuery, NewSummary, Sessions};
pub use self::settings::{SessionPatch, SessionRules, WindowPatch};
