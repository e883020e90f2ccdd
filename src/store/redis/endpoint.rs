//! Where Redis is and how to get in: the store URL in its parts, and the TLS files.

use std::path::PathBuf;

use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo,
    RedisResult, TlsCertificates,
};

use crate::error::{Error, Result};
use crate::store::Settings;

#[derive(Clone, Copy)]
pub enum Kind {
    Tcp,
    Unix,
    Cluster,
    Sentinel,
}

#[derive(Default)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

/// The client's own parser takes one host, and no raw `@/#` in a password.
pub struct Endpoint {
    pub kind: Kind,
    pub login: Login,
    /// All that follows the credentials.
    pub place: String,
    pub certificates: Option<TlsCertificates>,
}

impl Endpoint {
    pub fn new(config: &Settings) -> Result<Self> {
        let unknown = || Error::invalid("store.url is not a Redis URL; see config/default.toml");
        let (scheme, rest) = config.url.trim().split_once("://").ok_or_else(unknown)?;
        let kind = match scheme {
            "redis" | "rediss" => Kind::Tcp,
            "redis+unix" => Kind::Unix,
            "redis+cluster" | "rediss+cluster" => Kind::Cluster,
            "redis+sentinel" | "rediss+sentinel" => Kind::Sentinel,
            _ => return Err(unknown()),
        };
        let (login, place) = match rest.rsplit_once('@') {
            Some((credentials, place)) if !rest.starts_with('/') => (login(credentials), place),
            _ => (Login::default(), rest),
        };
        let tls = scheme.starts_with("rediss");
        Ok(Self {
            kind,
            login,
            place: place.to_owned(),
            certificates: tls.then(|| certificates(config)).transpose()?,
        })
    }

    /// The part that is safe to show.
    pub fn address(&self) -> &str {
        self.place.split('?').next().unwrap_or_default()
    }

    pub fn node(&self, place: &str, login: &Login) -> RedisResult<ConnectionInfo> {
        let scheme = match (self.kind, self.certificates.is_some()) {
            (Kind::Unix, _) => "redis+unix",
            (_, true) => "rediss",
            (_, false) => "redis",
        };
        let info = format!("{scheme}://{}", place.trim()).into_connection_info()?;
        let mut settings = info.redis_settings().clone();
        if let Some(user) = &login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        Ok(info.set_redis_settings(settings).set_tcp_settings(tcp()))
    }

    pub fn client(&self, place: &str, login: &Login) -> RedisResult<Client> {
        let node = self.node(place, login)?;
        match &self.certificates {
            Some(certificates) => Client::build_with_tls(node, certificates.clone()),
            None => Client::open(node),
        }
    }
}

fn login(credentials: &str) -> Login {
    let (user, password) = credentials.split_once(':').unwrap_or(("", credentials));
    Login {
        user: (!user.is_empty()).then(|| decoded(user)),
        password: Some(decoded(password)),
    }
}

fn certificates(config: &Settings) -> Result<TlsCertificates> {
    let read = |name: &str, path: &Option<PathBuf>| {
        (path.as_ref().map(std::fs::read).transpose())
            .map_err(|error| Error::invalid(format!("store.{name}: {error}")))
    };
    let cert = read("cert_file", &config.cert_file)?;
    let key = read("key_file", &config.key_file)?;
    if cert.is_some() != key.is_some() {
        let cure = "set both store.cert_file and store.key_file";
        return Err(Error::invalid(cure));
    }
    let client_tls = (cert.zip(key)).map(|(client_cert, client_key)| ClientTlsConfig {
        client_cert,
        client_key,
    });
    Ok(TlsCertificates {
        client_tls,
        root_cert: read("ca_file", &config.ca_file)?,
    })
}

pub fn decoded(text: &str) -> String {
    let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    text.into_owned()
}

pub fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Without deadlines: they are set for each call, by its size.
pub fn connection_config() -> AsyncConnectionConfig {
    let config = AsyncConnectionConfig::new().set_connection_timeout(None);
    config
        .set_response_timeout(None)
        .set_pipeline_buffer_size(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str) -> Result<Endpoint> {
        let mut config = crate::config::Config::load(None).unwrap().0.store;
        config.url = url.into();
        Endpoint::new(&config)
    }

    #[test]
    fn the_login_is_decoded_and_kept_out_of_the_address() {
        for (url, user, password, address) in [
            ("redis://h:1/2", None, None, "h:1/2"),
            ("redis://pw@h", None, Some("pw"), "h"),
            (
                "rediss+cluster://a%20b:p@/#:%40@h,i",
                Some("a b"),
                Some("p@/#:@"),
                "h,i",
            ),
            (
                "redis+sentinel://h/name?sentinel_password=pw",
                None,
                None,
                "h/name",
            ),
            ("redis+unix:///run/a@b.sock", None, None, "/run/a@b.sock"),
        ] {
            let endpoint = endpoint(url).unwrap();
            let login = &endpoint.login;
            assert_eq!(
                (login.user.as_deref(), login.password.as_deref()),
                (user, password)
            );
            assert_eq!(endpoint.address(), address);
            assert_eq!(endpoint.certificates.is_some(), url.starts_with("rediss"));
        }
        assert!(endpoint("redis:h").is_err() && endpoint("redis+other://h").is_err());
    }
}
