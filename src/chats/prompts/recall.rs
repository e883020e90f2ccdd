//! What a prompt recalls from outside its window.

use super::{ContextOptions, Prompts};
use crate::context::Recalled;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::json;
use crate::logs::{Reading, View};
use crate::message::{self, Facts, Kind};
use crate::model::{Entry, LogKey, UserKey};
use crate::retry::retrying;
use crate::search::{Found, Hit, MOST_HITS, Search, Shown};

impl ContextOptions {
    fn check_recall(&self, user: &UserKey) -> Result<()> {
        match self.recall {
            None | Some(0) => Ok(()),
            Some(1..=MOST_HITS) => user.require_named(),
            Some(_) => Err(Error::invalid(format!(
                "`recall` must be from 0 to {MOST_HITS}"
            ))),
        }
    }
}

impl Prompts {
    /// The best hits for the newest user message, among what the prompt would not hold anyway,
    /// and why the search was degraded if it was.
    pub(super) async fn recalled(
        &self,
        key: &LogKey,
        reading: Reading,
        options: ContextOptions,
    ) -> Result<(Vec<Recalled>, Option<String>)> {
        options.check_recall(&key.user)?;
        let max_bytes = self.limits.max_answer_bytes.get();
        let window = |view: &View| {
            let plan = options.plan(view, &[], max_bytes)?;
            let is_users = |entry: &&Entry| Facts::of(entry).kind() == Kind::User;
            let seqs = plan.all_entries().map(|entry| entry.seq).collect();
            Ok((plan.entries().filter(is_users).last().cloned(), seqs))
        };
        let found = retrying(|| async {
            let (view, (mut newest, seqs)) = self
                .logs
                .view(key, reading, options.limits(), window)
                .await?;
            if let Some(outline) = newest.take_if(|entry| entry.is_outline()) {
                newest = view
                    .snapshot
                    .between(outline.seq - 1, outline.seq)
                    .await?
                    .pop();
            }
            Ok((newest, seqs))
        });
        let (Some(newest), seqs) = found.await? else {
            return Ok((Vec::new(), None));
        };
        let query = compute(newest.message_len(), move || {
            message::text(&newest.message())
        })
        .await;
        if query.trim().is_empty() {
            return Ok((Vec::new(), None));
        }
        let search = Search {
            query: Some(query),
            limit: options.recall,
            ..Search::default()
        };
        let session = key.clone();
        let found = self.searcher.search(
            &key.user,
            search,
            Some(Shown { session, seqs }),
            max_bytes / 2,
        );
        let Found { hits, degraded, .. } = found.await?;
        let counted = |hit: &Hit| Recalled {
            json: json::to_raw(hit),
            tokens: message::MESSAGE_TOKENS + message::count_tokens(&hit.text),
        };
        let bytes = hits.iter().map(|hit| hit.text.len()).sum();
        let recalled = compute(bytes, move || hits.iter().map(counted).collect());
        Ok((recalled.await, degraded))
    }
}
