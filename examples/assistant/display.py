"""Turns a thread's messages into what the page shows."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from examples.assistant.markup import to_html
from examples.assistant.run import RunSnapshot, classes_of, explain

Json = dict[str, Any]


def into_turns(messages: Iterable[BaseMessage]) -> list[list[BaseMessage]]:
    """Each turn is a user's message, with all that answers it."""
    turns: list[list[BaseMessage]] = []
    for message in messages:
        if isinstance(message, HumanMessage):
            turns.append([message])
        elif turns:
            turns[-1].append(message)
    return turns


def describe_turn(turn: Sequence[BaseMessage], panel: Json, run: RunSnapshot | None) -> Json:
    """`run` is the turn's own, if it is the latest in its conversation."""
    question, *answers = turn
    parts: list[Json] = []
    for message in answers:
        if isinstance(message, ToolMessage):
            parts.append({"tool": message.name, "text": message.text})
        elif panel["only_quotes"]:  # Stored text is shown as it is.
            parts.append({"text": message.text})
        elif message.text:
            parts.append({"html": to_html(message.text)})
    if run and run.draft:
        parts.append({"html": to_html(run.draft)})

    return {
        "id": question.id,
        "text": question.text,
        "parts": parts,
        "running": bool(run and run.is_active),
        "failed": bool(run and run.failure),
        "problem": _why_unfinished(turn, run),
        "error_classes": classes_of(run.failure if run else None),
        "memories": panel,
    }


def _why_unfinished(turn: Sequence[BaseMessage], run: RunSnapshot | None) -> str | None:
    if run and run.is_active:
        return None
    if run and run.was_stopped:
        return "You stopped this reply."
    if run and run.failure:
        return explain(run.failure)
    has_reply = isinstance(turn[-1], AIMessage) and not turn[-1].tool_calls
    return None if has_reply else "This reply was not finished."
