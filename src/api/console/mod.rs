//! `/console`: static files, compiled in. The page calls the same API as any client.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get};

use super::App;

/// The page shows what strangers wrote while it holds a key to every user. Trusted Types with no
/// policy make the browser refuse any string as markup, whatever a script attempts.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($media_type:literal: $($name:literal),+;)+) => {
        [$($((concat!("/console/", $name), $media_type, include_str!(concat!("assets/", $name)))),+),+]
    };
}

pub fn router() -> Router<Arc<App>> {
    let assets = assets! {
        "text/javascript; charset=utf-8": "api.js", "app.js", "dom.js", "picture.js", "place.js",
            "session.js", "sidebar.js", "transcript.js", "transfer.js";
        "text/css; charset=utf-8": "page.css", "session.css";
        "image/svg+xml": "icon.svg";
    };
    let page = file(
        "text/html; charset=utf-8",
        include_str!("assets/index.html"),
    );
    // The page's links are relative, so that it works behind a proxy's path prefix.
    let mut router = Router::new()
        .route("/console", page)
        .route("/console/", get(Redirect::permanent("../console")));
    for (path, media_type, content) in assets {
        router = router.route(path, file(media_type, content));
    }
    router
}

fn file(media_type: &'static str, content: &'static str) -> MethodRouter<Arc<App>> {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // An upgraded binary must not meet the scripts of the last one.
        (CACHE_CONTROL, "no-cache"),
    ];
    get((headers, content))
}
