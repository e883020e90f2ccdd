//! What every request passes through: an id, the access check, the limit on requests in flight,
//! metrics and the log.

use std::any::Any;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{self, HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower_http::request_id::{MakeRequestId, RequestId};

use super::unread::Unread;
use super::{App, AppState, openai};
use crate::budget::{self, Allowance};
use crate::error::{Error, Result};
use crate::logging::REQUEST_ID;
use crate::metrics::{Answered, METRICS, Route};
use crate::model::OpId;

pub const ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");

pub async fn pass(State(app): AppState, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let id = request.headers()[ID_HEADER].clone();
    let matched = request.extensions().get::<MatchedPath>();
    let route = Route {
        method: method_label(request.method()),
        route: matched.map_or("unmatched", MatchedPath::as_str).into(),
    };
    let openai_caller = openai::Caller::of(&request);
    let unread = Unread::watch(&mut request);
    let served = REQUEST_ID.scope(id.clone(), serve(&app, request, next));
    let mut response = served.await.unwrap_or_else(IntoResponse::into_response);
    if let Some(caller) = openai_caller {
        caller.restate(&mut response);
    }
    if let Some(unread) = unread {
        unread.announce(&mut response);
    }

    let seconds = started.elapsed().as_secs_f64();
    METRICS
        .http_request_duration_seconds
        .get_or_create(&route)
        .observe(seconds);
    let status = response.status().as_u16();
    let answered = Answered { route, status };
    METRICS.http_requests.get_or_create(&answered).inc();
    log(&answered, &id, seconds, response.extensions().get());
    response
}

async fn serve(app: &App, mut request: Request, next: Next) -> Result<Response> {
    let admission = &app.admission;
    let mut allowance = None;
    if let Some(tenant) = (admission.auth).admit(request.uri().path(), request.headers())? {
        allowance = Some(Allowance::new(admission.answers.clone(), tenant.0.clone()));
        request.extensions_mut().insert(tenant);
    }
    // A busy service is still alive, and must not be restarted for it.
    let place = admission.requests_in_flight.try_acquire();
    if place.is_err() && request.uri().path() != "/healthz" {
        return Err(Error::Busy("too many requests are in flight"));
    }
    Ok(budget::within(allowance, next.run(request)).await)
}

/// The panic's own message may quote the request, so it is left out.
pub fn panic_problem(_panic: Box<dyn Any + Send>) -> Response {
    Error::Internal("the request met a bug; please report it".into()).into_response()
}

pub fn without_unusable_id(mut request: Request) -> Request {
    let is_unusable = |id: &HeaderValue| !(1..=128).contains(&id.len()) || id.to_str().is_err();
    if request.headers().get(ID_HEADER).is_some_and(is_unusable) {
        request.headers_mut().remove(ID_HEADER);
    }
    request
}

/// tower-http's own ids are UUIDs, which cost a system call each.
#[derive(Clone)]
pub struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &http::Request<B>) -> Option<RequestId> {
        let id = HeaderValue::from_bytes(&OpId(fastrand::u64(..)).hex());
        Some(id.expect("hex digits are allowed").into())
    }
}

/// Any other method is one label, so that callers cannot make more series.
fn method_label(method: &Method) -> &'static str {
    let known = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];
    known
        .into_iter()
        .find(|name| method == name)
        .unwrap_or("other")
}

fn log(answered: &Answered, id: &HeaderValue, seconds: f64, error: Option<&Error>) {
    macro_rules! line {
        ($level:ident $(, $($more:tt)+)?) => {
            tracing::$level!(
                request_id = id.to_str().ok(),
                method = answered.route.method,
                route = answered.route.route,
                status = answered.status,
                code = error.map(|error| error.status_and_code().1),
                seconds,
                $($($more)+,)?
                "request"
            )
        };
    }
    // The detail of a 4xx may quote the request, so only that of a 5xx is logged.
    match answered.status {
        500.. => line!(warn, detail = error.map(Error::to_string)),
        400..=403 | 405.. => line!(info),
        _ => line!(debug),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use tower::ServiceExt;
    use tower_http::catch_panic::CatchPanicLayer;

    use super::*;

    #[tokio::test]
    async fn a_panicking_handler_gives_a_problem_without_the_panics_message() {
        async fn handler() {
            panic!("a user's words");
        }
        let layer = CatchPanicLayer::custom(panic_problem);
        let router = axum::Router::new().fallback(handler).layer(layer);
        let response = router.oneshot(Request::new(Body::empty())).await.unwrap();
        assert_eq!(response.status(), 500);
        assert_eq!(
            response.headers()["content-type"],
            "application/problem+json"
        );
        // The log and the wording for OpenAI's clients both read this.
        assert!(matches!(
            response.extensions().get(),
            Some(Error::Internal(_))
        ));
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        let problem: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(problem["code"], "internal");
        assert_eq!(problem["detail"], "the request met a bug; please report it");
    }
}
