//! The `[session]` and `[tenants]` settings: what a new session gets unless its creator says otherwise.

use std::collections::HashMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer};

use super::{Overflow, Ttl, UserKey, Window};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(deserialize_with = "ttl")]
    ttl_seconds: Option<Ttl>,
    window: WindowSettings,
}

#[derive(Default, Deserialize)]
struct WindowSettings {
    max_messages: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU32>,
    overflow: Option<Overflow>,
}

pub struct Defaults {
    pub shared: Settings,
    pub tenants: HashMap<String, Settings>,
    /// `archive.after_idle_seconds`, if tiering is on.
    pub idle_seconds: Option<u32>,
}

impl Defaults {
    /// Whether tiering keeps the user's session for ever, in place of letting it expire after
    /// `ttl_seconds`. An anonymous session keeps its TTL, since no erase could ever find it.
    pub fn outlasts_idle(&self, user: &UserKey, ttl_seconds: u32) -> bool {
        self.idle_seconds.is_some_and(|idle| ttl_seconds > idle) && !user.is_anonymous()
    }

    /// The TTL and window of a tenant's new sessions.
    pub fn of(&self, tenant: &str) -> (Ttl, Window) {
        // Variable names carry no case, so neither can the tenant's name here.
        let own = (self.tenants.iter()).find(|(name, _)| name.eq_ignore_ascii_case(tenant));
        let (own, all) = (own.map_or(&self.shared, |(_, own)| own), &self.shared);
        let set = "config/default.toml sets it";
        let max_messages = own.window.max_messages.or(all.window.max_messages);
        let window = Window {
            max_messages: max_messages.map(NonZeroU32::get),
            max_tokens: (own.window.max_tokens.or(all.window.max_tokens)).map(NonZeroU32::get),
            overflow: own.window.overflow.or(all.window.overflow).expect(set),
        };
        (own.ttl_seconds.or(all.ttl_seconds).expect(set), window)
    }
}

fn ttl<'de, D: Deserializer<'de>>(setting: D) -> Result<Option<Ttl>, D::Error> {
    let ttl = String::deserialize(setting)?.trim().parse();
    ttl.map(Some).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::config;

    fn defaults_of(tenant: &str) -> (Ttl, Window) {
        let config = config(
            "session = { ttl_seconds = 60, window = { max_messages = 5, max_tokens = 99 } }
         tenants.acme = { ttl_seconds = 'never', window = { overflow = 'drop' } }",
        );
        Defaults {
            shared: config.session,
            tenants: config.tenants,
            idle_seconds: None,
        }
        .of(tenant)
    }

    #[test]
    fn a_tenant_takes_the_shared_value_of_whatever_it_does_not_set() {
        let shared = Window {
            max_messages: Some(5),
            max_tokens: Some(99),
            overflow: Overflow::Keep,
        };
        assert_eq!(defaults_of("other"), (Ttl::Seconds(60), shared));
        assert_eq!(
            defaults_of("acme"),
            (
                Ttl::Never,
                Window {
                    overflow: Overflow::Drop,
                    ..shared
                }
            )
        );
    }

    #[test]
    fn a_tenants_name_matches_in_any_case() {
        assert_eq!(defaults_of("ACME").0, Ttl::Never);
    }
}
