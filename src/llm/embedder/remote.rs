//! Any server with OpenAI's `POST /embeddings`.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Url};
use serde::Deserialize;

use super::{Failure, Model, Settings};

pub struct Remote {
    client: Client,
    url: Url,
    model: String,
    api_key: Option<String>,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(base_url: &str, model: &str, settings: &Settings) -> Result<Self, String> {
        let url = Url::parse(&format!("{}/embeddings", base_url.trim_end_matches('/')))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("embedding.base_url must be an http or https URL, such as http://host/v1")?;
        let client = Client::builder().timeout(Duration::from_secs(settings.timeout_seconds));
        Ok(Self {
            client: client.build().map_err(|error| error.to_string())?,
            url,
            model: model.into(),
            api_key: settings.api_key.clone(),
        })
    }
}

#[async_trait]
impl Model for Remote {
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let body = serde_json::json!({ "model": self.model, "input": texts });
        let mut request = self.client.post(self.url.clone()).json(&body);
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(unreachable)?;
        // An error's body may quote the input, so only its status is passed on. llama.cpp and
        // Ollama answer 500 to a text that is too long.
        let status = response.status();
        match status.as_u16() {
            200 => {}
            400 | 413 | 422 | 500 => return Err(Failure::Refused(status)),
            _ => return Err(Failure::Unavailable(Failure::Refused(status).to_string())),
        }
        let mut answer: Answer = response.json().await.map_err(unreachable)?;
        answer.data.sort_by_key(|item| item.index);
        Ok(answer.data.into_iter().map(|item| item.embedding).collect())
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    let cause = match error {
        _ if error.is_timeout() => "did not answer in time",
        _ if error.is_decode() => "did not answer with embeddings",
        _ => "cannot be reached",
    };
    Failure::Unavailable(format!("the embeddings server {cause}"))
}
