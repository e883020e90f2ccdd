//! The `[auth]` settings: each tenant's API keys.

use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
pub struct Auth {
    #[serde(deserialize_with = "api_keys")]
    pub keys: Vec<ApiKey>,
}

pub struct ApiKey {
    pub tenant: String,
    /// Digests compare in constant time, whatever the keys' lengths.
    pub digest: blake3::Hash,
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
        if (keys.iter()).any(|other| other.digest == digest && other.tenant != tenant) {
            return Err(fault("repeats another tenant's key"));
        }
        let tenant = tenant.to_owned();
        keys.push(ApiKey { tenant, digest });
    }
    Ok(keys)
}
