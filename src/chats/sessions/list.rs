//! A page of a user's sessions.

use std::pin::pin;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::TryStreamExt;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Sessions;
use crate::error::{Error, Result};
use crate::limits::check_limit;
use crate::logs::{Snapshot, Tier};
use crate::model::{Position, UserKey};

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    #[param(minimum = 1, maximum = 200, default = 20)]
    pub limit: Option<u32>,
    /// The `nextCursor` of the page before.
    pub cursor: Option<String>,
    /// Only sessions with this tag.
    pub tag: Option<String>,
    /// `true` lists the archive in place of the hot store.
    pub archived: Option<bool>,
}

pub struct SessionPage {
    pub sessions: Vec<Snapshot>,
    pub next_cursor: Option<String>,
}

impl Sessions {
    pub async fn list(&self, user: &UserKey, query: &ListQuery) -> Result<SessionPage> {
        user.require_named()?;
        let limit = check_limit(query.limit, 20, 200)?;
        let after = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let tier = if query.archived == Some(true) {
            Tier::Archive
        } else {
            Tier::Hot
        };
        let mut listing = pin!(self.logs.list(user, tier, after, limit + 1));
        let (mut sessions, mut last_taken, mut next_cursor) = (Vec::new(), None, None);
        while let Some((listed, source)) = listing.try_next().await? {
            let is_tagged = |session: &Snapshot| {
                (query.tag.as_ref()).is_none_or(|tag| session.record.tags.contains(tag))
            };
            let session = self.logs.describe(user, &listed, source).await?;
            let Some(session) = session.filter(is_tagged) else {
                continue;
            };
            if sessions.len() == limit as usize {
                next_cursor = last_taken.as_ref().map(cursor);
                break;
            }
            sessions.push(session);
            last_taken = Some(listed.position);
        }
        Ok(SessionPage {
            sessions,
            next_cursor,
        })
    }
}

/// A cursor holds a position rather than a session, so it outlives the session that it came from.
fn cursor(position: &Position) -> String {
    URL_SAFE_NO_PAD.encode(format!("{}:{}", position.active_at, position.id))
}

fn parse_cursor(cursor: &str) -> Result<Position> {
    let parse = || {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
        let (active_at, id) = text.split_once(':')?;
        let active_at = active_at.parse::<i64>().ok()?.try_into().ok()?;
        Some(Position {
            active_at,
            id: id.into(),
        })
    };
    parse().ok_or_else(|| {
        Error::invalid("`cursor` is not the `nextCursor` of a list; omit it to start")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::refusal;

    #[test]
    fn a_cursor_gives_back_its_position_and_needs_no_escaping() {
        for id in ["a", "a:b:c", "ü/?&= ~~~"] {
            let position = Position {
                active_at: 1_700_000_000_000_000,
                id: id.into(),
            };
            let cursor = cursor(&position);
            assert!(
                cursor
                    .chars()
                    .all(|next| next.is_ascii_alphanumeric() || "-_".contains(next))
            );
            assert_eq!(parse_cursor(&cursor).unwrap(), position);
        }
    }

    #[test]
    fn a_cursor_that_no_list_gave_is_refused() {
        let texts: [&[u8]; 6] = [
            b"",
            b"12",
            b"x:a",
            b"-1:a",
            b"9223372036854775808:a",
            b"1:\xff",
        ];
        for cursor in texts
            .map(|text| URL_SAFE_NO_PAD.encode(text))
            .into_iter()
            .chain(["!".into()])
        {
            assert!(refusal(parse_cursor(&cursor)).contains("`cursor`"));
        }
    }
}
