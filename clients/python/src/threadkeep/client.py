"""The two clients. They differ in their transport alone."""

import os
import ssl
from typing import Self

from ._plan import Mode, Resource
from ._transport import Async, Sync
from .user import User


class _Client(Resource[Mode]):
    _mode: type[Mode]

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`url` and `api_key` default to `THREADKEEP_URL` and `THREADKEEP_API_KEY`.

        `timeout` is in seconds, for each attempt. `tls` is for a private certificate authority.
        """
        url = url or os.environ.get("THREADKEEP_URL") or "http://127.0.0.1:8080"
        api_key = (api_key or os.environ.get("THREADKEEP_API_KEY", "")).strip()
        super().__init__(self._mode(url, api_key, timeout, retries, tls), "/v1")

    def user(self, user_id: str) -> User[Mode]:
        """One user's sessions and memories. Makes no call."""
        return User(self._transport, self._path, user_id)


class Threadkeep(_Client[Sync]):
    """The blocking client. Make one and share it, between threads too."""

    _mode = Sync

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncThreadkeep(_Client[Async]):
    """The asyncio client. Make one and share it; its connections close with their event loop."""

    _mode = Async

    async def close(self) -> None:
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
