"""Cuts the input of an agent's model call down to a context.

The input cannot simply be swapped for the context. A handoff's filter or an input callback may
have hidden, changed or added items, and the runner may not have saved the newest ones yet.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Any

from . import _prompt
from .types import Context, Entry


def is_question(item: Any) -> bool:
    return bool(item.get("role") == "user")


def identity(item: Any) -> int:
    """A call and its result go by their id, so that they are cut together even if one is edited."""
    if item.get("call_id"):
        return hash((item.get("type"), item["call_id"]))
    return hash(json.dumps(item, sort_keys=True, default=str))


def count_saved(items: list[Any], entries: list[Entry]) -> int:
    """How many items lead up to the newest entry. None do if the input is not this session's."""
    newest = identity(entries[-1]["message"]) if entries else None
    return next((at + 1 for at in reversed(range(len(items))) if identity(items[at]) == newest), 0)


def cut(items: list[Any], context: Context, entries: Iterable[Entry], given: Set[int]) -> list[Any]:
    """Leaves out the items that came from the session and that the context leaves out.

    An item came from the session if it is among `entries`, or its identity among `given`.
    """
    stored = {entry["seq"]: entry["message"] for entry in entries}
    lead = _prompt.lead(context)
    from_session = {*given, *map(identity, [*lead, *stored.values()])}
    window = defaultdict(list)
    for sent, message in zip(context["sent"], context["messages"], strict=True):
        original = stored.get(sent["seq"], message)
        for key in {identity(original), identity(message)}:
            window[key].append((original, message))

    kept = []
    # From the newest, because of two equal items it is the later that the window holds.
    for item in reversed(items):
        key = identity(item)
        if window[key]:
            original, message = window[key].pop()
            kept.append(message if item == original else item)
        elif key not in from_session:
            kept.append(item)
    # The lead stands in for what was cut, which includes the lead that the run began with.
    return (lead if len(kept) < len(items) else []) + kept[::-1]
