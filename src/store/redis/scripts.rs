//! The Lua scripts, each joined to the helpers that it starts with.

use std::sync::LazyLock;

pub struct Script {
    pub source: &'static str,
    pub sha: String,
}

macro_rules! script {
    ($name:ident, $($file:literal),+) => {
        pub static $name: LazyLock<Script> = LazyLock::new(|| {
            let source = concat!($(include_str!(concat!("lua/", $file, ".lua"))),+);
            let sha = redis::Script::new(source).get_hash().to_owned();
            Script { source, sha }
        });
    };
}

script!(LIST, "user", "list");
script!(CHANGES, "user", "changes");
script!(TOUCH, "user", "session", "touch");
script!(WRITE, "user", "session", "write");
script!(PUBLISH, "user", "session", "publish");
script!(DELETE, "user", "session", "delete");
script!(RANK, "user", "session", "rank");
script!(LOCATE, "user", "session", "locate");
script!(ATTACH, "user", "session", "attach");
script!(ANNOUNCE, "user", "session", "announce");
script!(CLAIM, "user", "session", "claim");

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
            Sending::Source => command.arg("EVAL").arg(self.source),
        };
        command.arg(key_count);
        command
    }
}
