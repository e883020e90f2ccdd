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

    /// A store that the test runs by itself, and an archive in SQLite.
    pub fn behind(store_url: impl Into<String>) -> Self {
        Self {
            backend: Backend::at(store_url),
            url: SQLITE_ARCHIVE.into(),
            ..Self::embedded()
        }
    }

    pub fn redis_and_sqlite() -> Self {
        let redis = RedisServer::start(&[]);
        let setup = Self::behind(redis.url());
        Self {
            redis: Some(redis),
            ..setup
        }
    }

    /// On the deployment that `TEST_REDIS_URL` names, if any, whose keys are not the test's to see.
    pub fn deployment_and_sqlite() -> Self {
        std::env::var("TEST_REDIS_URL").map_or_else(|_| Self::redis_and_sqlite(), Self::behind)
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

    pub fn redis(&self) -> &RedisServer {
        self.redis.as_ref().unwrap()
    }

    pub fn postgres(&mut self) -> &mut PostgresServer {
        self.postgres.as_mut().unwrap()
    }

    pub async fn until_copied(&self) {
        super::until_copied([self.redis()]).await;
    }

    /// Redis loses all that it has, once the archive has caught up.
    pub async fn flush_once_copied(&self) {
        self.until_copied().await;
        self.redis().run("FLUSHALL");
    }

    pub fn start(&self) -> Service {
        self.start_with(&[])
    }

    pub fn start_with(&self, settings: &[(&str, &str)]) -> Service {
        let archive = [
            ("ARCHIVE__URL", &*self.url),
            ("ARCHIVE__COPY_AFTER_SECONDS", "1"),
        ];
        self.backend.start_with(&[&archive, settings].concat())
    }

    /// Two, where the store allows more than one.
    pub fn replicas(&self, settings: &[(&str, &str)]) -> Vec<Service> {
        let count = 1 + usize::from(self.backend.url.starts_with("redis"));
        (0..count).map(|_| self.start_with(settings)).collect()
    }
}
