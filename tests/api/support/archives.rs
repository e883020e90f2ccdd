use super::{Backend, PostgresServer, RedisServer, Service};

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
            url: "sqlite://data/archive.db".into(),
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
        let count = 1 + usize::from(self.redis.is_some());
        (0..count).map(|_| self.start_with(settings)).collect()
    }
}
