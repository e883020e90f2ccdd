//! Storing what an import has read.

use std::collections::HashSet;

use futures_util::future::{join, join_all};
use serde::Deserialize;
use utoipa::ToSchema;

use super::Transfer;
use super::forms::{Incoming, IncomingSession};
use super::report::{Label, Report, Status};
use crate::error::Result;
use crate::memories::OnKnown;
use crate::model::{Memory, UserKey};

/// What happens to an id that is taken.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    #[default]
    Skip,
    Replace,
}

pub struct Item {
    pub label: Label,
    pub incoming: Result<Incoming>,
}

pub struct Saver<'a> {
    pub transfer: &'a Transfer,
    pub user: &'a UserKey,
    pub on_conflict: OnConflict,
}

impl Saver<'_> {
    /// An error of the store ends the import, which can be sent again.
    pub async fn store(&self, mut items: Vec<Item>, report: &mut Report) -> Result<()> {
        while !items.is_empty() {
            // Items are stored side by side, but two with one id in the order of the file.
            let mut ids = HashSet::new();
            let labels = items.iter().map(|item| &item.label);
            let distinct = labels
                .map(|label| label.session_id.as_ref().or(label.memory_id.as_ref()))
                .take_while(|id| id.is_none_or(|id| ids.insert(id)))
                .count();
            let rest = items.split_off(distinct);
            for (label, outcome) in self.store_distinct(items).await {
                match outcome {
                    Err(error) if error.is_server_error() => return Err(error),
                    outcome => report.add(label, outcome),
                }
            }
            items = rest;
        }
        Ok(())
    }

    async fn store_distinct(&self, items: Vec<Item>) -> Vec<(Label, Result<Status>)> {
        let (mut memories, mut sessions) = (Vec::new(), Vec::new());
        for Item { label, incoming } in items {
            // Memories go to one log together, so their outcomes are filled in below.
            let session = incoming.map(|incoming| match incoming {
                Incoming::Session(session) => Some(session),
                Incoming::Memory(memory) => {
                    memories.push(memory);
                    None
                }
            });
            sessions.push(async move {
                let outcome = match (session, &label.session_id) {
                    (Ok(Some(session)), Some(id)) => Some(self.store_session(id, *session).await),
                    (other, _) => other.err().map(Err),
                };
                (label, outcome)
            });
        }
        let (outcomes, saved) = join(join_all(sessions), self.store_memories(&memories)).await;
        let mut saved = saved.into_iter();
        let filled =
            |(label, outcome): (_, Option<_>)| Some((label, outcome.or_else(|| saved.next())?));
        outcomes.into_iter().filter_map(filled).collect()
    }

    async fn store_session(&self, id: &str, incoming: IncomingSession) -> Result<Status> {
        let (key, sessions) = (self.user.session(id), &self.transfer.sessions);
        let replace = self.on_conflict == OnConflict::Replace;
        let stored = sessions.import(&key, incoming.session, replace, incoming.archived);
        Ok(match stored.await? {
            true => Status::Imported,
            false => Status::Skipped,
        })
    }

    /// In one write or, if that is refused, one by one, so that a bad memory costs no other.
    async fn store_memories(&self, memories: &[Memory]) -> Vec<Result<Status>> {
        if memories.is_empty() {
            return Vec::new();
        }
        match self.save(memories).await {
            Ok(statuses) => statuses.into_iter().map(Ok).collect(),
            Err(error) if error.is_server_error() => vec![Err(error); memories.len()],
            Err(_) => {
                let mut outcomes = Vec::new();
                for one in memories.chunks(1) {
                    outcomes.push(self.save(one).await.map(|statuses| statuses[0]));
                }
                outcomes
            }
        }
    }

    async fn save(&self, memories: &[Memory]) -> Result<Vec<Status>> {
        let (on_known, if_known) = match self.on_conflict {
            OnConflict::Skip => (OnKnown::Skip, Status::Skipped),
            OnConflict::Replace => (OnKnown::Replace, Status::Imported),
        };
        let saved = (self.transfer.memories).save(self.user, memories, on_known, None);
        let status = |known: &Option<_>| known.map_or(Status::Imported, |_| if_known);
        Ok(saved.await?.iter().map(status).collect())
    }
}
