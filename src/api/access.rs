//! Who may call, and as which tenant.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;

use super::keys::Auth;
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Tenant(pub Arc<str>);

pub struct Access {
    keys: Vec<(blake3::Hash, Tenant)>,
    keyless: Tenant,
}

impl Access {
    pub fn new(auth: &Auth) -> Self {
        let keys = (auth.keys.iter()).map(|key| (key.digest, Tenant(key.tenant.as_str().into())));
        Self {
            keys: keys.collect(),
            keyless: Tenant("default".into()),
        }
    }

    /// The caller's tenant, or `None` on a page that needs no key. A route is closed unless it is
    /// named here.
    pub fn admit(&self, path: &str, headers: &HeaderMap) -> Result<Option<Tenant>> {
        if self.keys.is_empty() {
            return require_local(headers).map(|()| Some(self.keyless.clone()));
        }
        if is_open(path) {
            return Ok(None);
        }
        let presented = bearer(headers)
            .map(blake3::hash)
            .ok_or(Error::Unauthorized)?;
        // Every key is compared, so the time taken says nothing of which one matched.
        let matching = self.keys.iter().filter(|(digest, _)| *digest == presented);
        let tenant = matching.fold(None, |_, (_, tenant)| Some(tenant));
        tenant.cloned().map(Some).ok_or(Error::Unauthorized)
    }
}

pub fn is_open(path: &str) -> bool {
    let first_segment = path.split('/').nth(1);
    matches!(
        first_segment,
        Some("healthz" | "readyz" | "openapi.json" | "docs" | "console")
    )
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme
        .eq_ignore_ascii_case(b"bearer ")
        .then(|| key.trim_ascii())
}

/// With no key, a web page in the developer's browser could otherwise reach loopback: directly,
/// which its `Origin` gives away, or by pointing its own name there, which `Host` does.
fn require_local(headers: &HeaderMap) -> Result<()> {
    let host = headers.get(HOST).map(|host| host.as_bytes());
    let own_origin = |origin: &axum::http::HeaderValue| {
        host.is_some() && origin.as_bytes().strip_prefix(b"http://") == host
    };
    let header = if !host.is_none_or(is_loopback) {
        "Host"
    } else if !headers.get(ORIGIN).is_none_or(own_origin) {
        "Origin"
    } else {
        return Ok(());
    };
    Err(Error::Forbidden(format!(
        "the `{header}` header is not this service's own. With no API key it serves local \
         programs only: call it from your server at 127.0.0.1, or set THREADKEEP_AUTH__KEYS"
    )))
}

fn is_loopback(host: &[u8]) -> bool {
    Authority::try_from(host).is_ok_and(|authority| {
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
    })
}
