"""One call to the service: its encoding, its retries and the reading of its answer."""

import json
import os
import random
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import urllib3

from ._objects import to_json
from ._transport import Answer, Plan, Request, Transport
from .errors import UnreachableError, foreign_answer, from_answer

_RETRIED_STATUSES = frozenset({408, 429, 502, 503, 504})
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4.0
#: Asked to wait for longer than this, a call fails at once rather than seem to hang.
_LONGEST_RETRY_AFTER_SECONDS = 60.0
#: The fields whose own fields are the service's. Every other object is the caller's, untouched.
_NESTED_FIELDS = ("window", "context")


def segment(name: str, value: str) -> str:
    """An id as one segment of a path. A proxy would fold the refused ones into another route."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if value in ("", ".", ".."):
        raise ValueError(f"{name} cannot be {value!r}")
    return quote(value, safe="")


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments under the names that the service knows."""
    return {
        _camel_case(name): fields(value) if value and name in _NESTED_FIELDS else value
        for name, value in arguments.items()
    }


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=to_json).encode


def _query_string(query: Mapping[str, Any]) -> str:
    pairs = [
        f"{_camel_case(name)}={quote(value, safe='') if isinstance(value, str) else _encode(value)}"
        for name, value in query.items()
        if value is not None
    ]
    return "?" + "&".join(pairs) if pairs else ""


def _retry_after(outcome: Answer | UnreachableError) -> float:
    """The seconds that the answer asks the client to wait, if any."""
    if isinstance(outcome, UnreachableError) or outcome.retry_after is None:
        return 0
    try:
        return urllib3.Retry().parse_retry_after(outcome.retry_after)
    except urllib3.exceptions.InvalidHeader:
        return 0


def call(
    transport: Transport,
    method: str,
    path: str,
    *,
    query: Mapping[str, Any] | None = None,
    body: dict[str, Any] | bytes | Path | None = None,
    key: str | None = None,
    save_to: Path | None = None,
    slow: bool = False,
) -> Plan[Any]:
    """Gives the answer's JSON. Every attempt at a write has the same key, so it applies once."""
    headers = transport.headers
    if method != "GET":
        headers = {**headers, "Idempotency-Key": key or os.urandom(16).hex()}
        if body is not None:
            headers["Content-Type"] = "application/json"
        if isinstance(body, Path) and body.is_file():
            # So that a file past the limit is refused before any of it is imported.
            headers["Content-Length"] = str(body.stat().st_size)
    target = transport.prefix + path + (_query_string(query) if query else "")
    content = _encode(body).encode() if isinstance(body, dict) else body
    request = Request(method, target, headers, content, save_to, slow)

    outcome: Answer | UnreachableError = yield request
    for attempt in range(transport.retries):
        if isinstance(outcome, Answer) and outcome.status not in _RETRIED_STATUSES:
            break
        asked = _retry_after(outcome)
        if asked > _LONGEST_RETRY_AFTER_SECONDS:
            break
        pause = min(_FIRST_PAUSE_SECONDS * 2.0**attempt, _LONGEST_PAUSE_SECONDS)
        yield asked + pause * random.uniform(0.5, 1)
        outcome = yield request

    if isinstance(outcome, UnreachableError):
        raise outcome
    if outcome.status >= 300:
        raise from_answer(outcome.status, outcome.body)
    try:
        return json.loads(outcome.body) if outcome.body else None
    except ValueError:
        raise foreign_answer(outcome.status, outcome.body) from None
