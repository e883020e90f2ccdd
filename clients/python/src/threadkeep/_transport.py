"""The two ways to run a plan: blocking on urllib3, or on asyncio with aiohttp."""

import asyncio
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import aiohttp
import urllib3
import yarl

from .errors import UnreachableError

R = TypeVar("R")

_CHUNK_BYTES = 1 << 18
_POOL_SIZE = 100
#: Keeps a pool from being collected along with its client, before its holder has closed it.
_open_pools: set[aiohttp.ClientSession] = set()


@dataclass(slots=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | Path | None
    #: Where a successful answer goes instead of into memory.
    save_to: Path | None
    #: Whether the answer may take any time: the service is calling a model or walking a user.
    slow: bool


@dataclass(slots=True)
class Answer:
    status: int
    body: bytes
    retry_after: str | None = None


#: Logic without I/O. It yields a request, or the seconds to pause, and is sent the outcome.
Plan: TypeAlias = Generator[Request | float, Any, R]


class Transport(ABC):
    """What both transports know about the service."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        timeout: float,
        retries: int,
        tls: ssl.SSLContext | None,
    ) -> None:
        address = yarl.URL(url)
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"the URL must be like http://127.0.0.1:8080, not {url!r}")
        self.origin = str(address.origin())
        self.prefix = address.raw_path.rstrip("/")
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self.timeout = timeout
        self.retries = retries
        self._open(tls)

    @abstractmethod
    def _open(self, tls: ssl.SSLContext | None) -> None: ...

    @abstractmethod
    def run(self, plan: Plan[Any]) -> Any: ...

    def _unreachable(self, cause: Exception) -> UnreachableError:
        error = UnreachableError(f"no answer from threadkeep at {self.origin}: {cause!r}")
        error.__cause__ = cause
        return error


class Sync(Transport):
    """Marks the users and sessions of a `Threadkeep`, as in `Session[Sync]`."""

    def _open(self, tls: ssl.SSLContext | None) -> None:
        self._pool = urllib3.PoolManager(
            maxsize=_POOL_SIZE, retries=False, timeout=self.timeout, ssl_context=tls
        ).connection_from_url(self.origin)

    def close(self) -> None:
        self._pool.close()

    def run(self, plan: Plan[R]) -> R:
        outcome = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as finished:
                result: R = finished.value
                return result
            if not isinstance(step, Request):
                time.sleep(step)
            elif isinstance(step.body, Path):
                with step.body.open("rb") as file:
                    outcome = self._send(step, file)
            else:
                outcome = self._send(step, step.body)

    def _send(self, request: Request, body: Any) -> Answer | UnreachableError:
        timeout = self._pool.timeout
        if request.slow:
            timeout = urllib3.Timeout(connect=self.timeout, read=None)
        try:
            response = self._pool.urlopen(
                request.method,
                request.target,
                body,
                request.headers,
                redirect=False,
                timeout=timeout,
                preload_content=request.save_to is None,
            )
            if request.save_to is None or response.status != 200:
                return Answer(response.status, response.data, response.headers.get("Retry-After"))
            with request.save_to.open("wb") as file:
                file.writelines(response.stream(_CHUNK_BYTES))
            return Answer(response.status, b"")
        except urllib3.exceptions.HTTPError as cause:
            return self._unreachable(cause)


class Async(Transport):
    """Marks the users and sessions of an `AsyncThreadkeep`, as in `Session[Async]`."""

    def _open(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        # Connections belong to one event loop, and a client at module level may outlive several.
        self._pools: dict[
            asyncio.AbstractEventLoop,
            tuple[aiohttp.ClientSession, AsyncGenerator[aiohttp.ClientSession, None]],
        ] = {}

    async def close(self) -> None:
        if held := self._pools.get(asyncio.get_running_loop()):
            await held[1].aclose()

    async def run(self, plan: Plan[R]) -> R:
        outcome = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as finished:
                result: R = finished.value
                return result
            if not isinstance(step, Request):
                await asyncio.sleep(step)
            elif isinstance(step.body, Path):
                with step.body.open("rb") as file:
                    outcome = await self._send(step, file)
            else:
                outcome = await self._send(step, step.body)

    async def _send(self, request: Request, body: Any) -> Answer | UnreachableError:
        pool = await self._pool()
        timeout = aiohttp.ClientTimeout(sock_connect=self.timeout) if request.slow else pool.timeout
        try:
            async with pool.request(
                request.method,
                yarl.URL(self.origin + request.target, encoded=True),
                data=body,
                headers=request.headers,
                allow_redirects=False,
                timeout=timeout,
            ) as response:
                if request.save_to is None or response.status != 200:
                    content = await response.read()
                    return Answer(response.status, content, response.headers.get("Retry-After"))
                with request.save_to.open("wb") as file:
                    async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                        await asyncio.to_thread(file.write, chunk)
                return Answer(response.status, b"")
        except (aiohttp.ClientError, TimeoutError) as cause:
            return self._unreachable(cause)

    async def _pool(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            holder = self._hold_pool(loop)
            self._pools[loop] = (await anext(holder), holder)
        return self._pools[loop][0]

    async def _hold_pool(
        self, loop: asyncio.AbstractEventLoop
    ) -> AsyncGenerator[aiohttp.ClientSession, None]:
        """A generator, because asyncio closes those when they are collected or their loop ends."""
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_POOL_SIZE, ssl=self._tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=self.timeout),
        ) as pool:
            _open_pools.add(pool)
            try:
                yield pool
            finally:
                _open_pools.remove(pool)
                del self._pools[loop]
