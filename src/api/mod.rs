//! The HTTP interface. A handler extracts, calls one use case, and answers.

mod access;
mod answer;
mod console;
pub mod context;
mod extract;
mod gate;
mod memories;
mod messages;
mod openai;
mod openapi;
mod rates;
pub mod schemas;
mod server;
mod service;
mod sessions;
mod transfer;
mod unread;

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use tokio::sync::Semaphore;
use tower_http::{ServiceBuilderExt, catch_panic::CatchPanicLayer};
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::SwaggerUi;

pub use self::access::Auth;
use self::rates::Rates;
pub use self::server::serve;
use crate::budget::Budget;
use crate::chats::{Messages, Prompts, Sessions};
use crate::error::Error;
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::logs::Logs;
use crate::memories::Memories;
use crate::search::Searcher;
use crate::shares::Shares;
use crate::transfer::Transfer;
use crate::users::Users;

/// What the handlers call.
pub struct App {
    pub sessions: Sessions,
    pub messages: Messages,
    pub prompts: Prompts,
    pub memories: Arc<Memories>,
    pub searcher: Arc<Searcher>,
    pub jobs: Arc<Jobs>,
    pub users: Users,
    pub transfer: Arc<Transfer>,
    pub logs: Arc<Logs>,
    pub limits: Limits,
    pub admission: Admission,
}

/// Who may call, and how much may be in flight.
pub struct Admission {
    auth: Auth,
    rates: Option<Arc<Rates>>,
    answers: Arc<Budget>,
    requests_in_flight: Semaphore,
    body_bytes_in_flight: Shares,
}

impl Admission {
    pub fn new(auth: &Auth, limits: &Limits) -> Self {
        Self {
            auth: auth.clone(),
            rates: NonZeroU32::new(limits.user_requests_per_second).map(Rates::start),
            answers: Budget::new(limits, auth.tenant_count()),
            requests_in_flight: Semaphore::new(limits.max_requests_in_flight as usize),
            body_bytes_in_flight: Shares::for_clients(
                limits.max_body_bytes_in_flight as usize,
                auth.tenant_count(),
            ),
        }
    }
}

pub type AppState = State<Arc<App>>;
pub type Routes = OpenApiRouter<Arc<App>>;

fn routes() -> (Router<Arc<App>>, OpenApi) {
    let (router, document) = Routes::with_openapi(openapi::base())
        .merge(sessions::routes())
        .merge(messages::routes())
        .merge(openai::routes())
        .merge(context::routes())
        .merge(memories::routes())
        .merge(transfer::routes())
        .merge(service::routes())
        .split_for_parts();
    (router, openapi::completed(document))
}

/// The OpenAPI document, made from the same declarations as the routes.
pub fn document() -> OpenApi {
    routes().1
}

pub fn router(app: App) -> Router {
    let app = Arc::new(app);
    let (router, document) = routes();
    let viewer = utoipa_swagger_ui::Config::default().validator_url("none");
    router
        .merge(
            SwaggerUi::new("/docs")
                .url("/openapi.json", document)
                .config(viewer),
        )
        .merge(console::router())
        .fallback(async || Error::RouteNotFound)
        .method_not_allowed_fallback(async || Error::MethodNotAllowed)
        .layer(
            // One stack, which axum boxes once. `pass` sees a panic as any other failure.
            tower::ServiceBuilder::new()
                .map_request(gate::without_unusable_id)
                .set_request_id(gate::ID_HEADER, gate::RandomId)
                .propagate_header(gate::ID_HEADER)
                .layer(from_fn_with_state(app.clone(), gate::pass))
                .layer(CatchPanicLayer::custom(gate::panic_problem)),
        )
        .with_state(app)
}
