//! Routes on a session's transcript.

use axum::http::StatusCode;
use bytes::BufMut;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::answer::{Json, Problem};
use super::context::Context;
use super::extract::{Item, Payload, Query};
use super::{App, AppState, Routes, schemas};
use crate::chats::input::{NewEntry, batch};
use crate::chats::{Append, Appended, ContextOptions, EntryPatch, Selection};
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::json::{self, Object, bounded};
use crate::limits::check_limit;
use crate::message;
use crate::model::{Entry, LogKey, Seq, Side, message_bytes, write_page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(
            append_messages,
            replace_messages,
            list_messages,
            remove_messages
        ))
        .routes(routes!(get_message, patch_message, delete_message))
}

/// Takes `messages` or `entries`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AppendRequest {
    #[serde(default, deserialize_with = "bounded")]
    messages: Option<Vec<Object>>,
    #[serde(default, deserialize_with = "bounded")]
    entries: Option<Vec<NewEntry>>,
    /// Create the session if it is absent.
    create: Option<bool>,
    /// Drop whatever follows the batch's last known entry.
    rewind: Option<bool>,
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
    /// Answer with the next prompt too, made with these options.
    context: Option<ContextOptions>,
}

/// Takes `messages` or `entries`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReplaceRequest {
    #[serde(default, deserialize_with = "bounded")]
    messages: Option<Vec<Object>>,
    #[serde(default, deserialize_with = "bounded")]
    entries: Option<Vec<NewEntry>>,
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
    /// Answer with the next prompt too, made with these options.
    context: Option<ContextOptions>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct WriteResult {
    /// The entry id of each message sent, in order.
    ids: Vec<String>,
    version: String,
    /// Whether this write created the session.
    created: bool,
    #[schema(required)]
    expires_at: Option<u64>,
    /// If it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Context>, nullable = false)]
    context: Option<()>,
    /// In place of `context`, if that could not be made. The write stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    context_error: Option<Problem>,
}

async fn write_result(
    app: &App,
    key: &LogKey,
    Appended { ids, committed }: Appended,
    options: Option<ContextOptions>,
) -> Json {
    let context = match options {
        Some(options) => {
            Some(Box::pin(app.prompts.context(key, options, Some(committed.head))).await)
        }
        None => None,
    };
    let context_error = context.as_ref().and_then(|made| made.as_ref().err());
    let Json(mut out) = Json::of(&WriteResult {
        ids,
        version: committed.version.to_string(),
        created: committed.created,
        expires_at: committed.head.expiry(),
        context: None,
        context_error: context_error.map(Problem::from),
    });
    // Spliced in, since it is JSON already.
    if let Some(Ok(context)) = context {
        out.pop();
        out = [&out, &br#","context":"#[..], &context, b"}"].concat();
    }
    Json(out)
}

fn required_batch(
    messages: Option<Vec<Object>>,
    entries: Option<Vec<NewEntry>>,
) -> Result<Vec<NewEntry>> {
    batch(messages, entries)?.ok_or_else(|| Error::invalid("send `messages` or `entries`"))
}

/// Append messages, replacing in place those whose ids are stored
#[utoipa::path(post, path = "/v1/users/{userId}/sessions/{sessionId}/messages", tag = "messages",
    request_body = AppendRequest,
    responses((status = 200, description = "They are stored", body = WriteResult)))]
async fn append_messages(app: AppState, key: LogKey, mut payload: Payload) -> Result<Json> {
    let request: AppendRequest = payload.json().await?;
    let how = Append {
        create: request.create == Some(true),
        rewind: request.rewind == Some(true),
        conditions: payload.conditions(request.if_version.as_deref()),
    };
    let entries = required_batch(request.messages, request.entries)?;
    let appended = app.messages.append(&key, entries, how).await?;
    Ok(write_result(&app, &key, appended, request.context).await)
}

/// Replace the transcript, creating the session if it is absent
#[utoipa::path(put, path = "/v1/users/{userId}/sessions/{sessionId}/messages", tag = "messages",
    request_body = ReplaceRequest,
    responses((status = 200, description = "They are stored", body = WriteResult)))]
async fn replace_messages(app: AppState, key: LogKey, mut payload: Payload) -> Result<Json> {
    let request: ReplaceRequest = payload.json().await?;
    let conditions = payload.conditions(request.if_version.as_deref());
    let entries = required_batch(request.messages, request.entries)?;
    let appended = app.messages.replace(&key, entries, conditions).await?;
    Ok(write_result(&app, &key, appended, request.context).await)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<u32>,
    /// The page that ends just before this seq.
    before: Option<u64>,
    /// The page that starts just after this seq; 0 for the first.
    after: Option<u64>,
    /// `true` adds to each entry an `outline`: its role and its parts, in one form for every shape.
    outline: Option<bool>,
    /// `false` reads without sliding the expiry.
    touch: Option<bool>,
}

/// Read a page of the transcript, the newest by default
#[utoipa::path(get, path = "/v1/users/{userId}/sessions/{sessionId}/messages", tag = "messages", params(PageQuery),
    responses((status = 200, description = "The page, oldest first", body = schemas::OutlinedPage)))]
