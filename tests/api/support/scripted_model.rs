//! A chat server whose answers the test decides. Its summary is the marks (`m1`, `m2`, …) in what
//! it was shown, so a summary tells exactly which messages went into it. It fails on the word `poison`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Backend, Service, eventually};

pub enum Reply {
    Text(&'static str),
    CutShort,
    Status(u16),
    /// A 429 that asks for a pause of this many seconds.
    RetryAfter(u32),
    Never,
}

#[derive(Clone)]
pub struct Call {
    pub input: String,
    pub max_tokens: Option<Value>,
    pub at: Instant,
}

#[derive(Default)]
struct Shared {
    script: Mutex<VecDeque<Reply>>,
    calls: Mutex<Vec<Call>>,
    /// How many calls, counted from the first, may be answered, if not all.
    answers: watch::Sender<Option<usize>>,
}

pub struct ScriptedModel {
    url: String,
    shared: Arc<Shared>,
}

impl ScriptedModel {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1/", listener.local_addr().unwrap());
        let shared = Arc::new(Shared::default());
        let router = Router::new().route("/v1/chat/completions", post(answer));
        tokio::spawn(axum::serve(listener, router.with_state(shared.clone())).into_future());
        Self { url, shared }
    }

    pub fn serve(&self, backend: &Backend, settings: &[(&str, &str)]) -> Service {
        let own = [
            ("LLM__BASE_URL", &*self.url),
            ("LLM__MODEL", "scripted"),
            ("LLM__API_KEY", "secret"),
        ];
        backend.start_with(&[&own, settings].concat())
    }

    /// The next calls get these answers.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.shared.script.lock().unwrap().extend(replies);
    }

    /// While held, it takes calls and answers none.
    pub fn hold(&self, held: bool) {
        self.shared
            .answers
            .send_replace(held.then(|| self.calls().len()));
    }

    /// Answers the first `count` calls, and holds the rest.
    pub fn answer_only(&self, count: usize) {
        self.shared.answers.send_replace(Some(count));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().unwrap().clone()
    }

    pub async fn called(&self, times: usize) {
        eventually("a call of the model", async || self.calls().len() >= times).await;
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    if headers["authorization"] != "Bearer secret" || body["model"] != "scripted" {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let input = body["messages"][1]["content"].as_str().unwrap().to_owned();
    let is_mark = |word: &&str| {
        word.strip_prefix('m')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let marks: Vec<&str> = input.split_whitespace().filter(is_mark).collect();
    let marks = marks.join(" ");
    let reply = match input.contains("poison") {
        true => Some(Reply::Status(500)),
        false => shared.script.lock().unwrap().pop_front(),
    };
    let (at, max_tokens) = (Instant::now(), body.get("max_tokens").cloned());
    let number = {
        let mut calls = shared.calls.lock().unwrap();
        calls.push(Call {
            input,
            max_tokens,
            at,
        });
        calls.len()
    };
    let is_due = |answers: &Option<usize>| answers.is_none_or(|count| number <= count);
    let _ = shared.answers.subscribe().wait_for(is_due).await.map(drop);
    let (content, finish_reason) = match reply {
        None => (&*marks, "stop"),
        Some(Reply::Text(text)) => (text, "stop"),
        Some(Reply::CutShort) => ("They", "length"),
        Some(Reply::Status(status)) => {
            return StatusCode::from_u16(status).unwrap().into_response();
        }
        Some(Reply::RetryAfter(seconds)) => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response();
        }
        Some(Reply::Never) => std::future::pending().await,
    };
    let choice = json!({"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason});
    Json(json!({"choices": [choice]})).into_response()
}
