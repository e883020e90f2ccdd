//! What is stored, and the rules for changing it. All of it is pure, but for the clock in `op`.

pub mod defaults;
mod entry;
mod head;
mod ids;
mod memory;
mod op;
mod page;
mod record;
mod vector;
mod window;
mod write;

pub use self::entry::{
    Draft, ENVELOPE_BYTES, EVERY_SEQ, Entry, Fields, HAS_ID, STAMP_BYTES, Seq, Stamp, answer_bytes,
    message_bytes, minted_id, newest_within, parse_minted_id, write_page,
};
pub use self::head::{FORMAT, Head, Life, check_format, pack};
pub use self::ids::{LogKey, LogKind, UserKey, check_id, minted_only};
pub use self::memory::{LogMetadata, Memory};
pub use self::op::{MOST_AHEAD_MICROS, Op, OpId, now_micros, now_ms};
pub use self::page::{Batch, Listed, Position, Side};
pub use self::record::{
    Dropped, Duties, EditMark, HeldReceipt, Record, Summary, Title, TitleSource, Transit, Ttl,
};
pub use self::vector::{Numbers, Vector};
pub use self::window::{Overflow, PromptLimits, Window};
pub use self::write::{
    Guard, Image, LONGEST_RECEIPT, Mark, Receipt, Removal, Rewrite, Write, Written,
};
