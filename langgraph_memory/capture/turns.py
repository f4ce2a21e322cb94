"""Stores what is said in a thread word for word, each message exactly once."""

import threading
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import orjson
from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage

from langgraph_memory.capture import backlog
from langgraph_memory.capture.branches import Branches, IsOnBranch
from langgraph_memory.capture.conversations import NewMessage, read_conversation
from langgraph_memory.capture.lessons import lessons_from_tool_calls
from langgraph_memory.capture.private import PrivateTurns, mark_private
from langgraph_memory.forgetting.forget import forget_late_echoes
from langgraph_memory.forgetting.retention import Retention, messages_kept_for
from langgraph_memory.models.messages import (
    annotation_of,
    asked_at,
    is_generated,
    role_of,
    spoken_text,
    text_of,
    tokens_in,
    usage_of,
)
from langgraph_memory.prompt.references import Shown
from langgraph_memory.prompt.thread import ThreadView, message_key
from langgraph_memory.records import MESSAGE
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.probes import Probe
from langgraph_memory.storage.conversations import RecallEntry, save_recall
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import QUEUED, WAITING, Row, stable_id
from langgraph_memory.storage.threads import Thread, Threads
from langgraph_memory.storage.zones import UserZones, known_zone
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_ID, MAX_TEXT
from langgraph_memory.writing.writer import Writer, new_row

UnsavedRecall = Sequence[RecallEntry] | None
"""What was recalled for the question, if that is still to be stored."""

_FIRST_STRIDE = 3
"""How many messages are looked up at first. In an ordinary turn, the reply before the question is stored."""
_MAX_STRIDE = 500
_CHECKED_THREADS = 20_000

StoredTexts = dict[str, int]
"""The id of each message and lesson that a turn has stored or withheld, with a hash of the text that it had then."""


def handoff_id(view: ThreadView, phase: str) -> str:
    return stable_id("handoff", view.question and view.record_id(view.question), phase)


