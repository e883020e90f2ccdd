use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

/// A Redis of the test's own, on loopback. `TEST_REDIS_SERVER` names another program to run.
pub struct RedisServer {
    pub port: u16,
    command: Command,
    process: Child,
    folder: TempDir,
}

/// Below the range that outgoing connections take, so that a server can restart on it. A Cluster
/// node also listens 10,000 higher.
pub fn free_port() -> u16 {
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
    ports
        .find(|&port| is_free(port) && is_free(port + 10_000))
        .unwrap()
}

impl RedisServer {
    pub fn start(options: &[&str]) -> Self {
        Self::configured("save \"\"", options)
    }

    /// With `lines` as its configuration file.
    pub fn configured(lines: &str, options: &[&str]) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let file = folder.path().join("redis.conf");
        std::fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{lines}\n")).unwrap();
        let program = std::env::var("TEST_REDIS_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(program);
        command.arg(file).args(options);
        command.current_dir(&folder).stdout(Stdio::null());
        Self {
            port,
            process: spawn(&mut command, port),
            command,
            folder,
        }
    }

    pub async fn start_replica(&self) -> Self {
        let replica = Self::start(&super::REPLICATING);
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", self.port));
        replica.until("ROLE", "\"connected\"").await;
        replica
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&mut self.command, self.port);
    }

    pub fn signal(&self, name: &str) {
        super::signal(&self.process, name);
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn try_call<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(self.url())?.get_connection()?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)
    }

    #[track_caller]
    pub fn call<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_call(words).unwrap()
    }

    /// Runs a command whose words hold no spaces.
    #[track_caller]
    pub fn run(&self, line: &str) {
        self.call::<()>(&line.split(' ').collect::<Vec<_>>());
    }

    /// False while it is down.
    pub fn is_primary(&self) -> bool {
        let info = self.try_call::<String>(&["INFO", "replication"]);
        info.is_ok_and(|info| info.contains("role:master"))
    }

    /// Waits until the answer to `line` holds `text`.
    pub async fn until(&self, line: &str, text: &str) {
        let words: Vec<_> = line.split(' ').collect();
        let holds = |answer: redis::Value| format!("{answer:?}").contains(text);
        super::eventually(text, async || self.try_call(&words).is_ok_and(holds)).await;
    }

    /// The keys that hold users' data.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.call(&["KEYS", "*"]);
        let is_shared = |key: &str| {
            key.ends_with(":format") || key.ends_with(":scanned") || key.contains(":agenda:")
        };
        keys.retain(|key| !is_shared(key));
        keys.sort();
        keys
    }

    /// The ids of the sessions that are hot, of any user.
    pub fn hot_sessions(&self) -> Vec<String> {
        let id = |key: String| Some(key.split_once("}:log:")?.1.to_owned());
        self.keys().into_iter().filter_map(id).collect()
    }
}

fn spawn(command: &mut Command, port: u16) -> Child {
    let process =
        (command.spawn()).expect("redis-server must be on PATH; scripts/test installs it");
    let listens = (0..2000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    assert!(listens, "Redis did not start");
    process
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
