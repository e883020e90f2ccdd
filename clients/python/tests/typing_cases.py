"""Checked by mypy, never run: one body of logic gives each client its own types."""

from typing import assert_type

import agents

from threadkeep import Async, AsyncThreadkeep, Session, Sync, Threadkeep, types
from threadkeep.agents import ThreadkeepSession


def blocking() -> None:
    chat = Threadkeep().user("ada").session("main")
    assert_type(chat, Session[Sync])
    assert_type(chat.context(max_tokens=100), types.Context)
    for entry in chat.entries():
        assert_type(entry, types.Entry)
    chat.context(max_token=100)  # type: ignore[call-arg]
    ThreadkeepSession(chat)  # type: ignore[arg-type]


async def awaited() -> agents.Session:
    chat = AsyncThreadkeep().user("ada").session("main")
    assert_type(chat, Session[Async])
    assert_type(await chat.context(max_tokens=100), types.Context)
    async for entry in chat.entries():
        assert_type(entry, types.Entry)
    session = ThreadkeepSession(chat, session_settings={"limit": 9}, recall=3)
    agents.RunConfig(call_model_input_filter=session.fit)
    return session
