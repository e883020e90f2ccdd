//! A chat server whose answers the test decides. Its summary is the marks (`m1`, `m2`, …) in what
//! it was shown, so a summary tells exactly which messages went into it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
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
    held: watch::Sender<bool>,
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
        self.shared.held.send_replace(held);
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
) -> (StatusCode, Json<Value>) {
    if headers["authorization"] != "Bearer secret" || body["model"] != "scripted" {
        return (StatusCode::UNAUTHORIZED, Json(json!({})));
    }
    let input = body["messages"][1]["content"].as_str().unwrap().to_owned();
    let is_mark = |word: &&str| {
        word.strip_prefix('m')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let marks: Vec<&str> = input.split_whitespace().filter(is_mark).collect();
    let marks = marks.join(" ");
    let reply = shared.script.lock().unwrap().pop_front();
    let (at, max_tokens) = (Instant::now(), body.get("max_tokens").cloned());
    shared.calls.lock().unwrap().push(Call {
        input,
        max_tokens,
        at,
    });
    let _ = shared
        .held
        .subscribe()
        .wait_for(|held| !held)
        .await
        .map(drop);
    let (content, finish_reason) = match reply {
        None => (&*marks, "stop"),
        Some(Reply::Text(text)) => (text, "stop"),
        Some(Reply::CutShort) => ("They", "length"),
        Some(Reply::Status(status)) => return (status.try_into().unwrap(), Json(json!({}))),
        Some(Reply::Never) => std::future::pending().await,
    };
    let choice = json!({"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason});
    (StatusCode::OK, Json(json!({"choices": [choice]})))
}
