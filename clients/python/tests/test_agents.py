import agents
import pytest
from conftest import KEY, said
from openai import AsyncOpenAI

from threadkeep import AsyncThreadkeep
from threadkeep.agents import ThreadkeepSession

TURN = ["message", "reasoning", "function_call", "function_call_output", "message"]
CITIES = ["Paris", "Oslo", "Lima"]
OPEN_CALL = {"type": "function_call", "call_id": "open", "name": "get_weather", "arguments": "{}"}


@agents.function_tool
def get_weather(city: str) -> str:
    return f"Sunny in {city}."


@pytest.fixture
def agent(model):
    client = AsyncOpenAI(base_url=model.url, api_key="unused")
    responses = agents.OpenAIResponsesModel("scripted", client)
    return agents.Agent(name="Forecaster", model=responses, tools=[get_weather])


def kinds(items):
    return [item.get("type", "message") for item in items]


async def hold_a_chat(agent, session, cities=CITIES):
    for city in cities:
        result = await agents.Runner.run(agent, f"Weather in {city}?", session=session)
        assert result.final_output == f"Sunny in {city}."


async def test_the_runner_sends_what_it_would_with_the_sdks_own_session(agent, model, async_user):
    reference = agents.SQLiteSession("main")
    await hold_a_chat(agent, reference)
    expected, model.prompts = model.prompts, []

    session = ThreadkeepSession(async_user.session("main"))
    assert isinstance(session, agents.Session)
    await hold_a_chat(agent, session)
    assert model.prompts == expected
    assert kinds(await session.get_items()) == TURN * 3
    for limit in (None, 0, 2, 100):
        assert await session.get_items(limit) == await reference.get_items(limit)
    assert await session.pop_item() == await reference.pop_item()
    await session.clear_session()
    assert (await session.get_items(), await session.pop_item()) == ([], None)
    reference.close()


async def test_the_model_gets_a_window_and_the_transcript_stays_whole(agent, model, async_user):
    chat = async_user.session("main")
    await hold_a_chat(agent, ThreadkeepSession(chat, max_messages=7), CITIES * 2)
    assert kinds(model.prompts[-1]) == TURN + TURN[:4]
    assert kinds(await chat.messages()) == TURN * 6


async def test_the_system_prompt_leads_and_is_not_stored_again(agent, model, async_user):
    await async_user.create_session(session_id="main", system_prompt="Be brief.")
    chat = async_user.session("main")
    await hold_a_chat(agent, ThreadkeepSession(chat))
    assert model.prompts[-1][0] == {"role": "system", "content": "Be brief."}
    assert kinds(await chat.messages()) == TURN * 3


@pytest.mark.parametrize("settings", [agents.SessionSettings(limit=2), {"limit": 2}])
async def test_the_sdks_limit_setting_is_kept(async_user, settings):
    session = ThreadkeepSession(async_user.session("main"), session_settings=settings)
    await session.add_items(said(*"abcd"))
    assert await session.get_items() == said(*"cd")
    assert session.session_settings.limit == 2


async def test_a_paste_above_the_budget_does_not_end_the_chat(agent, model, async_user):
    session = ThreadkeepSession(async_user.session("main"), max_tokens=300)
    await agents.Runner.run(agent, "word " * 2000, session=session)
    await hold_a_chat(agent, session)
    assert all(str(prompt).count("word") < 300 for prompt in model.prompts[1:])


@pytest.mark.parametrize("question", ["Weather in Rome?", "word " * 2000], ids=["short", "long"])
async def test_an_unanswered_call_does_not_end_the_chat(agent, async_user, question):
    session = ThreadkeepSession(async_user.session("main"), max_tokens=300)
    await session.add_items([*said(question), OPEN_CALL])
    await hold_a_chat(agent, session)


async def test_a_run_can_bring_the_result_of_an_open_call(agent, model, async_user):
    session = ThreadkeepSession(async_user.session("main"))
    await session.add_items([*said("Weather in Rome?"), OPEN_CALL])
    result = {"type": "function_call_output", "call_id": "open", "output": "Hot."}
    await agents.Runner.run(agent, [result], session=session)
    assert model.prompts == [[*said("Weather in Rome?"), OPEN_CALL, result]]


async def test_recalled_text_is_sent_and_not_stored(agent, model, async_user):
    await async_user.remember("Hates the weather in Paris")
    chat = async_user.session("main")
    session = ThreadkeepSession(chat, recall=1)
    await hold_a_chat(agent, session, ["Paris", "Oslo"])
    assert "Hates the weather in Paris" in model.prompts[-1][len(TURN)]["content"]
    assert kinds(await chat.messages()) == TURN * 2


def test_the_blocking_runner_works_turn_after_turn(agent, model, url, user_id):
    session = ThreadkeepSession(AsyncThreadkeep(url, api_key=KEY).user(user_id).session("main"))
    for city in CITIES:
        agents.Runner.run_sync(agent, f"Weather in {city}?", session=session)
    assert kinds(model.prompts[-1]) == TURN * 2 + TURN[:4]


def test_a_blocking_client_is_refused(sync_user):
    with pytest.raises(TypeError, match="AsyncThreadkeep"):
        ThreadkeepSession(sync_user.session("main"))


async def test_the_runner_holds_a_chat_through_its_conversations_session(
    agent, model, url, async_user
):
    client = AsyncOpenAI(base_url=f"{url}/v1/users/{async_user.id}/openai", api_key=KEY)
    session = agents.OpenAIConversationsSession(openai_client=client)
    await hold_a_chat(agent, session, CITIES * 2)
    assert kinds(model.prompts[-1]) == TURN * 5 + TURN[:4]
    # The provider knows its reasoning by the id that it gave it.
    assert model.prompts[-1][1]["id"] == "rs_1"
    assert kinds(await async_user.session(session.session_id).messages()) == TURN * 6

    assert (await session.pop_item())["content"][0]["text"] == "Sunny in Lima."
    assert kinds(await session.get_items(limit=2)) == TURN[2:4]
    await session.clear_session()
    assert (await async_user.session_page())["sessions"] == []
