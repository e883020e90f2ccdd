//! From a request to checked values. Whatever is refused here is refused as a problem.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::App;
use super::access::Tenant;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::json;
use crate::logs::{Conditions, Idempotency};
use crate::model::{LogKey, LogKind, OpId, UserKey, check_id};
use crate::pace::Pace;
use crate::shares::Share;

/// The id that follows the user and the session in the path, such as a message's.
pub struct Item(pub String);

async fn path_params(parts: &mut Parts) -> Result<RawPathParams> {
    let params = RawPathParams::from_request_parts(parts, &()).await;
    params
        .map_err(|error| Error::invalid(format!("the path: {error}; percent-encode ids as UTF-8")))
}

fn param<'a>(params: &'a RawPathParams, name: &str) -> &'a str {
    let found = params.iter().find(|(key, _)| *key == name);
    found.map_or("", |(_, value)| value)
}

fn tenant(parts: &Parts) -> Result<Arc<str>> {
    let Tenant(tenant) = parts.extensions.get().cloned().ok_or(Error::Unauthorized)?;
    Ok(tenant)
}

fn user(parts: &Parts, params: &RawPathParams, app: &App) -> Result<UserKey> {
    let user = UserKey::parse(
        tenant(parts)?,
        param(params, "userId"),
        app.limits.max_id_bytes,
    )?;
    if let Some(rates) = &app.admission.rates {
        rates.admit(&user)?;
    }
    Ok(user)
}

/// The path's user, in the caller's tenant.
impl FromRequestParts<Arc<App>> for UserKey {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let params = path_params(parts).await?;
        user(parts, &params, app)
    }
}

/// The path's session.
impl FromRequestParts<Arc<App>> for LogKey {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let params = path_params(parts).await?;
        let (user, id) = (user(parts, &params, app)?, param(&params, "sessionId"));
        check_id("sessionId", id, app.limits.max_id_bytes)?;
        let (id, kind) = (id.into(), LogKind::Chat);
        Ok(Self { user, id, kind })
    }
}

impl FromRequestParts<Arc<App>> for Item {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let params = path_params(parts).await?;
        let (name, id) = params.iter().last().unwrap_or_default();
        check_id(name, id, app.limits.max_message_id_bytes)?;
        Ok(Self(id.into()))
    }
}

/// The query string. Every route takes one, by itself or in its [`Payload`], so that an unknown
/// parameter is always refused.
pub struct Query<T = NoParams>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        let refusal = |error| Error::invalid(format!("query parameter {error}"));
        parsed.map(Self).map_err(refusal)
    }
}

/// A write's query, its whole body, whatever its `Content-Type`, and its `Idempotency-Key`. Keep it
/// until the write is done: it holds the body's share of the bytes in flight.
pub struct Payload<Q = NoParams> {
    pub query: Q,
    body: Bytes,
    max_depth: usize,
    idempotency: Option<Idempotency>,
    _share: Share,
}

impl<Q> Payload<Q> {
    /// The body as a JSON object. An empty one counts as `{}`.
    pub async fn json<T: DeserializeOwned + Send + 'static>(&mut self) -> Result<T> {
        let (mut body, max_depth) = (std::mem::take(&mut self.body), self.max_depth);
        // Windows tools save JSON with a byte order mark.
        if body.starts_with(b"\xEF\xBB\xBF") {
            body = body.slice(3..);
        }
        if body.trim_ascii().is_empty() {
            body = Bytes::from_static(b"{}");
        }
        compute(body.len(), move || {
            json::parse(&json::sanitize(body, max_depth)?)
        })
        .await
    }

    pub fn conditions(&self, if_version: Option<&str>) -> Conditions<'_> {
        Conditions {
            if_version: if_version.map(OpId::parse),
            idempotency: self.idempotency(),
        }
    }

    pub fn idempotency(&self) -> Option<&Idempotency> {
        self.idempotency.as_ref()
    }
}

impl<Q: DeserializeOwned + Send> FromRequest<Arc<App>> for Payload<Q> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let Query(query) = Query::from_request_parts(&mut parts, app).await?;
        let mut share = app.admission.body_bytes_in_flight.empty(&tenant(&parts)?);
        let read = read_body(body, app.limits.max_body_bytes, &mut share);
        let read = timeout(app.limits.client_timeout(), read);
        let body = read.await.map_err(|_| Error::BodyTimeout)??;
        let mut idempotency = None;
        if let Some(key) = parts.headers.get("idempotency-key").cloned() {
            if key.is_empty() {
                return Err(Error::invalid(
                    "`Idempotency-Key` is empty; send a unique value or omit it",
                ));
            }
            let body = body.clone();
            let digests = compute(body.len() / 16, move || {
                let (path, query) = (parts.uri.path(), parts.uri.query().unwrap_or_default());
                let [method, path, query] = [parts.method.as_str(), path, query].map(str::as_bytes);
                Idempotency::new(key.as_bytes(), &[method, path, query, &body])
            });
            idempotency = Some(digests.await);
        }
        Ok(Self {
            query,
            body,
            max_depth: app.limits.max_depth,
            idempotency,
            _share: share,
        })
    }
}

/// Bodies up to this size are bounded by the number of requests, and never wait behind large ones.
const SMALL_BODY_BYTES: usize = 64 * 1024;
/// A body that stalls for this long gives way to those that wait for room.
const STALL: Duration = Duration::from_secs(1);
/// Outlasts a stall. Otherwise bodies come in bursts, and most are done in milliseconds.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);

/// `share` keeps a step ahead of what has arrived, so a body that never comes costs little.
async fn read_body(body: Body, limit: usize, share: &mut Share) -> Result<Bytes> {
    let declared = body.size_hint().exact().map(|bytes| bytes as usize);
    let mut chunks = body.into_data_stream().map_err(broke_off);
    let (mut bytes, mut pace) = (Vec::new(), Pace::new(STALL));
    loop {
        let known = declared.unwrap_or(bytes.len());
        if known > limit {
            return Err(Error::BodyTooLarge(format!(
                "the body is larger than {limit} bytes; split it or raise limits.max_body_bytes"
            )));
        }
        if known > SMALL_BODY_BYTES {
            let at_most = declared.unwrap_or(limit);
            let room = share.grow(at_most.min(bytes.len() + SMALL_BODY_BYTES), at_most);
            (timeout(WAIT_FOR_ROOM, room).await)
                .map_err(|_| Error::Busy("too many large bodies are in flight"))?;
        }
        match pace.receive(chunks.next(), &[share]).await? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(bytes.into()),
        }
    }
}

pub fn broke_off(error: axum::Error) -> Error {
    Error::invalid(format!("the body broke off: {error}"))
}
