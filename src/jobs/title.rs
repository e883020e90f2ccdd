//! Has the model name a session once its first message has had a reply.

use std::sync::Arc;

use super::calls::{Calls, Urgency};
use super::runner::{Job, JobError, Trigger};
use crate::chats::title::{self, Exchange};
use crate::error::Result;
use crate::llm::{ChatModel, Failure, prompts, titles};
use crate::logs::{Logs, Reading, Snapshot};
use crate::model::{LogKey, Title, TitleSource};
use crate::retry::retrying;

pub struct Titles {
    pub logs: Arc<Logs>,
    pub model: Arc<ChatModel>,
    pub calls: Arc<Calls>,
}

impl Job for Titles {
    const NAME: &'static str = "title";

    async fn is_due(&self, key: &LogKey, trigger: Trigger) -> Result<bool> {
        Ok(self.input(key, Reading::At(trigger.head)).await?.is_some())
    }

    async fn run(&self, key: &LogKey, _: Trigger, _: u32) -> Result<Option<Trigger>, JobError> {
        let Some((earlier, exchange)) = self.input(key, Reading::Background).await? else {
            return Ok(None);
        };
        let input = prompts::title_input(&exchange.question, &exchange.reply);
        let call = (self.model).complete(Self::NAME, &self.model.settings.title_prompt, &input);
        let answer = self.calls.make(&key.user.tenant, Urgency::Background, call);
        let text = titles::in_answer(&answer.await?);
        if text.is_empty() {
            return Err(Failure::Empty.into());
        }
        let commit = retrying(|| async {
            if let Some((now, same)) = self.input(key, Reading::Background).await?
                && (now.record.incarnation, &same) == (earlier.record.incarnation, &exchange)
            {
                let title = Title {
                    text: text.clone(),
                    source: TitleSource::Model,
                    made_from: exchange.seqs.into(),
                };
                title::set(&self.logs, &now, title).await?;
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
    ) -> Result<Option<(Arc<Snapshot>, Exchange)>> {
        retrying(|| async {
            let session = self
                .logs
                .view(key, reading, Default::default(), |_| Ok(()))
                .await?
                .0
                .snapshot;
            if !session.head.duties.awaits_model_title() {
                return Ok(None);
            }
            let input = title::read_both_ends(&session, Exchange::first).await?;
            Ok(input.map(|input| (session, input)))
        })
        .await
    }
}