async fn list_messages(app: AppState, key: LogKey, Query(query): Query<PageQuery>) -> Result<Json> {
    let seq = |number: u64| Seq::try_from(number).unwrap_or(Seq::MAX);
    let side = match (query.before, query.after) {
        (Some(_), Some(_)) => return Err(Error::invalid("send `before` or `after`, not both")),
        (Some(before), None) => Some(Side::Before(seq(before))),
        (None, after) => after.map(seq).map(Side::After),
    };
    let limit = check_limit(query.limit, 50, 1000)?;
    let page = app
        .messages
        .page(&key, side, limit, query.touch != Some(false))
        .await?;
    if query.outline == Some(true) {
        let bytes = message_bytes(&page.entries);
        return Ok(compute(bytes, move || outlined(&page.entries, page.has_more)).await);
    }
    Ok(Json::written(|out| {
        out.push(b'{');
        write_page(out, &page.entries, page.has_more);
    }))
}

fn outlined(entries: &[Entry], has_more: bool) -> Json {
    Json::written(|out| {
        out.put_slice(br#"{"entries":"#);
        json::write_array(out, entries, |entry, out| {
            entry.write_json(out);
            out.pop();
            out.put_slice(br#","outline":"#);
            json::write(out, &message::outline(&entry.message()));
            out.push(b'}');
        });
        out.put_slice(format!(r#","hasMore":{has_more}}}"#).as_bytes());
    })
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RemoveQuery {
    /// The message with this id, and all after it.
    from: Option<String>,
    /// This many of the newest, which are answered with.
    last: Option<u32>,
    /// `true` clears the transcript.
    all: Option<bool>,
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
}

/// Remove messages from the end, by one of `from`, `last` and `all`
#[utoipa::path(delete, path = "/v1/users/{userId}/sessions/{sessionId}/messages", tag = "messages", params(RemoveQuery),
    responses((status = 200, description = "They are gone", body = schemas::Removed)))]
async fn remove_messages(
    app: AppState,
    key: LogKey,
    payload: Payload<RemoveQuery>,
) -> Result<Json> {
    let query = &payload.query;
    let selection = match (&query.from, query.last, query.all == Some(true)) {
        (Some(id), None, false) => Selection::From(id),
        (None, Some(count), false) => Selection::Last(count),
        (None, None, true) => Selection::All,
        _ => {
            return Err(Error::invalid(
                "send exactly one of `from`, `last` and `all=true`",
            ));
        }
    };
    let conditions = payload.conditions(query.if_version.as_deref());
    let removed = app.messages.remove(&key, selection, conditions).await?;
    Ok(Json::written(|out| {
        let (count, version) = (removed.committed.removed, removed.committed.version);
        out.put_slice(format!(r#"{{"removed":{count},"version":"{version}""#).as_bytes());
        if query.last.is_some() {
            out.push(b',');
            return write_page(out, &removed.entries, removed.has_more);
        }
        out.push(b'}');
    }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TouchQuery {
    /// `false` reads without sliding the expiry.
    touch: Option<bool>,
}

/// Read one message
#[utoipa::path(get, path = "/v1/users/{userId}/sessions/{sessionId}/messages/{messageId}", tag = "messages",
    params(TouchQuery), responses((status = 200, description = "The entry", body = schemas::Entry)))]
async fn get_message(
    app: AppState,
    key: LogKey,
    Item(id): Item,
    Query(query): Query<TouchQuery>,
) -> Result<Json> {
    let entry = app
        .messages
        .get(&key, &id, query.touch != Some(false))
        .await?;
    Ok(Json::written(|out| entry.write_json(out)))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct VersionQuery {
    /// Refuse with 409 unless this is the session's `version`.
    if_version: Option<String>,
}

/// Replace one message, or merge into its `meta`
#[utoipa::path(patch, path = "/v1/users/{userId}/sessions/{sessionId}/messages/{messageId}", tag = "messages",
    params(VersionQuery), request_body = EntryPatch,
    responses((status = 200, description = "The entry", body = schemas::Entry)))]
async fn patch_message(
    app: AppState,
    key: LogKey,
    Item(id): Item,
    mut payload: Payload<VersionQuery>,
) -> Result<Json> {
    let patch = payload.json().await?;
    let conditions = payload.conditions(payload.query.if_version.as_deref());
    let entry = app.messages.edit(&key, &id, &patch, conditions).await?;
    Ok(Json::written(|out| entry.write_json(out)))
}

/// Remove one message
#[utoipa::path(delete, path = "/v1/users/{userId}/sessions/{sessionId}/messages/{messageId}", tag = "messages",
    params(VersionQuery), responses((status = 204, description = "It is gone")))]
async fn delete_message(
    app: AppState,
    key: LogKey,
    Item(id): Item,
    payload: Payload<VersionQuery>,
) -> Result<StatusCode> {
    let conditions = payload.conditions(payload.query.if_version.as_deref());
    app.messages
        .remove(&key, Selection::One(&id), conditions)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
