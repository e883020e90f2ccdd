"""The routes of one session."""

from collections.abc import Mapping
from typing import Any, TypeVar, Unpack

from . import types
from ._plan import Mode, Pages, Resource, operation
from ._request import fields, segment
from ._transport import Plan
from .errors import ConflictError, NotFoundError

R = TypeVar("R")

#: The most messages that the service reads, or by default writes, in one call.
MESSAGES_PER_CALL = 1000


class Session(Resource[Mode]):
    """One session. Until something is appended, its messages and its context read as empty."""

    def __init__(self, transport: Mode, parent: str, session_id: str) -> None:
        super().__init__(transport, f"{parent}/sessions/{segment('session_id', session_id)}")
        self.id = session_id

    @operation
    def get(
        self, *, limit: int | None = None, touch: bool | None = None
    ) -> Plan[types.SessionWithEntries]:
        """The session and its newest entries. Raises `NotFoundError` if there is none."""
        return self._call("GET", "", query={"limit": limit, "touch": touch})

    @operation
    def update(
        self, *, if_revision: str | None = None, **patch: Unpack[types.SessionSettings]
    ) -> Plan[types.SessionInfo]:
        """Merges the given settings into the session's. `None` resets one."""
        return self._call("PATCH", "", query={"if_revision": if_revision}, body=fields(patch))

    @operation
    def delete(self) -> Plan[None]:
        return self._call("DELETE", "")

    @operation
    def append(
        self,
        messages: types.Messages | None = None,
        *,
        entries: types.NewEntries | None = None,
        create: bool = True,
        idempotency_key: str | None = None,
        **options: Unpack[types.AppendOptions],
    ) -> Plan[types.Written]:
        """Adds bare `messages`, or `entries` with ids of your own, in one atomic step."""
        body = {"create": create, **fields(options), **batch(messages, entries)}
        return self._call("POST", "/messages", body=body, key=idempotency_key)

    @operation
    def extend(self, messages: types.Messages) -> Plan[None]:
        """Appends any number of messages, none included; atomic for each thousand."""
        for start in range(0, len(messages), MESSAGES_PER_CALL):
            yield from Session.append.plan(self, messages[start : start + MESSAGES_PER_CALL])

    @operation
    def replace(
        self,
        messages: types.Messages | None = None,
        *,
        entries: types.NewEntries | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[types.Precondition],
    ) -> Plan[types.Written]:
        """Replaces the whole transcript, including what is outside the window."""
        body = fields(options) | batch(messages, entries)
        return self._call("PUT", "/messages", body=body, key=idempotency_key)

    @operation
    def context(
        self, *, touch: bool | None = None, **options: Unpack[types.ContextOptions]
    ) -> Plan[types.Context]:
        """What to send to the model next."""
        empty: types.Context = {
            "system": None,
            "summary": None,
            "recalled": [],
            "messages": [],
            "tokens": 0,
            "version": None,
            "omitted": 0,
            "unsummarized": None,
            "repairs": [],
            "warnings": [],
        }
        query = {**options, "touch": touch}
        return _or_absent(self._call("GET", "/context", query=query), empty)

    @operation
    def page(
        self,
        *,
        limit: int | None = None,
        before: int | None = None,
        after: int | None = None,
        touch: bool | None = None,
    ) -> Plan[types.EntryPage]:
        """One page of entries, oldest first: the newest, or those `before` or `after` a seq."""
        query = {"limit": limit, "before": before, "after": after, "touch": touch}
        empty: types.EntryPage = {"entries": [], "hasMore": False}
        return _or_absent(self._call("GET", "/messages", query=query), empty)

    def entries(self) -> Pages[Mode, types.Entry]:
        """Every entry, oldest first."""

        def page(after: int | None) -> Plan[tuple[list[types.Entry], int | None]]:
            found = yield from Session.page.plan(self, limit=MESSAGES_PER_CALL, after=after or 0)
            return found["entries"], found["entries"][-1]["seq"] if found["hasMore"] else None

        return Pages(self._transport, page)

    @operation
    def messages(self, last: int | None = None) -> Plan[list[Any]]:
        """The stored messages, oldest first: all of them, or the `last` so many."""
        entries = yield from Session._newest_entries.plan(self, last)
        return [entry["message"] for entry in entries]

    @operation
    def _newest_entries(self, last: int | None) -> Plan[list[types.Entry]]:
        newest_first: list[types.Entry] = []
        before = None
        while last is None or len(newest_first) < last:
            wanted = MESSAGES_PER_CALL if last is None else last - len(newest_first)
            limit = min(wanted, MESSAGES_PER_CALL)
            found = yield from Session.page.plan(self, limit=limit, before=before)
            newest_first.extend(reversed(found["entries"]))
            if not found["hasMore"]:
                break
            before = found["entries"][0]["seq"]
        return newest_first[::-1]

    @operation
    def get_entry(self, message_id: str) -> Plan[types.Entry]:
        return self._call("GET", _entry(message_id))

    @operation
    def update_entry(self, message_id: str, **patch: Unpack[types.EntryPatch]) -> Plan[types.Entry]:
        """Replaces the entry's `message`, merges into its `meta`, or both."""
        return self._call("PATCH", _entry(message_id), body=dict(patch))

    @operation
    def delete_entry(self, message_id: str) -> Plan[None]:
        return self._call("DELETE", _entry(message_id))

    @operation
    def truncate(self, message_id: str, *, if_version: str | None = None) -> Plan[types.Removed]:
        """Removes a message and all that follow it."""
        query = {"from": message_id, "if_version": if_version}
        return self._call("DELETE", "/messages", query=query)

    @operation
    def pop(self, count: int = 1, *, if_version: str | None = None) -> Plan[list[types.Entry]]:
        """Removes the newest entries and gives them back, oldest first."""
        # They are read first, because the answer to a repeated removal no longer holds them.
        while True:
            absent: dict[str, Any] = {}
            session = yield from _or_absent(Session.get.plan(self, limit=count), absent)
            if not session:
                return []
            query = {"last": count, "if_version": if_version or session["version"]}
            try:
                removed = yield from self._call("DELETE", "/messages", query=query)
            except ConflictError:
                if if_version is not None:
                    raise
            else:
                return list(removed["entries"] or session["entries"])

    @operation
    def clear(self, *, if_version: str | None = None) -> Plan[types.Removed]:
        """Removes every message and the summary. The session and its settings stay."""
        query = {"all": True, "if_version": if_version}
        nothing: types.Removed = {"removed": 0, "version": None}
        return _or_absent(self._call("DELETE", "/messages", query=query), nothing)

    @operation
    def set_summary(
        self, text: str, through_seq: int, **options: Unpack[types.Precondition]
    ) -> Plan[types.SessionInfo]:
        """Stores your own summary of the messages up to and including `through_seq`."""
        body = {"text": text, "throughSeq": through_seq, **fields(options)}
        return self._call("PUT", "/summary", body=body)

    @operation
    def summarize(self) -> Plan[types.SessionInfo]:
        """Has the service's model write the summary now."""
        return self._call("POST", "/summary", slow=True)

    @operation
    def fork(self, **options: Unpack[types.ForkOptions]) -> Plan[types.SessionInfo]:
        """Copies the session, whole or `through` a message."""
        return self._call("POST", "/fork", body=fields(options), slow=True)

    @operation
    def archive(self) -> Plan[types.SessionInfo]:
        return self._call("POST", "/archive", slow=True)

    @operation
    def restore(self) -> Plan[types.SessionInfo]:
        return self._call("POST", "/restore", slow=True)

    @operation
    def export(self) -> Plan[dict[str, Any]]:
        """The whole session as one document, in the form that import takes."""
        return self._call("GET", "/export", slow=True)


def batch(messages: types.Messages | None, entries: types.NewEntries | None) -> dict[str, Any]:
    """The part of a write's body that holds its messages."""
    if isinstance(messages, str | Mapping):
        raise TypeError('messages must be a list, as in [{"role": "user", "content": "Hi"}]')
    body: dict[str, Any] = {}
    if messages is not None:
        body["messages"] = list(messages)
    if entries is not None:
        body["entries"] = [fields(entry) for entry in entries]
    return body


def _entry(message_id: str) -> str:
    return f"/messages/{segment('message_id', message_id)}"


def _or_absent(plan: Plan[Any], absent: R) -> Plan[R]:
    try:
        found: R = yield from plan
    except NotFoundError as error:
        # Any other 404 is a wrong URL, which must not pass for an empty chat.
        if error.code != "session_not_found":
            raise
        return absent
    return found
