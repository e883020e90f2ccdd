import asyncio
import json
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import KEY, done, listed, said
from servers import free_port

from threadkeep import (
    ApiError,
    AsyncThreadkeep,
    AuthenticationError,
    InvalidRequestError,
    NotFoundError,
    Threadkeep,
    UnreachableError,
)


@pytest.fixture
def proxied(connect, proxy, user_id):
    return connect(proxy.url).user(user_id)


async def test_a_write_whose_answer_is_lost_applies_once(proxied, proxy):
    proxy.faults = ["lose"]
    chat = proxied.session((await done(proxied.create_session()))["sessionId"])
    proxy.faults = ["lose", (503, b"")]
    await done(chat.append(said("a", "b", "c")))
    proxy.faults = [None, "lose"]
    assert [entry["message"]["content"] for entry in await done(chat.pop())] == ["c"]
    assert await done(chat.messages()) == said("a", "b")
    assert len(await listed(proxied.sessions())) == 1


async def test_a_memory_and_a_fork_whose_answers_are_lost_apply_once(proxied, proxy):
    await done(proxied.session("main").append(said("a")))
    proxy.faults = ["lose"]
    await done(proxied.session("main").fork())
    proxy.faults = ["lose"]
    await done(proxied.remember("Lives in Lyon"))
    assert len(await listed(proxied.sessions())) == 2
    assert len(await listed(proxied.memories())) == 1


async def test_a_file_is_sent_whole_on_a_retry(proxied, proxy, tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps(said("a", "b")))
    proxy.faults = [(502, b"")]
    assert (await done(proxied.import_file(file)))["imported"] == 1


async def test_a_retry_waits_for_as_long_as_it_is_asked_to(proxied, proxy):
    proxy.faults = [(429, b"", ("Retry-After", "1")), (503, b"", ("Retry-After", "soon"))]
    began = time.monotonic()
    assert await done(proxied.session("main").messages()) == []
    assert time.monotonic() - began >= 1
    assert len(proxy.seen) == 3


@pytest.mark.parametrize("wait", ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
async def test_a_call_that_is_asked_to_wait_long_fails_at_once(proxied, proxy, wait):
    problem = json.dumps({"code": "rate_limited", "detail": "Slow down."}).encode()
    proxy.faults = [(429, problem, ("Retry-After", wait))]
    with pytest.raises(ApiError, match="rate_limited"):
        await done(proxied.session("main").messages())
    assert len(proxy.seen) == 1


async def test_a_list_tells_that_one_of_its_pages_was_degraded(proxied, proxy):
    await done(proxied.create_session())
    whole, partial = proxied.sessions(), proxied.sessions()
    await listed(whole)
    pages = [{"nextCursor": "2", "degraded": "The archive is down."}, {"nextCursor": None}]
    proxy.faults = [(200, json.dumps({"sessions": [], **page}).encode()) for page in pages]
    await listed(partial)
    assert (whole.degraded, partial.degraded) == (None, "The archive is down.")


async def test_the_callers_key_spans_calls(chat):
    first = await done(chat.append(said("a"), idempotency_key="order-17"))
    assert (await done(chat.append(said("a"), idempotency_key="order-17")))["ids"] == first["ids"]
    assert await done(chat.messages()) == said("a")


async def test_a_refusal_is_typed_and_not_retried(proxied, proxy):
    with pytest.raises(InvalidRequestError, match="ttlSeconds") as refused:
        await done(proxied.create_session(ttl_seconds=0))
    assert len(proxy.seen) == 1
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (copy.status, copy.code) == (400, "invalid_request")


async def test_a_wrong_key_url_or_server_is_not_an_empty_chat(connect, url, proxy):
    async def load(url, **options):
        return await done(connect(url, **options).user("ada").session("main").messages())

    with pytest.raises(AuthenticationError):
        await load(url, api_key="wrong")
    with pytest.raises(NotFoundError, match="route"):
        await load(f"{url}/v1/")
    for status in (200, 301, 404):
        proxy.faults = [(status, b"<html>")]
        with pytest.raises(ApiError, match="check the URL"):
            await load(proxy.url)
    with pytest.raises(UnreachableError, match=r"127\.0\.0\.1"):
        await load(f"http://127.0.0.1:{free_port()}", retries=1)


async def test_slips_are_refused_before_any_call(connect, proxied, proxy):
    for name in ("", ".", ".."):
        with pytest.raises(ValueError, match="session_id"):
            proxied.session(name)
    with pytest.raises(TypeError, match="user_id"):
        connect(proxy.url).user(None)
    with pytest.raises(ValueError, match="http://"):
        connect("localhost:8080")
    for messages in ({"role": "user"}, "hi", [{"at": object()}]):
        with pytest.raises(TypeError):
            await done(proxied.session("main").append(messages))
    assert proxy.seen == []


def test_threads_share_a_client_set_up_by_the_environment(url, user_id, monkeypatch):
    monkeypatch.setenv("THREADKEEP_URL", url)
    monkeypatch.setenv("THREADKEEP_API_KEY", f"{KEY}\n")
    with Threadkeep() as client, ThreadPoolExecutor(16) as threads:
        chat = client.user(user_id).session("main")
        list(threads.map(lambda at: chat.append([{"n": at}]), range(50)))
        assert sorted(message["n"] for message in chat.messages()) == list(range(50))


@pytest.mark.filterwarnings("error")
def test_an_async_client_outlives_its_event_loops(url, user_id):
    chat = AsyncThreadkeep(url, api_key=KEY).user(user_id).session("main")

    async def write():
        await asyncio.gather(*(chat.append(said(at)) for at in range(20)))

    asyncio.run(write())
    asyncio.run(write())
    assert len(asyncio.run(chat.messages())) == 40


def test_an_async_client_that_is_dropped_closes_quietly(url):
    # In a process of its own, where the collector finds no other test's connections.
    program = f"""
import asyncio, gc, threadkeep
async def main():
    await threadkeep.AsyncThreadkeep({url!r}, api_key={KEY!r}).user("a").session("s").messages()
    gc.collect()
    await asyncio.sleep(0.05)
asyncio.run(main())
"""
    run = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
