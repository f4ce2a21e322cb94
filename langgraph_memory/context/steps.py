"""Cuts a transcript into the steps that a prompt keeps or leaves out whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import orjson
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_memory.context.references import Block
from langgraph_memory.messages import role_of, text_of
from langgraph_memory.retrieval.passages import split
from langgraph_memory.retrieval.terms import keywords
from langgraph_memory.retrieval.tokens import count_tokens

_MESSAGE_TOKENS = 4
_MEDIA_TOKENS = 300
NO_RESULT = "This call was interrupted, and has no result."


@dataclass(slots=True)
class Step:
    """A user's message, or an assistant's with the results of all its tool calls."""

    messages: list[BaseMessage]
    from_user: bool
    block: Block = field(default_factory=Block)
    """The memories that stand before a user's message."""
    fetched: list[Block] = field(default_factory=list)
    """The memories that the memory tools returned."""
    plan: str = ""
    tokens: int = 0

    @property
    def id(self) -> str | None:
        return self.messages[0].id


def tokens_in(message: BaseMessage) -> int:
    content = message.content
    if isinstance(content, str):
        size = count_tokens(content)
    else:
        media = sum(isinstance(part, dict) and part.get("type") not in ("text", "tool_use") for part in content)
        size = count_tokens(text_of(content)) + media * _MEDIA_TOKENS
    if isinstance(message, AIMessage) and message.tool_calls:
        size += count_tokens(orjson.dumps(message.tool_calls, default=str).decode())
    return size + _MESSAGE_TOKENS


def into_steps(messages: Iterable[BaseMessage]) -> list[Step]:
    """Steps in which every call has its result, and no result lacks its call."""
    steps: list[Step] = []
    open_calls: dict[str | None, tuple[Step, int]] = {}
    for message in messages:
        if isinstance(message, ToolMessage):
            if place := open_calls.pop(message.tool_call_id, None):
                place[0].messages[place[1]] = message
            continue
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        if message.content or calls or role_of(message) == "user":
            steps.append(step := Step([message], role_of(message) == "user"))
            for call in calls:
                open_calls[call["id"]] = step, len(step.messages)
                step.messages.append(ToolMessage(NO_RESULT, tool_call_id=call["id"] or "", name=call["name"]))
    return steps


def surround(message: BaseMessage, before: str = "", after: str = "") -> BaseMessage:
    """A copy of the message with text around its content."""
    if not (before or after):
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": "\n\n".join(filter(None, (before, message.content, after)))})
    first, last = ([{"type": "text", "text": text}] if text else [] for text in (before, after))
    return message.model_copy(update={"content": [*first, *message.content, *last]})


@lru_cache(maxsize=16)
def abridge(text: str, question: str, tokens: int, memory_id: str) -> str:
    """The start of a huge tool result and the parts that bear most on the question, with where the whole is kept."""
    wanted, spans = keywords(question), split(text)
    fit = {span: len(wanted & keywords(text[slice(*span)])) for span in spans}
    kept: list[tuple[int, int]] = []
    for span in [spans[0], *sorted(spans[1:], key=lambda span: -fit[span])]:
        if (tokens := tokens - count_tokens(text[slice(*span)]) - 1) < 0:
            break
        kept.append(span)
    parts = _joined(text, sorted(kept))
    return f"{parts}\n[Shortened from {len(text):,} characters. The whole is stored as memory {memory_id}.]"


def _joined(text: str, spans: Sequence[tuple[int, int]]) -> str:
    pieces, end = [], 0
    for start, stop in spans:
        pieces += [" … " if text[end:start].strip() else text[end:start], text[start:stop]]
        end = stop
    return "".join(pieces)