class Recorder:
    """Stores messages with their secrets masked, and the lessons and hand-offs that go with them.

    With `extracting`, new messages are queued for the extractor. Otherwise they wait until `consolidate()` is called.
    """

    def __init__(
        self,
        ledger: Ledger,
        threads: Threads,
        writer: Writer,
        *,
        mask: Callable[[str], str],
        probe: Probe,
        retention: Retention,
        extracting: bool,
        zones: UserZones,
    ) -> None:
        self._ledger = ledger
        self._threads = threads
        self._writer = writer
        self._mask = mask
        self._probe = probe
        self._retention = retention
        self._zones = zones
        self._pending = QUEUED if extracting else WAITING
        self._branches = Branches(threads, writer, mask, self._pending)
        self._checked: LRUCache[tuple[int, str], tuple[int, int]] = LRUCache(_CHECKED_THREADS)
        """For each thread, the length and the hash of the transcript that was last compared with its rows."""
        self._lock = threading.Lock()

    def record_conversation(self, reach: Reach, thread_id: str, messages: Iterable[Any], actor: str) -> list[Row]:
        """Store a conversation that took place outside a graph."""
        scope, conversation = reach.scope, read_conversation(messages, thread_id)
        rows = self._message_rows(scope, thread_id, conversation)
        if not rows:
            return []
        with_offset = [row for row in rows if row.role == "user" and row.utc_offset]
        undated_ids = {message.id for message in conversation if message.at is None}
        zone = self._zones.read_known(reach)
        rows = [row.said_in(zone) if row.id in undated_ids else row for row in rows]
        drafts = self._writer.prepare(rows, zone or self._zones.default, embed=False)
        with self._ledger.write(actor) as transaction:
            if reach.timezone:
                transaction.set_timezone(transaction.open(scope.space).id, reach.timezone)
            elif scope.user_id and with_offset:
                self._zones.learn_from(transaction, reach, max(with_offset, key=attrgetter("valid_from")))
            return self._writer.save_messages(transaction, scope.space, drafts)

    def follow_branch(
        self, view: ThreadView, read_ancestry: Callable[[], IsOnBranch | None], *, is_nested: bool
    ) -> bool:
        """Bring memory into line with a regenerate, a fork or an edit, and return whether that changed anything.

        In an ordinary turn, only the messages since the last check are looked up, and they are found as they were.
        """
        if view.space is None:
            return False
        key = view.space.id, view.thread_id
        with self._lock:
            length, digest = self._checked.get(key, (0, 0))
        is_unchanged = length and _digest(view.messages[:length]) == digest
        unchecked = {view.record_id(message): message for message in view.messages[length - 1 if is_unchanged else 0 :]}
        rows = view.ledger.latest(view.space.id, unchecked)
        last_id = view.ledger.last_message_id(view.space.id, view.thread_id)
        is_in_line = last_id in (None, *rows) and all(
            row.seq and row.text == spoken_text(unchecked[id_]) for id_, row in rows.items()
        )
        has_changed = not is_in_line and self._branches.follow(view, read_ancestry(), sees_whole_thread=not is_nested)
        with self._lock:
            self._checked[key] = len(view.messages), _digest(view.messages)
        return has_changed

    def mark_private(self, view: ThreadView) -> Thread | None:
        """Keep this run's messages from being stored by any later one. Returns the view's thread as it then is."""
        questions = [message for message in self._unstored(view) if role_of(message) == "user"]
        marked = mark_private(self._threads, view, [*questions, *self._branches.edited_messages(view)])
        return marked if view.thread else None

    def private_turns(self, view: ThreadView) -> PrivateTurns:
        return PrivateTurns(self._threads, view, self._probe)

    def record_question(
        self, view: ThreadView, stored: StoredTexts, stored_before: Row | None, recall: UnsavedRecall
    ) -> Row | None:
        """Store the turn before it has a reply, and return the question's row.

        `stored_before` is that row as an earlier step of the run stored it. A node has since changed or replaced the
        message, perhaps to redact it, so that row is deleted instead of becoming history.
        """
        question_id = view.question and view.record_id(view.question)
        if stored_before and stored_before.revision == 1:
            stored.pop(stored_before.id, None)
            with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
                if transaction.reopen(stored_before.space_id):
                    transaction.remove(stored_before.space_id, [stored_before.pk])
        return next((row for row in self.record_turn(view, stored, recall=recall) if row.id == question_id), None)

    def unstored_row(self, view: ThreadView) -> Row | None:
        """Build the question's row without storing it. Return `None` if the user has no space yet."""
        if view.space is None or view.question is None:
            return None
        message = NewMessage(view.record_id(view.question), "user", view.question_text)
        seq = view.ledger.last_seq(view.space.id, view.thread_id) + 1
        rows = self._message_rows(view.scope, view.thread_id, [message])
        return next((row._replace(space_id=view.space.id, seq=seq) for row in rows), None)

    def record_turn(
        self,
        view: ThreadView,
        stored: StoredTexts,
        *,
        has_ended: bool = False,
        has_question: bool = False,
        recall: UnsavedRecall = None,
    ) -> list[Row]:
        """Store the newest turn, and any earlier ones that a failure or a missing node left out. Return all their rows.

        A long turn is stored many times, so only what `stored` lacks is masked and indexed. That is then added to it.
        With `has_question`, this run has stored the question already, and the earlier turns with it.
        """
        if not view.may_record:
            return []
        messages = list(view.messages[view.question_index :]) if has_question else self._unstored(view)
        if view.state.inherited:
            inherited = set(view.state.inherited)
            messages = [message for message in messages if message_key(message) not in inherited]
        said, shown = _describe(view, messages, _criticised_replies(view, messages, has_ended=has_ended))
        has_tool_results = any(role_of(message) == "tool" for message in messages)
        lessons = list(lessons_from_tool_calls(view, messages, self._mask)) if has_tool_results else []
        hashes = {each.id: hash(each.text) for each in said} | {each.id: hash(each.text) for each in lessons}
        new_ids = {id_ for id_, text_hash in hashes.items() if stored.get(id_) != text_hash}
        rows = self._message_rows(view.scope, view.thread_id, (each for each in said if each.id in new_ids))
        rows += (lesson for lesson in lessons if lesson.id in new_ids)
        withheld = self._giveaways(view, rows)
        saved = self._save(view, [row for row in rows if row.id not in withheld], shown, list(hashes), recall)
        stored.update((id_, hashes[id_]) for id_ in withheld.union(row.id for row in saved))
        return saved

    def _giveaways(self, view: ThreadView, rows: Sequence[Row]) -> set[str]:
        """The ids of the replies, tool results and lessons that give a private turn away."""
        by_model = [row for row in rows if row.role != "user"]
        if not by_model:
            return set()
        private_turns = self.private_turns(view)
        return {row.id for row in by_model if private_turns.are_given_away_by(row.text)}

    def record_handoff(self, view: ThreadView, phase: str, text: str, shown: Sequence[Shown]) -> Row:
        """Store what a phase hands to the next. A rerun that says something else makes a new revision."""
        assert view.question is not None
        row = new_row(
            view.scope.across_threads,
            self._mask(text)[:MAX_TEXT],
            kind="episodic",
            key=handoff_id(view, phase),
            metadata={"phase": phase},
            form="handoff",
            thread_id=view.thread_id,
            sources=orjson.dumps([view.record_id(view.question), *(item.id for item in shown)]).decode(),
            cause="agent",
        )
        return self._save(view, [row], shown, [row.id])[0]

    def _message_rows(self, scope: Scope, thread_id: str, messages: Iterable[NewMessage]) -> list[Row]:
        rows = []
        for message in messages:
            if message.role == "system" or not message.text.strip():  # A system prompt is the developer's, not speech.
                continue
            yields_facts = scope.user_id and message.role != "tool"
            row = new_row(
                scope.across_threads,
                self._mask(message.text)[:MAX_TEXT],
                kind="episodic",
                key=message.id,
                metadata=message.metadata,
                at=message.at,
                utc_offset=message.utc_offset,
                form=MESSAGE,
                thread_id=thread_id,
                role=message.role,
                name=message.name,
                sources=orjson.dumps(message.sources).decode(),
                cause="said",
                pending=self._pending if yields_facts else None,
            )
            rows.append(row)
        return rows

    def _save(
        self,
        view: ThreadView,
        rows: Sequence[Row],
        shown: Sequence[Shown],
        ids: Sequence[str],
        recall: UnsavedRecall = None,
    ) -> list[Row]:
        """Save the new `rows`, and return the stored row of each of the `ids`, which name those saved earlier too."""
        if not (rows or (ids and view.space)):
            return []
        zone = known_zone(view.reach, view.spaces)
        drafts = self._writer.prepare([row.said_in(zone) for row in rows], zone or self._zones.default, embed=False)
        shown_spaces = {item.space for item in shown if item.space}
        turn_began = asked_at(view.question) if view.question else None
        question_id = view.record_id(view.question) if view.question else None
        with self._threads.write_unless_erased(view.scope, view.thread) as transaction:
            awaits_reply = bool(rows) and rows[-1].role == "user"
            new = self._writer.save_messages(
                transaction, view.scope.space, drafts, shown_spaces, awaits_reply=awaits_reply
            )
            spaces = [transaction.open(view.scope.space), *transaction.spaces(view.reach.spaces[1:])]
            by_id = {row.id: row for row in new}
            by_id |= transaction.latest(spaces[0].id, (id_ for id_ in ids if id_ not in by_id))
            saved = [by_id[id_] for id_ in ids if id_ in by_id]
            if question_id and question_id in by_id and recall is not None:
                save_recall(transaction, by_id[question_id], recall)
            transaction.set_timezone(spaces[0].id, view.reach.timezone)
            if turn_began is not None and any(space.retracted for space in spaces):
                forget_late_echoes(transaction, spaces, saved, turn_began)
        return saved

    def _unstored(self, view: ThreadView) -> list[BaseMessage]:
        first = view.index_of(view.state.first_message_id) or 0
        question = max(view.question_index or 0, first)
        newest_turn = list(view.messages[question:])
        start = _index_after_last_stored(view, first, question) if question > first else first
        if start < question and (kept_for := messages_kept_for(self._retention, view.scope)):
            start = backlog.first_unexpired(view, start, question, kept_for)
        earlier = view.messages[start:question]
        if not any(message.content and role_of(message) != "system" and view.is_speech(message) for message in earlier):
            return newest_turn
        off_record = self.private_turns(view).off_record()
        return [*backlog.missed_messages(view, first, start, question, self._mask, off_record), *newest_turn]


