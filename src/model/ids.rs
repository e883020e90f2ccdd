//! Addresses of users and sessions, and the rules for ids.

use std::sync::Arc;

use crate::error::{Error, Result};

const ANONYMOUS: &str = "anonymous";
/// The name under which stores keep the memories. The control character keeps it apart from every
/// id that a caller can send.
const MEMORY_LOG: &str = "\u{1}memories";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserKey {
    pub tenant: Arc<str>,
    pub id: Arc<str>,
}

/// The owner is part of the address, so no code path can skip the owner check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LogKey {
    pub user: UserKey,
    pub id: Arc<str>,
    pub kind: LogKind,
}

/// What the entries of a log are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LogKind {
    /// The messages of a session.
    Chat,
    /// A user's memories. Each user has one such log, which no list shows and no caller can name.
    Memories,
}

impl UserKey {
    pub fn parse(tenant: Arc<str>, id: &str, max_bytes: u16) -> Result<Self> {
        check_id("userId", id, max_bytes)?;
        if matches!(id, "undefined" | "null") {
            return Err(Error::invalid(format!(
                "`userId` is \"{id}\", which would pool every user whose id is unset; \
                 send the real id, or \"{ANONYMOUS}\""
            )));
        }
        let id = id.into();
        Ok(Self { tenant, id })
    }

    pub fn is_anonymous(&self) -> bool {
        &*self.id == ANONYMOUS
    }

    /// Refuses the user that has no index, for routes that span a user's sessions.
    pub fn require_named(&self) -> Result<()> {
        if self.is_anonymous() {
            return Err(Error::invalid(
                "`userId` is \"anonymous\", whose sessions are reached by id alone; \
                 this route needs a named user",
            ));
        }
        Ok(())
    }

    /// The log under an id that was checked, or came from the store.
    pub fn session(&self, id: &str) -> LogKey {
        let kind = match id {
            MEMORY_LOG => LogKind::Memories,
            _ => LogKind::Chat,
        };
        let (user, id) = (self.clone(), id.into());
        LogKey { user, id, kind }
    }

    pub fn minted_session(&self) -> LogKey {
        self.session(&format!("chat_{}", uuid::Uuid::new_v4()))
    }

    pub fn memory_log(&self) -> LogKey {
        self.session(MEMORY_LOG)
    }
}

impl LogKey {
    /// The key as one text. Neither a tenant nor a user id holds a control character.
    pub fn joined(&self) -> String {
        [&*self.user.tenant, &self.user.id, &self.id].join("\u{1f}")
    }

    pub fn split(joined: &str) -> Option<Self> {
        let (tenant, rest) = joined.split_once('\u{1f}')?;
        let (user, id) = rest.split_once('\u{1f}')?;
        Some(
            UserKey {
                tenant: tenant.into(),
                id: user.into(),
            }
            .session(id),
        )
    }

    /// Whether the session is in its user's index.
    pub fn is_listed(&self) -> bool {
        !self.user.is_anonymous() && self.kind == LogKind::Chat
    }

    /// An ownerless session's id is all that protects it, so it must be beyond guessing.
    pub fn require_creatable(&self) -> Result<()> {
        let uuid = self.id.strip_prefix("chat_").map(uuid::Uuid::try_parse);
        let minted = matches!(uuid, Some(Ok(uuid)) if uuid.get_version_num() == 4);
        if self.user.is_anonymous() && !minted {
            return Err(minted_only());
        }
        Ok(())
    }
}

pub fn minted_only() -> Error {
    Error::invalid(
        "the user \"anonymous\" takes minted session ids only; \
         create the session with POST /sessions and no `sessionId`",
    )
}

pub fn check_id(field: &str, id: &str, max_bytes: u16) -> Result<()> {
    let fault = if id.is_empty() {
        "is empty".into()
    } else if id.len() > max_bytes.into() {
        format!("is longer than {max_bytes} bytes")
    } else if id.contains(char::is_control) {
        "holds a control character".into()
    } else if matches!(id, "." | "..") {
        "is \".\" or \"..\", which no URL can carry".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("`{field}` {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{refusal, user};

    #[test]
    fn a_bad_id_is_refused_with_its_fault() {
        for (id, fault) in [
            ("", "is empty"),
            ("ééa", "longer than 4 bytes"),
            ("a\n", "control"),
            (".", "no URL"),
            ("..", "no URL"),
        ] {
            assert!(refusal(check_id("id", id, 4)).contains(fault), "{id:?}");
        }
        for id in ["éé", "a/ b", "..."] {
            assert!(check_id("id", id, 4).is_ok(), "{id:?}");
        }
    }

    #[test]
    fn a_user_id_that_javascript_left_unset_is_refused() {
        for id in ["undefined", "null"] {
            assert!(refusal(UserKey::parse("acme".into(), id, 64)).contains("unset"));
        }
    }

    #[test]
    fn no_caller_can_name_the_memory_log() {
        let log = user("ann").memory_log();
        assert_eq!(log.kind, LogKind::Memories);
        assert!(check_id("sessionId", &log.id, 64).is_err());
        assert_eq!(user("ann").session("memories").kind, LogKind::Chat);
    }

    #[test]
    fn only_the_chats_of_named_users_are_listed() {
        assert!(user("ann").session("a").is_listed());
        assert!(!user("ann").memory_log().is_listed());
        assert!(!user(ANONYMOUS).minted_session().is_listed());
    }

    #[test]
    fn the_anonymous_user_creates_only_ids_beyond_guessing() {
        assert!(user(ANONYMOUS).minted_session().require_creatable().is_ok());
        for id in ["a", "chat_1", &format!("chat_{}", uuid::Uuid::nil())] {
            assert!(user(ANONYMOUS).session(id).require_creatable().is_err());
            assert!(user("ann").session(id).require_creatable().is_ok());
        }
    }
}
