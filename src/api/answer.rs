//! Answers: JSON bodies, and the one place where an error becomes a problem.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Error;
use crate::logs::Snapshot;
use crate::{budget, json};

/// A JSON body that is already written.
pub struct Json(pub Vec<u8>);

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        Self::written(|out| json::write(out, value))
    }

    pub fn session(session: &Snapshot) -> Self {
        Self::written(|out| session.write_json(out))
    }

    pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut out = Vec::with_capacity(640);
        write(&mut out);
        Self(out)
    }
}

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        let mut response = Response::new(Body::from(budget::attach(self.0)));
        let media_type = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        response
    }
}

/// An error, as RFC 9457 describes.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable: the one to branch on.
    code: &'static str,
    /// Names the cause and the cure.
    pub detail: String,
    /// With `budget_too_small`: the least `maxTokens` that would do.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    needed_tokens: Option<u64>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let (status, code) = error.status_and_code();
        Self {
            r#type: "about:blank",
            title: status_code(status).canonical_reason().unwrap_or_default(),
            status,
            code,
            detail: error.detail(),
            needed_tokens: match error {
                Error::BudgetTooSmall { needed_tokens } => Some(*needed_tokens),
                _ => None,
            },
        }
    }
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("errors have valid statuses")
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = Problem::from(&self);
        let mut response = (status_code(problem.status), Json::of(&problem)).into_response();
        let mut set = |name, value| {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value))
        };
        set(CONTENT_TYPE, "application/problem+json");
        match problem.status {
            401 => set(WWW_AUTHENTICATE, "Bearer"),
            429 | 503 => set(RETRY_AFTER, "1"),
            _ => None,
        };
        // For the log, and for layers that answer in another API's terms.
        response.extensions_mut().insert(self);
        response
    }
}
