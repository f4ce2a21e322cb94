"""Stores the messages of a thread that are not stored yet, and the lessons of its failed tool calls."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_memory import clock
from langgraph_memory.context.steps import tokens_in
from langgraph_memory.context.thread import ThreadView
from langgraph_memory.limits import MAX_ID, MAX_TEXT
from langgraph_memory.messages import is_ours, note_on, role_of, text_of
from langgraph_memory.storage.ledger import Transaction
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.schema import records
from langgraph_memory.writing.echoes import content_words
from langgraph_memory.writing.forgetting import forget
from langgraph_memory.writing.ids import stable_id
from langgraph_memory.writing.lessons import lesson_row
from langgraph_memory.writing.turns import Turn

_LESSON_LENGTH = 300


def capture(view: ThreadView) -> list[Row]:
    """Store the newest exchange, and any earlier ones that a failure or a missing node left out."""
    engine, messages = view.engine, _unstored(view)
    turns, read = [], set[str]()
    sources: list[str] = []
    asked_at = None
    for message in messages:
        note, role = note_on(message), role_of(message)
        if role == "user":
            sources, asked_at = [], note["at"] if isinstance(note.get("at"), int) else None
        shown = view.block(note.get("memories")).shown
        sources = [*sources, *(item.id for item in shown)]
        read.update(item.space for item in shown if item.space not in ("", view.scope.space))
        if role and not is_ours(message):
            name = text_of(message.name)[:MAX_ID] or None
            text, at = text_of(message.content)[:MAX_TEXT], asked_at if role == "user" else None
            said_after = () if role == "user" else sources
            turns.append(Turn(view.record_id(message), role, text, name, at, _measures(message, asked_at), said_after))
    drafts = engine.turns.prepare(view.scope, view.thread_id, turns)
    drafts += engine.writer.prepare(_lessons(view, messages), embed=False)
    if not drafts:
        return []
    with engine.ledger.write(str(view.scope.user_id)) as transaction:
        rows = engine.turns.save(transaction, view.scope.space, drafts, read)
        if asked_at is not None:
            _forget_late_echoes(transaction, view, rows, asked_at)
    return rows


def _unstored(view: ThreadView) -> list[BaseMessage]:
    floor = view.position(view.notes.get("floor")) or 0
    start = newest = max(view.newest or 0, floor)
    reach_back = 2
    while start > floor:  # back to the last message that is stored, in ever longer strides
        earlier = view.messages[max(floor, start - reach_back) : start]
        ids = [view.record_id(message) for message in earlier]
        stored = view.engine.ledger.latest(view.space.id, ids) if view.space else {}
        start, reach_back = start - len(earlier), reach_back * 4
        if stored:
            start += 1 + max(at for at, id_ in enumerate(ids) if id_ in stored)
            break
    missed, latest = view.since(start), view.since(newest)
    if (missed := missed[: len(missed) - len(latest)]) and view.space:
        # A client that sends its whole history each turn gives the same messages new ids.
        rows = view.engine.ledger.rows(records.c.space_id == view.space.id, records.c.thread_id == view.thread_id)
        said = {row.text for row in rows}
        missed = [m for m in missed if view.engine.mask(text_of(m.content)) not in said and not view.is_forgotten(m)]
    return [*missed, *latest]


def _measures(message: BaseMessage, asked_at: int | None) -> dict[str, Any]:
    measures = {"tokens": tokens_in(message)}
    if isinstance(message, AIMessage):
        if (latency := note_on(message).get("latency_ms")) is not None:
            measures["latency_ms"] = latency
        elif asked_at is not None:
            measures["latency_ms"] = (clock.now() - asked_at) // 1000
        measures |= usage_of(message)
    return measures


def usage_of(reply: AIMessage) -> dict[str, int]:
    """The provider's own token counts, if it gave any."""
    if not (usage := reply.usage_metadata):
        return {}
    cached = usage.get("input_token_details", {}).get("cache_read", 0)
    return {"input_tokens": usage["input_tokens"], "output_tokens": usage["output_tokens"], "cached_tokens": cached}


def _lessons(view: ThreadView, messages: Sequence[BaseMessage]) -> Iterator[Row]:
    """A failed call is a lesson, and so is the call of the same tool that then worked."""
    calls: dict[str | None, str] = {}
    failed: set[str] = set()
    task, sources = "", "[]"
    for message in messages:
        if role_of(message) == "user":
            task, failed = view.engine.mask(text_of(message.content))[:_LESSON_LENGTH].strip(), set()
            sources = orjson.dumps([view.record_id(message)]).decode()
        elif isinstance(message, AIMessage):
            calls |= {call["id"]: f"{call['name']}({str(call['args'])[1:-1]})" for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and task and (call := calls.get(message.tool_call_id)):
            tool, worked = call.partition("(")[0], message.status != "error"
            if worked and tool not in failed:
                continue
            (failed.discard if worked else failed.add)(tool)
            parts = [call] if worked else [call, text_of(message.content)]
            lesson = ": ".join(view.engine.mask(part)[:_LESSON_LENGTH] for part in parts)
            key = stable_id("lesson", view.scope.across_threads.layer, task, lesson)
            yield lesson_row(view.scope, task, lesson, worked=worked, key=key, sources=sources, cause="tool call")


def _forget_late_echoes(transaction: Transaction, view: ThreadView, rows: Sequence[Row], asked_at: int) -> None:
    """What was forgotten while this turn ran, by a tool or by someone else, may stand in the turn's own words."""
    for space in view.spaces:
        ended = (records.c.space_id == space.id, records.c.ended_at >= asked_at, records.c.state == "forgotten")
        if space.retracted and (late := [row for row in transaction.rows(*ended, order=()) if row.role != "assistant"]):
            words = set[str]().union(*(content_words(row.text) for row in late if row.form != "summary"))
            echoes = [
                row.id for row in rows if row.state == "current" and not words.isdisjoint(content_words(row.text))
            ]
            forget(transaction, rows[0].space_id, echoes, str(late[0].end_cause))
