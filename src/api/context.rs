//! Routes on a session's prompt: its context, its summary, and forks.

use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::Json;
use super::extract::{NoParams, Payload, Query};
use super::{AppState, Routes, schemas};
use crate::chats::{ContextOptions, NewSummary};
use crate::context::{Reason, Warning};
use crate::error::Result;
use crate::json::Object;
use crate::model::{LogKey, Summary};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_context))
        .routes(routes!(put_summary, summarize))
        .routes(routes!(fork_session))
}

/// What to send to the model next.
#[derive(ToSchema)]
pub struct Context {
    /// The session's `systemPrompt`, then its summary.
    #[schema(required)]
    pub system: Option<String>,
    #[schema(required)]
    pub summary: Option<Summary>,
    pub recalled: Vec<crate::search::Hit>,
    /// For the provider, as they are.
    pub messages: Vec<Object>,
    /// Of `system`, `recalled` and `messages`.
    pub tokens: u64,
    pub version: String,
    /// How many stored messages are left out.
    pub omitted: u32,
    #[schema(required)]
    pub unsummarized: Option<Unsummarized>,
    pub repairs: Vec<Repair>,
    pub warnings: Vec<Warning>,
    /// With `explain=true`: the stored messages that are sent, oldest first.
    #[schema(nullable = false)]
    pub sent: Option<Vec<Sent>>,
    /// With `recall`: why the search could not be made in full.
    #[schema(nullable = false)]
    pub degraded: Option<String>,
}

/// A stored message in the prompt, and what it costs there after any repair.
#[derive(ToSchema)]
pub struct Sent {
    pub seq: u32,
    pub tokens: u32,
}

/// Messages that are left out, and that the summary does not cover.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Unsummarized {
    pub from_seq: u32,
    pub through_seq: u32,
}

/// An entry that was left out or changed, in the view only.
#[derive(ToSchema)]
pub struct Repair {
    pub id: String,
    pub reason: Reason,
}

/// Get the next prompt: valid, within its limits, and stable
#[utoipa::path(get, path = "/v1/users/{userId}/sessions/{sessionId}/context", tag = "context", params(ContextOptions),
    responses((status = 200, description = "The prompt", body = Context)))]
async fn get_context(
    app: AppState,
    key: LogKey,
    Query(options): Query<ContextOptions>,
) -> Result<Json> {
    app.prompts.context(&key, options, None).await.map(Json)
}

/// Store a summary of your own
#[utoipa::path(put, path = "/v1/users/{userId}/sessions/{sessionId}/summary", tag = "context",
    request_body = NewSummary,
    responses((status = 200, description = "The session", body = schemas::Session)))]
async fn put_summary(app: AppState, key: LogKey, mut payload: Payload) -> Result<Json> {
    let summary = payload.json().await?;
    let session = app
        .sessions
        .set_summary(&key, &summary, payload.idempotency())
        .await?;
    Ok(Json::session(&session))
}

/// Have the configured model bring the summary up to date, and wait for it
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/summary", tag = "context",
    responses((status = 200, description = "The session", body = schemas::Session)))]
async fn summarize(app: AppState, key: LogKey, mut payload: Payload) -> Result<Json> {
    let NoParams {} = payload.json().await?;
    let session = app.jobs.summarize_now(&key, payload.idempotency()).await?;
    Ok(Json::session(&session))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ForkRequest {
    /// Of the new session; minted if absent.
    session_id: Option<String>,
    /// The id of the last message to copy; the newest by default.
    through: Option<String>,
}

/// Copy a session, up to a message
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/fork", tag = "sessions",
    request_body = Option<ForkRequest>,
    responses((status = 201, description = "The new session", body = schemas::Session)))]
async fn fork_session(
    app: AppState,
    key: LogKey,
    mut payload: Payload,
) -> Result<(StatusCode, Json)> {
    let request: ForkRequest = payload.json().await?;
    let (id, through) = (request.session_id.as_deref(), request.through.as_deref());
    let session = app
        .sessions
        .fork(&key, id, through, payload.idempotency())
        .await?;
    Ok((StatusCode::CREATED, Json::session(&session)))
}
