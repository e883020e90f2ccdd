//! The Lua scripts, each joined to the helpers that it starts with, and given its constants.

use std::sync::LazyLock;

use super::writes::{FLAG_STAYS, REWRITE_LAYOUT, WRITE_LAYOUT};
use crate::model::{Duties, FORMAT, HAS_ID, Head, LONGEST_RECEIPT, OpId, STAMP_BYTES, Seq};

/// A stored receipt starts with the time at which it lapses.
pub const LAPSE_BYTES: usize = 7;

pub struct Script {
    source: String,
    pub sha: String,
}

macro_rules! script {
    ($name:ident, $($file:literal),+) => {
        pub static $name: LazyLock<Script> = LazyLock::new(|| {
            let source = with_constants(concat!($(include_str!(concat!("lua/", $file, ".lua"))),+));
            let sha = redis::Script::new(&source).get_hash().to_owned();
            Script { source, sha }
        });
    };
}

script!(RAISE_FORMAT, "raise_format");
script!(LIST, "user", "list");
script!(CHANGES, "user", "changes");
script!(TOUCH, "user", "session", "touch");
script!(TAIL, "user", "session", "touch", "batch", "tail");
script!(RANGE, "user", "session", "batch", "range");
script!(WRITE, "user", "session", "write");
script!(PUBLISH, "user", "session", "publish");
script!(DELETE, "user", "session", "delete");
script!(RANK, "user", "session", "rank");
script!(LOCATE, "user", "session", "locate");
script!(ATTACH, "user", "session", "attach");
script!(ANNOUNCE, "user", "session", "announce");
script!(MARK, "user", "session", "mark");
script!(CLOCK, "clock");
script!(DESCRIBE, "describe");
script!(SCHEDULE, "agenda", "schedule");
script!(TAKE_DUE, "agenda", "take_due");
script!(FINISH, "agenda", "finish");
script!(CLAIM, "user", "session", "claim");

/// Puts its value in place of each `${NAME}`. In Lua the head's `life.seconds` is `life_seconds`.
fn with_constants(source: &str) -> String {
    let head = |form: &str| {
        let field = |path: &&str| form.replace('#', &path.replace(".0", "").replace('.', "_"));
        Vec::from_iter(Head::FIELDS.iter().map(field)).join(", ")
    };
    let (seq, op) = (size_of::<Seq>(), size_of::<OpId>());
    let constants = [
        ("FORMAT", FORMAT.to_string()),
        ("HEAD_BYTES", Head::default().encode().len().to_string()),
        ("HEAD_LAYOUT", Head::LAYOUT.into()),
        ("HEAD_NAMES", head("#")),
        ("HEAD_TABLE", head("# = #")),
        ("HEAD_VALUES", head("h.#")),
        ("WRITE_LAYOUT", WRITE_LAYOUT.into()),
        ("REWRITE_LAYOUT", REWRITE_LAYOUT.into()),
        ("SEQ", format!("I{seq}")),
        ("OP", format!("c{op}")),
        ("ANY_OP", r"\0".repeat(op)),
        ("STAMP", format!("I{seq}c{op}I{}", STAMP_BYTES - seq - op)),
        ("STAMP_BYTES", STAMP_BYTES.to_string()),
        ("FLAG_STAYS", FLAG_STAYS.to_string()),
        ("HAS_ID", HAS_ID.to_string()),
        ("IN_TRANSIT", Duties::IN_TRANSIT.to_string()),
        (
            "MOST_AHEAD_MICROS",
            crate::model::MOST_AHEAD_MICROS.to_string(),
        ),
        ("LAPSE_BYTES", LAPSE_BYTES.to_string()),
        (
            "LONGEST_RECEIPT_MS",
            LONGEST_RECEIPT.as_millis().to_string(),
        ),
    ];
    let fill = |source: String, (name, value): &(_, String)| {
        source.replace(&format!("${{{name}}}"), value)
    };
    constants.iter().fold(source.into(), fill)
}

/// How a script is sent: by its hash, or whole once a server has said that it doesn't know it.
/// Unlike `SCRIPT LOAD`, a keyed `EVAL` reaches just the node that needs it.
#[derive(Clone, Copy)]
pub enum Sending {
    Hash,
    Source,
}

impl Script {
    /// Starts a call. `key_count` keys must follow, then the arguments.
    pub fn call(&self, sending: Sending, key_count: usize) -> redis::Cmd {
        let mut command = redis::Cmd::with_capacity(20, 1024);
        match sending {
            Sending::Hash => command.arg("EVALSHA").arg(&self.sha),
            Sending::Source => command.arg("EVAL").arg(&self.source),
        };
        command.arg(key_count);
        command
    }
}
