"""Reads a provider's exception: what went wrong, whether to try again, and when."""

import math
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from langgraph_memory.errors import ModelError

_ERROR_STATUSES = range(400, 600)
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 529})
_DAILY_QUOTA_WAIT = 3600.0
_DEFAULT_RATE_LIMIT_WAIT = 10.0
_MAX_CAUSES = 8
"""A chain of causes can loop, so it is followed only this far."""
_ABOUT_SCHEMA = re.compile(r"schema|format|grammar|output_?config|structured|json mode", re.IGNORECASE)
_ADVICE = {
    400: "The provider refused the request; this error's __cause__ has its reason.",
    401: "Check the API key.",
    403: "Check the API key and its permissions.",
    404: "Check the model's name.",
    429: "The rate limit or quota is used up.",
}


class TruncatedError(ModelError):
    """The reply was cut off at the model's limit on output."""


def model_error(error: Exception, who: str) -> ModelError:
    """Turn a provider's exception into a `ModelError`, without its message, which may quote the prompt."""
    if isinstance(error, ModelError):
        return error
    if _has_class_named(error, "LengthFinishReason"):  # With a schema, OpenAI's SDK raises for a reply that is cut off.
        return TruncatedError(f"{who}'s reply was cut off (LENGTH). Raise its limit on output tokens.")
    status = http_status(error)
    if _has_class_named(error, "ContextOverflow"):
        message = f"{who} was sent more than its window holds. Lower context_limit, or correct the model's profile."
    elif status:
        is_bad_key = status == HTTPStatus.BAD_REQUEST and "API key" in str(error)  # Gemini answers one with 400.
        advice = _ADVICE.get(HTTPStatus.UNAUTHORIZED if is_bad_key else status, "Try again later.")
        message = f"{who} failed with HTTP {status}. {advice}"
    elif _has_class_named(error, "Timeout"):
        message = f"{who} did not answer in time. Try again later, or raise the timeout."
    else:
        message = f"{who} failed with {type(error).__name__}. This error's __cause__ has the details."
    delay = server_delay(error)
    if delay is None and status == HTTPStatus.TOO_MANY_REQUESTS:
        delay = _DEFAULT_RATE_LIMIT_WAIT
    failure = ModelError(message, retry_after=delay)
    failure.__cause__ = error
    return failure


def is_transient(error: BaseException) -> bool:
    """Whether the same request may work if it is sent again."""
    if status := http_status(error):
        return status in _TRANSIENT_STATUSES
    return any(_has_class_named(error, name) for name in ("Timeout", "TransportError", "ConnectionError"))


def refuses_schema(error: BaseException) -> bool:
    """Whether a provider has turned a request down for its structured output. Only the error's wording tells."""
    is_refusal = http_status(error) in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
    return is_refusal and bool(_ABOUT_SCHEMA.search(str(error)))


def server_delay(error: BaseException) -> float | None:
    """Return the seconds that the server asked us to wait, in Google's `RetryInfo` or a `Retry-After` header."""
    for cause in _causes(error):
        details = _google_details(cause)
        if any("PerDay" in str(detail.get("violations")) for detail in details):
            return _DAILY_QUOTA_WAIT  # Google names a delay of seconds here too, but that does not clear the quota.
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or {}
        delays = [detail.get("retryDelay") for detail in details]
        delays.append(headers.get("retry-after"))
        for delay in delays:
            seconds = _parse_seconds(delay)
            if seconds is not None:
                return seconds
    return None


def _parse_seconds(delay: object) -> float | None:
    """Read "38s" or "38". Anything else, such as a date or a negative number, gives `None`."""
    try:
        seconds = float(str(delay).removesuffix("s"))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, then its cause, and so on."""
    for _ in range(_MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.__cause__


def http_status(error: BaseException) -> int | None:
    for cause in _causes(error):
        codes = [getattr(cause, "status_code", None), getattr(cause, "code", None)]
        if isinstance(response := getattr(cause, "response", None), dict):  # This is botocore's form.
            codes.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        for code in codes:
            if isinstance(code, int) and code in _ERROR_STATUSES:
                return code
    return None


def _has_class_named(error: BaseException, word: str) -> bool:
    """Classes are matched by name, because each HTTP library that an SDK may use has exceptions of its own."""
    return any(word in base.__name__ for cause in _causes(error) for base in type(cause).__mro__)


def _google_details(error: Any) -> list[dict[str, Any]]:
    """Return the `details` of a Google API error. Another provider's error has none."""
    try:
        return [detail for detail in error.details["error"]["details"] if isinstance(detail, dict)]
    except (AttributeError, KeyError, TypeError):
        return []
