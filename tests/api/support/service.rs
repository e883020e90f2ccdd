use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{RedisServer, each};

/// A store that services can be started on, more than once.
pub struct Backend {
    pub url: String,
    prefix: String,
    folder: TempDir,
    _server: Option<RedisServer>,
}

impl Backend {
    pub fn at(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            prefix: format!("test-{}:", uuid::Uuid::new_v4().simple()),
            folder: TempDir::new().unwrap(),
            _server: None,
        }
    }

    pub fn memory() -> Self {
        Self::at("memory:")
    }

    /// The default store: no URL is set.
    pub fn sqlite() -> Self {
        Self::at("")
    }

    /// The deployment that `TEST_REDIS_URL` names, or else a server of the test's own.
    pub fn redis() -> Self {
        std::env::var("TEST_REDIS_URL")
            .map(Self::at)
            .unwrap_or_else(|_| {
                let server = RedisServer::start(&[]);
                let backend = Self::at(server.url());
                Self {
                    _server: Some(server),
                    ..backend
                }
            })
    }

    /// Where services run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn database_file(&self) -> PathBuf {
        self.folder().join("data/threadkeep.db")
    }

    /// The binary, with settings named as their variables are, less `THREADKEEP_`.
    pub fn command(&self, settings: &[(&str, &str)]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_threadkeep"));
        // Tests run side by side on small machines, where the default deadline could pass.
        let own = [
            ("LISTEN", "127.0.0.1:0"),
            ("STORE__URL", &self.url),
            ("STORE__PREFIX", &self.prefix),
            ("STORE__TIMEOUT_MS", "10000"),
        ];
        for (name, value) in own.iter().chain(settings) {
            command.env(format!("THREADKEEP_{name}"), value);
        }
        command.current_dir(self.folder());
        command
    }

    /// The same, run by `wrapper`: a command that ends by executing its remaining arguments.
    pub fn start_under(&self, wrapper: &[&str]) -> Service {
        let (own, mut command) = (self.command(&[]), Command::new(wrapper[0]));
        let variables = own.get_envs().map(|(name, value)| (name, value.unwrap()));
        command.args(&wrapper[1..]).arg(own.get_program());
        command.envs(variables).current_dir(self.folder());
        Service::spawn(command)
    }

    pub fn start(&self) -> Service {
        self.start_with(&[])
    }

    pub fn start_with(&self, settings: &[(&str, &str)]) -> Service {
        Service::spawn(self.command(settings))
    }
}

/// A running threadkeep. Dropping it is a `kill -9`.
pub struct Service {
    pub base: String,
    pub process: Child,
    pub client: reqwest::Client,
    log: Arc<Mutex<String>>,
}

impl Service {
    pub fn spawn(mut command: Command) -> Self {
        threadkeep::install_tls();
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let log = Arc::new(Mutex::new(String::new()));
        let keep = {
            let log = log.clone();
            move |line: &String| log.lock().unwrap().extend([line, "\n"])
        };
        let address = lines.by_ref().inspect(&keep).find_map(|line| {
            let event: Value = serde_json::from_str(&line).ok()?;
            (event["message"] == "listening").then(|| event["address"].as_str().unwrap().to_owned())
        });
        std::thread::spawn(move || lines.for_each(|line| keep(&line)));
        let service = Self {
            base: format!("http://{}", address.as_deref().unwrap_or_default()),
            process,
            client: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            log,
        };
        assert!(address.is_some(), "the service did not start");
        service
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn signal(&self, name: &str) {
        super::signal(&self.process, name);
    }

    pub async fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<Answer> {
        let url = format!("{}{path}", self.base);
        let mut request = self.client.request(method.parse().unwrap(), url).body(body);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = request.send().await?;
        Ok(Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await?,
        })
    }

    pub async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl ToString,
    ) -> Answer {
        self.try_send(method, path, headers, body.to_string())
            .await
            .unwrap()
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "").await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], "").await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.send("POST", path, &[], body).await
    }

    pub async fn put(&self, path: &str, body: impl ToString) -> Answer {
        self.send("PUT", path, &[], body).await
    }

    pub async fn patch(&self, path: &str, body: impl ToString) -> Answer {
        self.send("PATCH", path, &[], body).await
    }

    /// Creates ada's session `chat` from a create's fields.
    pub async fn create_chat(&self, mut fields: Value) -> Value {
        fields["sessionId"] = json!("chat");
        self.post(super::SESSIONS, fields).await.expect(201)
    }

    /// Every entry of the session at `path`, read page by page.
    pub async fn transcript(&self, path: &str) -> Value {
        let mut entries: Vec<Value> = Vec::new();
        loop {
            let after = entries
                .last()
                .map_or(json!(0), |entry| entry["seq"].clone());
            let page = self
                .get(&format!("{path}/messages?limit=1000&after={after}"))
                .await
                .ok();
            entries.extend(page["entries"].as_array().unwrap().clone());
            if page["hasMore"] == false {
                return entries.into();
            }
        }
    }

    /// The ids on the first page of ada's sessions, where `archived` is true, false or "any".
    pub async fn listed(&self, archived: impl std::fmt::Display) -> Value {
        let path = format!("{}?limit=200&archived={archived}", super::SESSIONS);
        each(&self.get(&path).await.ok()["sessions"], "/sessionId")
    }

    /// The sum of the series that start with `name`, if there are any.
    pub async fn metric(&self, name: &str) -> Option<f64> {
        let metrics = self.get("/metrics").await.text;
        let series = metrics.lines().filter(|line| line.starts_with(name));
        let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value)
    }

    /// The content of every message of the session at `path`.
    pub async fn contents(&self, path: &str) -> Value {
        each(&self.transcript(path).await, "/message/content")
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the service logged:\n{}", self.log());
        }
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    /// The body, which is `null` if empty, after checking the status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        match self.text.as_str() {
            "" => Value::Null,
            text => serde_json::from_str(text).unwrap(),
        }
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    /// The problem's detail, after checking its status and code.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        let problem = self.expect(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!(
            (&problem["status"], &problem["code"]),
            (&json!(status), &json!(code)),
            "{problem}"
        );
        problem["detail"].as_str().unwrap().to_owned()
    }
}
