"""What a provider has to be told: Claude and Bedrock to cache the prompt, and Ollama how long it may be."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from langgraph_memory.models import gemini
from langgraph_memory.models.messages import USABLE_SHARE, WHOLE_TOKENS, Recipient, as_parts

logger = logging.getLogger(__name__)

_CACHE_CONTROL = {"type": "ephemeral"}
_MAX_CACHE_MARKERS = 4
_CACHING_ON_BEDROCK = ("anthropic.claude", "amazon.nova")
_TOO_OLD_TO_CACHE = ("claude-v2", "claude-instant", "claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "3-5-sonnet")
"""Bedrock refuses a request that asks one of these to cache."""
_VERTEX_CACHE_MINIMUMS = {"gemini-3.8-flash": 6144}
_ESTIMATE_MARGIN = 1.05
"""Our count of tokens is an estimate, and a prompt that falls just short of the minimum is not cached at all."""
_OLLAMA_DEFAULT_WINDOW = 4096
_OLLAMA_WINDOW_STEP = 4096


def ollama_window(context_limit: int) -> int:
    """A `num_ctx` that holds a full thread, the largest tool result or paste that is sent whole, and the reply."""
    needed = int((context_limit + max(context_limit, WHOLE_TOKENS)) / USABLE_SHARE)
    return needed + -needed % _OLLAMA_WINDOW_STEP


def shortest_cached_prompt(model: Any) -> int:
    """The tokens that a prompt needs to be cached, or 0 if the provider asks for no more than the usual 4,096.

    `model` is the setting: a model, a name or `None`. Recall compacts a thread before the call's own model is known.
    """
    if model is None or isinstance(model, str):
        is_on_vertex = gemini.uses_vertex()
        name = gemini.CHAT_MODEL if model in (None, "gemini") else model
    else:
        is_on_vertex = getattr(model, "vertexai", False)
        name = str(getattr(model, "model", ""))
    minimums = (tokens for known, tokens in _VERTEX_CACHE_MINIMUMS.items() if name.endswith(known))
    return int(next(minimums, 0) * _ESTIMATE_MARGIN) if is_on_vertex else 0


def call_options(recipient: Recipient, messages: Sequence[BaseMessage], tokens: int) -> dict[str, Any]:
    """The keyword arguments to add to a call. Gemini, OpenAI and Ollama cache a prefix without being asked."""
    if recipient.provider == "ollama" and recipient.window is None and tokens > _OLLAMA_DEFAULT_WINDOW:
        _warn_of_ollama_default()
    if _must_be_asked_to_cache(recipient) and not _user_manages_cache(recipient, messages):
        return {"cache_control": dict(_CACHE_CONTROL)}
    return {}


def cached_system_message(recipient: Recipient, text: str) -> SystemMessage:
    """A system message that is the same in every call, marked for the cache where a provider needs that."""
    if not _must_be_asked_to_cache(recipient):
        return SystemMessage(text)
    if type(recipient.model).__name__ == "ChatBedrockConverse":
        return SystemMessage([{"type": "text", "text": text}, {"cachePoint": {"type": "default"}}])
    if recipient.provider == "anthropic" and not _user_manages_cache(recipient, [SystemMessage(text)]):
        return SystemMessage([{"type": "text", "text": text, "cache_control": dict(_CACHE_CONTROL)}])
    return SystemMessage(text)


def with_options(model: Any, settings: Mapping[str, Any], options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model and settings of an agent's request, with `call_options` added.

    Where it can, the model itself carries them, because a later middleware may put another provider's in its place.
    """
    if type(model).__name__ == "ChatAnthropic":  # Its subclasses for other clouds take this only as a call's argument.
        return model.model_copy(update={"model_kwargs": {**model.model_kwargs, **options}}), dict(settings)
    return model, {**settings, **options}


def _must_be_asked_to_cache(recipient: Recipient) -> bool:
    if recipient.provider not in ("anthropic", "bedrock"):
        return False
    model = recipient.model
    name = str(getattr(model, "base_model_id", None) or getattr(model, "model_id", None) or model.model)
    if any(old in name for old in _TOO_OLD_TO_CACHE):
        return False
    return recipient.provider == "anthropic" or any(family in name for family in _CACHING_ON_BEDROCK)


def _user_manages_cache(recipient: Recipient, messages: Sequence[BaseMessage]) -> bool:
    """Ours would replace their setting, or exceed the number of markers, or clash with the lifetime of one."""
    model_kwargs = getattr(recipient.model, "model_kwargs", None) or {}
    if "cache_control" in recipient.settings or "cache_control" in model_kwargs:
        return True
    tools = [tool if isinstance(tool, dict) else getattr(tool, "extras", None) or {} for tool in recipient.tools]
    parts = [part for message in messages for part in as_parts(message.content)]
    markers = sum(map(_is_marked, [*tools, *parts]))
    return markers >= _MAX_CACHE_MARKERS or any(map(_is_marked, as_parts(messages[-1].content)))


def _is_marked(part: Mapping[str, Any]) -> bool:
    return "cache_control" in part or "cachePoint" in part


@cache
def _warn_of_ollama_default() -> None:
    logger.warning(
        "A prompt is longer than Ollama's default window of %d tokens, past which Ollama cuts it silently. "
        "Pass num_ctx to ChatOllama, and prompts will keep within it.",
        _OLLAMA_DEFAULT_WINDOW,
    )
