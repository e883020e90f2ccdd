//! Routes on a conversation's items.

use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::AnyParams;
use super::conversations::{Conversation, conversation};
use super::item_ids::{entries, entry_id, minted_seq, own_ids};
use super::item_view::item;
use crate::api::AppState;
use crate::api::answer::Json;
use crate::api::extract::{Item, Payload, Query, Session};
use crate::error::{Error, Result};
use crate::json::{Object, bounded};
use crate::model::entry::{Entry, Seq};
use crate::model::ids::SessionKey;
use crate::sessions::{
    Append, Committed, Idempotency, Selection, Sessions, Want, compute, retrying,
};
use crate::store::Side;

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
    compute(entries.iter().map(Entry::message_len).sum(), move || {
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
    State(app): AppState,
    Session(key): Session,
    _: Query<AnyParams>,
    mut payload: Payload,
) -> Result<Json> {
    let NewItems { items } = payload.json().await?;
    let (items, ids) = own_ids(items.unwrap_or_default(), app.limits()).await;
    let (sessions, count) = (&app.sessions, items.len() as Seq);
    let added = retrying(|| try_add(sessions, &key, &items, &ids, payload.idempotency()));
    let last = added.await?.last_seq;
    // They are read back, since a repeated request must get the ids that the first one was given.
    let stored = retrying(|| async {
        let snapshot = sessions.open(&key, Want::Newest(count), true).await?;
        sessions
            .entries_between(&key, &snapshot, last - count, last)
            .await
    });
    Ok(item_list(stored.await?, false).await)
}

/// An append replaces the entry whose id it repeats, and this API only adds. So an item keeps its
/// own id only if no entry has it, and the write holds only while that is so.
async fn try_add(
    sessions: &Sessions,
    key: &SessionKey,
    items: &[Object],
    own_ids: &[Option<String>],
    idempotency: Option<&Idempotency>,
) -> Result<Committed> {
    let mut ids = own_ids.to_vec();
    let mut how = Append {
        idempotency,
        ..Append::default()
    };
    let wanted: Vec<&str> = own_ids.iter().flatten().map(String::as_str).collect();
    if !wanted.is_empty() {
        let snapshot = sessions.open_to_write(key, Want::Newest(0)).await?;
        let taken = sessions.find(key, &snapshot, &wanted).await?;
        for id in &mut ids {
            id.take_if(|id| taken.contains_key(id.as_str()));
        }
        how.if_version = (taken.len() < wanted.len()).then_some(snapshot.head.version);
    }
    match sessions
        .append(key, entries(items.to_vec(), ids), how)
        .await
    {
        Err(Error::VersionMismatch) => Err(Error::Stale),
        appended => Ok(appended?.committed),
    }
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
    State(app): AppState,
    Session(key): Session,
    Query(query): Query<ItemQuery>,
) -> Result<Json> {
    let after = match query.after.as_deref() {
        None => None,
        Some(id) => Some(match minted_seq(id) {
            Some(seq) => seq,
            None => app.sessions.entry(&key, id, true).await?.seq,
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
    let mut page = app.sessions.page(&key, side, limit, true).await?;
    if newest_first {
        page.entries.reverse();
    }
    Ok(item_list(page.entries, page.has_more).await)
}

/// Read one item
#[utoipa::path(get, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items/{itemId}", tag = "openai",
    responses((status = 200, description = "The item", body = Object)))]
pub async fn get_item(
    State(app): AppState,
    Session(key): Session,
    Item(id): Item,
    _: Query<AnyParams>,
) -> Result<Json> {
    let entry = app.sessions.entry(&key, &entry_id(&id), true).await?;
    Ok(compute(entry.message_len(), move || Json::of(&item(&entry).1)).await)
}

/// Delete one item
#[utoipa::path(delete, path = "/v1/users/{userId}/openai/conversations/{sessionId}/items/{itemId}", tag = "openai",
    responses((status = 200, description = "The conversation", body = Conversation)))]
pub async fn delete_item(
    State(app): AppState,
    Session(key): Session,
    Item(id): Item,
    _: Query<AnyParams>,
    payload: Payload,
) -> Result<Json> {
    let id = entry_id(&id);
    app.sessions
        .remove(&key, Selection::One(&id), None, payload.idempotency())
        .await?;
    let session = app.sessions.open(&key, Want::Newest(0), true).await?;
    Ok(conversation(&session))
}
