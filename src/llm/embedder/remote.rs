//! Any server with OpenAI's `POST /embeddings`.

use async_trait::async_trait;
use serde::Deserialize;

use super::Model;
use crate::llm::Failure;
use crate::llm::endpoint::Endpoint;

/// Room for the longest vectors, written out with every digit.
const MAX_BYTES_PER_TEXT: usize = 1 << 20;

pub struct Remote {
    pub endpoint: Endpoint,
    pub model: String,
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

#[async_trait]
impl Model for Remote {
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let body = serde_json::json!({ "model": self.model, "input": texts });
        let answer = (self.endpoint)
            .post(&body, texts.len() * MAX_BYTES_PER_TEXT)
            .await?;
        let mut answer: Answer = serde_json::from_slice(&answer).map_err(|_| Failure::Malformed)?;
        answer.data.sort_by_key(|item| item.index);
        Ok(answer.data.into_iter().map(|item| item.embedding).collect())
    }
}
