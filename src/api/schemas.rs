//! The shapes of answers that are spliced together from stored bytes, for the OpenAPI document.
//! A test checks real answers against them.

use utoipa::ToSchema;

use crate::json::Object;
use crate::message::Outline;
use crate::model::{Summary, Ttl, Window};

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Session {
    pub session_id: String,
    pub user_id: String,
    #[schema(required)]
    pub title: Option<String>,
    pub tags: Vec<String>,
    pub metadata: Object,
    #[schema(required)]
    pub system_prompt: Option<String>,
    #[schema(required)]
    pub summary: Option<Summary>,
    pub window: Window,
    pub ttl_seconds: Ttl,
    pub created_at: u64,
    /// Moves on writes of messages only.
    pub last_active_at: u64,
    #[schema(required)]
    pub expires_at: Option<u64>,
    pub archived: bool,
    pub message_count: u32,
    pub token_count: u64,
    pub byte_count: u64,
    /// Opaque; changes with the transcript only.
    pub version: String,
    /// Opaque; changes with the fields that PATCH sets.
    pub revision: String,
}

/// One message in its envelope.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    /// Gives the order. A session never reuses one.
    pub seq: u32,
    pub created_at: u64,
    pub tokens: u32,
    pub meta: Object,
    pub message: Object,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct EntryPage {
    pub entries: Vec<Entry>,
    /// Whether more lie in the direction of the paging.
    pub has_more: bool,
}

#[derive(serde::Deserialize, ToSchema)]
pub struct OutlinedEntry {
    #[serde(flatten)]
    #[schema(value_type = Entry)]
    pub entry: (),
    /// With `outline=true` only.
    #[schema(value_type = Option<Outline>, nullable = false)]
    pub outline: Option<()>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct OutlinedPage {
    pub entries: Vec<OutlinedEntry>,
    /// Whether more lie in the direction of the paging.
    pub has_more: bool,
}

#[derive(serde::Deserialize, ToSchema)]
pub struct SessionWithEntries {
    #[serde(flatten)]
    #[schema(value_type = Session)]
    pub session: (),
    #[serde(flatten)]
    #[schema(value_type = EntryPage)]
    pub page: (),
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct SessionList {
    pub sessions: Vec<Session>,
    #[schema(required)]
    pub next_cursor: Option<String>,
    /// Why sessions that only the archive has are left out.
    #[schema(nullable = false)]
    pub degraded: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Removed {
    pub removed: u32,
    pub version: String,
    /// With `last` only.
    #[schema(nullable = false)]
    pub entries: Option<Vec<Entry>>,
    /// With `last` only: whether older ones were removed too, and did not fit in the answer.
    #[schema(nullable = false)]
    pub has_more: Option<bool>,
}
