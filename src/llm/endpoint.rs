//! The one HTTP client for models: a route of an OpenAI-compatible server, and how a call can fail.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Url};

use crate::error::{Error, Result};
use crate::model::now_ms;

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

/// What a failure says of other calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// The server works, and another input may do better.
    Input,
    Server,
    Unclear,
}

impl Failure {
    pub fn blame(&self) -> Blame {
        match self {
            Self::Unfinished | Self::Empty | Self::Echo => Blame::Input,
            Self::Unreachable(_)
            | Self::Refused {
                status: 401 | 402 | 404 | 429 | 503 | 529,
                ..
            }
            | Self::Refused {
                retry_after: Some(_),
                ..
            } => Blame::Server,
            // A long or forbidden text can bring on any other status, a time-out or a crash.
            _ => Blame::Unclear,
        }
    }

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
            let asked = response.headers().get(RETRY_AFTER);
            return Err(Failure::Refused {
                status: response.status().as_u16(),
                retry_after: asked.and_then(|asked| pause_in(asked.to_str().ok()?)),
            });
        }
        let body = Limited::new(reqwest::Body::from(response), max_bytes).collect();
        Ok(body.await.map_err(|_| Failure::Malformed)?.to_bytes())
    }
}

/// `Retry-After` is a number of seconds or a date.
fn pause_in(retry_after: &str) -> Option<Duration> {
    if let Ok(seconds) = retry_after.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(retry_after);
    let at = u64::try_from(date.ok()?.as_millisecond()).ok()?;
    at.checked_sub(now_ms()).map(Duration::from_millis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_to_come() {
        assert_eq!(pause_in("7"), Some(Duration::from_secs(7)));
        assert!(pause_in("Fri, 01 Jan 2100 00:00:00 GMT").is_some());
        assert_eq!(pause_in("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(pause_in("soon"), None);
    }
}
