//! Routes on a conversation's items.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::AnyParams;
use super::conversations::{Conversation, conversation};
use super::item_ids::{entries, entry_id, minted_seq};
use super::item_view::item;
use crate::api::AppState;
use crate::api::answer::Json;
use crate::api::extract::{Item, Payload, Query};
use crate::chats::Selection;
use crate::cpu::compute;
use crate::error::Result;
use crate::json::{Object, bounded};
use crate::model::{Entry, LogKey, Side, message_bytes};

const LONGEST_PAGE: u64 = 1000;

#[derive(Serialize, ToSchema)]
struct ItemList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Object>,
    #[schema(required)]
    first_id: Option<String>,
    #[schema(required)]
    last_id: Option<String>,
    has_more: bool,
}

async fn item_list(entries: Vec<Entry>, has_more: bool) -> Json {
    compute(message_bytes(&entries), move || {
        let (ids, data): (Vec<_>, _) = entries.iter().map(item).unzip();
        Json::of(&ItemList {
            object: "list",
            data,
            first_id: ids.first().cloned(),
            last_id: ids.last().cloned(),
            has_more,
        })
    })
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewItems {
    #[serde(deserialize_with = "bounded")]
    #[schema(value_type = Vec<Object>)]
    items: Option<Vec<Object>>,
}

/// Add items to a conversation
#[utoipa::path(post, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items", tag = "openai",
    request_body = NewItems,
    responses((status = 200, description = "The new items, in the order sent", body = ItemList)))]
pub async fn create_items(
    app: AppState,
    key: LogKey,
    mut payload: Payload<AnyParams>,
) -> Result<Json> {
    let NewItems { items } = payload.json().await?;
    let entries = entries(items.unwrap_or_default(), &app.limits).await;
    let added = app.messages.add(&key, entries, payload.idempotency());
    Ok(item_list(added.await?, false).await)
}

#[derive(Clone, Copy, Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ItemQuery {
    /// A page holds at most 1,000, however many are asked for.
    #[param(value_type = Option<u64>, minimum = 1, default = 20)]
    limit: Option<std::num::NonZeroU64>,
    /// Newest first (`desc`) by default.
    #[param(inline)]
    order: Option<Order>,
    /// The items that follow this one in that order.
    after: Option<String>,
}

/// List a conversation's items
#[utoipa::path(get, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items", tag = "openai",
    params(ItemQuery), responses((status = 200, description = "A page of items", body = ItemList)))]
pub async fn list_items(
    app: AppState,
    key: LogKey,
    Query(query): Query<ItemQuery>,
) -> Result<Json> {
    let after = match query.after.as_deref() {
        None => None,
        Some(id) => Some(match minted_seq(id) {
            Some(seq) => seq,
            None => app.messages.get(&key, id, true).await?.seq,
        }),
    };
    let newest_first = query.order != Some(Order::Asc);
    let side = match newest_first {
        true => after.map(Side::Before),
        false => Some(Side::After(after.unwrap_or(0))),
    };
    let limit = query
        .limit
        .map_or(20, |limit| limit.get().min(LONGEST_PAGE) as u32);
    let mut page = app.messages.page(&key, side, limit, true).await?;
    if newest_first {
        page.entries.reverse();
    }
    Ok(item_list(page.entries, page.has_more).await)
}

/// Read one item
#[utoipa::path(get, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items/{itemId}", tag = "openai",
    responses((status = 200, description = "The item", body = Object)))]
pub async fn get_item(
    app: AppState,
    key: LogKey,
    Item(id): Item,
    _: Query<AnyParams>,
) -> Result<Json> {
    let entry = app.messages.get(&key, &entry_id(&id), true).await?;
    Ok(compute(entry.message_len(), move || Json::of(&item(&entry).1)).await)
}

/// Delete one item
#[utoipa::path(delete, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items/{itemId}", tag = "openai",
    responses((status = 200, description = "The conversation", body = Conversation)))]
pub async fn delete_item(
    app: AppState,
    key: LogKey,
    Item(id): Item,
    payload: Payload<AnyParams>,
) -> Result<Json> {
    let id = entry_id(&id);
    app.messages
        .remove(&key, Selection::One(&id), payload.conditions(None))
        .await?;
    let session = app.sessions.describe(&key).await?;
    Ok(conversation(&session))
}
