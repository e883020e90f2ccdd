"""What the methods take and give.

Arguments are snake_case. Results are the service's JSON as plain dicts, so they are camelCase.
A message is `Any`: it has your provider's shape, and goes back to its SDK without a cast.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, Required, TypeAlias, TypedDict

#: JSON objects, or the Pydantic models that providers' SDKs return.
Messages: TypeAlias = Sequence[Any]
Archived: TypeAlias = bool | Literal["any"]
Overflow: TypeAlias = Literal["keep", "drop"]
Ttl: TypeAlias = int | Literal["never"]


class NewEntry(TypedDict, total=False):
    message: Required[Any]
    id: str
    meta: Mapping[str, Any]
    tokens: int
    created_at: int


NewEntries: TypeAlias = Sequence[NewEntry]


class EntryPatch(TypedDict, total=False):
    message: Any
    meta: Mapping[str, Any] | None
    tokens: int


class WindowSettings(TypedDict, total=False):
    max_messages: int | None
    max_tokens: int | None
    overflow: Overflow | None


class SessionSettings(TypedDict, total=False):
    title: str | None
    tags: Sequence[str] | None
    metadata: Mapping[str, Any] | None
    system_prompt: str | None
    window: WindowSettings | None
    ttl_seconds: Ttl | None


class NewSession(SessionSettings, total=False):
    session_id: str


class WindowOptions(TypedDict, total=False):
    max_tokens: int
    max_messages: int
    max_result_tokens: int
    stable: bool


class HistoryOptions(WindowOptions, total=False):
    """What the adapters take."""

    recall: int


class ContextOptions(HistoryOptions, total=False):
    before_user: bool
    inline: bool
    explain: bool


class Precondition(TypedDict, total=False):
    if_version: str | None


class AppendOptions(Precondition, total=False):
    rewind: bool
    context: ContextOptions


class ForkOptions(TypedDict, total=False):
    session_id: str
    through: str


class MemoryFields(TypedDict, total=False):
    tags: Sequence[str]
    metadata: Mapping[str, Any]
    vector: Sequence[float]


class NewMemory(MemoryFields, total=False):
    id: str


class SearchOptions(TypedDict, total=False):
    vector: Sequence[float]
    limit: int
    scope: Literal["all", "messages", "memories"]
    session_id: str
    tag: str


class Entry(TypedDict):
    id: str
    seq: int
    createdAt: int
    tokens: int
    meta: dict[str, Any]
    message: Any


class EntryPage(TypedDict):
    entries: list[Entry]
    hasMore: bool


class Window(TypedDict):
    maxMessages: int | None
    maxTokens: int | None
    overflow: Overflow


class Summary(TypedDict):
    text: str
    throughSeq: int


class SessionInfo(TypedDict):
    sessionId: str
    userId: str
    title: str | None
    tags: list[str]
    metadata: dict[str, Any]
    systemPrompt: str | None
    summary: Summary | None
    window: Window
    ttlSeconds: Ttl
    createdAt: int
    lastActiveAt: int
    expiresAt: int | None
    archived: bool
    messageCount: int
    tokenCount: int
    byteCount: int
    version: str
    revision: str


class SessionWithEntries(SessionInfo, EntryPage):
    pass


class SessionPage(TypedDict):
    sessions: list[SessionInfo]
    nextCursor: str | None
    #: Why the sessions that only the archive has are left out.
    degraded: NotRequired[str]


class Hit(TypedDict):
    kind: Literal["message", "memory"]
    id: str
    sessionId: NotRequired[str]
    text: str
    score: float
    createdAt: int


class SearchResult(TypedDict):
    hits: list[Hit]
    ranking: Literal["keyword", "vector", "hybrid"]
    unembedded: int
    degraded: NotRequired[str]


class Gap(TypedDict):
    fromSeq: int
    throughSeq: int


class Repair(TypedDict):
    id: str
    reason: str


class ContextWarning(TypedDict):
    code: str
    detail: str


class Sent(TypedDict):
    seq: int
    tokens: int


class Context(TypedDict):
    system: str | None
    summary: Summary | None
    recalled: list[Hit]
    messages: list[Any]
    tokens: int
    #: `None` while the session does not exist.
    version: str | None
    omitted: int
    unsummarized: Gap | None
    repairs: list[Repair]
    warnings: list[ContextWarning]
    sent: NotRequired[list[Sent]]
    #: Why the search for `recalled` could not be made in full.
    degraded: NotRequired[str]


class Written(TypedDict):
    ids: list[str]
    version: str
    created: bool
    expiresAt: int | None
    context: NotRequired[Context]
    #: The problem that stands in for `context` when the write succeeded and the context did not.
    contextError: NotRequired[dict[str, Any]]


class Removed(TypedDict):
    removed: int
    #: `None` while the session does not exist.
    version: str | None


class Memory(TypedDict):
    id: str
    text: str
    tags: list[str]
    metadata: dict[str, Any]
    createdAt: int
    vector: NotRequired[list[float]]
    vectorModel: NotRequired[str]


class MemoryPage(TypedDict):
    memories: list[Memory]
    nextCursor: str | None


class ImportFailure(TypedDict):
    code: str
    detail: str


class ImportResult(TypedDict):
    index: int
    line: int
    sessionId: NotRequired[str]
    memoryId: NotRequired[str]
    status: Literal["imported", "skipped", "failed"]
    error: NotRequired[ImportFailure]


class ImportReport(TypedDict):
    imported: int
    skipped: int
    failed: int
    results: list[ImportResult]


class Erased(TypedDict):
    sessions: int
    memories: int
