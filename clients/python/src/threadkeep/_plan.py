"""Turns a plan into a method that blocks or is awaited, by the transport of its owner."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from ._request import call
from ._transport import Async, Plan, Sync, Transport

Mode = TypeVar("Mode", bound=Transport, covariant=True)
P = ParamSpec("P")
R = TypeVar("R")


class Resource(Generic[Mode]):
    """Something at a path of the service."""

    def __init__(self, transport: Mode, path: str) -> None:
        self._transport = transport
        self._path = path

    def _call(self, method: str, subpath: str, **options: Any) -> Plan[Any]:
        return call(self._transport, method, self._path + subpath, **options)


class operation(Generic[P, R]):
    """Decorates a method that returns a plan. Calling the method then runs the plan."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[R]]) -> None:
        @wraps(plan)
        def method(owner: Resource[Transport], /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return owner._transport.run(plan(owner, *args, **kwargs))

        self.plan = plan
        self._method = method

    @overload
    def __get__(self, owner: None, _: type, /) -> "operation[P, R]": ...
    @overload
    def __get__(self, owner: Resource[Sync], _: type, /) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, owner: Resource[Async], _: type, /
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, owner: Resource[Transport] | None, _: type, /) -> Any:
        return self if owner is None else MethodType(self._method, owner)


class Pages(Generic[Mode, R]):
    """Every item of a paged route, fetched as `for` or `async for` reaches it."""

    def __init__(self, transport: Mode, page: Callable[[Any], Plan[tuple[list[R], Any]]]) -> None:
        """`page` maps a cursor to its items and the next cursor; `None` is both ends."""
        self._transport = transport
        self._page = page
        #: Why items may be missing, if a page that has been read said so.
        self.degraded: str | None = None

    def __iter__(self: "Pages[Sync, R]") -> Iterator[R]:
        require(self._transport, Sync, "`for`")
        cursor = None
        while True:
            items, cursor = self._transport.run(self._page(cursor))
            yield from items
            if cursor is None:
                return

    async def __aiter__(self: "Pages[Async, R]") -> AsyncIterator[R]:
        require(self._transport, Async, "`async for`")
        cursor = None
        while True:
            items, cursor = await self._transport.run(self._page(cursor))
            for item in items:
                yield item
            if cursor is None:
                return


def require(transport: Transport, mode: type[Transport], use: str) -> None:
    if not isinstance(transport, mode):
        client = "Threadkeep" if mode is Sync else "AsyncThreadkeep"
        raise TypeError(f"{use} needs a client made with {client}()")
