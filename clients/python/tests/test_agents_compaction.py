"""The Agents SDK's compaction replaces only what it has seen."""

from types import SimpleNamespace

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message
from conftest import said

from threadkeep import ConflictError
from threadkeep.agents import ThreadkeepSession

COMPACTED = [*said("Kept."), {"type": "compaction", "id": "cmp", "encrypted_content": "opaque"}]
HISTORY = said(*range(200))


class Compactor:
    """Stands in for the OpenAI client, and keeps the input that it was asked to compact."""

    def __init__(self, meanwhile=None):
        self.responses = self
        self.meanwhile = meanwhile
        self.seen = None

    async def compact(self, model, input=None, previous_response_id=None):
        self.seen = input
        if self.meanwhile:
            await self.meanwhile()
        return SimpleNamespace(output=COMPACTED)


def compacting(chat, compactor, mode="input", **options):
    session = ThreadkeepSession(chat, **options)
    return agents.OpenAIResponsesCompactionSession(
        "main", session, client=compactor, compaction_mode=mode
    )


@pytest.fixture
async def chat(async_user):
    await async_user.session("main").append(HISTORY)
    return async_user.session("main")


@pytest.mark.parametrize(
    "options",
    [{"max_messages": 40}, {"max_messages": 200}, {"session_settings": {"limit": 7}}],
    ids=["window", "whole", "limit"],
)
async def test_what_is_outside_the_window_stays(chat, options):
    compactor = Compactor()
    await compacting(chat, compactor, **options).run_compaction({"force": True})
    *older, kept, compaction = await chat.messages()
    assert [kept, compaction] == COMPACTED
    assert older + compactor.seen == HISTORY
    assert compactor.seen[0]["role"] == "user"


@pytest.mark.parametrize("mode", ["input", "previous_response_id"])
async def test_after_a_run_only_what_the_model_saw_is_replaced(chat, mode):
    await chat.update(system_prompt="Be brief.")
    model = ScriptedModel([[assistant_message("Done.")]])
    session = compacting(chat, Compactor(), mode, max_messages=40)
    await agents.Runner.run(agents.Agent(name="Assistant", model=model), "Go.", session=session)
    stored = await chat.messages()
    assert stored[-2:] == COMPACTED
    assert all(item in stored or item in model.calls[0].input for item in HISTORY)


async def test_a_result_that_was_seen_clipped_stays_with_its_turn(chat):
    call = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "word " * 200}
    question, answer = said("Read.", "Done.")
    await chat.append([question, call, result, answer, *said("More?", "No.")])
    await compacting(chat, Compactor(), max_result_tokens=20).run_compaction({"force": True})
    assert await chat.messages() == [*HISTORY, question, call, result, answer, *COMPACTED]


async def test_a_write_during_the_compaction_is_not_lost(chat):
    compactor = Compactor(meanwhile=lambda: chat.append(said("Late.")))
    with pytest.raises(ConflictError):
        await compacting(chat, compactor).run_compaction({"force": True})
    assert await chat.messages() == HISTORY + said("Late.")
