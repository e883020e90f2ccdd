//! A page of a user's sessions.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::Sessions;
use crate::budget;
use crate::error::{Error, Result};
use crate::limits::check_limit;
use crate::logs::Snapshot;
use crate::model::{Batch, Position, UserKey};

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
    /// `true` lists the archived sessions in place of the others, and `any` lists both.
    #[param(inline)]
    pub archived: Option<Archived>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Archived {
    False,
    True,
    Any,
}

pub struct SessionPage {
    pub sessions: Vec<Snapshot>,
    pub next_cursor: Option<String>,
    /// Why sessions that only the archive has are left out.
    pub degraded: Option<String>,
}

impl Sessions {
    pub async fn list(&self, user: &UserKey, query: &ListQuery) -> Result<SessionPage> {
        user.require_named()?;
        let limit = check_limit(query.limit, 20, 200)?;
        let after = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let archived = match query.archived {
            None | Some(Archived::False) => Some(false),
            Some(Archived::True) => Some(true),
            Some(Archived::Any) => None,
        };
        let mut listing = self.logs.list(user, archived, after, limit + 1);
        let (mut sessions, mut last_taken, mut next_cursor) = (Vec::new(), None, None);
        let (mut bytes, max_bytes) = (0, self.rules.limits.max_answer_bytes.get());
        while let Some(next) = listing.next().await? {
            let session = next.snapshot(user)?;
            if (query.tag.as_ref()).is_some_and(|tag| !session.record.tags.contains(tag)) {
                continue;
            }
            bytes += session.answer_len();
            if sessions.len() == limit as usize || (bytes > max_bytes && !sessions.is_empty()) {
                next_cursor = last_taken.as_ref().map(cursor);
                break;
            }
            if bytes > Batch::BYTES {
                budget::reserve(max_bytes).await?;
            }
            sessions.push(session);
            last_taken = Some(next.listed.position);
        }
        Ok(SessionPage {
            sessions,
            next_cursor,
            degraded: listing.failure.map(|failure| failure.detail()),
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
