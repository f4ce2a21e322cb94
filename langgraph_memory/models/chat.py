"""Chooses the chat model, and asks a model for JSON outside of any graph run."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableBinding
from langgraph.constants import TAG_NOSTREAM
from pydantic import BaseModel, ValidationError

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models import gemini
from langgraph_memory.models.failures import model_error
from langgraph_memory.models.gemini import gemini_configured
from langgraph_memory.models.messages import BLOCKED, CUT_OFF, finish_reason, unusable_reply_error
from langgraph_memory.models.providers import ollama_window
from langgraph_memory.scopes import Scope
from langgraph_memory.support.threads import within

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

Schema = TypeVar("Schema", bound=BaseModel)

_JSON_OBJECT = re.compile(r"\{.*\}", re.DOTALL)
_TRACED_IDS = ("tenant_id", "user_id", "agent_id", "thread_id")
_GEMINI_PROVIDERS = ("google_genai:", "gemini:")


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
    schema: type[BaseModel],
    *,
    timeout: float = 120,
    about: Scope | None = None,
) -> str:
    """Return the raw text of one complete reply. No run's callbacks or stream can see the call.

    Only Gemini is sent `schema`, so `system` has to describe the JSON for other models. The ids of the scope that
    the call is `about` go into its metadata, where a trace shows them.
    """
    options: dict[str, Any] = {}
    # The slow import is not needed: if the model is Gemini's, its package has been imported already.
    package = sys.modules.get("langchain_google_genai")
    if package and isinstance(model, package.ChatGoogleGenerativeAI):
        options = {"response_mime_type": "application/json", "response_json_schema": schema.model_json_schema()}
    messages = [SystemMessage(system), HumanMessage(user)]
    metadata = {name: id_ for name in _TRACED_IDS if (id_ := getattr(about, name, None))}
    try:
        reply = within(
            timeout, lambda: model.invoke(messages, {"tags": [TAG_NOSTREAM], "metadata": metadata}, **options)
        )
    except ModelError:
        raise
    except Exception as error:
        raise model_error(error, "The model") from error
    if finish_reason(reply) in CUT_OFF | BLOCKED or not reply.text.strip():
        raise unusable_reply_error(reply)
    return str(reply.text)


def parse_json_reply(text: str, schema: type[Schema], subject: str) -> Schema:
    """Read a reply, even inside a code fence or prose. One that is cut off or malformed raises `ModelError`."""
    found = _JSON_OBJECT.search(text)
    try:
        return schema.model_validate_json(found[0] if found else text)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the reply"
        # Pydantic's own message quotes the input, which may hold memory text.
        raise ModelError(f"{subject} is not the JSON that was asked for ({problem['type']} at {where}).") from None


def without_tools(model: Any) -> Any:
    """The chat model itself, if tools or other options have been bound to it."""
    return model.bound if isinstance(model, RunnableBinding) else model
