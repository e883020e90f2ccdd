//! What is stored, and the rules for changing it. Everything here is pure but [`op`]'s clock.

pub mod defaults;
pub mod entry;
pub mod head;
pub mod ids;
pub mod memory;
pub mod op;
pub mod page;
pub mod record;
pub mod vector;
pub mod write;
