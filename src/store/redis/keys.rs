//! The names of a user's and a session's keys. The Lua files say what each holds.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use redis::Cmd;

use super::endpoint::decoded;
use super::scripts::{Script, Sending};
use crate::model::{LogKey, OpId, UserKey};

/// What could end the hash tag early, or move the border between tenant and user.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'{').add(b'}').add(b':');

/// All keys start `prefix{tenant:user}:`, so one user's share a Cluster slot.
pub struct Keys<'a> {
    stem: String,
    session: &'a str,
    listed: bool,
}

impl<'a> Keys<'a> {
    pub fn of_user(prefix: &str, user: &UserKey) -> Self {
        Self::tagged(prefix, &[&user.tenant, &user.id])
    }

    pub fn of_session(prefix: &str, key: &'a LogKey) -> Self {
        let user = &key.user;
        // Ownerless sessions share nothing, so they spread over the slots.
        let keys = match user.is_anonymous() {
            true => Self::tagged(prefix, &[&user.tenant, &user.id, &key.id]),
            false => Self::of_user(prefix, user),
        };
        Self {
            session: &key.id,
            listed: key.is_listed(),
            ..keys
        }
    }

    fn tagged(prefix: &str, parts: &[&str]) -> Self {
        let mut stem = String::with_capacity(96);
        stem.push_str(prefix);
        for (at, part) in parts.iter().enumerate() {
            stem.push(if at == 0 { '{' } else { ':' });
            stem.extend(utf8_percent_encode(part, RESERVED));
        }
        stem.push_str("}:");
        Self {
            stem,
            session: "",
            listed: false,
        }
    }

    /// The log whose key has this name, if it is one.
    pub fn parse_log(prefix: &str, name: &str) -> Option<LogKey> {
        let (tag, id) = name
            .strip_prefix(prefix)?
            .strip_prefix('{')?
            .split_once('}')?;
        let mut parts = tag.split(':').map(|part| decoded(part).into());
        let user = UserKey {
            tenant: parts.next()?,
            id: parts.next()?,
        };
        Some(user.session(id.strip_prefix(":log:")?))
    }

    pub fn active(&self) -> String {
        [&self.stem, "active"].concat()
    }

    pub fn log(&self) -> String {
        self.log_of(self.session)
    }

    pub fn log_of(&self, session: &str) -> String {
        [&self.stem, "log:", session].concat()
    }

    pub fn aux(&self) -> String {
        [&self.stem, "aux:", self.session].concat()
    }

    /// The user's keys that may outlast the last session.
    pub fn beside_sessions(&self) -> [String; 3] {
        ["feed", "claims", "absent"].map(|kind| [&self.stem, kind].concat())
    }

    /// A call to a script that starts with `user.lua`, ready for its arguments.
    pub fn user_call(&self, script: &Script, sending: Sending) -> Cmd {
        self.call(script, sending, &[], &[])
    }

    /// A call to a script that starts with `session.lua`, ready for `ARGV[2]`.
    pub fn session_call(&self, script: &Script, sending: Sending) -> Cmd {
        self.session_call_with(script, sending, &[])
    }

    /// The same, with the keys under which the write `op` stages a session.
    pub fn staging_call(&self, script: &Script, sending: Sending, op: OpId) -> Cmd {
        let op = op.to_string();
        self.session_call_with(
            script,
            sending,
            &[["staged-log:", &op], ["staged-aux:", &op]],
        )
    }

    pub fn session_call_with(&self, script: &Script, sending: Sending, more: &[[&str; 2]]) -> Cmd {
        let own = ["log:", "aux:", "receipts:"].map(|kind| [kind, self.session]);
        let mut call = self.call(script, sending, &own, more);
        call.arg(if self.listed { self.session } else { "" });
        call
    }

    fn call(
        &self,
        script: &Script,
        sending: Sending,
        own: &[[&str; 2]],
        more: &[[&str; 2]],
    ) -> Cmd {
        let of_user = [["active", ""], ["expiry", ""], ["feed", ""], ["claims", ""]];
        let mut call = script.call(sending, of_user.len() + own.len() + more.len());
        let mut key = String::with_capacity(self.stem.len() + 16 + self.session.len());
        for [kind, id] in of_user.iter().chain(own).chain(more) {
            key.clear();
            key.extend([&self.stem, *kind, *id]);
            call.arg(&key);
        }
        call
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(tenant: &str, user: &str, session: &str) -> String {
        let (tenant, id) = (tenant.into(), user.into());
        Keys::of_session("p:", &UserKey { tenant, id }.session(session)).log()
    }

    #[test]
    fn no_id_can_end_the_hash_tag_or_pass_for_another_owner() {
        assert_eq!(log("t", "ada", "a}:b"), "p:{t:ada}:log:a}:b");
        assert_eq!(log("t:a", "{b}%é", "c"), "p:{t%3Aa:%7Bb%7D%25%C3%A9}:log:c");
        assert_ne!(log("t:a", "b", "c"), log("t", "a:b", "c"));
    }

    #[test]
    fn each_anonymous_session_has_its_own_hash_tag() {
        assert_eq!(log("t", "anonymous", "c"), "p:{t:anonymous:c}:log:c");
    }
}
