from datetime import UTC, datetime

import pytest
from conftest import said
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.history import RunnableWithMessageHistory

from threadkeep.langchain import ThreadkeepChatMessageHistory

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def with_history(runnable, user, **window):
    def history(session_id):
        return ThreadkeepChatMessageHistory(user.session(session_id), **window)

    chain = RunnableWithMessageHistory(runnable, history)
    return chain.with_config(configurable={"session_id": "main"})


def stored(user):
    return [(each["type"], each["data"]["content"]) for each in user.session("main").messages()]


def test_tool_calls_come_back_as_they_went(sync_user):
    history = ThreadkeepChatMessageHistory(sync_user.session("main"))
    assert history.messages == []
    messages = [
        SystemMessage("Be brief."),
        HumanMessage("Weather in Paris?", id="same"),
        AIMessage("", tool_calls=[{"name": "get_weather", "args": {"city": "Paris"}, "id": "c1"}]),
        ToolMessage("18", tool_call_id="c1", artifact={"raw": [1]}),
        AIMessage("18 C.", id="same"),
    ]
    history.add_messages(messages)
    assert history.messages == messages
    history.clear()
    assert history.messages == []


def test_what_json_lacks_is_stored_as_pydantic_writes_it(sync_user):
    history = ThreadkeepChatMessageHistory(sync_user.session("main"))
    history.add_message(
        HumanMessage("hi", additional_kwargs={"at": datetime(2026, 1, 2, tzinfo=UTC)})
    )
    assert history.messages[0].additional_kwargs == {"at": "2026-01-02T00:00:00Z"}


def test_another_writers_messages_are_read(sync_user):
    sync_user.session("main").append(said("a", "b"))
    history = ThreadkeepChatMessageHistory(sync_user.session("main"))
    assert history.messages == [HumanMessage("a"), AIMessage("b")]


async def test_a_chain_sees_a_window_and_saves_every_turn(sync_user):
    seen = []
    watch = RunnableLambda(lambda messages: seen.append(len(messages)) or messages)
    chain = with_history(watch | FakeListChatModel(responses=["ok"]), sync_user, max_messages=2)
    chain.invoke([HumanMessage("0")])
    list(chain.stream([HumanMessage("1")]))
    await chain.ainvoke([HumanMessage("2")])
    assert seen == [1, 3, 3]
    assert stored(sync_user) == [pair for n in "012" for pair in [("human", n), ("ai", "ok")]]


def test_a_summary_that_lands_during_the_model_call_loses_nothing(sync_user):
    chat = sync_user.session("main")
    ThreadkeepChatMessageHistory(chat).add_messages([HumanMessage("q"), AIMessage("a")] * 3)

    def slow_model(_):
        chat.set_summary("Earlier turns.", 4)
        return AIMessage("ok")

    with_history(RunnableLambda(slow_model), sync_user, max_messages=2).invoke(
        [HumanMessage("new")]
    )
    assert stored(sync_user)[6:] == [("human", "new"), ("ai", "ok")]
    lead = ThreadkeepChatMessageHistory(chat, max_messages=2).messages[0]
    assert (lead.type, "Earlier turns." in lead.content) == ("system", True)
