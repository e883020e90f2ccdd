//! The services under load, as the command line names them.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use clap::Args;

#[derive(Args)]
pub struct Services {
    /// A threadkeep service; may be repeated
    #[arg(long = "service", value_name = "LABEL=URL", required = true)]
    pub services: Vec<Labelled<Address>>,
    /// The services' API key
    #[arg(long)]
    pub key: Option<String>,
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

/// Starts ids that no other run, and no user, has.
pub fn unique_name() -> String {
    format!("bench{:08x}", fastrand::u32(..))
}
