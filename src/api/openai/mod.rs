//! OpenAI's Conversations API. A conversation is a session, and an item is an entry.
//!
//! Query parameters that aren't ours are ignored. The clients send `include`, which asks for fields
//! that are always included here.

mod conversations;
mod errors;
mod item_ids;
mod item_view;
mod items;

use serde::Deserialize;
use utoipa_axum::routes;

pub use self::errors::Caller;
use super::Routes;

#[derive(Deserialize)]
struct AnyParams {}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(conversations::create_conversation))
        .routes(routes!(
            conversations::get_conversation,
            conversations::update_conversation,
            conversations::delete_conversation
        ))
        .routes(routes!(items::create_items, items::list_items))
        .routes(routes!(items::get_item, items::delete_item))
}
