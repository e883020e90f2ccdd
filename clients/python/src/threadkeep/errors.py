"""What a call raises."""

import json
from typing import Any


class ThreadkeepError(Exception):
    """The base of every error that this package defines."""


class UnreachableError(ThreadkeepError):
    """No whole answer came, even after the retries. A write may still have been applied."""


class ApiError(ThreadkeepError):
    """The service answered with a problem. Branch on `code`; show `detail`."""

    def __init__(self, status: int, problem: dict[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.code: str = problem["code"]
        self.detail: str = problem["detail"]

    def __str__(self) -> str:
        return f"{self.status} {self.code}: {self.detail}"


class InvalidRequestError(ApiError):
    """400 or 422: the request needs changing."""


class BudgetTooSmallError(InvalidRequestError):
    """The shortest valid prompt does not fit in `max_tokens`."""

    @property
    def needed_tokens(self) -> int:
        return int(self.problem["neededTokens"])


class AuthenticationError(ApiError):
    """401 or 403."""


class NotFoundError(ApiError):
    """404."""


class ConflictError(ApiError):
    """409: the id is taken, or the session changed since it was read."""


class TooLargeError(ApiError):
    """413."""


class UnavailableError(ApiError):
    """503 or 507: the store is down or full."""


_BY_STATUS: dict[int, type[ApiError]] = {
    400: InvalidRequestError,
    401: AuthenticationError,
    403: AuthenticationError,
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    422: InvalidRequestError,
    503: UnavailableError,
    507: UnavailableError,
}


def foreign_answer(status: int, body: bytes) -> ApiError:
    """The error for an answer from something else, such as a proxy or the wrong server."""
    detail = f"the answer is not threadkeep's; check the URL. It begins {body[:200]!r}"
    return ApiError(status, {"code": "unexpected_answer", "detail": detail})


def from_answer(status: int, body: bytes) -> ApiError:
    try:
        problem = json.loads(body)
        if problem["code"] == "budget_too_small":
            return BudgetTooSmallError(status, problem)
        return _BY_STATUS.get(status, ApiError)(status, problem)
    except (ValueError, KeyError, TypeError):
        return foreign_answer(status, body)
