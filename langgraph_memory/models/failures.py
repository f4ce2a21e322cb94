"""Reads a provider's exception: what went wrong, whether to try again, and when."""

import math
import os
import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from langgraph_memory.errors import ModelError
from langgraph_memory.models.quotas import Quota, google_details, violated_quotas

_ERROR_STATUSES = range(400, 600)
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 529})
_REFUSED_INPUT_STATUSES = frozenset({400, 413, 422})
_LONG_WAIT = 3600.0
"""How many seconds background work waits when a day's quota or the account's credit is used up."""
_DEFAULT_RATE_LIMIT_WAIT = 10.0
_MAX_CAUSES = 8
"""A chain of causes can loop, so it is followed only this far."""
_NO_CREDIT = re.compile(r"credits are depleted|insufficient_quota|credit balance is too low")
"""Gemini, OpenAI and Anthropic report spent credit in these words, with the status of a rate limit or a bad request."""
_VERTEX_MODEL = re.compile(r"(?:locations/(?P<location>[\w-]+))?/publishers/google/")
_ABOUT_SCHEMA = re.compile(r"schema|format|grammar|output_?config|structured|json mode", re.IGNORECASE)
_ADVICE = {
    400: "The provider refused the request; this error's __cause__ has its reason.",
    401: "Check the API key.",
    402: "The account's credit is used up. Add credit in the provider's billing settings, or use another key.",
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
        message = f"{who} failed with HTTP {status}. {_advice(error)}"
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
    if status := _meant_status(error):
        return status in _TRANSIENT_STATUSES
    return any(_has_class_named(error, name) for name in ("Timeout", "TransportError", "ConnectionError"))


def may_be_too_large(error: ModelError) -> bool:
    """Whether the provider may have refused a request for its size. They have no common way to say so."""
    if error.__cause__ is None or error.retry_after is not None or is_transient(error):
        return False
    status = _meant_status(error)
    return status is None or status in _REFUSED_INPUT_STATUSES


def exhausted_quota(error: BaseException) -> Quota | None:
    """Return the quota that Google says is used up. Of several, it is the one that takes longest to clear."""
    quotas = [quota for cause in _causes(error) for quota in violated_quotas(cause)]
    return max(quotas, key=lambda quota: quota.outlasts_a_wait, default=None)


def refuses_schema(error: BaseException) -> bool:
    """Whether a provider has turned a request down for its structured output. Only the error's wording tells."""
    is_refusal = http_status(error) in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
    return is_refusal and bool(_ABOUT_SCHEMA.search(str(error)))


def server_delay(error: BaseException) -> float | None:
    """Return the seconds that the server asked us to wait, in Google's `RetryInfo` or a `Retry-After` header."""
    quota = exhausted_quota(error)
    if (quota and quota.outlasts_a_wait) or _meant_status(error) == HTTPStatus.PAYMENT_REQUIRED:
        return _LONG_WAIT
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or _aws_part(cause, "ResponseMetadata").get("HTTPHeaders", {})
        delays = [detail.get("retryDelay") for detail in google_details(cause)]
        delays.append(headers.get("retry-after"))
        for delay in delays:
            seconds = _parse_seconds(delay)
            if seconds is not None:
                return seconds
    return None


def _advice(error: BaseException) -> str:
    if quota := exhausted_quota(error):
        return quota.explain()
    status = _meant_status(error) or 0
    location = _vertex_location(error) if status == HTTPStatus.NOT_FOUND else None
    if location and location != "global":
        return (
            f"Vertex AI does not have this model in the location {location}. "
            "Set GOOGLE_CLOUD_LOCATION to global, us or eu, or check the model's name."
        )
    return _ADVICE.get(status, "Try again later.")


def _vertex_location(error: BaseException) -> str | None:
    """Return the location in which Vertex AI looked for a model, or `None` if the request went elsewhere."""
    for cause in _causes(error):
        url = getattr(getattr(cause, "response", None), "url", "")
        if found := _VERTEX_MODEL.search(f"{cause} {url}"):
            return found["location"] or os.environ.get("GOOGLE_CLOUD_LOCATION")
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
        if "throttl" in str(_aws_part(cause, "Error").get("Code")).lower():
            return HTTPStatus.TOO_MANY_REQUESTS.value  # Inside a stream, Bedrock's throttling has no status of its own.
        codes = [
            getattr(cause, "status_code", None),
            getattr(cause, "code", None),
            getattr(getattr(cause, "response", None), "status_code", None),
            _aws_part(cause, "ResponseMetadata").get("HTTPStatusCode"),
        ]
        for code in codes:
            if isinstance(code, int) and code in _ERROR_STATUSES:
                return code
    return None


def _meant_status(error: BaseException) -> int | None:
    """Return the status that names the cause, where a provider sends a vaguer one."""
    status = http_status(error)
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.TOO_MANY_REQUESTS):
        messages = " ".join(map(str, _causes(error)))
        if _NO_CREDIT.search(messages):
            return HTTPStatus.PAYMENT_REQUIRED
        if status == HTTPStatus.BAD_REQUEST and "API key" in messages:  # Gemini answers a bad key with 400.
            return HTTPStatus.UNAUTHORIZED
    return status


def _aws_part(error: BaseException, name: str) -> dict[str, Any]:
    """Return a part of a botocore error's response, which is a dict. Another library's error has none."""
    response = getattr(error, "response", None)
    return (response.get(name) or {}) if isinstance(response, dict) else {}


def _has_class_named(error: BaseException, word: str) -> bool:
    """Classes are matched by name, because each HTTP library that an SDK may use has exceptions of its own."""
    return any(word in base.__name__ for cause in _causes(error) for base in type(cause).__mro__)