def _digest(messages: Sequence[BaseMessage]) -> int:
    """This runs over a whole thread in each turn, so it loops in C and makes no object for each message."""
    contents = map(str, map(attrgetter("content"), messages))
    return hash((*map(attrgetter("id"), messages), *contents))


def _index_after_last_stored(view: ThreadView, first: int, question: int) -> int:
    """Look back from the question, in ever longer strides, for the last message that is stored."""
    stop, stride = question + 1, _FIRST_STRIDE
    while view.space and stop > first:
        start = max(first, stop - stride)
        ids = [view.record_id(message) for message in view.messages[start:stop]]
        stored_ids = {id_ for id_, _revision, _state in view.ledger.revision_states(view.space.id, ids)}
        if stored_ids:
            return 1 + max(index for index, id_ in enumerate(ids, start) if id_ in stored_ids)
        stop, stride = start, min(4 * stride, _MAX_STRIDE)
    return first


def _describe(
    view: ThreadView, messages: Sequence[BaseMessage], criticised: set[int]
) -> tuple[list[NewMessage], list[Shown]]:
    """The messages as they are to be stored, and all the memories that were shown with them."""
    described: list[NewMessage] = []
    all_shown: list[Shown] = []
    shown_ids: list[str] = []
    turn_began: int | None = None
    saw_erased_memory = False
    no_later_than = asked_at(view.question) if view.question else None  # For the messages before the question.
    place = {"checkpoint": view.mode.checkpoint_id} if view.thread and view.mode.checkpoint_id else {}
    for message in messages:
        role, block = role_of(message), view.block_of(message)
        if message is view.question:
            no_later_than = None
        if message is view.question or view.is_from_user(message):
            shown_ids, turn_began, saw_erased_memory = [], asked_at(message), False
        all_shown += block.shown
        shown_ids = [*shown_ids, *(item.id for item in block.shown)]
        saw_erased_memory = saw_erased_memory or block.lost_unreadable_memory
        if not role or not view.is_speech(message) or id(message) in criticised:
            continue
        if saw_erased_memory and role != "user":  # Storing what the model made of an erased memory would bring it back.
            continue
        described.append(
            NewMessage(
                id=view.record_id(message),
                role=role,
                text=spoken_text(message)[:MAX_TEXT],
                name=text_of(message.name)[:MAX_ID] or None,
                at=(turn_began if role == "user" else None) or no_later_than,
                metadata=_measurements(message, turn_began) | place,
                sources=() if role == "user" else shown_ids,
            )
        )
    return described, all_shown


def _criticised_replies(view: ThreadView, messages: Sequence[BaseMessage], *, has_ended: bool) -> set[int]:
    """The `id()` of each draft: a reply that a node, such as a critic, answered with a message in the user's role.

    The last reply of a turn that has ended is not a draft, even if a node answered it.
    """
    criticised: set[int] = set()
    reply, is_criticised = None, False
    for message in messages:
        if role_of(message) == "assistant":
            if reply and is_criticised:
                criticised.add(id(reply))
            reply, is_criticised = message, False
        elif view.is_from_user(message):
            reply = None
        elif role_of(message) == "user" and not is_generated(message):
            is_criticised = True
    return criticised | {id(reply)} if is_criticised and not has_ended else criticised


def _measurements(message: BaseMessage, turn_began: int | None) -> dict[str, Any]:
    """A message's size and, for a reply, its latency and the provider's token counts."""
    measurements = {"tokens": tokens_in(message)}
    if isinstance(message, AIMessage):
        latency = annotation_of(message).get("latency_ms")
        if latency is None and turn_began is not None:  # The reply came from a node that is not ours.
            latency = (clock.now() - turn_began) // 1000
        if latency is not None:
            measurements["latency_ms"] = latency
        measurements |= usage_of(message)
    return measurements
