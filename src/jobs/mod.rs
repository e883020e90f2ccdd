//! The work that no request waits for: summaries, titles, vectors and copies.
//!
//! Copies have an agenda in the store. For the rest, an event of a log only says where to look,
//! and each job works out from the stored state whether anything is due. So work that a replica
//! leaves undone is found again by the next request.

mod calls;
mod copy;
mod lease;
mod runner;
mod summary;
mod title;
mod vectors;

use std::sync::Arc;

use self::calls::Calls;
use self::copy::Copier;
use self::runner::{Policy, Runner, Trigger};
use self::summary::Summaries;
use self::title::Titles;
use self::vectors::Vectors;
use crate::archive;
use crate::chats::Windows;
use crate::error::{Error, Result};
use crate::llm::ChatModel;
use crate::llm::embedder::Embedder;
use crate::logs::{Cause, Event, Idempotency, Listener, Logs, Snapshot};
use crate::model::{LogKey, LogKind};

pub struct Jobs {
    logs: Arc<Logs>,
    summaries: Option<Arc<Runner<Summaries>>>,
    titles: Option<Arc<Runner<Titles>>>,
    vectors: Option<Arc<Runner<Vectors>>>,
    copier: Copier,
}

impl Jobs {
    pub fn start(
        logs: Arc<Logs>,
        windows: Windows,
        model: Option<ChatModel>,
        embedder: Option<Arc<Embedder>>,
        archive: &archive::Settings,
    ) -> Arc<Self> {
        let chat_jobs = model.map(Arc::new).map(|model| {
            let calls = calls_of_chat_model(model.clone());
            let policy = Policy::of_chat_model(calls.clone());
            let titles = Titles {
                logs: logs.clone(),
                model: model.clone(),
                calls: calls.clone(),
            };
            let summaries = Summaries {
                logs: logs.clone(),
                windows,
                model,
                calls,
            };
            (
                Runner::new(summaries, logs.clone(), policy.clone()),
                Runner::new(titles, logs.clone(), policy),
            )
        });
        let (summaries, titles) = chat_jobs.unzip();
        let vectors = embedder.map(|embedder| {
            let calls = calls_of_embedder(embedder.clone());
            let vectors = Vectors {
                logs: logs.clone(),
                embedder,
                calls: calls.clone(),
            };
            Runner::new(vectors, logs.clone(), Policy::of_embedder(calls))
        });
        let copier = Copier::start(logs.clone(), archive);
        let jobs = Arc::new(Self {
            logs,
            summaries,
            titles,
            vectors,
            copier,
        });
        jobs.logs.listen(Arc::downgrade(&jobs) as _);
        jobs
    }

    /// Has the model bring the summary up to date, and waits for it.
    pub async fn summarize_now(
        &self,
        key: &LogKey,
        idempotency: Option<&Idempotency>,
    ) -> Result<Arc<Snapshot>> {
        match &self.summaries {
            Some(runner) => runner.job.summarize_now(key, idempotency).await,
            None => Err(self
                .logs
                .find(key)
                .await?
                .map_or(Error::SessionNotFound, |_| Error::NoModel)),
        }
    }

    /// Does what should not wait for the next start.
    pub async fn stop(&self) {
        self.copier.flush().await;
    }
}

fn calls_of_chat_model(model: Arc<ChatModel>) -> Arc<Calls> {
    let at_once = model.settings.max_concurrent.get() as usize;
    Calls::new(at_once, Policy::CHAT_BACKOFF, move || {
        let model = model.clone();
        Box::pin(async move { model.probe().await })
    })
}

fn calls_of_embedder(embedder: Arc<Embedder>) -> Arc<Calls> {
    // A model in this process is kept busy by one call.
    let at_once = embedder.settings.base_url.as_ref().map_or(1, |_| 4);
    Calls::new(at_once, Policy::EMBEDDER_BACKOFF, move || {
        let embedder = embedder.clone();
        Box::pin(async move { embedder.probe().await })
    })
}

impl Listener for Jobs {
    fn notice(&self, event: Event<'_>) {
        let Event {
            key,
            head,
            cause,
            new_text_after,
        } = event;
        let by_write = matches!(cause, Cause::Create | Cause::Write);
        let trigger = Trigger {
            head,
            by_write,
            after: new_text_after.unwrap_or(0),
        };
        // An imported chat costs no call of the model until it is used.
        let is_in_use = key.kind == LogKind::Chat && (by_write || cause == Cause::Prompt);
        if let Some(summaries) = self.summaries.as_ref().filter(|_| is_in_use) {
            summaries.trigger(key, trigger);
        }
        // A session's first title is written just after the request's own write.
        let may_need_title =
            (is_in_use || cause == Cause::Background) && head.duties.awaits_model_title();
        if let Some(titles) = self.titles.as_ref().filter(|_| may_need_title) {
            titles.trigger(key, trigger);
        }
        let has_new_text = new_text_after.is_some() && !key.user.is_anonymous();
        if let Some(vectors) = self.vectors.as_ref().filter(|_| has_new_text) {
            vectors.trigger(key, trigger);
        }
    }
}
