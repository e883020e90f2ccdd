"""Puts a context's system text and recalled hits among its messages, for the adapters."""

import json
from collections.abc import Callable
from typing import Any

from .types import Context


def lead(context: Context) -> list[Any]:
    """The system prompt and the summary, as one message if there is either."""
    return [] if context["system"] is None else [{"role": "system", "content": context["system"]}]


def recalled(context: Context) -> list[Any]:
    """The hits, as one message if there are any. They are quotes, so it is no system message."""
    if not context["recalled"]:
        return []
    notes = [f"- {json.dumps(hit['text'], ensure_ascii=False)}" for hit in context["recalled"]]
    text = "\n".join(["Recalled from earlier, in case it helps:", *notes])
    return [{"role": "user", "content": text}]


def ahead_of_question(
    messages: list[Any], notes: list[Any], is_question: Callable[[Any], bool]
) -> list[Any]:
    """Inserts `notes` before the newest user message, where they leave the cached prefix whole."""
    at = max((at for at, message in enumerate(messages) if is_question(message)), default=0)
    return messages[:at] + notes + messages[at:]
