//! One chat completion, and every way in which it can fail.

use std::num::NonZeroU32;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use reqwest::header::RETRY_AFTER;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::{prompts, prose};
use crate::error::{Error, Result};
use crate::{json, message};

/// No reply that is asked for here comes near these.
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_REPLY_DEPTH: usize = 32;

/// Each field is described in `config/default.toml`.
#[derive(Clone, Deserialize)]
pub struct Settings {
    base_url: String,
    model: String,
    api_key: String,
    timeout_seconds: NonZeroU32,
    max_concurrent: NonZeroU32,
    max_reply_tokens: Option<NonZeroU32>,
    pub chunk_tokens: NonZeroU32,
    pub summary_words: NonZeroU32,
    pub summary_prompt: String,
    pub title_prompt: String,
}

/// Holds no text of the conversation or of the reply, so that it can be logged.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Failure {
    #[error("its server did not answer within llm.timeout_seconds")]
    TimedOut,
    #[error("its server could not be reached at llm.base_url")]
    Unreachable,
    #[error("its server answered {status}")]
    Refused {
        status: u16,
        retry_after_seconds: Option<u64>,
    },
    #[error("its server did not answer with a chat completion")]
    Malformed,
    #[error("it stopped before it had finished")]
    Unfinished,
    #[error("its reply was empty")]
    Empty,
    #[error("it copied the conversation")]
    Echo,
}

impl Failure {
    pub fn retry_after_seconds(self) -> Option<u64> {
        match self {
            Self::Refused {
                retry_after_seconds,
                ..
            } => retry_after_seconds,
            _ => None,
        }
    }

    /// Whether a shorter input might succeed. Servers have no common code for "too long".
    pub fn may_be_of_length(self) -> bool {
        matches!(
            self,
            Self::Refused {
                status: 400 | 413 | 422,
                ..
            } | Self::Unfinished
                | Self::TimedOut
        )
    }
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    message: Reply,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    content: Option<Box<RawValue>>,
}

pub struct Client {
    pub settings: Settings,
    url: reqwest::Url,
    http: reqwest::Client,
    /// One permit for each job that may be using the model.
    pub turns: Semaphore,
}

impl Client {
    /// `None` if no model is configured.
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let base_url = settings.base_url.trim().trim_end_matches('/');
        match (base_url.is_empty(), settings.model.is_empty()) {
            (true, true) => return Ok(None),
            (false, false) => {}
            _ => {
                return Err(Error::invalid(
                    "set both llm.base_url and llm.model, or neither",
                ));
            }
        }
        let url = reqwest::Url::parse(base_url).ok();
        let mut url =
            (url.filter(|url| matches!(url.scheme(), "http" | "https"))).ok_or_else(|| {
                Error::invalid("llm.base_url must be a URL such as https://api.openai.com/v1")
            })?;
        url.set_path(&format!(
            "{}/chat/completions",
            url.path().trim_end_matches('/')
        ));
        let http = reqwest::Client::builder().build();
        Ok(Some(Self {
            settings: settings.clone(),
            url,
            http: http.map_err(|error| Error::Internal(format!("no HTTP client: {error}")))?,
            turns: Semaphore::new(settings.max_concurrent.get() as usize),
        }))
    }

    /// The model's answer, without its reasoning.
    pub async fn complete(&self, instructions: &str, input: &str) -> Result<String, Failure> {
        let patience = Duration::from_secs(self.settings.timeout_seconds.get().into());
        let reply = tokio::time::timeout(patience, self.post(instructions, input)).await;
        let reply = json::sanitize(reply.map_err(|_| Failure::TimedOut)??, MAX_REPLY_DEPTH);
        let completion = reply.and_then(|reply| json::parse::<Completion>(&reply));
        let choice = completion.ok().and_then(|c| c.choices.into_iter().next());
        let choice = choice.ok_or(Failure::Malformed)?;
        if matches!(
            choice.finish_reason.as_deref(),
            Some("length" | "content_filter")
        ) {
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

    /// Sends no option unasked: servers disagree on their names, and refuse the others.
    async fn post(&self, instructions: &str, input: &str) -> Result<bytes::Bytes, Failure> {
        let messages = json!([
            {"role": "system", "content": instructions},
            {"role": "user", "content": input},
        ]);
        let mut body = json!({"model": self.settings.model, "messages": messages});
        if let Some(tokens) = self.settings.max_reply_tokens {
            body["max_tokens"] = json!(tokens);
        }
        let mut request = self.http.post(self.url.clone()).json(&body);
        if !self.settings.api_key.is_empty() {
            request = request.bearer_auth(self.settings.api_key.trim());
        }
        let response = request.send().await.map_err(|_| Failure::Unreachable)?;
        if !response.status().is_success() {
            let seconds = response.headers().get(RETRY_AFTER);
            let seconds = seconds.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            return Err(Failure::Refused {
                status: response.status().as_u16(),
                retry_after_seconds: seconds,
            });
        }
        let body = Limited::new(reqwest::Body::from(response), MAX_REPLY_BYTES);
        Ok(body
            .collect()
            .await
            .map_err(|_| Failure::Malformed)?
            .to_bytes())
    }
}
