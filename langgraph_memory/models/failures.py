"""Reads a provider's exception: what went wrong, whether to try again, and when."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langgraph_memory.errors import ModelError

_PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 529})
_DAILY_QUOTA_WAIT = 3600.0
_RATE_LIMIT_WAIT = 10.0
_ADVICE = {
    400: "The request was refused: check the API key and the model's settings.",
    401: "Check the API key.",
    403: "Check the API key and its permissions.",
    404: "Check the model's name.",
    429: "The rate limit or quota is used up.",
}


class TruncatedError(ModelError):
    """The reply was cut off at the model's limit on output."""


def model_error(error: Exception, who: str) -> ModelError:
    """`error` as the package's own. The provider's message is left out, because it may quote the prompt."""
    if isinstance(error, ModelError):
        return error
    if status := _status(error):
        message = f"{who} failed with HTTP {status}. {_ADVICE.get(status, 'Try again later.')}"
    elif _is_a(error, "Timeout"):
        message = f"{who} did not answer in time. Try again later, or raise the timeout."
    else:
        message = f"{who} failed with {type(error).__name__}."
    delay = server_delay(error)
    failure = ModelError(message, retry_after=_RATE_LIMIT_WAIT if delay is None and status == 429 else delay)
    failure.__cause__ = error
    return failure


def is_passing(error: BaseException) -> bool:
    """Whether the same request may work if it is sent again."""
    if status := _status(error):
        return status in _PASSING_STATUSES
    return _is_a(error, "Timeout", "TransportError", "ConnectionError")


def server_delay(error: BaseException) -> float | None:
    """The seconds that the server asked us to wait, in Google's `RetryInfo` or a `Retry-After` header."""
    for cause in _causes(error):
        details = _google_details(cause)
        if any("PerDay" in str(detail.get("violations")) for detail in details):
            return _DAILY_QUOTA_WAIT  # its retryDelay names seconds, which do not clear a daily quota
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        for delay in (*(detail.get("retryDelay") for detail in details), headers.get("retry-after")):
            with suppress(ValueError):
                if 0 <= (seconds := float(str(delay).removesuffix("s"))) < float("inf"):
                    return seconds
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # a chain may be a loop
        if error is not None:
            yield error
            error = error.__cause__


def _status(error: BaseException) -> int | None:
    codes = (getattr(cause, name, None) for cause in _causes(error) for name in ("status_code", "code"))
    return next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)


def _is_a(error: BaseException, *names: str) -> bool:
    """By name, because each HTTP library that an SDK may pick has exception classes of its own."""
    return any(name in base.__name__ for cause in _causes(error) for base in type(cause).__mro__ for name in names)


def _google_details(error: Any) -> list[dict[str, Any]]:
    try:
        return [detail for detail in error.details["error"]["details"] if isinstance(detail, dict)]
    except (AttributeError, KeyError, TypeError):
        return []
