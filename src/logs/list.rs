//! Listing a user's sessions, hot and cold in one order: last active first.

use std::collections::{HashSet, VecDeque};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::tiers::Tiers;
use super::{Logs, Snapshot, Source, Want};
use crate::error::{Error, Result};
use crate::model::{Head, Listed, Position, Record, UserKey};
use crate::retry::retrying;

const LARGEST_PAGE: u32 = 500;
const CHECKS_AT_ONCE: usize = 4;

pub struct Listing<'a> {
    logs: &'a Logs,
    user: &'a UserKey,
    archived: Option<bool>,
    /// Where the caller began. What lies above it belongs to an earlier page.
    start: Option<Position>,
    hot: Pages<Session>,
    /// Each copy, with the head that the store has for its id.
    cold: Pages<(Session, Option<Head>)>,
    /// A session may be in both tiers.
    seen: HashSet<String>,
    /// Why the archive's sessions are left out, from some point on.
    pub failure: Option<Error>,
}

/// A listed session, whose record is not decoded until it is needed.
pub struct Session {
    pub listed: Listed,
    source: Source,
}

/// What has been read of one tier's list.
struct Pages<T> {
    items: VecDeque<T>,
    after: Option<Position>,
    /// How many to ask for next; 0 once the list has ended.
    size: u32,
}

impl<T> Pages<T> {
    fn is_due(&self) -> bool {
        self.items.is_empty() && self.size > 0
    }

    fn advance<'a>(&mut self, page: impl ExactSizeIterator<Item = &'a Listed> + Clone) {
        let is_full = Listed::is_full(page.clone(), self.size);
        self.size = if is_full {
            (self.size * 4).min(LARGEST_PAGE)
        } else {
            0
        };
        self.after = page.last().map(|last| last.position.clone());
    }
}

impl Logs {
    /// The sessions after a position, or only those whose flag is `archived`. The first page that
    /// is read holds `expected` of them, and later ones are larger.
    pub fn list<'a>(
        &'a self,
        user: &'a UserKey,
        archived: Option<bool>,
        after: Option<Position>,
        expected: u32,
    ) -> Listing<'a> {
        let size = expected.min(LARGEST_PAGE);
        let can_match = archived != Some(true) || self.can_archive;
        Listing {
            logs: self,
            user,
            archived,
            hot: Pages {
                items: VecDeque::new(),
                after: after.clone(),
                size: if can_match { size } else { 0 },
            },
            cold: Pages {
                items: VecDeque::new(),
                after: after.clone(),
                size,
            },
            start: after,
            seen: HashSet::new(),
            failure: None,
        }
    }

    pub fn list_all<'a>(&'a self, user: &'a UserKey) -> Listing<'a> {
        self.list(user, None, None, LARGEST_PAGE)
    }
}

impl Session {
    pub fn snapshot(&self, user: &UserKey) -> Result<Snapshot> {
        let Listed {
            position,
            head,
            record,
        } = &self.listed;
        let (key, source) = (user.session(&position.id), self.source.clone());
        Ok(Snapshot::new(
            &key,
            source,
            *head,
            Record::decode(record)?,
            Vec::new(),
        ))
    }

    /// A session that was opened again, in the place where the list met it.
    fn of(snapshot: &Snapshot, position: Position) -> Self {
        let listed = Listed {
            position,
            head: snapshot.head,
            record: snapshot.record.encode(),
        };
        Self {
            listed,
            source: snapshot.source.clone(),
        }
    }
}

