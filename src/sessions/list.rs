//! Listing a user's sessions.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Sessions, Snapshot};
use crate::error::{Error, Result};
use crate::ids::UserKey;
use crate::record::Record;
use crate::store::Position;

/// Sessions read at a time in search of a tag.
const FILTER_PAGE: u32 = 500;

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
}

pub struct SessionPage {
    pub sessions: Vec<Snapshot>,
    pub next_cursor: Option<String>,
}

impl Sessions {
    pub async fn list(&self, user: &UserKey, query: &ListQuery) -> Result<SessionPage> {
        user.require_named()?;
        let limit = super::input::check_limit(query.limit, 20, 200)?;
        let mut after = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let mut sessions = Vec::new();
        let (mut batch, mut last_taken) = (limit + 1, None);
        loop {
            let listed = self.store.list(user, after.as_ref(), batch).await?;
            let more = listed.last().filter(|_| listed.len() == batch as usize);
            after = more.map(|last| last.position.clone());
            for session in listed {
                let record = Record::decode(&session.record)?;
                if query
                    .tag
                    .as_ref()
                    .is_some_and(|tag| !record.tags.contains(tag))
                {
                    continue;
                }
                if sessions.len() == limit as usize {
                    let next_cursor = last_taken.as_ref().map(cursor);
                    return Ok(SessionPage {
                        sessions,
                        next_cursor,
                    });
                }
                let key = user.session(&session.position.id);
                sessions.push(Snapshot::new(&key, session.head, record, Vec::new()));
                last_taken = Some(session.position);
            }
            if after.is_none() {
                let next_cursor = None;
                return Ok(SessionPage {
                    sessions,
                    next_cursor,
                });
            }
            batch = (batch * 4).min(FILTER_PAGE);
        }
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
