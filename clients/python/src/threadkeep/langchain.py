"""A chat history for LangChain. Install `threadkeep[langchain]`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    messages_from_dict,
)

from . import _prompt
from ._plan import require
from ._transport import Sync
from .errors import BudgetTooSmallError
from .session import Session
from .types import Context, HistoryOptions


class ThreadkeepChatMessageHistory(BaseChatMessageHistory):
    """Keeps a chain's whole history, and gives the chain the window of it."""

    def __init__(
        self,
        session: Session[Sync],
        *,
        keep_open_calls: bool = False,
        **options: Unpack[HistoryOptions],
    ) -> None:
        """`options` are those of each context, as in `max_tokens=8000`.

        `keep_open_calls` is for a prompt template that puts tools' results after the history.
        """
        super().__init__()
        require(session._transport, Sync, "ThreadkeepChatMessageHistory")
        self._session = session
        self._keep_open_calls = keep_open_calls
        self._options = options
        self._prompts: _Prompts | None = None

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        """The context, led by the system prompt and summary."""
        context = self._session.context(before_user=True, **self._options)
        # LangChain reads again after the model call, and takes what follows that many messages
        # as the new input. A summary that landed in between would make it lose the user's words.
        if self._prompts is None or self._prompts.version != context["version"]:
            self._prompts = self._read_prompts(context)
        return _Messages(self._prompts.shown, self._prompts)

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._session.extend(messages)

    def clear(self) -> None:
        self._session.clear()

    def _read_prompts(self, before_user: Context) -> "_Prompts":
        new_turn = _load_all(
            _prompt.lead(before_user) + before_user["messages"] + _prompt.recalled(before_user)
        )
        same_turn = self._unfinished_turn() or new_turn
        # A history that ends with a question or with all its results is ready for the model.
        ready = self._keep_open_calls or not _has_open_calls(same_turn)
        shown = same_turn if ready else new_turn
        return _Prompts(before_user["version"], new_turn, same_turn, shown)

    def _unfinished_turn(self) -> list[BaseMessage] | None:
        """The prompt that carries on the last stored turn, unless that is over or cannot fit."""
        newest = _load_all(self._session.messages(1))
        if not newest or (isinstance(newest[0], AIMessage) and not _has_open_calls(newest)):
            return None
        try:
            context = self._session.context(**self._options)
        except BudgetTooSmallError:
            return None
        return _prompt.ahead_of_question(
            _load_all(_prompt.lead(context) + context["messages"]),
            _load_all(_prompt.recalled(context)),
            lambda message: isinstance(message, HumanMessage),
        )


@dataclass
class _Prompts:
    """One version of the transcript, as the start of either kind of prompt."""

    version: str | None
    new_turn: list[BaseMessage]
    same_turn: list[BaseMessage]
    shown: list[BaseMessage]


class _Messages(list[BaseMessage]):
    """A history that adapts to what is added to it with `+`, as LangChain adds a chain's input.

    Open tool calls must stay if their results follow, and must go if a user message does.
    LangChain does not tell a history which it will be.
    """

    def __init__(self, messages: Iterable[BaseMessage], prompts: _Prompts) -> None:
        super().__init__(messages)
        self._prompts = prompts

    def copy(self) -> Self:
        return type(self)(self, self._prompts)

    def __add__(self, added: list[Any]) -> Self:  # type: ignore[override]
        return self.copy().__iadd__(added)

    def __iadd__(self, added: Iterable[Any]) -> Self:  # type: ignore[override]
        added, prompts = list(added), self._prompts
        if added and self == prompts.shown:
            if isinstance(added[0], ToolMessage):
                self[:] = prompts.shown = prompts.same_turn
            elif isinstance(added[0], HumanMessage):
                self[:] = prompts.shown = prompts.new_turn
        self.extend(added)
        return self


def _has_open_calls(messages: list[BaseMessage]) -> bool:
    """Whether the messages end with a reply whose tool calls do not all have their results."""
    for results, message in enumerate(reversed(messages)):
        if isinstance(message, AIMessage):
            return len(message.tool_calls) + len(message.invalid_tool_calls) > results
        if not isinstance(message, ToolMessage):
            break
    return False


def _load_all(messages: list[dict[str, Any]]) -> list[BaseMessage]:
    """Reads LangChain's stored form, or the Chat Completions form that another writer left."""
    return [
        (messages_from_dict if "data" in message else convert_to_messages)([message])[0]
        for message in messages
    ]
