//! Listing a user's sessions.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::{Stream, TryStreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Sessions, Snapshot, Want, retrying};
use crate::archive::CopyId;
use crate::error::{Error, Result};
use crate::model::ids::{SessionKey, UserKey};
use crate::model::record::Record;
use crate::store::{Listed, Position};

/// Sessions read at a time, in search of a tag or to the end.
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
    /// `true` lists the archive in place of the hot store.
    pub archived: Option<bool>,
}

#[derive(Clone, Copy)]
pub enum Tier {
    Hot,
    Archive,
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
        let tier = match query.archived {
            Some(true) => Tier::Archive,
            _ => Tier::Hot,
        };
        let mut sessions = Vec::new();
        let (mut batch, mut last_taken) = (limit + 1, None);
        loop {
            let listed = self.listed(user, tier, after.as_ref(), batch).await?;
            let more = listed.last().filter(|_| listed.len() == batch as usize);
            after = more.map(|(last, _)| last.position.clone());
            for (session, copy) in listed {
                let key = user.session(&session.position.id);
                let Some(snapshot) = self.as_listed(&key, &session, copy).await? else {
                    continue;
                };
                if query
                    .tag
                    .as_ref()
                    .is_some_and(|tag| !snapshot.record.tags.contains(tag))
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
                sessions.push(snapshot);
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

    /// A session in transit is listed only if its move ends in the hot store.
    async fn as_listed(
        &self,
        key: &SessionKey,
        listed: &Listed,
        copy: Option<CopyId>,
    ) -> Result<Option<Snapshot>> {
        if !listed.head.duties.in_transit() {
            let record = Record::decode(&listed.record)?;
            return Ok(Some(
                Snapshot::new(key, listed.head, record, Vec::new()).archived_as(copy),
            ));
        }
        match retrying(|| self.open_hot(key, Want::Newest(0), false)).await {
            Err(Error::SessionNotFound) => Ok(None),
            settled => Ok(Some(Arc::unwrap_or_clone(settled?))),
        }
    }

    async fn listed(
        &self,
        user: &UserKey,
        tier: Tier,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<(Listed, Option<CopyId>)>> {
        Ok(match (tier, self.archive()) {
            (Tier::Hot, _) => {
                let page = self.store.list(user, after, limit).await?;
                page.into_iter().map(|listed| (listed, None)).collect()
            }
            (Tier::Archive, Some(archive)) => {
                let page = archive.list(user, after, limit).await?.into_iter();
                page.map(|(listed, copy)| (listed, Some(copy))).collect()
            }
            (Tier::Archive, None) => Vec::new(),
        })
    }

    /// All of the user's sessions in a tier, last active first, read a page at a time.
    pub fn all_listed(&self, user: &UserKey, tier: Tier) -> impl Stream<Item = Result<Listed>> {
        let pages = stream::try_unfold(
            Some(None),
            move |next: Option<Option<Position>>| async move {
                let Some(after) = next else {
                    return Ok::<_, Error>(None);
                };
                let page = self.listed(user, tier, after.as_ref(), FILTER_PAGE).await?;
                let last = page.get(FILTER_PAGE as usize - 1);
                let next = last.map(|(last, _)| Some(last.position.clone()));
                let page = Vec::from_iter(page.into_iter().map(|(listed, _)| Ok(listed)));
                Ok(Some((stream::iter(page), next)))
            },
        );
        pages.try_flatten()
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
