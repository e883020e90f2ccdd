//! Routes that move a session to the archive and back.

use axum::extract::State;
use utoipa_axum::routes;

use super::answer::Json;
use super::extract::{Query, Session};
use super::{AppState, Routes, schemas};
use crate::error::Result;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(archive_session))
        .routes(routes!(restore_session))
}

/// Move a session to the archive, where it never expires
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/archive", tag = "archive",
    responses((status = 200, description = "The archived session", body = schemas::Session)))]
async fn archive_session(State(app): AppState, Session(key): Session, _: Query) -> Result<Json> {
    let session = app.sessions.archive(&key).await?;
    Ok(Json::session(&session))
}

/// Bring a session back to the hot store
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/restore", tag = "archive",
    responses((status = 200, description = "The session", body = schemas::Session)))]
async fn restore_session(State(app): AppState, Session(key): Session, _: Query) -> Result<Json> {
    let session = app.sessions.restore(&key).await?;
    Ok(Json::session(&session))
}
