"""The part of a transcript that the Agents SDK's compaction may replace."""

from dataclasses import dataclass
from typing import Any, Self

from ._run_input import is_question
from ._transport import Async
from .session import MESSAGES_PER_CALL, Session
from .types import Entry, NewEntry


@dataclass(frozen=True)
class SeenTail:
    """The newest whole turns that a model is shown exactly as they are stored."""

    entries: list[Entry]
    version: str | None

    @classmethod
    async def read(cls, session: Session[Async], shown: list[Any]) -> Self:
        if not shown:
            return cls([], None)
        stored = await session.get(limit=min(len(shown), MESSAGES_PER_CALL))
        entries = stored["entries"]
        start = len(entries)
        for entry, item in zip(reversed(entries), reversed(shown), strict=False):
            if entry["message"] != item:
                break
            start -= 1
        if start > 0 or stored["hasMore"]:
            # Older items stay, so a call must not be parted from its result or its reasoning.
            while start < len(entries) and not is_question(entries[start]["message"]):
                start += 1
        return cls(entries[start:], stored["version"])

    async def replace(self, session: Session[Async], items: list[Any]) -> None:
        """One atomic write, which raises `ConflictError` if the transcript has changed."""
        first_id = self.entries[0]["id"]
        if not items:
            await session.truncate(first_id, if_version=self.version)
            return
        # The first item takes the first entry's place, and the rewind removes the others.
        entries: list[NewEntry] = [{"message": item} for item in items]
        entries[0]["id"] = first_id
        await session.append(entries=entries, rewind=True, if_version=self.version)
