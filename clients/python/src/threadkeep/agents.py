"""A `Session` for the OpenAI Agents SDK. Install `threadkeep[agents]`."""

from typing import Unpack

from agents import SessionSettings, TResponseInputItem

from ._plan import require
from ._transport import Async
from .session import Session
from .types import WindowOptions


class ThreadkeepSession:
    """Keeps an agent's whole history, and gives the runner the window of it."""

    def __init__(
        self,
        session: Session[Async],
        *,
        session_settings: SessionSettings | None = None,
        **window: Unpack[WindowOptions],
    ) -> None:
        """`window` overrides the session's own, as in `max_tokens=8000`."""
        require(session._transport, Async, "ThreadkeepSession")
        self.session_id = session.id
        self.session_settings = session_settings
        self._session = session
        self._window = window

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The context, led by the system prompt and summary; or exactly the last `limit` items.

        The runner compares a limited read with what it wrote, so that one is never repaired.
        """
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if limit is not None:
            return await self._session.messages(limit)
        context = await self._session.context(**self._window)
        if context["system"] is None:
            return context["messages"]
        return [{"role": "system", "content": context["system"]}, *context["messages"]]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await self._session.extend(items)

    async def pop_item(self) -> TResponseInputItem | None:
        popped = await self._session.pop()
        return popped[0]["message"] if popped else None

    async def clear_session(self) -> None:
        await self._session.clear()
