//! The next prompt of a session.

mod in_use;
mod recall;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::budget;
use crate::context::{NeedsOlder, Plan, Recalled, Request, plan};
use crate::cpu::{BRIEF_BYTES, compute};
use crate::error::{Error, Result};
use crate::json;
use crate::limits::Limits;
use crate::logs::{Cause, Event, Logs, Reading, View};
use crate::model::{Batch, Head, LogKey, PromptLimits, Seq};
use crate::retry::retrying;
use crate::search::Searcher;

#[derive(Clone, Copy, Default, Deserialize, IntoParams, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[into_params(parameter_in = Query)]
pub struct ContextOptions {
    /// A hard limit, which covers `system` and `recalled`. The window's by default.
    #[param(value_type = Option<u32>, minimum = 1)]
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_tokens: Option<NonZeroU32>,
    /// Pinned messages included. It never cuts into the newest turn. The window's by default;
    /// if that is unset too, 50 unless there is a `maxTokens`.
    #[param(value_type = Option<u32>, minimum = 1)]
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_messages: Option<NonZeroU32>,
    /// Clips longer tool results to this many tokens, in the view only.
    #[param(value_type = Option<u32>, minimum = 1)]
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_result_tokens: Option<NonZeroU32>,
    /// `true` says that you will add a user message to this prompt. The last stored turn is then
    /// an old one: its open calls are abandoned, it can be cut, and it never causes a 422.
    before_user: Option<bool>,
    /// `true` folds the pinned messages and `system` into one leading system message.
    inline: Option<bool>,
    /// `true` adds `sent`.
    explain: Option<bool>,
    /// `false` fills the window to the brim, at the cost of the provider's prompt cache.
    stable: Option<bool>,
    /// How many search hits for the newest user message to add, from outside the window.
    recall: Option<u32>,
    /// `false` reads without sliding the expiry, and without making the summary follow these limits.
    touch: Option<bool>,
}

impl ContextOptions {
    fn limits(&self) -> PromptLimits {
        PromptLimits {
            max_messages: self.max_messages.map(NonZeroU32::get),
            max_tokens: self.max_tokens.map(NonZeroU32::get),
            max_result_tokens: self.max_result_tokens.map(NonZeroU32::get),
        }
    }

    fn plan<'a>(
        &self,
        view: &'a View,
        recalled: &'a [Recalled],
        max_bytes: usize,
    ) -> Result<Plan<'a>, NeedsOlder> {
        let request = Request {
            max_bytes: max_bytes.saturating_sub(system_bytes(view)),
            before_user: self.before_user == Some(true),
            stable: self.stable != Some(false),
            inline: self.inline == Some(true),
            explain: self.explain == Some(true),
            recalled,
            ..Request::under(view.snapshot.record.window.under(self.limits()))
        };
        plan(view.source(), request)
    }
}

pub struct Prompts {
    pub logs: Arc<Logs>,
    pub searcher: Arc<Searcher>,
    pub limits: Limits,
    /// Whether a model writes summaries.
    pub are_summarized: bool,
}

impl Prompts {
    /// The Context as JSON. `written` is the head that a write of this request has just left.
    pub async fn context(
        &self,
        key: &LogKey,
        options: ContextOptions,
        written: Option<Head>,
    ) -> Result<Vec<u8>> {
        let touch = options.touch != Some(false);
        let reading = written.map_or(Reading::Asked { touch }, Reading::At);
        let (recalled, degraded) = match options.recall {
            None | Some(0) => (Vec::new(), None),
            Some(_) => Box::pin(self.recalled(key, reading, options)).await?,
        };
        let recalled: Arc<[Recalled]> = recalled.into();
        let mut context = retrying(|| self.make(key, reading, options, recalled.clone())).await?;
        if let Some(cause) = degraded {
            context.pop();
            context.extend(format!(r#","degraded":{}}}"#, json::to_raw(&cause)).into_bytes());
        }
        Ok(context)
    }

    async fn make(
        &self,
        key: &LogKey,
        reading: Reading,
        options: ContextOptions,
        recalled: Arc<[Recalled]>,
    ) -> Result<Vec<u8>> {
        let max_bytes = self.limits.max_answer_bytes.get();
        let write_if_brief = |view: &View| {
            let plan = options.plan(view, &recalled, max_bytes)?;
            let bytes = plan.answer_len() + system_bytes(view);
            let outlines = plan.all_entries().filter(|entry| entry.is_outline());
            let outlines = Vec::from_iter(BTreeSet::from_iter(outlines.map(|entry| entry.seq)));
            let is_brief = bytes <= Batch::BYTES
                && outlines.is_empty()
                && plan.repaired_bytes() <= BRIEF_BYTES;
            Ok((is_brief.then(|| write(&plan, view)), bytes, outlines))
        };
        let (view, (context, bytes, outlines)) = self
            .logs
            .view(key, reading, options.limits(), write_if_brief)
            .await?;
        if matches!(reading, Reading::Asked { .. }) {
            self.logs
                .announce(Event::of(key, view.snapshot.head, Cause::Prompt));
        }
        let session = view.snapshot.clone();
        let context = match context {
            Some(context) => context?,
            None => Box::pin(self.write_long(view, options, recalled, bytes, &outlines)).await?,
        };
        self.record_use(&session, options).await;
        Ok(context)
    }

    /// Writes a context of about `bytes` that is too long to write on an async worker.
    async fn write_long(
        &self,
        mut view: View,
        options: ContextOptions,
        recalled: Arc<[Recalled]>,
        bytes: usize,
        outlines: &[Seq],
    ) -> Result<Vec<u8>> {
        let max_bytes = self.limits.max_answer_bytes.get();
        // The least valid prompt may pass the limit, as a page's one item may.
        if bytes > max_bytes.saturating_add(2 * self.limits.max_body_bytes) {
            return Err(Error::PromptTooLarge { bytes });
        }
        budget::reserve(bytes).await?;
        view.fill_in(outlines).await?;
        let plan_and_write = move || {
            let plan = options.plan(&view, &recalled, max_bytes);
            write(&plan.expect("this view was enough a moment ago"), &view)
        };
        compute(usize::MAX, plan_and_write).await
    }
}

/// The most that the system prompt and the summary add to a Context, which has the summary twice.
fn system_bytes(view: &View) -> usize {
    let record = &view.snapshot.record;
    let summaries = record.summary.iter().chain(&record.upcoming);
    let summary = summaries
        .map(|summary| summary.text.len())
        .max()
        .unwrap_or(0);
    view.snapshot.answer_len() + 2 * summary
}

fn write(plan: &Plan, view: &View) -> Result<Vec<u8>> {
    if let Some(needed_tokens) = plan.needed_tokens() {
        return Err(Error::BudgetTooSmall { needed_tokens });
    }
    let (version, mut out) = (view.snapshot.head.version.hex(), Vec::new());
    plan.write(&String::from_utf8_lossy(&version), &mut out);
    Ok(out)
}
