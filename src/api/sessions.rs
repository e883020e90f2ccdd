//! Routes on sessions.

use axum::http::StatusCode;
use bytes::BufMut;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::answer::Json;
use super::extract::{Payload, Query};
use super::{AppState, Routes, schemas};
use crate::budget;
use crate::chats::input::{NewEntry, batch};
use crate::chats::{ListQuery, SessionPatch, WindowPatch};
use crate::error::Result;
use crate::json::{self, Object, bounded};
use crate::logs::Want;
use crate::model::{LogKey, OpId, Ttl, UserKey, answer_bytes, newest_within, write_page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_session, list_sessions))
        .routes(routes!(get_session, patch_session, delete_session))
        .routes(routes!(archive_session))
        .routes(routes!(restore_session))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewSession {
    /// Minted if absent.
    session_id: Option<String>,
    title: Option<String>,
    #[serde(default, deserialize_with = "bounded")]
    tags: Option<Vec<String>>,
    metadata: Option<Object>,
    system_prompt: Option<String>,
    window: Option<WindowPatch>,
    ttl_seconds: Option<Ttl>,
    #[serde(default, deserialize_with = "bounded")]
    messages: Option<Vec<Object>>,
    #[serde(default, deserialize_with = "bounded")]
    entries: Option<Vec<NewEntry>>,
}

/// Create a session
#[utoipa::path(post, path = "/v1/users/{userId}/sessions", tag = "sessions",
    request_body = Option<NewSession>,
    responses((status = 201, description = "The new session", body = schemas::Session)))]
async fn create_session(
    app: AppState,
    user: UserKey,
    mut payload: Payload,
) -> Result<(StatusCode, Json)> {
    let new: NewSession = payload.json().await?;
    let entries = batch(new.messages, new.entries)?.unwrap_or_default();
    let settings = SessionPatch {
        title: Some(new.title),
        tags: new.tags,
        metadata: Some(new.metadata),
        system_prompt: Some(new.system_prompt),
        window: Some(new.window),
        ttl_seconds: Some(new.ttl_seconds),
        replaces_metadata: true,
    };
    let (id, idempotency) = (new.session_id.as_deref(), payload.idempotency());
    let session = app
        .sessions
        .create(&user, id, settings, entries, idempotency)
        .await?;
    Ok((StatusCode::CREATED, Json::session(&session)))
}

/// List a user's sessions, last active first
#[utoipa::path(get, path = "/v1/users/{userId}/sessions", tag = "sessions", params(ListQuery),
    responses((status = 200, description = "A page of sessions", body = schemas::SessionList)))]
async fn list_sessions(
    app: AppState,
    user: UserKey,
    Query(query): Query<ListQuery>,
) -> Result<Json> {
    let page = app.sessions.list(&user, &query).await?;
    Ok(Json::written(|out| {
        out.put_slice(br#"{"sessions":"#);
        json::write_array(out, &page.sessions, |session, out| session.write_json(out));
        out.put_slice(br#","nextCursor":"#);
        json::write(out, &page.next_cursor);
        if let Some(cause) = &page.degraded {
            out.put_slice(br#","degraded":"#);
            json::write(out, cause);
        }
        out.push(b'}');
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReadQuery {
    /// How many of the newest entries; by default the window's `maxMessages`, or 50.
    limit: Option<u32>,
    /// `false` reads without sliding the expiry.
    touch: Option<bool>,
}

/// Read a session with its newest entries
#[utoipa::path(get, path = "/v1/users/{userId}/sessions/{sessionId}", tag = "sessions", params(ReadQuery),
    responses((status = 200, description = "The session", body = schemas::SessionWithEntries)))]
async fn get_session(app: AppState, key: LogKey, Query(query): Query<ReadQuery>) -> Result<Json> {
    let want = query.limit.map_or(Want::Window, Want::Newest);
    let session = app
        .sessions
        .read(&key, want, query.touch != Some(false))
        .await?;
    let room = (app.limits.max_answer_bytes.get()).saturating_sub(session.answer_len());
    let entries = newest_within(session.newest(want.count(&session.record)), room);
    budget::reserve(session.answer_len() + answer_bytes(entries)).await?;
    Ok(Json::written(|out| {
        session.write_open_json(out);
        out.push(b',');
        write_page(out, entries, entries.len() < session.head.count as usize);
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PatchQuery {
    /// Refuse with 409 unless this is the session's `revision`.
    if_revision: Option<String>,
}

/// Change a session's settings
#[utoipa::path(patch, path = "/v1/users/{userId}/sessions/{sessionId}", tag = "sessions", params(PatchQuery),
    request_body = SessionPatch,
    responses((status = 200, description = "The session", body = schemas::Session)))]
async fn patch_session(
    app: AppState,
    key: LogKey,
    mut payload: Payload<PatchQuery>,
) -> Result<Json> {
    let patch = payload.json().await?;
    let if_revision = payload.query.if_revision.as_deref().map(OpId::parse);
    let session = app
        .sessions
        .patch(&key, &patch, if_revision, payload.idempotency())
        .await?;
    Ok(Json::session(&session))
}

/// Delete a session
#[utoipa::path(delete, path = "/v1/users/{userId}/sessions/{sessionId}", tag = "sessions",
    responses((status = 204, description = "It is gone, or never was")))]
async fn delete_session(app: AppState, key: LogKey, payload: Payload) -> Result<StatusCode> {
    app.sessions.delete(&key, payload.idempotency()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Archive a session, which then never expires
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/archive", tag = "archive",
    responses((status = 200, description = "The archived session", body = schemas::Session)))]
async fn archive_session(app: AppState, key: LogKey, _: Query) -> Result<Json> {
    let session = app.sessions.archive(&key).await?;
    Ok(Json::session(&session))
}

/// Clear a session's `archived` flag
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/restore", tag = "archive",
    responses((status = 200, description = "The session", body = schemas::Session)))]
async fn restore_session(app: AppState, key: LogKey, _: Query) -> Result<Json> {
    let session = app.sessions.restore(&key).await?;
    Ok(Json::session(&session))
}
