import hashlib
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


def recording(prompts):
    return RunnableLambda(lambda messages: prompts.append(messages) or AIMessage("ok"))


def asked_for_tools(user, results):
    calls = [{"name": "get_weather", "args": {}, "id": f"c{at}"} for at in range(2)]
    answers = [ToolMessage("18", tool_call_id=call["id"]) for call in calls]
    messages = [HumanMessage("Weather?"), AIMessage("", tool_calls=calls), *answers[:results]]
    user.session("main").append(messages)
    return messages, answers[results:]


def test_a_paste_above_the_budget_does_not_end_the_chat(sync_user):
    prompts = []
    chain = with_history(recording(prompts), sync_user, max_tokens=300)
    chain.invoke([HumanMessage("word " * 2000)])
    chain.invoke([HumanMessage("Next")])
    sync_user.session("main").append([HumanMessage("word " * 2000)])
    chain.invoke([HumanMessage("Last")])
    assert all(str(prompt).count("word") < 300 for prompt in prompts[1:])
    assert stored(sync_user)[-2:] == [("human", "Last"), ("ai", "ok")]


@pytest.mark.parametrize("results", [0, 1])
def test_an_unanswered_call_does_not_end_the_chat(sync_user, results):
    messages, _ = asked_for_tools(sync_user, results)
    alone = ThreadkeepChatMessageHistory(sync_user.session("main")).messages
    prompts = []
    with_history(recording(prompts), sync_user).invoke([HumanMessage("Never mind")])
    assert prompts == [[*alone, HumanMessage("Never mind")]]
    calls = [call["id"] for each in alone for call in getattr(each, "tool_calls", [])]
    assert calls == [each.tool_call_id for each in alone if each.type == "tool"] == ["c0"][:results]
    assert stored(sync_user)[len(messages) :] == [("human", "Never mind"), ("ai", "ok")]


@pytest.mark.parametrize("results", [0, 1])
async def test_a_chain_can_bring_the_results_of_open_calls(sync_user, results):
    messages, due = asked_for_tools(sync_user, results)
    chat = sync_user.session("main")
    assert ThreadkeepChatMessageHistory(chat, keep_open_calls=True).messages == messages
    assert ThreadkeepChatMessageHistory(chat).messages + due == messages + due
    prompts = []
    await with_history(recording(prompts), sync_user).ainvoke(due)
    assert prompts == [messages + due]
    assert ThreadkeepChatMessageHistory(chat).messages == [*messages, *due, AIMessage("ok")]


def test_recalled_text_is_sent_and_not_stored(sync_user):
    sync_user.remember("Owns a parrot")
    history = ThreadkeepChatMessageHistory(sync_user.session("main"), recall=1)
    history.add_user_message("My parrot?")
    notes, question = history.messages
    assert ("Owns a parrot" in notes.content, question.content) == (True, "My parrot?")

    history.add_ai_message("Yes.")
    prompts = []
    with_history(recording(prompts), sync_user, recall=1).invoke([HumanMessage("Its name?")])
    assert prompts[0][-2] == notes
    assert [text for _, text in stored(sync_user)] == ["My parrot?", "Yes.", "Its name?", "ok"]


def claude(messages):
    """Signs its thinking with the text before it, and refuses a block whose text has changed."""
    before = hashlib.sha256()
    for message in messages:
        for block in message.content:
            if isinstance(block, dict) and block["type"] == "thinking":
                assert block["signature"] == before.hexdigest()
        before.update(message.text.encode())
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": before.hexdigest()}
    return AIMessage([thinking, {"type": "text", "text": "word " * (len(messages) % 7 + 1)}])


@pytest.mark.parametrize("window", [{}, {"max_tokens": 400}], ids=["messages", "tokens"])
@pytest.mark.parametrize("reads_first", [True, False])
def test_claudes_thinking_stays_valid_as_the_window_moves(sync_user, window, reads_first):
    history = ThreadkeepChatMessageHistory(sync_user.session("main"), **window)
    chain = with_history(RunnableLambda(claude), sync_user, **window)
    for turn in range(100):
        question = HumanMessage(f"Question {turn}. " * (turn % 5 + 1))
        if reads_first:
            chain.invoke([question])
        else:
            history.add_message(question)
            history.add_message(claude(history.messages))
    assert len(stored(sync_user)) == 200
