//! Titles that the caller did not set: the start of the first user message, then the model's.

use std::sync::Arc;

use super::{Job, Setback, ask};
use crate::error::Result;
use crate::llm::{Client, Failure, prompts, prose};
use crate::message::{self, Facts, Kind};
use crate::model::entry::Entry;
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::record::{Record, Title, TitleSource};
use crate::sessions::view::Reading;
use crate::sessions::{Change, Sessions, Snapshot, Want, compute, retrying};
use crate::store::Side;

/// How many entries from each end are searched for words: an agent can take many steps to reply.
const SEARCHED: u32 = 16;

/// The title that a new session gets from its own entries.
pub async fn opening_title(entries: &[Entry]) -> Option<Title> {
    let by_user = entries.iter().filter(|entry| is_user_message(entry));
    scan(by_user.take(SEARCHED as usize).cloned().collect(), opening).await
}

fn is_user_message(entry: &Entry) -> bool {
    Facts::of(entry).kind() == Kind::User
}

async fn scan<T: Send + 'static>(entries: Vec<Entry>, read: fn(&[Entry]) -> T) -> T {
    let bytes = entries.iter().map(Entry::message_len).sum();
    compute(bytes, move || read(&entries)).await
}

fn opening(entries: &[Entry]) -> Option<Title> {
    let text = prose::opening(&first_words(entries, Kind::User)?);
    let source = TitleSource::Opening;
    Some(Title { text, source })
}

fn first_words(entries: &[Entry], kind: Kind) -> Option<String> {
    let of_kind = (entries.iter()).filter(|entry| Facts::of(entry).kind() == kind);
    let mut texts = of_kind.map(|entry| message::text(&entry.message()));
    texts.find(|text| !text.is_empty())
}

impl Sessions {
    pub(super) async fn title_from_opening(&self, key: &SessionKey) -> Result<Head> {
        retrying(|| async {
            let snapshot = self.open_hot(key, Want::Newest(SEARCHED), false).await?;
            let title = match snapshot.record.title {
                None => self.at_both_ends(key, &snapshot, opening).await?,
                Some(_) => None,
            };
            match title {
                Some(title) => self.commit_title(key, &snapshot, title).await,
                None => Ok(snapshot.head),
            }
        })
        .await
    }

    pub(super) async fn title_from_model(
        &self,
        key: &SessionKey,
        model: &Client,
    ) -> Result<(), Setback> {
        let Some((earlier, input)) = self.title_input(key, Reading::Background).await? else {
            return Ok(());
        };
        let text =
            prose::title(&ask(model, Job::Title, &model.settings.title_prompt, &input).await?);
        if text.is_empty() {
            return Err(Failure::Empty.into());
        }
        let commit = retrying(|| async {
            let now = self.title_input(key, Reading::Background).await?;
            let stands = |(now, same): &(Arc<Snapshot>, String)| {
                now.record.incarnation == earlier.record.incarnation && *same == input
            };
            if let Some((snapshot, _)) = now.filter(stands) {
                let (text, source) = (text.clone(), TitleSource::Model);
                self.commit_title(key, &snapshot, Title { text, source })
                    .await?;
            }
            Ok(())
        });
        Ok(commit.await?)
    }

    /// What to show the model, if the session awaits its title and has had a reply.
    pub(super) async fn title_input(
        &self,
        key: &SessionKey,
        reading: Reading,
    ) -> Result<Option<(Arc<Snapshot>, String)>> {
        let exchange = |entries: &[Entry]| {
            let entries = &entries[entries.iter().position(is_user_message)?..];
            let reply = first_words(entries, Kind::Assistant)?;
            Some(prompts::title_input(
                &first_words(entries, Kind::User)?,
                &reply,
            ))
        };
        retrying(|| async {
            let snapshot = self.view(key, reading, None, |_| Ok(())).await?.0.snapshot;
            if !snapshot.head.duties.awaits_model_title() {
                return Ok(None);
            }
            let input = self.at_both_ends(key, &snapshot, exchange).await?;
            Ok(input.map(|input| (snapshot, input)))
        })
        .await
    }

    /// Runs `read` on the first entries and the newest ones.
    async fn at_both_ends<T: Send + 'static>(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        read: fn(&[Entry]) -> T,
    ) -> Result<T> {
        let mut entries = self.range(key, snapshot, Side::After(0), SEARCHED).await?;
        entries.extend_from_slice(snapshot.newest(SEARCHED));
        Ok(scan(entries, read).await)
    }

    async fn commit_title(
        &self,
        key: &SessionKey,
        snapshot: &Snapshot,
        title: Title,
    ) -> Result<Head> {
        let change = Change {
            record: Some(Record {
                title: Some(title),
                ..Record::clone(&snapshot.record)
            }),
            background: true,
            ..Change::default()
        };
        Ok(self.commit(key, snapshot, change, None).await?.head)
    }
}
