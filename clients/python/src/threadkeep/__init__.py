"""Client for threadkeep, the conversation memory of LLM applications.

- `client`, `user`, `session`: the routes, each written once as a plan that does no I/O.
- `_plan`: what a plan is, and how it becomes a blocking method or a coroutine.
- `_request`: one call to the service, with its encoding, retries and errors.
- `_objects`: how the objects of providers' SDKs and of LangChain become JSON.
- `_transport`: the only I/O, on urllib3 and on aiohttp.
- `agents`, `langchain`: adapters, which need their frameworks and so are not imported here.
- `_prompt`: what the adapters share. `_run_input`, `_compaction`: parts of `agents`.
"""

from ._transport import Async, Sync
from .client import AsyncThreadkeep, Threadkeep
from .errors import (
    ApiError,
    AuthenticationError,
    BudgetTooSmallError,
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    ThreadkeepError,
    TooLargeError,
    UnavailableError,
    UnreachableError,
)
from .session import Session
from .user import User

__all__ = [
    "ApiError",
    "Async",
    "AsyncThreadkeep",
    "AuthenticationError",
    "BudgetTooSmallError",
    "ConflictError",
    "InvalidRequestError",
    "NotFoundError",
    "Session",
    "Sync",
    "Threadkeep",
    "ThreadkeepError",
    "TooLargeError",
    "UnavailableError",
    "UnreachableError",
    "User",
]
