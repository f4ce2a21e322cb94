"""Chooses the chat model, and asks a model for JSON outside of any graph run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langgraph.constants import TAG_NOSTREAM
from pydantic import BaseModel

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models import gemini
from langgraph_memory.models.failures import http_status, model_error, refuses_schema
from langgraph_memory.models.gemini import gemini_configured
from langgraph_memory.models.messages import (
    BLOCKED,
    CUT_OFF,
    finish_reason,
    recipient_of,
    unusable_reply_error,
    usage_of,
)
from langgraph_memory.models.providers import cached_system_message, ollama_window
from langgraph_memory.models.structured import JsonSchema, output_options, portable_schema
from langgraph_memory.records import Usage
from langgraph_memory.scopes import Scope
from langgraph_memory.support.threads import within

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

logger = logging.getLogger(__name__)

_TRACED_IDS = ("tenant_id", "user_id", "agent_id", "thread_id")
_GEMINI_PROVIDERS = ("google_genai:", "gemini:")

_refused_schemas: WeakValueDictionary[tuple[int, str], BaseChatModel] = WeakValueDictionary()
"""The models that refused a schema and then answered without it, by their `id()` and that schema."""


def choose_chat(
    given: BaseChatModel | str | None, *, small: bool = False, timeout: float, context_limit: int = 0
) -> BaseChatModel | None:
    """Return the model that was given or named, else Gemini (Flash-Lite if `small`) if configured, else `None`."""
    if given is not None and not isinstance(given, str):
        return given
    if not given and not gemini_configured():
        return None
    full_name = given or "gemini"
    name = full_name
    for provider in _GEMINI_PROVIDERS:
        name = name.removeprefix(provider)
    if name == "gemini":
        name = gemini.SMALL_CHAT_MODEL if small else gemini.CHAT_MODEL
    is_gemini = full_name.startswith(_GEMINI_PROVIDERS) or name.startswith(("gemini-", "models/"))
    if is_gemini and not gemini_configured():
        raise UsageError(gemini.NOT_CONFIGURED)
    try:
        if is_gemini:
            from langgraph_memory.models.gemini_chat import GeminiChat

            return GeminiChat.create(name, timeout=timeout)
        from langchain.chat_models import init_chat_model

        if name.startswith("ollama:"):  # Ollama's default window is 4,096 tokens, and it cuts a longer prompt silently.
            return init_chat_model(name, num_ctx=ollama_window(context_limit))
        return init_chat_model(name, timeout=timeout)
    except Exception as error:
        raise UsageError(f"The chat model {name!r} could not be set up: {error}") from error


def complete_json(
    model: BaseChatModel,
    system: str,
    user: str,
    schema: type[BaseModel] | JsonSchema,
    *,
    timeout: float = 120,
    about: Scope | None = None,
    on_usage: Callable[[Usage], None] = lambda usage: None,
) -> str:
    """Return the raw text of one complete reply. No run's callbacks or stream can see the call.

    Args:
        system: It has to describe the JSON, because not every model can be held to a schema.
        schema: A class, or a schema that is portable already.
        about: The scope whose ids go into the call's metadata, where a trace shows them.
        on_usage: Is told what the call cost, also if it fails.
    """
    recipient = recipient_of(model)
    messages = [cached_system_message(recipient, system), HumanMessage(user)]
    options = output_options(
        recipient, schema if isinstance(schema, dict) else portable_schema(schema.model_json_schema())
    )
    metadata = {name: id_ for name in _TRACED_IDS if (id_ := getattr(about, name, None))}
    config: RunnableConfig = {"tags": [TAG_NOSTREAM], "metadata": metadata}
    try:
        reply = within(timeout, lambda: _invoke(model, messages, config, options))
    except Exception as error:
        # A provider does not charge for a request that it answers with an error, but may for one that timed out.
        on_usage(Usage(calls=1) if http_status(error) else _estimated_usage(messages, ""))
        if isinstance(error, ModelError):
            raise
        raise model_error(error, "The model") from error
    counts: dict[str, Any] = usage_of(reply)
    on_usage(Usage(calls=1, **counts) if any(counts.values()) else _estimated_usage(messages, reply.text))
    if finish_reason(reply) in CUT_OFF | BLOCKED or not reply.text.strip():
        raise unusable_reply_error(reply)
    return str(reply.text)


def _invoke(
    model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig, schema_options: dict[str, Any]
) -> AIMessage:
    """Ask with the schema, or without it if that is refused, as it is by older models and some compatible servers."""
    key = id(model), str(schema_options)
    if schema_options and key not in _refused_schemas:
        try:
            return model.invoke(messages, config, **schema_options)
        except Exception as error:
            if not refuses_schema(error):
                raise
            logger.info("The model refused structured output, so it is asked without.")
    reply = model.invoke(messages, config)
    if schema_options:
        _refused_schemas[key] = model
    return reply


def _estimated_usage(messages: Sequence[BaseMessage], reply: str) -> Usage:
    sent = sum(count_tokens(message.text) for message in messages)
    return Usage(calls=1, input_tokens=sent, output_tokens=count_tokens(reply), estimated_calls=1)


def without_tools(model: Any) -> Any:
    """The chat model itself, if tools or other options have been bound to it."""
    return model.bound if isinstance(model, RunnableBinding) else model
