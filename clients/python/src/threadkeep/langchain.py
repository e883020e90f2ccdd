"""A chat history for LangChain. Install `threadkeep[langchain]`."""

from collections.abc import Sequence
from typing import Any, Unpack

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import (
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    message_chunk_to_message,
    messages_from_dict,
)

from ._plan import require
from ._transport import Sync
from .session import Session
from .types import Context, WindowOptions


class ThreadkeepChatMessageHistory(BaseChatMessageHistory):
    """Keeps a chain's whole history, and gives the chain the window of it."""

    def __init__(self, session: Session[Sync], **window: Unpack[WindowOptions]) -> None:
        """`window` overrides the session's own, as in `max_tokens=8000`."""
        super().__init__()
        require(session._transport, Sync, "ThreadkeepChatMessageHistory")
        self._session = session
        self._window = window
        self._context: Context | None = None

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        """The context, led by the system prompt and summary."""
        context = self._session.context(**self._window)
        # LangChain reads again after the model call, and takes what follows that many messages
        # as the new input. A summary that landed in between would make it lose the user's words.
        if self._context is None or self._context["version"] != context["version"]:
            self._context = context
        system = self._context["system"]
        lead: list[BaseMessage] = [] if system is None else [SystemMessage(system)]
        return lead + [_load(message) for message in self._context["messages"]]

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._session.extend([_dump(message) for message in messages])

    def clear(self) -> None:
        self._session.clear()


def _dump(message: BaseMessage) -> dict[str, Any]:
    # A streamed reply arrives as the sum of its chunks, which is still typed as a chunk.
    whole = message_chunk_to_message(message)
    return {"type": whole.type, "data": whole.model_dump(mode="json")}


def _load(message: dict[str, Any]) -> BaseMessage:
    """Reads LangChain's stored form, or the Chat Completions form that another writer left."""
    read = messages_from_dict if "data" in message else convert_to_messages
    return read([message])[0]
