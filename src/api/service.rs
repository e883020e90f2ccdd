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
use crate::sqlite;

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
async fn health() -> Result<Json> {
    sqlite::check_threads()?;
    Ok(Json::of(&Status { status: "ok" }))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::{Access, Database};

    #[tokio::test]
    async fn a_panic_on_the_databases_thread_fails_the_health_check() {
        let database = Database::open("memory:", true).unwrap();
        assert!(health().await.is_ok());
        let outcome: Result<()> = database
            .run("test", Access::Write, |_| panic!("a bug"))
            .await;
        assert!(outcome.is_err());
        // This waits for the thread to end.
        drop(database);
        assert_eq!(health().await.into_response().status(), 503);
    }
}
