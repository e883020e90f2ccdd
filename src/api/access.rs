//! Who may call, and as which tenant.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Tenant(pub Arc<str>);

static KEYLESS: LazyLock<Tenant> = LazyLock::new(|| Tenant("default".into()));

/// The `[auth]` settings: each tenant's API keys.
#[derive(Clone, Deserialize)]
pub struct Auth {
    #[serde(deserialize_with = "api_keys")]
    pub keys: Vec<ApiKey>,
}

#[derive(Clone)]
pub struct ApiKey {
    tenant: Tenant,
    /// Digests compare in constant time, whatever the keys' lengths.
    digest: blake3::Hash,
}

fn api_keys<'de, D: Deserializer<'de>>(setting: D) -> Result<Vec<ApiKey>, D::Error> {
    let mut keys: Vec<ApiKey> = Vec::new();
    let list = String::deserialize(setting)?;
    for (at, pair) in list.split(',').map(str::trim).enumerate() {
        let fault = |cause| serde::de::Error::custom(format!("item {} {cause}", at + 1));
        if pair.is_empty() {
            continue;
        }
        let (tenant, key) = (pair.split_once(':'))
            .map(|(tenant, key)| (tenant.trim(), key.trim()))
            .filter(|(tenant, key)| !tenant.is_empty() && !key.is_empty())
            .filter(|_| !pair.contains(char::is_control))
            .ok_or_else(|| fault("is not of the form tenant:key"))?;
        let digest = blake3::hash(key.as_bytes());
        if (keys.iter()).any(|other| other.digest == digest && *other.tenant.0 != *tenant) {
            return Err(fault("repeats another tenant's key"));
        }
        let tenant = Tenant(tenant.into());
        keys.push(ApiKey { tenant, digest });
    }
    Ok(keys)
}

impl Auth {
    pub fn tenant_count(&self) -> usize {
        let tenants: HashSet<_> = self.keys.iter().map(|key| &key.tenant.0).collect();
        tenants.len().max(1)
    }

    /// The caller's tenant, or `None` on a page that needs no key. A route is closed unless it is
    /// named here.
    pub fn admit(&self, path: &str, headers: &HeaderMap) -> Result<Option<Tenant>> {
        if self.keys.is_empty() {
            return require_local(headers).map(|()| Some(KEYLESS.clone()));
        }
        if is_open(path) {
            return Ok(None);
        }
        let presented = bearer(headers)
            .map(blake3::hash)
            .ok_or(Error::Unauthorized)?;
        // Every key is compared, so the time taken says nothing of which one matched.
        let matching = self.keys.iter().filter(|key| key.digest == presented);
        let tenant = matching.fold(None, |_, key| Some(&key.tenant));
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
