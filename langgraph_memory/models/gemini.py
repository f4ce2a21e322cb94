"""What Gemini chat and embeddings share: the environment, the default models and the retry policy."""

import math
import os
from typing import Any

from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, stop_before_delay, wait_exponential_jitter

from langgraph_memory.models.failures import is_passing, server_delay

CHAT_MODEL = "gemini-3.8-flash"
SMALL_CHAT_MODEL = "gemini-3.5-flash-lite"
EMBEDDING_MODEL = "gemini-embedding-2"
NOT_CONFIGURED = "Gemini needs a key. Set GOOGLE_API_KEY, or GOOGLE_GENAI_USE_VERTEXAI=true for Vertex AI."

_SHORTEST_SERVER_DEADLINE = 10


def uses_vertex() -> bool:
    flag = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE") or os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
    return flag.lower() in ("true", "1", "yes")


def api_key() -> str | None:
    return os.environ.get("GOOGLE_API_KEY", "").strip() or os.environ.get("GEMINI_API_KEY", "").strip() or None


def gemini_configured() -> bool:
    """Whether the environment holds a Gemini key or asks for Vertex AI."""
    return api_key() is not None or uses_vertex()


def deadline_header(timeout: float) -> dict[str, str]:
    """The SDK sends its timeout to the service, which refuses a short one. This keeps a short one on our side."""
    return {"X-Server-Timeout": str(max(_SHORTEST_SERVER_DEADLINE, math.ceil(timeout)))}


def retry_policy(*, attempts: int, patience: float) -> dict[str, Any]:
    """Arguments for tenacity: wait as the server asks, and give up at once if that ends after `patience` seconds."""
    backoff = wait_exponential_jitter(initial=0.25, jitter=0.25)

    def wait(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return (server_delay(error) if error else None) or backoff(state)

    stop = stop_after_attempt(attempts) | stop_before_delay(patience)
    return {"retry": retry_if_exception(is_passing), "wait": wait, "stop": stop, "reraise": True}
