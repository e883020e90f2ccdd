//! Routes on conversations.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::AnyParams;
use super::item_ids::entries;
use crate::api::AppState;
use crate::api::answer::Json;
use crate::api::extract::{Payload, Query};
use crate::chats::SessionPatch;
use crate::error::{Error, Result};
use crate::json::{Object, bounded, nullable};
use crate::logs::Snapshot;
use crate::model::{LogKey, UserKey};

#[derive(Serialize, ToSchema)]
pub struct Conversation {
    /// The session's id.
    id: String,
    #[schema(example = "conversation")]
    object: &'static str,
    /// Unix seconds.
    created_at: u64,
    metadata: Object,
}

pub fn conversation(session: &Snapshot) -> Json {
    Json::of(&Conversation {
        id: session.key.id.to_string(),
        object: "conversation",
        created_at: session.record.created_at / 1000,
        metadata: session.record.metadata.clone(),
    })
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct NewConversation {
    #[serde(deserialize_with = "bounded")]
    items: Option<Vec<Object>>,
    metadata: Option<Object>,
    /// Accepted, and not kept.
    #[serde(rename = "safety_identifier")]
    _safety_identifier: Option<String>,
}

/// Create a conversation
#[utoipa::path(post, path = "/v1/users/{userId}/openai/conversations", tag = "openai",
    request_body = Option<NewConversation>,
    responses((status = 200, description = "The new conversation", body = Conversation)))]
pub async fn create_conversation(
    app: AppState,
    user: UserKey,
    mut payload: Payload<AnyParams>,
) -> Result<Json> {
    let new: NewConversation = payload.json().await?;
    let entries = entries(new.items.unwrap_or_default(), &app.limits).await;
    let settings = SessionPatch {
        metadata: Some(new.metadata),
        ..SessionPatch::default()
    };
    let created = app
        .sessions
        .create(&user, None, settings, entries, payload.idempotency());
    let session = created.await?;
    Ok(conversation(&session))
}

/// Read a conversation
#[utoipa::path(get, path = "/v1/users/{userId}/openai/conversations/{sessionId}", tag = "openai",
    responses((status = 200, description = "The conversation", body = Conversation)))]
pub async fn get_conversation(app: AppState, key: LogKey, _: Query<AnyParams>) -> Result<Json> {
    let session = app.sessions.describe(&key).await?;
    Ok(conversation(&session))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct ConversationUpdate {
    /// Replaces the conversation's; `null` clears it.
    #[serde(deserialize_with = "nullable")]
    metadata: Option<Option<Object>>,
}

/// Replace a conversation's metadata
#[utoipa::path(post, path = "/v1/users/{userId}/openai/conversations/{sessionId}", tag = "openai",
    request_body = ConversationUpdate,
    responses((status = 200, description = "The conversation", body = Conversation)))]
pub async fn update_conversation(
    app: AppState,
    key: LogKey,
    mut payload: Payload<AnyParams>,
) -> Result<Json> {
    let ConversationUpdate { metadata } = payload.json().await?;
    let patch = SessionPatch {
        metadata,
        replaces_metadata: true,
        ..SessionPatch::default()
    };
    let session = app
        .sessions
        .patch(&key, &patch, None, payload.idempotency())
        .await?;
    Ok(conversation(&session))
}

#[derive(Serialize, ToSchema)]
struct DeletedConversation {
    id: String,
    #[schema(example = "conversation.deleted")]
    object: &'static str,
    deleted: bool,
}

/// Delete a conversation and its items
#[utoipa::path(delete, path = "/v1/users/{userId}/openai/conversations/{sessionId}", tag = "openai",
    responses((status = 200, description = "It is gone", body = DeletedConversation)))]
pub async fn delete_conversation(
    app: AppState,
    key: LogKey,
    payload: Payload<AnyParams>,
) -> Result<Json> {
    if !app.sessions.delete(&key, payload.idempotency()).await? {
        return Err(Error::SessionNotFound);
    }
    Ok(Json::of(&DeletedConversation {
        id: key.id.to_string(),
        object: "conversation.deleted",
        deleted: true,
    }))
}