impl Listing<'_> {
    pub async fn next(&mut self) -> Result<Option<Session>> {
        loop {
            // The store is read first: a session that it drops meanwhile is in the archive by then.
            while self.hot.is_due() {
                self.read_hot().await?;
            }
            if let Some(tiers) = self.logs.tiers.as_ref().filter(|_| self.cold.is_due()) {
                let outcome = self.read_cold(tiers).await;
                self.or_degrade(outcome)?;
            }
            let hot = self.hot.items.front().map(|hot| &hot.listed.position);
            let cold = self
                .cold
                .items
                .front()
                .map(|(cold, _)| &cold.listed.position);
            let session = if hot >= cold {
                let Some(session) = self.hot.items.pop_front() else {
                    return Ok(None);
                };
                Some(session)
            } else {
                let outcome = self.take_cold().await;
                self.or_degrade(outcome)?.flatten()
            };
            if let Some(Session { listed, .. }) = &session
                && (self.logs.tiers.is_none() || self.seen.insert(listed.position.id.clone()))
                && self
                    .archived
                    .is_none_or(|flag| flag == listed.head.archived)
            {
                return Ok(session);
            }
        }
    }

    fn or_degrade<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(failure @ Error::ArchiveUnavailable(_)) => {
                (self.failure, self.cold.size) = (Some(failure), 0);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    async fn read_hot(&mut self) -> Result<()> {
        let (logs, user, store) = (self.logs, self.user, &self.logs.hot.store);
        let page = store
            .list(user, self.archived, self.hot.after.as_ref(), self.hot.size)
            .await?;
        self.hot.advance(page.iter());
        let checked = |listed: Listed| async move {
            if (logs.tiers.as_ref()).is_none_or(|tiers| tiers.is_checked(&listed.head)) {
                return Ok(Some(Session {
                    listed,
                    source: Source::Hot(store.clone()),
                }));
            }
            let key = user.session(&listed.position.id);
            match Box::pin(retrying(|| logs.open_hot(&key, Want::NO_ENTRIES, false))).await {
                Err(Error::SessionNotFound | Error::ArchiveUnavailable(_)) => Ok(None),
                hot => Ok(Some(Session::of(&*hot?, listed.position))),
            }
        };
        let checks =
            stream::iter(Vec::from_iter(page.into_iter().map(checked))).buffered(CHECKS_AT_ONCE);
        let sessions: Result<Vec<_>> = checks.try_collect().await;
        self.hot.items.extend(sessions?.into_iter().flatten());
        Ok(())
    }

    async fn read_cold(&mut self, tiers: &Tiers) -> Result<()> {
        tiers.require_answers()?;
        let page = tiers.archive.list(
            self.user,
            self.archived,
            self.cold.after.as_ref(),
            self.cold.size,
        );
        let page = page.await?;
        self.cold.advance(page.iter().map(|(listed, _)| listed));
        let ids = Vec::from_iter(page.iter().map(|(listed, _)| &*listed.position.id));
        let heads = self.logs.hot.store.heads(self.user, &ids).await?;
        let sessions = page.into_iter().map(|(listed, copy)| {
            let archive = tiers.archive.clone();
            Session {
                listed,
                source: Source::Archive { archive, copy },
            }
        });
        self.cold.items.extend(sessions.zip(heads));
        Ok(())
    }

    /// The next copy, unless the store's list gives its session, or did on an earlier page.
    async fn take_cold(&mut self) -> Result<Option<Session>> {
        let (copy, hot) = self.cold.items.pop_front().expect("it is next");
        let position = &copy.listed.position;
        let belongs_here = |head: &Head| {
            let now = Position {
                active_at: head.active_at,
                id: position.id.clone(),
            };
            now >= *position && self.start.as_ref().is_none_or(|start| now < *start)
        };
        let is_checked =
            |head: &Head| (self.logs.tiers.as_ref()).is_none_or(|tiers| tiers.is_checked(head));
        match hot {
            None => Ok(Some(copy)),
            Some(_) if self.seen.contains(&position.id) => Ok(None),
            Some(head) if is_checked(&head) && !belongs_here(&head) => Ok(None),
            // It came back to the store after that was listed, or is older there than its copy.
            Some(_) => {
                let now = self.logs.find(&self.user.session(&position.id)).await?;
                let now = now.filter(|now| belongs_here(&now.head));
                Ok(now.map(|now| Session::of(&now, position.clone())))
            }
        }
    }
}
