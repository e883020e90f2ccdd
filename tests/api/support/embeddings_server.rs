use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Backend, Service, pause};

/// Each is a dimension, and the model `reversed` has them the other way round.
const TOPICS: [[&str; 2]; 3] = [["car", "sedan"], ["pet", "beagle"], ["food", "ramen"]];

/// Stands in for an OpenAI-compatible server, whose model knows a few synonyms.
pub struct EmbeddingsServer {
    url: String,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub failure: Option<u16>,
    /// Texts with this in them get no answer until it is taken away.
    pub stalls_on: Option<&'static str>,
    pub extra_dimensions: usize,
    /// Every text that was sent.
    pub asked: Vec<String>,
}

impl EmbeddingsServer {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let embed = move |Json(body): Json<Value>| answer(shared.clone(), body);
        let router = Router::new().route("/v1/embeddings", axum::routing::post(embed));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, state }
    }

    pub fn serve(&self, backend: &Backend, model: &str) -> Service {
        backend.start_with(&self.settings(model))
    }

    pub fn settings<'a>(&'a self, model: &'a str) -> [(&'a str, &'a str); 2] {
        [
            ("EMBEDDING__BASE_URL", &self.url),
            ("EMBEDDING__MODEL", model),
        ]
    }

    pub fn times_asked(&self, text: &str) -> usize {
        let state = self.state.lock();
        state.asked.iter().filter(|asked| *asked == text).count()
    }
}

async fn answer(state: Arc<Mutex<State>>, body: Value) -> Result<Json<Value>, StatusCode> {
    let texts: Vec<String> = serde_json::from_value(body["input"].clone()).unwrap();
    state.lock().asked.extend(texts.clone());
    let holds = |word: &str| texts.iter().any(|text| text.contains(word));
    while state.lock().stalls_on.is_some_and(holds) {
        pause(20).await;
    }
    let state = state.lock();
    if let Some(status) = state.failure {
        return Err(StatusCode::from_u16(status).unwrap());
    }
    if holds("forbidden") || texts.iter().any(|text| text.len() > 1000) {
        return Err(StatusCode::BAD_REQUEST);
    }
    let item = |(index, text): (usize, &String)| {
        let is_about = |words: [&str; 2]| words.iter().any(|word| text.contains(word));
        let mut vector = TOPICS.map(|words| f32::from(is_about(words))).to_vec();
        if body["model"] == "reversed" {
            vector.reverse();
        }
        vector.extend(vec![0.1; 1 + state.extra_dimensions]);
        json!({"index": index, "embedding": vector})
    };
    let data = Vec::from_iter(texts.iter().enumerate().rev().map(item));
    Ok(Json(json!({"data": data})))
}
