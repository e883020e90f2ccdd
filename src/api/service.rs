//! Routes about the service itself.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::answer::Json;
use super::{AppState, Routes};
use crate::error::Result;
use crate::metrics::METRICS;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(metrics))
}

#[derive(Serialize, ToSchema)]
struct Status {
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "service",
    responses((status = 200, description = "It is", body = Status)))]
async fn health() -> Json {
    Json::of(&Status { status: "ok" })
}

/// Whether the store answers
#[utoipa::path(get, path = "/readyz", tag = "service",
    responses((status = 200, description = "It does", body = Status)))]
async fn readiness(app: AppState) -> Result<Json> {
    app.logs.ping().await?;
    Ok(Json::of(&Status { status: "ready" }))
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "service", responses((status = 200,
    description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
async fn metrics() -> impl IntoResponse {
    ([(CONTENT_TYPE, OPEN_METRICS)], METRICS.render())
}
