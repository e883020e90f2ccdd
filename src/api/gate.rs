//! What every request passes through: an id, the access check, the limit on requests in flight,
//! metrics and the log.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::unread::Unread;
use super::{App, AppState, openai};
use crate::error::{Error, Result};
use crate::logging::REQUEST_ID;
use crate::metrics::{Answered, METRICS, Route};
use crate::model::op::OpId;

const ID_HEADER: HeaderName = HeaderName::from_static("x-request-id");

pub async fn pass(State(app): AppState, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let id = request_id(&request);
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
        .request_seconds
        .get_or_create(&route)
        .observe(seconds);
    let status = response.status().as_u16();
    let answered = Answered { route, status };
    METRICS.requests.get_or_create(&answered).inc();
    log(&answered, &id, seconds, response.extensions().get());
    response.headers_mut().insert(ID_HEADER, id);
    response
}

async fn serve(app: &App, mut request: Request, next: Next) -> Result<Response> {
    if let Some(tenant) = app.access.admit(request.uri().path(), request.headers())? {
        request.extensions_mut().insert(tenant);
    }
    // A busy service is still alive, and must not be restarted for it.
    let place = app.requests_in_flight.try_acquire();
    if place.is_err() && request.uri().path() != "/healthz" {
        return Err(Error::Busy("too many requests are in flight"));
    }
    let answer = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    answer.map_err(|_| Error::Internal("the request met a bug; please report it".into()))
}

fn request_id(request: &Request) -> HeaderValue {
    let given = request.headers().get(ID_HEADER);
    let given = given.filter(|id| (1..=128).contains(&id.len()) && id.to_str().is_ok());
    given.cloned().unwrap_or_else(|| {
        HeaderValue::from_bytes(&OpId(fastrand::u64(..)).hex()).expect("hex digits are allowed")
    })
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
