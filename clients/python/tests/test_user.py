import json

import pytest
from conftest import done, listed, said
from servers import service

from threadkeep import NotFoundError, UnavailableError


async def test_memories_and_search(user, chat):
    kept = await done(user.remember("Allergic to peanuts", tags=["food"]))
    await done(user.put_memory("home", "Lives in Lyon", metadata={"a_b": 1}))
    await done(chat.append(said("Are there peanuts in satay?")))
    assert await done(user.get_memory(kept["id"])) == kept
    assert {memory["id"] for memory in await listed(user.memories())} == {kept["id"], "home"}
    assert len((await done(user.memory_page(limit=1)))["memories"]) == 1

    assert {hit["kind"] for hit in (await done(user.search("peanuts")))["hits"]} == {
        "memory",
        "message",
    }
    [hit] = (await done(user.search("peanuts", scope="messages", session_id="main")))["hits"]
    assert hit["sessionId"] == "main"

    await done(user.delete_memory("home"))
    with pytest.raises(NotFoundError):
        await done(user.get_memory("home"))


async def test_archive_and_restore(user, chat):
    await done(chat.append(said("a", "b")))
    assert (await done(chat.archive()))["archived"]
    assert [found["sessionId"] for found in await listed(user.sessions(archived=True))] == ["main"]
    await done(user.create_session(session_id="other"))
    both = await listed(user.sessions(archived="any"))
    assert {found["sessionId"] for found in both} == {"main", "other"}
    assert (await done(user.session_page(archived="any")))["sessions"] == both
    assert not (await done(chat.restore()))["archived"]
    assert await done(chat.messages()) == said("a", "b")


async def test_an_export_survives_an_erase(user, chat, tmp_path):
    messages = said(*(f"{at} " + "word " * 200 for at in range(900)))
    await done(chat.append(messages))
    await done(user.remember("Lives in Lyon"))
    document = await done(chat.export())
    await done(user.export(tmp_path / "all.jsonl"))
    assert await done(user.erase()) == {"sessions": 1, "memories": 1}

    assert (await done(user.import_file(str(tmp_path / "all.jsonl"))))["failed"] == 0
    assert await done(chat.messages()) == messages
    assert [memory["text"] for memory in await listed(user.memories())] == ["Lives in Lyon"]
    content = json.dumps(document).encode()
    assert (await done(user.import_file(content)))["skipped"] == 1
    assert (await done(user.import_file(content, on_conflict="replace")))["imported"] == 1


async def test_a_failed_export_leaves_the_last_one(connect, proxy, tmp_path):
    backup = tmp_path / "all.jsonl"
    backup.write_text("yesterday")
    proxy.faults = [(503, b'{"code": "store_unavailable", "detail": "down"}')]
    with pytest.raises(UnavailableError):
        await done(connect(proxy.url, retries=0).user("ada").export(backup))
    assert (list(tmp_path.iterdir()), backup.read_text()) == ([backup], "yesterday")


async def test_the_services_model_writes_a_summary(connect, model):
    with service(LLM__BASE_URL=model.url, LLM__MODEL="scripted") as url:
        user = connect(url).user("ada")
        await done(
            user.create_session(said(*range(21)), session_id="s", window={"max_messages": 4})
        )
        summary = (await done(user.session("s").summarize()))["summary"]
    assert summary["text"] == "They spoke of the weather."
