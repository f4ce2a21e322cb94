"""Reads LangChain messages: their text, role, size, ending and annotation, and the model that they are sent to."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableBinding

from langgraph_memory.errors import ModelError
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.failures import TruncatedError
from langgraph_memory.support import clock
from langgraph_memory.support.limits import UNSTORABLE

Message = TypeVar("Message", bound=BaseMessage)

ANNOTATION_KEY = "langgraph_memory"
"""The key of memory's annotation in a message's `additional_kwargs`. Model adapters do not send it to the provider."""
CUT_OFF = frozenset({"MAX_TOKENS", "LENGTH", "MAX_OUTPUT_TOKENS", "MODEL_CONTEXT_WINDOW_EXCEEDED"})
BLOCKED = frozenset(
    {"SAFETY", "RECITATION", "SPII", "BLOCKLIST", "PROHIBITED_CONTENT", "IMAGE_SAFETY"}  # Gemini
    | {"CONTENT_FILTER", "REFUSAL", "CONTENT_FILTERED", "GUARDRAIL_INTERVENED"}  # OpenAI, Claude and Bedrock
)
PAUSED = "PAUSE_TURN"
"""Claude has paused in the tools that it runs itself, and goes on when it is sent its reply back."""
WHOLE_TOKENS = 32_000
"""The newest tool results, and a recent paste, are sent whole up to this size, or up to a larger `context_limit`."""
USABLE_SHARE = 0.85
"""The share of a model's window that a prompt may take. The rest is for the reply, and for error in our estimate."""
TOKENS_PER_MEDIA_PART = 300
NOT_IN_MESSAGE_NAME = re.compile(r"[\s<>|/\\]")
"""OpenAI refuses a message whose name has one of these."""

