"""A `Session` for the OpenAI Agents SDK. Install `threadkeep[agents]`."""

from contextlib import suppress
from typing import Any, Unpack

from agents import SessionSettings, TResponseInputItem, UserError
from agents.memory import await_session_mutation, coerce_session_settings, resolve_session_limit
from agents.run_config import CallModelData, ModelInputData

from . import _prompt, _run_input
from ._compaction import SeenTail
from ._plan import require
from ._run_input import is_question
from ._transport import Async
from .errors import BudgetTooSmallError
from .session import Session
from .types import Context, HistoryOptions


class ThreadkeepSession:
    """Keeps an agent's whole history, and gives the runner the window of it."""

    def __init__(
        self,
        session: Session[Async],
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        **options: Unpack[HistoryOptions],
    ) -> None:
        """`options` are those of each context, as in `max_tokens=8000`."""
        require(session._transport, Async, "ThreadkeepSession")
        self.session_id = session.id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or {}
        )
        self._session = session
        self._options = options
        #: The identities of the items that `get_items` gave, some of which are stored nowhere.
        self._given: set[int] = set()
        self._compacting: SeenTail | None = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The context, led by the system prompt and summary; or exactly the last `limit` items.

        The runner compares a limited read with what it wrote, so that one is never repaired.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None:
            return await self._session.messages(limit)
        context, before_user = await self._history()
        items = _with_recalled(_prompt.lead(context) + context["messages"], context, before_user)
        self._given.update(map(_run_input.identity, items))
        return items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await await_session_mutation(self._session.extend(items))

    async def pop_item(self) -> TResponseInputItem | None:
        popped = await await_session_mutation(self._session.pop())
        return popped[0]["message"] if popped else None

    async def clear_session(self) -> None:
        await await_session_mutation(self._session.clear())

    async def fit(self, call: CallModelData[Any]) -> ModelInputData:
        """Holds each model call of a run to the window: `RunConfig(call_model_input_filter=…)`."""
        items = call.model_data.input
        entries = await self._session._newest_entries(len(items))
        count = _run_input.count_saved(items, entries)
        if count == 0:
            return call.model_data
        saved, unsaved = items[:count], items[count:]
        # A streamed run saves the user's message only after it has prepared its first call.
        before_user = any(map(is_question, unsaved))
        context = await self._session.context(
            before_user=before_user, explain=True, **self._options
        )
        kept = _run_input.cut(saved, context, entries, self._given)
        fitted = _with_recalled(kept, context, before_user) + unsaved
        return ModelInputData(fitted, call.model_data.instructions)

    async def _history(self) -> tuple[Context, bool]:
        """The context for the next run, and whether it was made for a user message to follow."""
        newest = await self._session.messages(1)
        # After a call or a result, the run's input may be the results that are still due. The
        # runner drops the calls that its input does not answer, so here they can stay.
        if newest and "call_id" in newest[0]:
            with suppress(BudgetTooSmallError):
                return await self._session.context(**self._options), False
        return await self._session.context(before_user=True, **self._options), True

    # `OpenAIResponsesCompactionSession` looks for the next two methods. Without them it compacts
    # what `get_items` gives, and then replaces the whole transcript.

    async def _read_compaction_items(self, limit: int | None) -> tuple[list[Any], bool]:
        """The items to compact, and whether they are all that would be replaced."""
        self._compacting = await self._seen_tail()
        items = [entry["message"] for entry in self._compacting.entries]
        if limit is not None and len(items) > limit:
            return items[-limit:], False
        return items, bool(items)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """Raises on failure, since after `False` the SDK would clear the session."""
        tail, self._compacting = self._compacting, None
        if tail is None:
            # Another wrapper, such as `EncryptedSession`, has read through `get_items`.
            tail = await self._seen_tail()
        if not tail.entries:
            raise UserError("the compaction did not see a whole turn, so the history was kept")
        await tail.replace(self._session, items)
        return True

    async def _seen_tail(self) -> SeenTail:
        limit = resolve_session_limit(None, self.session_settings)
        if limit is not None:
            return await SeenTail.read(self._session, await self._session.messages(limit))
        context, _ = await self._history()
        return await SeenTail.read(self._session, context["messages"])


def _with_recalled(items: list[Any], context: Context, before_user: bool) -> list[Any]:
    notes = _prompt.recalled(context)
    return items + notes if before_user else _prompt.ahead_of_question(items, notes, is_question)
