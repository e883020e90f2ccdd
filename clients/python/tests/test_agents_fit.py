"""The budget inside a run of the Agents SDK."""

import json

import agents
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from conftest import said

from threadkeep import BudgetTooSmallError
from threadkeep.agents import ThreadkeepSession

TASK = {"role": "user", "content": "Read every page."}


@agents.function_tool
def read_page() -> str:
    return "word " * 200


@agents.function_tool(needs_approval=True)
def sign() -> str:
    return "Signed."


def steps(count, tool="read_page"):
    return [[function_call(tool, {}, call_id=f"{tool}_{step}")] for step in range(count)]


def reader(script, tools=(read_page, sign)):
    model = ScriptedModel([*script, [assistant_message("Done.")]])
    return agents.Agent(name="Reader", model=model, tools=list(tools))


def prompts(agent):
    return [call.input for call in agent.model.calls]


def words(prompt):
    return json.dumps(prompt).count("word")


def call_ids(prompt, kind):
    return [item["call_id"] for item in prompt if item.get("type") == kind]


async def run(agent, session, task=TASK["content"], streamed=False, **config):
    config = agents.RunConfig(call_model_input_filter=session.fit, **config)
    options = {"session": session, "run_config": config, "max_turns": 100}
    if not streamed:
        return await agents.Runner.run(agent, task, **options)
    result = agents.Runner.run_streamed(agent, task, **options)
    async for _ in result.stream_events():
        pass
    return result


@pytest.fixture
def chat(async_user):
    return async_user.session("main")


@pytest.mark.parametrize("streamed", [False, True])
async def test_every_call_of_a_long_run_is_within_the_budget(chat, streamed):
    await chat.append(said(TASK["content"], "word " * 500))
    await chat.update(system_prompt="Be brief.")
    agent = reader(steps(30))
    await run(agent, ThreadkeepSession(chat, max_tokens=1500), streamed=streamed)

    for step, prompt in enumerate(prompts(agent)):
        assert words(prompt) < 1500
        assert [item for item in prompt if item.get("role") == "system"] == prompt[:1]
        assert TASK in prompt
        results = call_ids(prompt, "function_call_output")
        assert results == call_ids(prompt, "function_call")
        assert results[-1:] == ([f"read_page_{step - 1}"] if step else [])
    assert len(await chat.messages()) == 2 + 1 + 2 * 30 + 1


async def test_a_summary_that_lands_during_a_run_replaces_the_one_before(chat):
    await chat.append(said("word " * 900, "Yes.", "word " * 400, "No."))
    await chat.set_summary("The old summary.", 2)

    @agents.function_tool
    async def summarize() -> str:
        await chat.set_summary("The new summary.", 4)
        return "word " * 200

    agent = reader(steps(1, "summarize") + steps(2), [read_page, summarize])
    await run(agent, ThreadkeepSession(chat, max_tokens=800))
    first, *_, last = map(json.dumps, prompts(agent))
    assert "The old summary." in first
    assert ("The old summary." in last, "The new summary." in last) == (False, True)


async def test_results_are_clipped_or_the_run_fails_and_the_chat_goes_on(chat):
    with pytest.raises(BudgetTooSmallError):
        await run(reader(steps(1)), ThreadkeepSession(chat, max_tokens=150))
    agent = reader(
        steps(2, "look"), [agents.function_tool(lambda: "word " * 200, name_override="look")]
    )
    await run(agent, ThreadkeepSession(chat, max_tokens=150, max_result_tokens=20))
    assert 0 < words(prompts(agent)[-1][-1]) <= 20


async def test_a_run_that_another_process_resumes_is_within_the_budget(chat):
    agent = reader(steps(12) + steps(1, "sign"))
    paused = await run(agent, ThreadkeepSession(chat, max_tokens=800))
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    await run(agent, ThreadkeepSession(chat, max_tokens=800), state)
    last = prompts(agent)[-1]
    assert (words(last) < 800, last[-1]["output"]) == (True, "Signed.")


async def test_what_a_callback_hid_or_added_stays_so(chat):
    await chat.append(said("A secret.", "Kept."))
    note = {"role": "developer", "content": "A note."}

    @agents.function_tool
    def peek() -> str:
        return "Nothing."

    agent = reader(steps(1, "peek"), [peek])
    session = ThreadkeepSession(chat)
    await run(agent, session, session_input_callback=lambda _, new: [note, *new])
    assert [prompt[:2] for prompt in prompts(agent)] == [[note, TASK]] * 2


async def test_an_agent_that_is_a_tool_keeps_its_own_input(chat):
    await chat.append(said("Hello.", "Hi."))
    await chat.update(system_prompt="Be brief.")
    inner = reader([])
    ask = [function_call("ask", {"input": "Hello."}, call_id="ask")]
    await run(
        reader([ask], [inner.as_tool("ask", "Asks.")]), ThreadkeepSession(chat, max_messages=1)
    )
    assert prompts(inner) == [said("Hello.")]


async def test_recall_is_for_the_runs_own_question(chat, async_user):
    await async_user.remember("Owns a parrot")
    await async_user.remember("Skips every page of ads")
    await chat.append(said("My parrot?", "Yes."))
    agent = reader(steps(1))
    await run(agent, ThreadkeepSession(chat, recall=1))
    for prompt in prompts(agent):
        assert "page of ads" in prompt[prompt.index(TASK) - 1]["content"]
        assert json.dumps(prompt).count("Recalled") == 1