_ROLES = {
    **dict.fromkeys(("user", "human", "humanmessagechunk"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessagechunk", "agent", "model", "bot", "gpt"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessagechunk"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", None)
_THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_NON_MEDIA_PARTS = (*_TEXT_PARTS, *_THINKING_PARTS, "tool_use", "tool_call", "function_call")
_INLINE_DATA = re.compile(r"data:[\w.+-]{1,40}/[\w.+-]{1,80};base64,[A-Za-z0-9+/=]{32,}")
_LEADING_THOUGHTS = re.compile(r"\s*<(think|thinking|reasoning)>.*?(?:</\1>\s*|\Z)", re.DOTALL)
_FRAMEWORK_MARKS = frozenset({"lc_source", "read_file_tool_call_id"})
"""The keys in `additional_kwargs` by which LangChain's middleware and Deep Agents mark the messages that they add."""
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_TOOL_SCHEMA = 60
_PROVIDER_OF_CLASS = {
    "ChatAnthropic": "anthropic",
    "ChatBedrock": "bedrock",
    "ChatBedrockConverse": "bedrock",
    "ChatGoogleGenerativeAI": "google",
    "ChatOllama": "ollama",
    "BaseChatOpenAI": "openai",
}
"""Classes are matched by name, because importing a provider's package takes a second, if it is installed at all."""


class Recipient(NamedTuple):
    """The model that a prompt is for, as far as it is known."""

    model: Any = None
    provider: str | None = None
    window: int | None = None
    """The tokens that the model can read."""
    tools: Sequence[Any] = ()
    settings: Mapping[str, Any] = {}
    """The keyword arguments of the call."""
    shortest_cached: int = 0
    """The tokens that a compaction should leave, so that the provider still caches the prompt."""

    def has_tool(self, name: str) -> bool:
        return any(_tool_name(tool) == name for tool in self.tools)

    def room(self) -> float:
        """The tokens that the messages may take."""
        if self.window is None:
            return float("inf")
        return self.window * USABLE_SHARE - sum(map(_tool_tokens, self.tools))


UNKNOWN_RECIPIENT = Recipient()


def recipient_of(model: Any, tools: Sequence[Any] = (), settings: Mapping[str, Any] | None = None) -> Recipient:
    """Describe a model with what is bound to it, and with the `tools` and `settings` that an agent will bind."""
    settings = dict(settings or {})
    while isinstance(model, RunnableBinding):
        settings = {**model.kwargs, **settings}
        model = model.bound
    provider = next(filter(None, (_PROVIDER_OF_CLASS.get(base.__name__) for base in type(model).__mro__)), None)
    if provider == "ollama":
        window = (settings.get("options") or {}).get("num_ctx") or model.num_ctx
    else:
        profile = getattr(model, "profile", None)
        window = profile.get("max_input_tokens") if isinstance(profile, Mapping) else None
    return Recipient(model, provider, window or None, tools or settings.get("tools") or (), settings)


def _tool_name(tool: Any) -> Any:
    if isinstance(tool, Mapping):
        return (tool.get("function") or tool.get("toolSpec") or tool).get("name")
    return getattr(tool, "name", None)


def _tool_tokens(tool: Any) -> int:
    if isinstance(tool, Mapping):
        return count_tokens(str(tool))
    return count_tokens(getattr(tool, "description", None) or "") + _TOKENS_PER_TOOL_SCHEMA


def role_named(name: object) -> str | None:
    """`user`, `assistant`, `tool` or `system` for any of their usual spellings."""
    return _ROLES.get(str(name).strip().lower())


def role_of(message: BaseMessage) -> str | None:
    return _ROLES.get(message.type) or role_named(getattr(message, "role", message.type))


def text_of(content: str | list[Any] | None) -> str:
    """The text parts of a message's content, without images, files or reasoning."""
    if not isinstance(content, str):
        texts = []
        for part in content or ():
            text = part.get("text") if isinstance(part, dict) and part.get("type") in _TEXT_PARTS else part
            if text and isinstance(text, str):
                texts.append(text)
        content = "\n".join(texts)
    # A turn reads the same texts many times, and these tests are far quicker than the patterns.
    if ";base64," in content:
        content = _INLINE_DATA.sub("[file]", content)
    return content if content.isascii() and "\0" not in content else UNSTORABLE.sub("\ufffd", content)


def as_parts(content: str | list[Any]) -> list[dict[str, Any]]:
    parts = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts if part]


def part_type(part: Any) -> Any:
    """The type of a part of a message's content, also where LangChain has wrapped a provider's own."""
    if not isinstance(part, dict):
        return "text"
    return part.get("value", {}).get("type") if part.get("type") == "non_standard" else part.get("type")


def is_media(part: Any) -> bool:
    return part_type(part) not in _NON_MEDIA_PARTS


def is_thinking(part: Any) -> bool:
    return part_type(part) in _THINKING_PARTS


def is_blank(part: Any) -> bool:
    if isinstance(part, str):
        return not part.strip()
    return part_type(part) == "text" and not str(part.get("text") or "").strip()


def says_something(message: BaseMessage) -> bool:
    """Whether the content has more than white space and thinking."""
    content = message.content
    if isinstance(content, str):
        return bool(content) and not content.isspace()
    return not all(is_blank(part) or is_thinking(part) for part in content)


def provider_of(reply: BaseMessage) -> str | None:
    """Who wrote a reply, by the names of `Recipient.provider`: `bedrock` for `bedrock_converse`, and so on."""
    return re.split("[-_]", str(reply.response_metadata.get("model_provider") or ""))[0] or None


def has_signed_thinking(message: BaseMessage) -> bool:
    """Whether a reply has thinking that may be Claude's, which is valid only after the prompt that it answered."""
    if isinstance(message.content, str):
        return False
    source = provider_of(message)
    if source is None:  # A bare `reasoning` part is OpenAI's, which wants it back.
        return any(is_thinking(part) and part_type(part) != "reasoning" for part in message.content)
    return source in ("anthropic", "bedrock") and any(map(is_thinking, message.content))


def surround(message: Message, before: str = "", after: str = "") -> Message:
    """A copy of the message with text around its content."""
    if not (before or after):
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": "\n\n".join(filter(None, (before, message.content, after)))})
    return message.model_copy(update={"content": [*as_parts(before), *message.content, *as_parts(after)]})


def tool_calls_of(message: BaseMessage) -> Sequence[ToolCall]:
    # This runs for every message of every prompt, and `isinstance` is slow on Pydantic's classes.
    calls: Sequence[ToolCall] = vars(message).get("tool_calls", ())
    return calls


def all_tool_calls_of(message: BaseMessage) -> Sequence[ToolCall]:
    """A reply's tool calls, and after them those whose arguments could not be read, with no arguments."""
    invalid = vars(message).get("invalid_tool_calls")
    if not invalid:
        return tool_calls_of(message)
    unreadable = [ToolCall(name=call["name"], args={}, id=call.get("id")) for call in invalid if call.get("name")]
    return [*tool_calls_of(message), *unreadable]


def tokens_in(message: BaseMessage) -> int:
    """An estimate of the tokens that a message takes in a prompt."""
    content = message.content
    if isinstance(content, str):
        size = count_tokens(content)
    else:
        size = count_tokens(text_of(content)) + sum(map(is_media, content)) * TOKENS_PER_MEDIA_PART
    if calls := tool_calls_of(message):
        size += count_tokens(str(calls))
    return size + _TOKENS_PER_MESSAGE


def usage_of(reply: AIMessage) -> dict[str, int]:
    """The provider's own token counts, if it gave any."""
    usage = reply.usage_metadata
    if not usage:
        return {}
    cached = usage.get("input_token_details", {}).get("cache_read", 0)
    return {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"], "cached_tokens": cached}


def annotation_of(message: BaseMessage) -> dict[str, Any]:
    """What memory has recorded on a message. A tool cannot set `additional_kwargs`, so ours use the `artifact`."""
    artifact = message.artifact if isinstance(message, ToolMessage) else None
    annotation = (artifact if isinstance(artifact, dict) else message.additional_kwargs).get(ANNOTATION_KEY)
    return annotation if isinstance(annotation, dict) else {}


def annotated(message: Message, **annotation: Any) -> Message:
    """A copy of the message with this annotation in place of any earlier one."""
    return message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, ANNOTATION_KEY: annotation}})


