//! What the commands' options share: above all, the services under load.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use clap::Args;
use clap::builder::RangedU64ValueParser;

use crate::client::Client;

#[derive(Args)]
pub struct Services {
    /// A threadkeep service; may be repeated
    #[arg(long = "service", value_name = "LABEL=URL", required = true)]
    pub services: Vec<Labelled<Address>>,
    /// The services' API key
    #[arg(long)]
    pub key: Option<String>,
}

impl Services {
    /// Runs `report` on each service in turn, with its label.
    pub fn each(&self, report: impl Fn(&str, &Client) -> Result<()>) -> Result<()> {
        self.services
            .iter()
            .try_for_each(|Labelled { label, value }| {
                report(label, &Client::new(*value, self.key.clone())).context(label.clone())
            })
    }
}

#[derive(Clone)]
pub struct Labelled<T> {
    pub label: String,
    pub value: T,
}

impl<T: FromStr<Err: Into<Error>>> FromStr for Labelled<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (label, value) = text.split_once('=').context("expected LABEL=VALUE")?;
        Ok(Self {
            label: label.to_owned(),
            value: value.parse().map_err(Into::into)?,
        })
    }
}

pub fn find<T: Copy>(among: &[Labelled<T>], label: &str) -> Option<T> {
    let found = among.iter().find(|each| each.label == label);
    found.map(|each| each.value)
}

#[derive(Clone, Copy)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let host = (url.strip_prefix("http://")).context("expected http://HOST:PORT")?;
        let found: Vec<_> = host.trim_end_matches('/').to_socket_addrs()?.collect();
        // `localhost` may name ::1 first, and the service listens on 127.0.0.1 by default.
        let address = found.into_iter().min_by_key(SocketAddr::is_ipv6);
        Ok(Self(address.context("the host has no address")?))
    }
}

pub fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

pub fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// Starts ids that no other run, and no user, has.
pub fn unique_name() -> String {
    format!("bench{:08x}", fastrand::u32(..))
}
