use super::{Backend, PostgresServer, RedisServer, Service};

const SQLITE_ARCHIVE: &str = "sqlite://data/archive.db";

/// A store and its archive, on servers of the test's own.
pub struct Archived {
    pub backend: Backend,
    pub redis: Option<RedisServer>,
    pub postgres: Option<PostgresServer>,
    url: String,
}

impl Archived {
    /// The defaults: both in one file.
    pub fn embedded() -> Self {
        Self {
            backend: Backend::sqlite(),
            redis: None,
            postgres: None,
            url: String::new(),
        }
    }

    pub fn redis_and_sqlite() -> Self {
        let redis = RedisServer::start(&[]);
        Self {
            backend: Backend::at(redis.url()),
            redis: Some(redis),
            postgres: None,
            url: SQLITE_ARCHIVE.into(),
        }
    }

    /// On the deployment that `TEST_REDIS_URL` names, if any, whose keys are not the test's to see.
    pub fn deployment_and_sqlite() -> Self {
        match std::env::var("TEST_REDIS_URL") {
            Ok(url) => Self {
                backend: Backend::at(url),
                url: SQLITE_ARCHIVE.into(),
                ..Self::embedded()
            },
            Err(_) => Self::redis_and_sqlite(),
        }
    }

    pub fn redis_and_postgres() -> Self {
        Self::redis_and_sqlite().with_postgres()
    }

    pub fn with_postgres(self) -> Self {
        let postgres = PostgresServer::start();
        Self {
            url: postgres.url(),
            postgres: Some(postgres),
            ..self
        }
    }

    pub fn start(&self) -> Service {
        self.start_with(&[])
    }

    pub fn start_with(&self, settings: &[(&str, &str)]) -> Service {
        let archive = [("ARCHIVE__URL", &*self.url)];
        self.backend.start_with(&[&archive, settings].concat())
    }

    /// Two, where the store allows more than one.
    pub fn replicas(&self, settings: &[(&str, &str)]) -> Vec<Service> {
        let count = 1 + usize::from(self.backend.url.starts_with("redis"));
        (0..count).map(|_| self.start_with(settings)).collect()
    }
}
