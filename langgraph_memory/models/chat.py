"""Chooses the chat model, and tells a usable reply from a blocked, empty or cut-off one."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.constants import TAG_NOSTREAM

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models import gemini
from langgraph_memory.models.deadline import within
from langgraph_memory.models.failures import TruncatedError, model_error
from langgraph_memory.models.gemini import gemini_configured

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel

__all__ = ["TruncatedError", "check_reply", "choose_chat", "complete_json", "gemini_configured", "model_error"]

_CUT_OFF = frozenset({"MAX_TOKENS", "LENGTH", "MAX_OUTPUT_TOKENS"})
_BLOCKED = frozenset({"SAFETY", "RECITATION", "SPII", "BLOCKLIST", "PROHIBITED_CONTENT", "CONTENT_FILTER", "REFUSAL"})


def choose_chat(given: BaseChatModel | str | None, *, small: bool = False, timeout: float) -> BaseChatModel | None:
    """The model that was given or named; else Gemini (Flash-Lite if `small`) when it is configured; else `None`."""
    if given is not None and not isinstance(given, str):
        return given
    if not given and not gemini_configured():
        return None
    name = (given or "gemini").removeprefix("google_genai:").removeprefix("gemini:")
    if name == "gemini":
        name = gemini.SMALL_CHAT_MODEL if small else gemini.CHAT_MODEL
    is_gemini = name.startswith(("gemini-", "models/")) or str(given).startswith(("google_genai:", "gemini:"))
    if is_gemini and not gemini_configured():
        raise UsageError(gemini.NOT_CONFIGURED)
    try:
        if is_gemini:
            from langgraph_memory.models.gemini_chat import GeminiChat

            return GeminiChat.create(name, timeout=timeout)
        from langchain.chat_models import init_chat_model

        return init_chat_model(name, timeout=timeout)
    except Exception as error:
        raise UsageError(f"The chat model {name!r} could not be set up: {error}") from error


def complete_json(
    model: BaseChatModel, system: str, user: str, schema: type[BaseModel], *, timeout: float = 120
) -> str:
    """The raw text of one whole reply, from a call that no run's callbacks or stream can see.

    Gemini is held to `schema`. Any other model is only invoked, so `system` has to describe the JSON.
    """
    options: dict[str, Any] = {}
    sdk = sys.modules.get("langchain_google_genai")  # whoever holds such a model has imported it
    if sdk and isinstance(model, sdk.ChatGoogleGenerativeAI):
        options = {"response_mime_type": "application/json", "response_json_schema": schema.model_json_schema()}
    messages = [SystemMessage(system), HumanMessage(user)]
    try:
        reply = within(timeout, lambda: model.invoke(messages, {"tags": [TAG_NOSTREAM]}, **options))
    except ModelError:
        raise
    except Exception as error:
        raise model_error(error, "The model") from error
    if _ending(reply) in _CUT_OFF | _BLOCKED or not reply.text.strip():
        raise _unusable(reply)
    return str(reply.text)


def check_reply(message: AIMessage) -> None:
    """Raise `ModelError`, naming the cause, if a reply has no text, media or tool calls."""
    if message.text.strip() or message.tool_calls:
        return
    if not any(block["type"] in ("image", "audio", "video", "file") for block in message.content_blocks):
        raise _unusable(message)


def _ending(reply: AIMessage) -> str:
    """Why the model stopped, under whichever key its provider uses."""
    about = reply.response_metadata
    reason = about.get("finish_reason") or about.get("stop_reason") or about.get("done_reason")
    return str(reason or (about.get("incomplete_details") or {}).get("reason") or "").upper()


def _unusable(reply: AIMessage) -> ModelError:
    ending = _ending(reply)
    if reason := (reply.response_metadata.get("prompt_feedback") or {}).get("block_reason"):
        return ModelError(f"The provider blocked the prompt ({getattr(reason, 'name', reason)}). Reword the message.")
    if ending in _CUT_OFF:
        return TruncatedError(f"The model's reply was cut off ({ending}). Raise its limit on output tokens.")
    if ending in _BLOCKED:
        return ModelError(f"The provider blocked the reply ({ending}). Reword the message.")
    return ModelError(f"The model's reply was empty{f' ({ending})' if ending else ''}. Try again.")
