//! Problems as OpenAI's clients read them.

use axum::extract::Request;
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderValue, Method};
use axum::response::Response;
use serde::Serialize;

use crate::api::answer::{Json, Problem};
use crate::error::Error;

/// What must be known of a request to the Conversations API to word its failure.
pub struct Caller {
    /// Whether sending the request twice does no more than sending it once.
    repeatable: bool,
}

#[derive(Serialize)]
struct Restated<'a> {
    #[serde(flatten)]
    problem: &'a Problem,
    error: ErrorObject<'a>,
}

#[derive(Serialize)]
struct ErrorObject<'a> {
    message: &'a str,
    r#type: &'static str,
    param: (),
    code: &'static str,
}

impl Caller {
    /// Goes by the path, so that a refused key and an unknown route are covered too.
    pub fn of(request: &Request) -> Option<Self> {
        let below_users = request.uri().path().strip_prefix("/v1/users/")?;
        (below_users.split('/').nth(1) == Some("openai")).then(|| Self {
            repeatable: request.method() != Method::POST
                || request.headers().contains_key("idempotency-key"),
        })
    }

    /// Adds OpenAI's `error` object to a problem.
    pub fn restate(&self, response: &mut Response) {
        let Some(error) = response.extensions().get::<Error>() else {
            return;
        };
        let problem = Problem::from(error);
        let restated = Restated {
            problem: &problem,
            error: ErrorObject {
                message: &problem.detail,
                r#type: match error.is_server_error() {
                    true => "server_error",
                    false => "invalid_request_error",
                },
                param: (),
                code: error.status_and_code().1,
            },
        };
        let retry = self.may_retry(error);
        *response.body_mut() = Json::of(&restated).0.into();
        response.headers_mut().remove(CONTENT_LENGTH);
        if !retry {
            (response.headers_mut()).insert("x-should-retry", HeaderValue::from_static("false"));
        }
    }

    /// The clients retry 408, 409 and any 5xx, with no key: a write that the store applied before
    /// it fell silent would be made twice.
    fn may_retry(&self, error: &Error) -> bool {
        match error {
            Error::Busy(_) | Error::BodyTimeout | Error::RateLimited { .. } => true,
            _ => self.repeatable && error.status_and_code().0 == 503,
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    fn forbids_retry(request: axum::http::request::Builder, error: Error) -> bool {
        let request = request.uri("/v1/users/ada/openai/conversations");
        let mut response = error.into_response();
        let caller = Caller::of(&request.body(().into()).unwrap()).unwrap();
        caller.restate(&mut response);
        response.headers().contains_key("x-should-retry")
    }

    #[test]
    fn a_write_of_unknown_outcome_is_retried_only_with_a_key() {
        let post = || Request::builder().method("POST");
        let silent = || Error::Unavailable("timed out".into());
        assert!(forbids_retry(post(), silent()));
        assert!(!forbids_retry(
            post().header("idempotency-key", "k"),
            silent()
        ));
        assert!(!forbids_retry(post(), Error::Busy("busy")));
        assert!(!forbids_retry(Request::builder(), silent()));
    }
}
