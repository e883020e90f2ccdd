//! Settings: the compiled-in defaults, then a file, then the environment.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use config::{Environment, File, FileFormat};
use serde::{Deserialize, Deserializer};

use crate::record::{Overflow, Ttl, Window};

const DEFAULTS: &str = include_str!("../config/default.toml");

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// Each field is described in `config/default.toml`. Not `Debug`, since it holds secrets.
#[derive(Deserialize)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub store: StoreConfig,
    pub archive: ArchiveConfig,
    session: SessionDefaults,
    #[serde(default)]
    tenants: HashMap<String, SessionDefaults>,
    pub auth: Auth,
    pub limits: Limits,
    pub search: SearchConfig,
    pub embedding: crate::recall::embedder::Settings,
    pub llm: crate::llm::Settings,
    pub log: Log,
}

#[derive(Deserialize)]
pub struct StoreConfig {
    pub url: String,
    pub prefix: String,
    pub pool_size: NonZeroU32,
    timeout_ms: NonZeroU32,
    pub cache_bytes: usize,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl StoreConfig {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.get().into())
    }
}

#[derive(Deserialize)]
pub struct ArchiveConfig {
    pub url: String,
    pub after_idle_seconds: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionDefaults {
    #[serde(deserialize_with = "ttl")]
    ttl_seconds: Option<Ttl>,
    window: WindowDefaults,
}

#[derive(Default, Deserialize)]
struct WindowDefaults {
    max_messages: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU32>,
    overflow: Option<Overflow>,
}

#[derive(Deserialize)]
pub struct SearchConfig {
    pub cache_bytes: usize,
    pub idle_seconds: u64,
}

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

#[derive(Clone, Copy, Deserialize)]
pub struct Limits {
    pub max_body_bytes: usize,
    pub max_import_bytes: u64,
    pub max_imports_in_flight: NonZeroU32,
    pub max_messages_per_write: usize,
    pub max_depth: usize,
    pub max_id_bytes: u16,
    pub max_message_id_bytes: u16,
    pub max_metadata_bytes: usize,
    pub max_session_messages: u32,
    pub max_session_bytes: u64,
    pub max_requests_in_flight: u32,
    pub max_body_bytes_in_flight: u32,
    pub max_connections: NonZeroU32,
    client_timeout_seconds: NonZeroU32,
    pub drain_seconds: u64,
}

impl Limits {
    pub fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.get().into())
    }
}

#[derive(Deserialize)]
pub struct Log {
    pub level: String,
    pub format: LogFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Json,
    Text,
}

impl Config {
    /// The settings, and the names of the `THREADKEEP_` variables that are none of ours.
    pub fn load(file: Option<&Path>) -> Result<(Self, Vec<String>), ConfigError> {
        let mut layers =
            config::Config::builder().add_source(File::from_str(DEFAULTS, FileFormat::Toml));
        if let Some(file) = file {
            layers = layers.add_source(File::from(file).format(FileFormat::Toml));
            if let [key, ..] = &Self::read(layers.clone())?.1[..] {
                let file = file.display();
                return Err(ConfigError(format!("{file}: unknown setting `{key}`")));
            }
        }
        let environment = Environment::with_prefix("THREADKEEP")
            .prefix_separator("_")
            .separator("__")
            .ignore_empty(true);
        let (config, unknown) = Self::read(layers.add_source(environment))?;
        config.check()?;
        let variable =
            |key: String| format!("THREADKEEP_{}", key.replace('.', "__").to_uppercase());
        Ok((config, unknown.into_iter().map(variable).collect()))
    }

    fn read(
        layers: config::ConfigBuilder<config::builder::DefaultState>,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let mut unknown = Vec::new();
        let config = layers
            .build()
            .and_then(|all| serde_ignored::deserialize(all, |key| unknown.push(key.to_string())))
            .map_err(|error| ConfigError(describe(&error)))?;
        Ok((config, unknown))
    }

    fn check(&self) -> Result<(), ConfigError> {
        let fault = if self.auth.keys.is_empty() && !self.listen.ip().is_loopback() {
            format!(
                "listening on {} would open every chat to the network: set THREADKEEP_AUTH__KEYS \
                 to tenant:key, or listen on 127.0.0.1",
                self.listen
            )
        } else if self.store.prefix.contains(['{', '}']) {
            "store.prefix must hold no braces: they would put all users in one Cluster slot".into()
        } else if self.limits.max_body_bytes > self.limits.max_body_bytes_in_flight as usize {
            "limits.max_body_bytes_in_flight must be at least limits.max_body_bytes".into()
        } else {
            return Ok(());
        };
        Err(ConfigError(fault))
    }

    /// The TTL and window of a tenant's new sessions.
    pub fn session_defaults(&self, tenant: &str) -> (Ttl, Window) {
        // Variable names carry no case, so neither can the tenant's name here.
        let own = (self.tenants.iter()).find(|(name, _)| name.eq_ignore_ascii_case(tenant));
        let (own, all) = (own.map_or(&self.session, |(_, own)| own), &self.session);
        let set = "config/default.toml sets it";
        let window = Window {
            max_messages: (own.window.max_messages.or(all.window.max_messages))
                .expect(set)
                .get(),
            max_tokens: (own.window.max_tokens.or(all.window.max_tokens)).map(NonZeroU32::get),
            overflow: own.window.overflow.or(all.window.overflow).expect(set),
        };
        (own.ttl_seconds.or(all.ttl_seconds).expect(set), window)
    }
}

/// A TOML error quotes the line at fault, which may hold a secret: keep its place and cause only.
fn describe(error: &config::ConfigError) -> String {
    let text = error.to_string();
    let quoted = |line: &&str| {
        line.trim_start_matches(|c: char| c.is_numeric() || c == ' ')
            .starts_with('|')
    };
    let lines: Vec<_> = text.lines().filter(|line| !quoted(line)).collect();
    lines.join(": ")
}

fn address<'de, D: Deserializer<'de>>(setting: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(setting)?;
    let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| serde::de::Error::custom("expected an address such as 127.0.0.1:8080"))
}

fn ttl<'de, D: Deserializer<'de>>(setting: D) -> Result<Option<Ttl>, D::Error> {
    let ttl = String::deserialize(setting)?.trim().parse();
    ttl.map(Some).map_err(serde::de::Error::custom)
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
