//! An answer that leaves its request's body unread may end the connection. It must say so, or the
//! client sends its next request there and loses it.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use axum::response::Response;
use http_body_util::BodyExt;

/// Whether some of a request's body is still to be read.
pub struct Unread(Arc<AtomicBool>);

impl Unread {
    /// `None` for a request without a body.
    pub fn watch(request: &mut Request) -> Option<Self> {
        if request.body().is_end_stream() {
            return None;
        }
        let unread = Arc::new(AtomicBool::new(true));
        let flag = unread.clone();
        // Trailers are asked for once the body has ended. An async block could not be asked twice.
        let at_end = poll_fn(move |_| {
            flag.store(false, Relaxed);
            Poll::Ready(None)
        });
        *request.body_mut() = Body::new(std::mem::take(request.body_mut()).with_trailers(at_end));
        Some(Self(unread))
    }

    pub fn announce(&self, response: &mut Response) {
        if self.0.load(Relaxed) {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(CONNECTION, close);
        }
    }
}
