//! Routes on memories, and search.

use axum::http::StatusCode;
use utoipa_axum::routes;

use super::answer::Json;
use super::extract::{Item, Payload, Query};
use super::{AppState, Routes};
use crate::error::Result;
use crate::memories::{MemoryPage, MemoryQuery, NewMemory};
use crate::model::{Memory, UserKey};
use crate::search::{Found, Search};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_memory, list_memories))
        .routes(routes!(get_memory, put_memory, delete_memory))
        .routes(routes!(search))
}

/// Add a memory
#[utoipa::path(post, path = "/v1/users/{userId}/memories", tag = "memories", request_body = NewMemory,
    responses((status = 201, description = "The new memory", body = Memory)))]
async fn add_memory(
    app: AppState,
    user: UserKey,
    mut payload: Payload,
) -> Result<(StatusCode, Json)> {
    let new = payload.json().await?;
    let added = app.memories.add(&user, new, payload.idempotency());
    Ok((StatusCode::CREATED, Json::of(&added.await?)))
}

/// List a user's memories, newest first
#[utoipa::path(get, path = "/v1/users/{userId}/memories", tag = "memories", params(MemoryQuery),
    responses((status = 200, description = "A page of memories", body = MemoryPage)))]
async fn list_memories(
    app: AppState,
    user: UserKey,
    Query(query): Query<MemoryQuery>,
) -> Result<Json> {
    Ok(Json::of(&app.memories.list(&user, &query).await?))
}

/// Read a memory
#[utoipa::path(get, path = "/v1/users/{userId}/memories/{memoryId}", tag = "memories",
    responses((status = 200, description = "The memory", body = Memory)))]
async fn get_memory(app: AppState, user: UserKey, Item(id): Item, _: Query) -> Result<Json> {
    Ok(Json::of(&app.memories.get(&user, &id).await?))
}

/// Replace a memory, or create it under this id
#[utoipa::path(put, path = "/v1/users/{userId}/memories/{memoryId}", tag = "memories", request_body = NewMemory,
    responses((status = 200, description = "The replaced memory", body = Memory),
        (status = 201, description = "The new memory", body = Memory)))]
async fn put_memory(
    app: AppState,
    user: UserKey,
    Item(id): Item,
    mut payload: Payload,
) -> Result<(StatusCode, Json)> {
    let new = payload.json().await?;
    let put = app.memories.put(&user, id, new, payload.idempotency());
    Ok(match put.await? {
        (memory, true) => (StatusCode::CREATED, Json::of(&memory)),
        (memory, false) => (StatusCode::OK, Json::of(&memory)),
    })
}

/// Delete a memory
#[utoipa::path(delete, path = "/v1/users/{userId}/memories/{memoryId}", tag = "memories",
    responses((status = 204, description = "It is gone, or never was")))]
async fn delete_memory(
    app: AppState,
    user: UserKey,
    Item(id): Item,
    payload: Payload,
) -> Result<StatusCode> {
    let deleted = app.memories.delete(&user, &id, payload.idempotency());
    deleted.await.map(|()| StatusCode::NO_CONTENT)
}

/// Search a user's memories and messages
#[utoipa::path(post, path = "/v1/users/{userId}/search", tag = "memories", request_body = Search,
    responses((status = 200, description = "The best hits", body = Found)))]
async fn search(app: AppState, user: UserKey, mut payload: Payload) -> Result<Json> {
    let search = payload.json().await?;
    let max_bytes = app.limits.max_answer_bytes.get();
    let found = app.searcher.search(&user, search, None, max_bytes).await?;
    Ok(Json::of(&found))
}
