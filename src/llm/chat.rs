//! The model that writes summaries and titles.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::endpoint::Endpoint;
use super::{Failure, prompts, prose};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::{json, message};

/// No reply that is asked for here comes near these.
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_REPLY_DEPTH: usize = 32;
/// OpenAI's word, and those that compatible servers pass on from other APIs.
const NORMAL_STOPS: [&str; 7] = [
    "stop",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
    "complete",
    "completed",
];

/// Each field is described in `config/default.toml`.
#[derive(Clone, Deserialize)]
pub struct Settings {
    base_url: String,
    model: String,
    api_key: String,
    timeout_seconds: NonZeroU32,
    pub max_concurrent: NonZeroU32,
    max_reply_tokens: Option<NonZeroU32>,
    pub chunk_tokens: NonZeroU32,
    pub summary_words: NonZeroU32,
    pub summary_prompt: String,
    pub title_prompt: String,
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    message: Reply,
    finish_reason: Option<String>,
    /// Gateways report here that their provider failed in the middle of a reply.
    error: Option<IgnoredAny>,
}

impl Choice {
    /// Servers have many names for what goes wrong, so any that is not known to be good is bad.
    /// Some give no reason at all.
    fn is_complete(&self) -> bool {
        let reason = self.finish_reason.as_deref().unwrap_or_default();
        let is_normal = |stop: &&str| stop.eq_ignore_ascii_case(reason);
        self.error.is_none() && (reason.is_empty() || NORMAL_STOPS.iter().any(is_normal))
    }
}

#[derive(Deserialize)]
struct Reply {
    content: Option<Box<RawValue>>,
}

pub struct ChatModel {
    pub settings: Settings,
    endpoint: Endpoint,
}

impl ChatModel {
    /// `None` if no model is configured.
    pub fn new(settings: Settings) -> Result<Option<Self>> {
        if settings.base_url.trim().is_empty() != settings.model.is_empty() {
            return Err(Error::invalid(
                "set both llm.base_url and llm.model, or neither",
            ));
        }
        if settings.model.is_empty() {
            return Ok(None);
        }
        let timeout_seconds = settings.timeout_seconds.get().into();
        let endpoint = Endpoint::new(
            "llm",
            &settings.base_url,
            "chat/completions",
            &settings.api_key,
            timeout_seconds,
        )?;
        Ok(Some(Self { settings, endpoint }))
    }

    /// The model's answer, without its reasoning. The call is counted under the name `job`.
    pub async fn complete(
        &self,
        job: &'static str,
        instructions: &str,
        input: &str,
    ) -> Result<String, Failure> {
        METRICS.model_call(job, self.ask(instructions, input)).await
    }

    /// Asks what any working model can answer.
    pub async fn probe(&self) -> Result<(), Failure> {
        let answer = self.complete("probe", "Reply with one word.", "hello");
        answer.await.map(drop)
    }

    /// Sends no option unasked: servers disagree on their names, and refuse the others.
    async fn ask(&self, instructions: &str, input: &str) -> Result<String, Failure> {
        let messages = json!([
            {"role": "system", "content": instructions},
            {"role": "user", "content": input},
        ]);
        let mut body = json!({"model": self.settings.model, "messages": messages});
        if let Some(tokens) = self.settings.max_reply_tokens {
            body["max_tokens"] = json!(tokens);
        }
        let reply = self.endpoint.post(&body, MAX_REPLY_BYTES).await?;
        let reply = json::sanitize(reply, MAX_REPLY_DEPTH);
        let completion = reply.and_then(|reply| json::parse::<Completion>(&reply));
        let choice = completion.ok().and_then(|c| c.choices.into_iter().next());
        let choice = choice.ok_or(Failure::Malformed)?;
        if !choice.is_complete() {
            return Err(Failure::Unfinished);
        }
        // Some servers answer with a list of parts.
        let content = choice.message.content.ok_or(Failure::Empty)?;
        let text = message::text(&format!(r#"{{"role":"assistant","content":{content}}}"#));
        let answer = prose::after_thinking(&text).ok_or(Failure::Unfinished)?;
        if prompts::is_echo(answer, input) {
            return Err(Failure::Echo);
        }
        match prose::untagged(answer) {
            "" => Err(Failure::Empty),
            answer => Ok(answer.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn is_complete(reason: Value, error: Value) -> bool {
        let choice =
            json!({"message": {"content": "They"}, "finish_reason": reason, "error": error});
        crate::samples::parsed::<Choice>(choice).is_complete()
    }

    #[test]
    fn only_a_normal_stop_completes_a_reply() {
        for reason in [
            json!("stop"),
            json!("STOP"),
            json!("eos_token"),
            Value::Null,
        ] {
            assert!(is_complete(reason.clone(), Value::Null), "{reason}");
            assert!(!is_complete(reason, json!({"code": 502})));
        }
        for reason in [
            "length",
            "content_filter",
            "error",
            "abort",
            "tool_calls",
            "model_length",
            "MAX_TOKENS",
            "insufficient_system_resource",
            "refusal",
            "a reason of tomorrow",
        ] {
            assert!(!is_complete(json!(reason), Value::Null), "{reason}");
        }
    }
}
