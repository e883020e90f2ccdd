//! Routes that move a user's data out and in, and erase it.

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::answer::Json;
use super::extract::{Query, broke_off};
use super::{AppState, Routes};
use crate::cpu::compute;
use crate::error::Result;
use crate::model::{LogKey, UserKey};
use crate::transfer::{OnConflict, Report, check_import_size};
use crate::users::Erased;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(export_session))
        .routes(routes!(export_user))
        .routes(routes!(import))
        .routes(routes!(erase_user))
}

/// Export a session as one JSON document
#[utoipa::path(get, path = "/v1/users/{userId}/sessions/{sessionId}/export", tag = "transfer",
    responses((status = 200, description = "The session with all its entries", body = Object)))]
async fn export_session(app: AppState, key: LogKey, _: Query) -> Result<impl IntoResponse> {
    let body = streamed(app.transfer.export_session(&key).await?);
    Ok(([(CONTENT_TYPE, "application/json")], body))
}

/// Export all of a user's data as JSON Lines
#[utoipa::path(get, path = "/v1/users/{userId}/export", tag = "transfer",
    responses((status = 200, description = "A line for each session, then one for each memory",
        body = String, content_type = "application/x-ndjson")))]
async fn export_user(app: AppState, user: UserKey, _: Query) -> Result<impl IntoResponse> {
    let body = streamed(app.transfer.clone().export_user(user).await?);
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body))
}

/// An error comes after the status has gone out. Clients see a body that breaks off, never a short one.
fn streamed(pieces: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Body {
    Body::from_stream(pieces.inspect_err(|error| tracing::warn!(%error, "an export broke off")))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ImportQuery {
    #[param(inline)]
    on_conflict: Option<OnConflict>,
}

/// Import a file of sessions, in any known form
#[utoipa::path(post, path = "/v1/users/{userId}/import", tag = "transfer", params(ImportQuery),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "What became of each item", body = Report)))]
async fn import(
    app: AppState,
    user: UserKey,
    Query(query): Query<ImportQuery>,
    body: Body,
) -> Result<Json> {
    check_import_size(body.size_hint().lower(), &app.limits)?;
    let file = body.into_data_stream().map_err(broke_off);
    let on_conflict = query.on_conflict.unwrap_or_default();
    let report = app.transfer.import(&user, file, on_conflict).await?;
    Ok(compute(report.results.len() * 16, move || Json::of(&report)).await)
}

/// Erase a user: sessions, archive and memories
#[utoipa::path(delete, path = "/v1/users/{userId}", tag = "transfer",
    responses((status = 200, description = "How much was erased", body = Erased)))]
async fn erase_user(app: AppState, user: UserKey, _: Query) -> Result<Json> {
    Ok(Json::of(&app.users.erase(&user).await?))
}
