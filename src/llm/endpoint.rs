//! The one HTTP client for models: a route of an OpenAI-compatible server, and how a call can fail.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Url};

use crate::error::{Error, Result};

/// Holds no text of the input or of the reply, so that it can be logged.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("its server did not answer within {0}")]
    TimedOut(String),
    #[error("its server could not be reached at {0}.base_url")]
    Unreachable(&'static str),
    #[error("its server answered {status}")]
    Refused {
        status: u16,
        retry_after: Option<Duration>,
    },
    #[error("its server's answer was not of the form that was asked for")]
    Malformed,
    #[error("it stopped before it had finished")]
    Unfinished,
    #[error("its reply was empty")]
    Empty,
    #[error("it copied the conversation")]
    Echo,
    #[error("it could not be run: {0}")]
    InProcess(String),
}

impl Failure {
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Refused { retry_after, .. } => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }

    /// Whether a shorter input might succeed. Servers have no common code for "too long".
    pub fn input_may_be_too_long(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status, 400 | 413 | 422),
            other => matches!(other, Self::Unfinished | Self::TimedOut(_)),
        }
    }
}

pub struct Endpoint {
    /// The section of the settings that describes it.
    section: &'static str,
    client: Client,
    url: Url,
    api_key: String,
    timeout: Duration,
}

impl Endpoint {
    pub fn new(
        section: &'static str,
        base_url: &str,
        route: &str,
        api_key: &str,
        timeout_seconds: u64,
    ) -> Result<Self> {
        let url = Url::parse(base_url.trim()).ok();
        let mut url =
            (url.filter(|url| matches!(url.scheme(), "http" | "https"))).ok_or_else(|| {
                Error::invalid(format!(
                    "{section}.base_url must be a URL such as https://api.openai.com/v1"
                ))
            })?;
        url.set_path(&format!("{}/{route}", url.path().trim_end_matches('/')));
        let client = Client::builder().build();
        Ok(Self {
            section,
            client: client.map_err(|error| Error::Internal(format!("no HTTP client: {error}")))?,
            url,
            api_key: api_key.trim().into(),
            timeout: Duration::from_secs(timeout_seconds),
        })
    }

    /// The body of the answer, if it is a success and at most `max_bytes` long.
    pub async fn post(&self, body: &serde_json::Value, max_bytes: usize) -> Result<Bytes, Failure> {
        let answer = tokio::time::timeout(self.timeout, self.send(body, max_bytes)).await;
        answer.map_err(|_| Failure::TimedOut(format!("{}.timeout_seconds", self.section)))?
    }

    async fn send(&self, body: &serde_json::Value, max_bytes: usize) -> Result<Bytes, Failure> {
        let mut request = self.client.post(self.url.clone()).json(body);
        if !self.api_key.is_empty() {
            request = request.bearer_auth(&self.api_key);
        }
        let response = (request.send().await).map_err(|_| Failure::Unreachable(self.section))?;
        // An error's body may quote the input, so only its status is passed on.
        if !response.status().is_success() {
            let seconds = response.headers().get(RETRY_AFTER);
            let seconds = seconds.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            return Err(Failure::Refused {
                status: response.status().as_u16(),
                retry_after: seconds.map(Duration::from_secs),
            });
        }
        let body = Limited::new(reqwest::Body::from(response), max_bytes).collect();
        Ok(body.await.map_err(|_| Failure::Malformed)?.to_bytes())
    }
}
