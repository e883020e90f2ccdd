"""The routes that span one user."""

import os
from pathlib import Path
from typing import Any, Literal, Unpack

from . import types
from ._plan import Mode, Pages, Resource, operation
from ._request import fields, segment
from ._transport import Plan
from .session import Session, batch


class User(Resource[Mode]):
    """One user's sessions and memories."""

    def __init__(self, transport: Mode, parent: str, user_id: str) -> None:
        super().__init__(transport, f"{parent}/users/{segment('user_id', user_id)}")
        self.id = user_id

    def session(self, session_id: str) -> Session[Mode]:
        """One session, which need not exist yet. Makes no call."""
        return Session(self._transport, self._path, session_id)

    @operation
    def create_session(
        self,
        messages: types.Messages | None = None,
        *,
        entries: types.NewEntries | None = None,
        idempotency_key: str | None = None,
        **settings: Unpack[types.NewSession],
    ) -> Plan[types.SessionInfo]:
        """Starts a session. Without a `session_id`, the service mints one."""
        body = fields(settings) | batch(messages, entries)
        return self._call("POST", "/sessions", body=body, key=idempotency_key)

    @operation
    def session_page(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        tag: str | None = None,
        archived: types.Archived | None = None,
    ) -> Plan[types.SessionPage]:
        """One page of sessions, last active first."""
        query = {"limit": limit, "cursor": cursor, "tag": tag, "archived": archived}
        return self._call("GET", "/sessions", query=query)

    def sessions(
        self, *, tag: str | None = None, archived: types.Archived | None = None
    ) -> Pages[Mode, types.SessionInfo]:
        """Every session, last active first."""
        return self._all("sessions", {"tag": tag, "archived": archived})

    @operation
    def remember(
        self, text: str, *, idempotency_key: str | None = None, **memory: Unpack[types.NewMemory]
    ) -> Plan[types.Memory]:
        """Keeps a fact about the user, outside any session."""
        return self._call("POST", "/memories", body={"text": text, **memory}, key=idempotency_key)

    @operation
    def memory_page(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> Plan[types.MemoryPage]:
        return self._call("GET", "/memories", query={"limit": limit, "cursor": cursor})

    def memories(self) -> Pages[Mode, types.Memory]:
        """Every memory."""
        return self._all("memories", {})

    @operation
    def get_memory(self, memory_id: str) -> Plan[types.Memory]:
        return self._call("GET", _memory(memory_id))

    @operation
    def put_memory(
        self, memory_id: str, text: str, **memory: Unpack[types.MemoryFields]
    ) -> Plan[types.Memory]:
        return self._call("PUT", _memory(memory_id), body={"text": text, **memory})

    @operation
    def delete_memory(self, memory_id: str) -> Plan[None]:
        return self._call("DELETE", _memory(memory_id))

    @operation
    def search(
        self, query: str | None = None, **options: Unpack[types.SearchOptions]
    ) -> Plan[types.SearchResult]:
        """Finds messages and memories by `query`, `vector` or both; best first."""
        body = fields(options) if query is None else {"query": query, **fields(options)}
        return self._call("POST", "/search", body=body)

    @operation
    def export(self, path: str | os.PathLike[str]) -> Plan[None]:
        """Streams everything to a JSON Lines file, which is replaced only by a whole export."""
        partial = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.part")
        try:
            yield from self._call("GET", "/export", save_to=partial, slow=True)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @operation
    def import_file(
        self,
        file: str | os.PathLike[str] | bytes,
        *,
        on_conflict: Literal["skip", "replace"] | None = None,
    ) -> Plan[types.ImportReport]:
        """Imports the file at a path, streaming it, or a file's content given as bytes."""
        body = file if isinstance(file, bytes) else Path(file)
        query = {"on_conflict": on_conflict}
        return self._call("POST", "/import", query=query, body=body, slow=True)

    @operation
    def erase(self) -> Plan[types.Erased]:
        """Deletes every session and memory of the user, archived ones too."""
        return self._call("DELETE", "", slow=True)

    def _all(self, collection: str, query: dict[str, Any]) -> Pages[Mode, Any]:
        def page(cursor: str | None) -> Plan[tuple[list[Any], str | None]]:
            paging = {"limit": 200, "cursor": cursor}
            found = yield from self._call("GET", f"/{collection}", query=query | paging)
            pages.degraded = found.get("degraded", pages.degraded)
            return found[collection], found["nextCursor"]

        pages: Pages[Mode, Any] = Pages(self._transport, page)
        return pages


def _memory(memory_id: str) -> str:
    return f"/memories/{segment('memory_id', memory_id)}"
