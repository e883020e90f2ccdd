import pytest
from conftest import done, listed, said
from openai.types.chat import ChatCompletionMessage

from threadkeep import BudgetTooSmallError, ConflictError, NotFoundError


async def test_a_chat_that_does_not_exist_loads_as_empty(user, chat):
    assert (await done(chat.context()))["messages"] == []
    assert await done(chat.messages()) == []
    assert await listed(chat.entries()) == []
    assert await done(chat.pop()) == []
    assert (await done(chat.clear()))["removed"] == 0
    await done(chat.extend([]))
    assert await listed(user.sessions()) == []
    with pytest.raises(NotFoundError):
        await done(chat.get())
    with pytest.raises(NotFoundError):
        await done(chat.append(said("hi"), create=False))


async def test_the_empty_context_has_the_fields_of_a_real_one(user, chat):
    absent = await done(chat.context())
    await done(user.create_session(session_id="main"))
    assert absent == {**await done(chat.context()), "version": None}


async def test_settings_are_renamed_and_the_callers_objects_are_not(user, chat):
    mine = {"snake_case": {"window": {"max_tokens": 1}}}
    created = await done(
        user.create_session(
            entries=[{"id": "m1", "created_at": 5, "meta": mine, "message": mine}],
            session_id="main",
            system_prompt="Be brief.",
            window={"max_messages": 4},
            ttl_seconds="never",
            metadata=mine,
        )
    )
    assert (created["systemPrompt"], created["ttlSeconds"]) == ("Be brief.", "never")
    assert (created["window"]["maxMessages"], created["metadata"]) == (4, mine)
    [entry] = (await done(chat.get(touch=False)))["entries"]
    assert (entry["createdAt"], entry["meta"], entry["message"]) == (5, mine, mine)

    updated = await done(
        chat.update(title="T", system_prompt=None, if_revision=created["revision"])
    )
    assert (updated["title"], updated["systemPrompt"], updated["metadata"]) == ("T", None, mine)
    with pytest.raises(ConflictError):
        await done(chat.update(title="late", if_revision=created["revision"]))
    await done(chat.delete())
    assert await listed(user.sessions()) == []


async def test_messages_come_back_as_sent(chat):
    message = {"z": 2**70 + 1, "a": [1.0, None], "content": "缓存 🧵 a\0b"}
    await done(chat.append([message, {"content": "cut \ud83d"}]))
    kept, cut = await done(chat.messages())
    assert repr(kept) == repr(message)
    assert cut == {"content": "cut \ufffd"}


async def test_an_sdks_reply_is_stored_without_the_fields_it_left_unset(chat):
    await done(chat.append([ChatCompletionMessage(role="assistant", content="Hi")]))
    assert await done(chat.messages()) == [{"role": "assistant", "content": "Hi"}]


@pytest.mark.parametrize("name", ["a/b", "a b+c?d#e&f=g", "%2F", "%2e%2e", "../x", "会话🧵", "..."])
async def test_any_id_is_one_segment(connect, url, user_id, name):
    user = connect(url).user(user_id + name)
    chat = user.session(name)
    await done(chat.append(entries=[{"id": name, "message": {"n": 1}}]))
    [found] = await listed(user.sessions())
    assert (found["userId"], found["sessionId"]) == (user_id + name, name)
    assert (await done(chat.get_entry(name)))["id"] == name
    assert (await done(chat.truncate(name)))["removed"] == 1


async def test_a_long_transcript_is_written_and_read_in_pages(chat):
    messages = said(*range(2100))
    await done(chat.extend(messages))
    assert [entry["message"] for entry in await listed(chat.entries())] == messages
    assert await done(chat.messages()) == messages
    assert await done(chat.messages(1500)) == messages[-1500:]
    assert await done(chat.messages(2**31)) == messages
    assert await done(chat.messages(0)) == []
    page = await done(chat.page(limit=2, before=4))
    assert ([entry["seq"] for entry in page["entries"]], page["hasMore"]) == ([2, 3], True)


async def test_sessions_are_listed_across_pages(user):
    for at in range(205):
        await done(user.create_session(session_id=f"s{at}", tags=["a&b"] if at < 2 else []))
    assert len({found["sessionId"] for found in await listed(user.sessions())}) == 205
    assert {found["sessionId"] for found in await listed(user.sessions(tag="a&b"))} == {"s0", "s1"}
    first = await done(user.session_page(limit=200))
    assert len((await done(user.session_page(cursor=first["nextCursor"])))["sessions"]) == 5


async def test_a_transcript_can_be_edited(chat):
    written = await done(chat.append(said("a", "b", "c", "d", "e")))
    ids = written["ids"]
    edited = await done(chat.update_entry(ids[1], message={"n": 1}, meta={"liked": True}))
    assert (edited["message"], edited["meta"]) == ({"n": 1}, {"liked": True})
    with pytest.raises(ConflictError):
        await done(chat.append(said("late"), if_version=written["version"]))
    assert [entry["id"] for entry in await done(chat.pop(2))] == ids[3:]
    await done(chat.delete_entry(ids[1]))
    assert [message["content"] for message in await done(chat.messages())] == ["a", "c"]
    await done(chat.append(entries=[{"id": ids[0], "message": {"n": 2}}], rewind=True))
    assert await done(chat.messages()) == [{"n": 2}]
    await done(chat.replace(said("x", "y")))
    assert await done(chat.messages()) == said("x", "y")
    assert (await done(chat.clear()))["removed"] == 2


async def test_the_context_is_a_window_and_can_come_with_the_write(chat):
    options = {"max_messages": 3, "stable": False}
    written = await done(chat.append(said(*"abcde"), context=options))
    assert written["context"]["messages"] == said(*"cde")
    assert await done(chat.context(**options)) == written["context"]
    assert written["context"]["warnings"] == []
    sent = (await done(chat.context(**options, explain=True)))["sent"]
    assert [each["seq"] for each in sent] == [3, 4, 5]
    assert sum(each["tokens"] for each in sent) == written["context"]["tokens"]
    with pytest.raises(BudgetTooSmallError) as refused:
        await done(chat.context(max_tokens=1))
    assert (await done(chat.context(max_tokens=refused.value.needed_tokens)))["messages"]


async def test_a_summary_and_a_fork(user, chat):
    ids = (await done(chat.append(said(*"abcde"))))["ids"]
    assert (await done(chat.set_summary("Of a and b.", 2)))["summary"]["throughSeq"] == 2
    await done(chat.fork(session_id="copy", through=ids[2]))
    assert await done(user.session("copy").messages()) == said(*"abc")
