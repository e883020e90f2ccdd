//! Everything that can go wrong with a request. Each text is a problem's `detail`: it names the
//! cause and the cure.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("the body is not valid JSON: {0}")]
    MalformedJson(String),
    #[error(
        "the JSON is nested more than {limit} levels deep; flatten it or raise limits.max_depth"
    )]
    TooDeep { limit: usize },
    #[error("send a valid API key as `Authorization: Bearer <key>`")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("no such session for this user: it was never created, or was deleted, or expired")]
    SessionNotFound,
    #[error("no message with this id in the session")]
    MessageNotFound,
    #[error("no memory with this id for this user")]
    MemoryNotFound,
    #[error("`id` is taken by another memory of this user; replace it with PUT, or omit `id`")]
    MemoryExists,
    #[error(
        "the user's memories would pass their limit of {memories} or of {bytes} bytes; delete some"
    )]
    MemoriesFull { memories: u32, bytes: u64 },
    #[error("no such route; /docs lists them")]
    RouteNotFound,
    #[error("this route does not take that method; /docs lists the ones it takes")]
    MethodNotAllowed,
    #[error(
        "the body did not arrive in time; send it faster or raise limits.client_timeout_seconds"
    )]
    BodyTimeout,
    #[error("`sessionId` is taken by another session of this user; choose another or omit it")]
    SessionExists,
    #[error("`ifVersion` is not the session's version; read the session again and retry")]
    VersionMismatch,
    #[error("`ifRevision` is not the session's revision; read the session again and retry")]
    RevisionMismatch,
    #[error(
        "`entries[{index}]` is new but comes before a stored entry; append new entries last, \
         or replace the transcript with PUT"
    )]
    OutOfOrder { index: usize },
    #[error("{0}")]
    BodyTooLarge(String),
    #[error("`{field}` is larger than {limit} bytes; shorten it or raise limits.{setting}")]
    FieldTooLarge {
        field: &'static str,
        setting: &'static str,
        limit: usize,
    },
    #[error(
        "the session would pass its limit of {messages} messages or {bytes} bytes; start another, \
         remove messages, or set `window.overflow` to \"drop\""
    )]
    SessionFull { messages: u32, bytes: u64 },
    #[error("the user has {limit} sessions; delete some, or raise limits.max_sessions_per_user")]
    SessionsFull { limit: u32 },
    #[error("this `Idempotency-Key` was used for another request; use a new key for each write")]
    KeyReused,
    #[error(
        "the system prompt, the newest user message and the last step take {needed_tokens} tokens; \
         raise `maxTokens`, or set `maxResultTokens` to clip tool results"
    )]
    BudgetTooSmall { needed_tokens: u64 },
    #[error(
        "the system messages, the newest user message and the last step take {bytes} bytes; \
         remove some, or raise limits.max_answer_bytes"
    )]
    PromptTooLarge { bytes: usize },
    #[error(
        "this user has made more than {per_second} requests in a second; retry shortly, or raise \
         limits.user_requests_per_second"
    )]
    RateLimited { per_second: u32 },
    #[error("no model is configured; set llm.base_url and llm.model, or PUT a summary of your own")]
    NoModel,
    #[error(
        "no archive is configured; set THREADKEEP_ARCHIVE__URL to sqlite://PATH or postgres://…"
    )]
    NoArchive,
    #[error("the model failed: {0}; retry later")]
    ModelFailed(String),
    #[error("{0}")]
    Internal(String),
    #[error("{0}")]
    NewerFormat(String),
    #[error("the store is unavailable ({0}); retry shortly")]
    Unavailable(String),
    #[error("the archive is unavailable ({0}); retry shortly")]
    ArchiveUnavailable(String),
    /// What was read has changed since. Use cases start again, so callers seldom see it.
    #[error("the session is changing too fast for this request; retry shortly")]
    Stale,
    #[error("{0}; retry shortly")]
    Busy(&'static str),
    #[error("the store has no room left ({0}); nothing was written. Free some or give it more")]
    StoreFull(String),
}

impl Error {
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::Invalid(detail.into())
    }

    /// For a log that was there a moment ago: the request starts again, and finds where it went.
    pub fn stale_if_missing(self) -> Self {
        match self {
            Self::SessionNotFound => Self::Stale,
            other => other,
        }
    }

    /// Whether the service or one of its servers failed, rather than the request being at fault.
    pub fn is_server_error(&self) -> bool {
        self.status_and_code().0 >= 500
    }

    /// A stored record that cannot be decoded.
    pub fn damaged(what: &str) -> Self {
        Self::Internal(format!("a stored {what} is damaged; delete the session"))
    }

    /// The text for a caller. A parser's complaint quotes the value at fault, which may be
    /// megabytes long.
    pub fn detail(&self) -> String {
        const LONGEST: usize = 1000;
        let mut detail = self.to_string();
        if detail.len() > LONGEST {
            let end = detail.ceil_char_boundary(detail.len() - LONGEST / 2);
            detail.replace_range(detail.floor_char_boundary(LONGEST / 2)..end, "…");
            detail.shrink_to_fit();
        }
        detail
    }

    /// The HTTP status and the stable `code`.
    pub fn status_and_code(&self) -> (u16, &'static str) {
        match self {
            Self::Invalid(_) => (400, "invalid_request"),
            Self::MalformedJson(_) => (400, "malformed_json"),
            Self::TooDeep { .. } => (400, "too_deep"),
            Self::Unauthorized => (401, "unauthorized"),
            Self::Forbidden(_) => (403, "forbidden"),
            Self::SessionNotFound => (404, "session_not_found"),
            Self::MessageNotFound => (404, "message_not_found"),
            Self::MemoryNotFound => (404, "memory_not_found"),
            Self::MemoryExists => (409, "memory_exists"),
            Self::MemoriesFull { .. } => (413, "memories_full"),
            Self::RouteNotFound => (404, "route_not_found"),
            Self::MethodNotAllowed => (405, "method_not_allowed"),
            Self::BodyTimeout => (408, "body_timeout"),
            Self::SessionExists => (409, "session_exists"),
            Self::VersionMismatch => (409, "version_mismatch"),
            Self::RevisionMismatch => (409, "revision_mismatch"),
            Self::OutOfOrder { .. } => (409, "out_of_order"),
            Self::BodyTooLarge(_) => (413, "body_too_large"),
            Self::FieldTooLarge { .. } => (413, "field_too_large"),
            Self::SessionFull { .. } => (413, "session_full"),
            Self::SessionsFull { .. } => (413, "sessions_full"),
            Self::KeyReused => (422, "idempotency_key_reused"),
            Self::BudgetTooSmall { .. } => (422, "budget_too_small"),
            Self::PromptTooLarge { .. } => (422, "prompt_too_large"),
            Self::RateLimited { .. } => (429, "rate_limited"),
            Self::NoModel => (409, "model_not_configured"),
            Self::NoArchive => (409, "archive_not_configured"),
            Self::ModelFailed(_) => (502, "model_failed"),
            Self::Internal(_) => (500, "internal"),
            Self::NewerFormat(_) => (500, "newer_format"),
            Self::Unavailable(_) | Self::ArchiveUnavailable(_) => (503, "store_unavailable"),
            Self::Stale | Self::Busy(_) => (503, "busy"),
            Self::StoreFull(_) => (507, "store_full"),
        }
    }
}
