"""Times each client's calls beside bare calls with the HTTP library that it is built on.

    THREADKEEP_BIN=target/release/threadkeep python clients/python/benchmark.py

A bare call keeps its connection, encodes its body and parses its answer, and does nothing more.
The two alternate call by call, so that both meet the same load. Times are medians.
"""

import asyncio
import inspect
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import urllib3

from tests.servers import service
from threadkeep import AsyncThreadkeep, Threadkeep

SECONDS_PER_CASE = 1.5
MESSAGE = {"role": "user", "content": "Where is my order, and when will it arrive? " * 9}
#: Messages stored, and how many of them one read takes.
SIZES = ((10, 10), (10_000, 1000))

Call = Callable[[], Any]
Bare = Callable[[str, str, Any], Any]


async def settled(result: Awaitable[Any] | Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def compare(name: str, bare: Call, client: Call, check: Callable[[Any], bool]) -> None:
    times: dict[Call, list[float]] = {bare: [], client: []}
    deadline = time.perf_counter() + SECONDS_PER_CASE
    while time.perf_counter() < deadline:
        for call in (bare, client, client, bare):
            start = time.perf_counter()
            answer = await settled(call())
            times[call].append(time.perf_counter() - start)
            assert check(answer), f"{name}: a wrong answer"
    bare_us, client_us = (statistics.median(times[call]) * 1e6 for call in (bare, client))
    print(f"| {name} | {bare_us:,.0f} | {client_us:,.0f} | {client_us / bare_us:.2f} |")


async def measure(mode: str, bare: Bare, client: Any, stored: int, page: int) -> None:
    chat = client.user(mode).session(str(stored))
    path = f"/v1/users/{mode}/sessions/{stored}"
    await settled(chat.extend([MESSAGE] * stored))
    name = f"{mode} | {stored:,}"
    await compare(
        f"{name} | read {page:,}",
        lambda: bare("GET", f"{path}/messages?limit={page}", None),
        lambda: chat.page(limit=page),
        lambda answer: len(answer["entries"]) == page,
    )
    await compare(
        f"{name} | context",
        lambda: bare("GET", f"{path}/context", None),
        chat.context,
        lambda answer: answer["messages"][-1] == MESSAGE,
    )
    await compare(
        f"{name} | append",
        lambda: bare("POST", f"{path}/messages", {"messages": [MESSAGE]}),
        lambda: chat.append([MESSAGE]),
        lambda answer: len(answer["ids"]) == 1,
    )


async def main(url: str) -> None:
    print("| Client | Messages | Call | Bare, µs | Client, µs | Ratio |\n|---|---|---|---|---|---|")
    pool = urllib3.connection_from_url(url)

    def blocking(method: str, path: str, body: Any) -> Any:
        return json.loads(pool.urlopen(method, path, body and json.dumps(body).encode()).data)

    async with aiohttp.ClientSession(url) as session:

        async def awaited(method: str, path: str, body: Any) -> Any:
            async with session.request(method, path, json=body) as response:
                return json.loads(await response.read())

        for stored, page in SIZES:
            await measure("sync", blocking, Threadkeep(url), stored, page)
            await measure("async", awaited, AsyncThreadkeep(url), stored, page)


if __name__ == "__main__":
    # A store in memory answers soonest, which leaves the client the largest share of each call.
    with service(STORE__URL="memory:", LOG__LEVEL="warn") as service_url:
        asyncio.run(main(service_url))
