//! Settings: the compiled-in defaults, then a file, then the environment.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;

use config::{Environment, File, FileFormat};
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::defaults;
use crate::{api, archive, llm, logging, message, search, store};

const DEFAULTS: &str = include_str!("../config/default.toml");

/// Each field is described in `config/default.toml`. Not `Debug`, since it holds secrets.
#[derive(Deserialize)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub store: store::Settings,
    pub archive: archive::Settings,
    pub session: defaults::Settings,
    #[serde(default)]
    pub tenants: HashMap<String, defaults::Settings>,
    pub auth: api::Auth,
    pub limits: Limits,
    pub media: message::MediaCosts,
    pub search: search::Settings,
    pub embedding: llm::embedder::Settings,
    pub llm: llm::Settings,
    pub log: logging::Settings,
}

impl Config {
    /// The settings, and the names of the `THREADKEEP_` variables that are none of ours.
    pub fn load(file: Option<&Path>) -> Result<(Self, Vec<String>)> {
        let mut layers =
            config::Config::builder().add_source(File::from_str(DEFAULTS, FileFormat::Toml));
        if let Some(file) = file {
            layers = layers.add_source(File::from(file).format(FileFormat::Toml));
            if let [key, ..] = &Self::read(layers.clone())?.1[..] {
                let file = file.display();
                return Err(Error::Invalid(format!("{file}: unknown setting `{key}`")));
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
    ) -> Result<(Self, Vec<String>)> {
        let mut unknown = Vec::new();
        let config = layers
            .build()
            .and_then(|all| serde_ignored::deserialize(all, |key| unknown.push(key.to_string())))
            .map_err(|error| Error::Invalid(describe(&error)))?;
        Ok((config, unknown))
    }

    fn check(&self) -> Result<()> {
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
        Err(Error::Invalid(fault))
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
