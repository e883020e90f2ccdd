//! Has the model name a session once its first message has had a reply.

use std::sync::Arc;

use super::runner::{Job, JobError, Trigger};
use crate::chats::title::{self, first_words};
use crate::error::Result;
use crate::llm::{ChatModel, Failure, prompts, prose};
use crate::logs::{Logs, Reading, Snapshot};
use crate::message::{Facts, Kind};
use crate::model::{Entry, LogKey, Seq, Title, TitleSource};
use crate::retry::retrying;

pub struct Titles {
    pub logs: Arc<Logs>,
    pub model: Arc<ChatModel>,
}

impl Job for Titles {
    const NAME: &'static str = "title";

    async fn is_due(&self, key: &LogKey, trigger: Trigger) -> Result<bool> {
        Ok(self.input(key, Reading::At(trigger.head)).await?.is_some())
    }

    async fn run(&self, key: &LogKey, _: Trigger, _: u32) -> Result<Option<Seq>, JobError> {
        let Some((earlier, input)) = self.input(key, Reading::Background).await? else {
            return Ok(None);
        };
        let answer = (self.model).complete(Self::NAME, &self.model.settings.title_prompt, &input);
        let text = prose::title(&answer.await?);
        if text.is_empty() {
            return Err(Failure::Empty.into());
        }
        let commit = retrying(|| async {
            if let Some((now, same)) = self.input(key, Reading::Background).await?
                && (now.record.incarnation, &same) == (earlier.record.incarnation, &input)
            {
                let (text, source) = (text.clone(), TitleSource::Model);
                title::set(&self.logs, &now, Title { text, source }).await?;
            }
            Ok(None)
        });
        Ok(commit.await?)
    }
}

impl Titles {
    /// What to show the model, if the session awaits its title and has had a reply.
    async fn input(
        &self,
        key: &LogKey,
        reading: Reading,
    ) -> Result<Option<(Arc<Snapshot>, String)>> {
        retrying(|| async {
            let session = self
                .logs
                .view(key, reading, None, |_| Ok(()))
                .await?
                .0
                .snapshot;
            if !session.head.duties.awaits_model_title() {
                return Ok(None);
            }
            let input = title::read_both_ends(&session, first_exchange).await?;
            Ok(input.map(|input| (session, input)))
        })
        .await
    }
}

fn first_exchange(entries: &[Entry]) -> Option<String> {
    let is_users = |entry: &Entry| Facts::of(entry).kind() == Kind::User;
    let entries = &entries[entries.iter().position(is_users)?..];
    let reply = first_words(entries, Kind::Assistant)?;
    Some(prompts::title_input(
        &first_words(entries, Kind::User)?,
        &reply,
    ))
}
