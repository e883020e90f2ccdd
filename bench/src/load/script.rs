//! What is sent for each session, in each API, and what must come back.

use anyhow::{Context, Result, ensure};

use super::check::{Expected, Windows};
use super::{Api, Endpoint, Sessions, WINDOW};

/// A prompt starts at a user's message, so one that ends at a user's message has an odd count.
/// It is rounded up: threadkeep must not do less than a peer.
const PROMPT: usize = WINDOW + 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Health,
    /// Makes the session, with this many messages.
    Create(usize),
    Append,
    AppendWithContext,
    Read,
    Context,
    Delete,
}

impl Call {
    fn appends(self) -> usize {
        match self {
            Self::Create(messages) => messages,
            Self::Append | Self::AppendWithContext => 1,
            _ => 0,
        }
    }

    fn request_line(self, api: Api, session: &str) -> String {
        match (self, api) {
            (Self::Health, Api::Threadkeep) => "GET /healthz".to_owned(),
            (Self::Health, Api::Motorhead) => "GET /".to_owned(),
            (Self::Read, _) => format!("GET {session}"),
            (Self::Context, _) => format!("GET {session}/context?stable=false"),
            (Self::Delete, _) => format!("DELETE {session}"),
            (_, Api::Threadkeep) => format!("POST {session}/messages"),
            (_, Api::Motorhead) => format!("POST {session}"),
        }
    }

    /// The body up to its first message.
    fn opening(self, api: Api) -> String {
        let options = match (self, api) {
            (Self::Create(_), Api::Threadkeep) => r#""create":true,"#.to_owned(),
            (Self::AppendWithContext, _) => {
                format!(r#""context":{{"stable":false,"maxMessages":{PROMPT}}},"#)
            }
            _ => String::new(),
        };
        format!(r#"{{{options}"messages":["#)
    }

    /// The status, and how the body starts.
    fn answer(self, api: Api) -> (u16, &'static str) {
        match (self, api) {
            (Self::Read | Self::Context, _) => (200, "{"),
            (Self::Health, Api::Threadkeep) => (200, r#"{"status":"ok"}"#),
            (Self::Health, Api::Motorhead) => (200, r#"{"now":"#),
            (Self::Delete, Api::Threadkeep) => (204, ""),
            (_, Api::Threadkeep) => (200, r#"{"ids":["msg_"#),
            (_, Api::Motorhead) => (200, r#"{"status":"Ok"}"#),
        }
    }

    /// The most messages that the answer holds.
    fn window(self, api: Api) -> Option<usize> {
        match (self, api) {
            (Self::Read, Api::Motorhead) => Some(usize::MAX),
            (Self::Read | Self::Context, _) => Some(WINDOW),
            (Self::AppendWithContext, _) => Some(PROMPT),
            _ => None,
        }
    }
}

struct Step<'a> {
    sessions: &'a Sessions<'a>,
    call: Call,
    /// Each session's request, up to the value of its Content-Length if it has a body.
    heads: Vec<String>,
    opening: String,
    windows: Windows<'a>,
}

/// Calls that are made in order on one connection, and timed as one.
pub struct Script<'a> {
    api: Api,
    steps: Vec<Step<'a>>,
}

impl<'a> Script<'a> {
    pub fn new(endpoint: &Endpoint, calls: &[(&'a Sessions<'a>, Call)]) -> Self {
        let Endpoint { api, address, key } = endpoint;
        let key = key
            .iter()
            .map(|key| format!("Authorization: Bearer {key}\r\n"));
        let headers = format!("Host: {address}\r\n{}", key.collect::<String>());
        let step = |&(sessions, call): &(&'a Sessions<'a>, Call)| {
            let rest = match call.appends() {
                0 => "\r\n",
                _ => "Content-Type: application/json\r\nContent-Length: ",
            };
            let head = |session| {
                let line = call.request_line(*api, &sessions.path(*api, session));
                format!("{line} HTTP/1.1\r\n{headers}{rest}")
            };
            Step {
                sessions,
                call,
                heads: (0..sessions.counts.len()).map(head).collect(),
                opening: call.opening(*api),
                windows: Windows::new(sessions, *api),
            }
        };
        Self {
            api: *api,
            steps: calls.iter().map(step).collect(),
        }
    }

    pub(super) fn sessions(&self) -> usize {
        self.steps[0].heads.len()
    }

    pub(super) fn steps(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn request(&self, session: usize, step: usize, out: &mut Vec<u8>) {
        let step = &self.steps[step];
        out.extend_from_slice(step.heads[session].as_bytes());
        if step.call.appends() == 0 {
            return;
        }
        let stored = step.sessions.counts[session].get();
        let positions = stored..stored + step.call.appends();
        let messages = positions.map(|position| step.sessions.message(session, position));
        let listed: usize = messages.clone().map(|message| message.len() + 1).sum();
        let length = step.opening.len() + listed + 1;
        out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        out.extend_from_slice(b"\r\n\r\n");
        out.extend_from_slice(step.opening.as_bytes());
        for message in messages {
            out.extend_from_slice(message);
            out.push(b',');
        }
        out.pop();
        out.extend_from_slice(b"]}");
    }

    pub(super) fn check(
        &mut self,
        session: usize,
        step: usize,
        status: u16,
        body: &[u8],
    ) -> Result<()> {
        let (api, step) = (self.api, &mut self.steps[step]);
        step.check(api, session, status, body).with_context(|| {
            let request = step.heads[session].lines().next().unwrap_or_default();
            let start = String::from_utf8_lossy(&body[..body.len().min(600)]);
            format!("{request} was answered {status} {start}")
        })
    }

    pub(super) fn parse_samples(&mut self) -> Result<()> {
        (self.steps.iter_mut()).try_for_each(|step| step.windows.parse_samples())
    }
}

impl Step<'_> {
    fn check(&mut self, api: Api, session: usize, status: u16, body: &[u8]) -> Result<()> {
        let (wanted, start) = self.call.answer(api);
        ensure!(
            status == wanted && body.starts_with(start.as_bytes()),
            "expected {wanted} {start}"
        );
        let count = &self.sessions.counts[session];
        count.set(count.get() + self.call.appends());
        let Some(window) = self.call.window(api) else {
            return Ok(());
        };
        let positions = count.get().saturating_sub(window)..count.get();
        self.windows.check(Expected { session, positions }, body)
    }
}
