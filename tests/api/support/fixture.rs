//! Loads what an earlier release stored. `tests/fixtures/format-1/README.md` describes the files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::{Answer, Backend, Cluster, PostgresServer, RedisServer, Service};

/// A copy of a fixture, on servers of the test's own.
pub struct Fixture {
    folder: PathBuf,
    backend: Backend,
    archive_url: String,
    redis: Vec<RedisServer>,
    _postgres: Option<PostgresServer>,
}

/// A request, and what the release that wrote the fixture answered.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub kind: String,
    pub tenant: String,
    pub path: String,
    #[serde(default)]
    pub body: Value,
    pub answer: Value,
    /// The release was killed while it moved this user's session.
    #[serde(default)]
    pub mid_move: bool,
}

impl Fixture {
    pub const KEYS: &str = "default:default-fixture-key,acme:acme-fixture-key";

    pub fn embedded(name: &str) -> Self {
        Self::load(name, Backend::at("sqlite://threadkeep.db"), Vec::new())
    }

    pub fn on_redis(name: &str) -> Self {
        let redis = RedisServer::start(&[]);
        Self::load(name, Backend::at(redis.url()), vec![redis])
    }

    pub async fn on_cluster(name: &str) -> Self {
        let cluster = Cluster::start(&[]).await;
        Self::load(name, Backend::at(cluster.url()), cluster.nodes)
    }

    fn load(name: &str, backend: Backend, redis: Vec<RedisServer>) -> Self {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        let folder = fixtures.join(name);
        let copy = |file| std::fs::copy(folder.join(file), backend.folder().join(file)).unwrap();
        match redis.first() {
            Some(server) => load_redis(server, &folder.join("redis.txt")),
            None => drop(copy("threadkeep.db")),
        }
        let dump = folder.join("postgres.sql");
        let postgres = dump.exists().then(|| load_postgres(&dump));
        let mut archive_url = postgres.as_ref().map_or(String::new(), PostgresServer::url);
        if folder.join("archive.db").exists() {
            copy("archive.db");
            archive_url = "sqlite://archive.db".into();
        }
        Self {
            folder,
            backend,
            archive_url,
            redis,
            _postgres: postgres,
        }
    }

    /// Two at the same moment, where the store can be shared.
    pub fn start_replicas(&self, settings: &[(&str, &str)]) -> Vec<Service> {
        let own = [
            ("STORE__PREFIX", "threadkeep:"),
            ("ARCHIVE__URL", &self.archive_url),
            ("AUTH__KEYS", Self::KEYS),
        ];
        let start = |_| {
            let command = self.backend.command(&[&own, settings].concat());
            std::thread::spawn(|| Service::spawn(command))
        };
        let count = if self.redis.is_empty() { 1 } else { 2 };
        let starting = Vec::from_iter((0..count).map(start));
        Vec::from_iter(starting.into_iter().map(|thread| thread.join().unwrap()))
    }

    pub fn has_archive(&self) -> bool {
        self.redis.is_empty() || !self.archive_url.is_empty()
    }

    pub fn answers(&self) -> Vec<Recorded> {
        let lines = std::fs::read_to_string(self.folder.join("answers.jsonl")).unwrap();
        Vec::from_iter(
            lines
                .lines()
                .map(|line| serde_json::from_str(line).unwrap()),
        )
    }

    /// The texts whose vectors are stored.
    pub fn embedded_texts(&self) -> Vec<String> {
        let file = File::open(self.folder.join("embedded-texts.json")).unwrap();
        serde_json::from_reader(file).unwrap()
    }
}

impl Recorded {
    /// Another request by the same tenant.
    pub async fn send(
        &self,
        service: &Service,
        method: &str,
        path: &str,
        body: impl ToString,
    ) -> Answer {
        let key = format!("Bearer {}-fixture-key", self.tenant);
        let headers = [("authorization", &*key)];
        service.send(method, path, &headers, body).await
    }

    pub async fn get(&self, service: &Service, path: &str) -> Answer {
        self.send(service, "GET", path, "").await
    }
}

fn load_redis(server: &RedisServer, commands: &Path) {
    let mut client = Command::new("redis-cli");
    client.args(["-c", "--no-raw", "-h", "127.0.0.1", "-p"]);
    client.arg(server.port.to_string());
    let output = client.stdin(File::open(commands).unwrap()).output();
    let output = output.expect("redis-cli must be on PATH");
    // It carries on after a command that fails, and still exits with 0.
    let replies = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !replies.contains("(error)"),
        "{replies}"
    );
}

fn load_postgres(dump: &Path) -> PostgresServer {
    let server = PostgresServer::start();
    let mut client = Command::new("psql");
    client.args(["-X", "-v", "ON_ERROR_STOP=1", "-d", &server.url(), "-f"]);
    let output = client.arg(dump).env("PGCLIENTENCODING", "UTF8").output();
    let output = output.expect("psql must be on PATH");
    assert!(output.status.success(), "{output:?}");
    server
}