def is_ours(message: BaseMessage) -> bool:
    """Whether this package made the message out of memories. Storing it would only repeat them."""
    annotation = annotation_of(message)
    return bool(annotation.get("quoted") or annotation.get("made"))


def is_generated(message: BaseMessage) -> bool:
    """Whether a framework has marked the message as its own, as it does a summary or a reviewer's decision."""
    is_marked = not _FRAMEWORK_MARKS.isdisjoint(message.additional_kwargs)
    return is_marked or bool(message.response_metadata.get("__is_handoff_back"))


def without_thoughts(reply: str) -> str:
    """Some open models begin a reply's text with their reasoning, in tags."""
    thoughts = _LEADING_THOUGHTS.match(reply)
    return reply[thoughts.end() :] if thoughts else reply


def spoken_text(message: BaseMessage) -> str:
    text = text_of(message.content)
    return without_thoughts(text) if role_of(message) == "assistant" else text


def asked_at(question: BaseMessage) -> int | None:
    """When `recall` first saw a user's message, if it has."""
    at = annotation_of(question).get("at")
    return at if isinstance(at, int) and clock.EARLIEST <= at <= clock.LATEST else None  # A client can send anything.


def check_reply(message: AIMessage) -> None:
    """Raise `ModelError`, naming the cause, if a reply has no text, media or tool calls."""
    if message.text.strip() or message.tool_calls:
        return
    if not any(block["type"] in ("image", "audio", "video", "file") for block in message.content_blocks):
        raise unusable_reply_error(message)


def check_agent_reply(reply: AIMessage, *, may_be_empty: bool) -> None:
    """As `check_reply`, but a reply that was neither blocked nor cut off passes wherever an agent can go on from it."""
    reason = finish_reason(reply)
    has_failed = reason in CUT_OFF | BLOCKED or _prompt_block(reply)
    if has_failed or not (may_be_empty or reply.invalid_tool_calls or reason == PAUSED):
        check_reply(reply)


def finish_reason(reply: BaseMessage) -> str:
    """Why the model stopped, in capitals, under whichever key its provider uses."""
    if reply.additional_kwargs.get("refusal"):
        return "REFUSAL"
    metadata = reply.response_metadata
    reasons = (metadata.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason"))
    return str(next(filter(None, reasons), (metadata.get("incomplete_details") or {}).get("reason") or "")).upper()


def _prompt_block(reply: AIMessage) -> Any:
    return (reply.response_metadata.get("prompt_feedback") or {}).get("block_reason")


def unusable_reply_error(reply: AIMessage) -> ModelError:
    """The error that says why a reply is blocked, cut off or empty."""
    reason = finish_reason(reply)
    if block := _prompt_block(reply):
        return ModelError(f"The provider blocked the prompt ({getattr(block, 'name', block)}). Reword the message.")
    if reason in CUT_OFF:
        return TruncatedError(f"The model's reply was cut off ({reason}). Raise its limit on output tokens.")
    if reason in BLOCKED:
        return ModelError(f"The provider blocked the reply ({reason}). Reword the message.")
    return ModelError(f"The model's reply was empty{f' ({reason})' if reason else ''}. Try again.")
