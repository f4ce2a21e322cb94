"""What the app keeps for itself: which threads are its conversations, and which memories each turn touched.

These are plain items in `memory.store`. They hold ids and never text, so the page shows each memory in its present
state, and one that has been erased is gone from here too.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any, Final

from langgraph.store.base import BaseStore

from examples.assistant.tools import own_namespace
from langgraph_memory import Handle, Record

MAX_CONVERSATIONS = 200
SHOWN_LENGTH = 400
FACT_FORMS: Final = ("note", "relation", "lesson")
STATES = {"add": "current", "update": "current", "delete": "outdated", "forget": "forgotten"}
"""A memory's state, by the last event in its history."""

Json = dict[str, Any]


class Notebook:
    """Notes what a run reports, and turns the notes into the panel beside each reply."""

    def __init__(self, store: BaseStore, user: Handle, team: Handle) -> None:
        self._store = store
        self._user = user
        self._team = team
        self._conversations = own_namespace(user, "conversations")
        self._turns = own_namespace(user, "turns")
        self._facts = own_namespace(user, "turn-facts")  # Apart from `_turns`, which a run may be writing meanwhile.

    async def note_use(self, thread_id: str) -> None:
        await self._store.aput(self._conversations, thread_id, {"used_at": _now()}, index=False)

    async def thread_ids(self) -> list[str]:
        """The conversations, last used first."""
        return [item.key for item in await self._store.asearch(self._conversations, limit=MAX_CONVERSATIONS)]

    async def note_event(self, thread_id: str, turn_id: str, event: Json) -> None:
        """Note one of the events that memory sends to `stream_mode="custom"`."""
        item = await self._store.aget((*self._turns, thread_id), turn_id)
        notes = item.value if item else {}
        match event:
            case {"recalled": memories}:
                notes["recalled"] = _references(_best_first(memories))
            case {"report": {"quotes": memories}}:  # There is no model, and the reply only quotes these.
                notes |= {"recalled": _references(_best_first(memories)), "only_quotes": True}
            case {"remembered": memories}:
                notes["remembered"] = _references(memories)
            case {"forgotten": memories}:  # What an earlier attempt at the turn forgot is still forgotten.
                notes["forgotten"] = notes.get("forgotten", []) + _references(memories)
            case _:
                return
        await self._store.aput((*self._turns, thread_id), turn_id, notes, index=False)

    async def note_unanswered(self, thread_id: str, turn_id: str, began_at: datetime) -> None:
        """Memory keeps a message even if the reply fails, but reports that only at the end of a turn."""
        for newest in await self._user.alist(forms=["turn"], since=began_at, limit=1):
            if newest.thread_id == thread_id and newest.role == "user":
                await self.note_event(thread_id, turn_id, {"remembered": [_as_reported(newest)]})

    def note_facts(self, thread_id: str, turn_ids: Sequence[str]) -> None:
        """Note the facts that rest on each turn's messages, so that they stay with it after they change or end."""
        facts = sorted(self._user.list(forms=FACT_FORMS), key=lambda fact: fact.created_at)
        for turn_id in turn_ids:
            messages = self._read(self._turns, thread_id, turn_id).get("remembered", [])
            message_ids = {message["id"] for message in messages}
            noted = self._read(self._facts, thread_id, turn_id)
            new = [fact for fact in facts if fact.id not in noted and message_ids.intersection(fact.sources)]
            if new:
                noted |= {each["id"]: each for each in _references(map(_as_reported, new))}
                self._store.put((*self._facts, thread_id), turn_id, noted, index=False)

    def panel(self, thread_id: str, turn_id: str) -> Json:
        """What a turn recalled, remembered and forgot."""
        notes, facts = self._read(self._turns, thread_id, turn_id), self._read(self._facts, thread_id, turn_id)
        return {
            "recalled": self._look_up(notes.get("recalled", [])),
            "remembered": self._look_up([*facts.values(), *notes.get("remembered", [])]),
            "forgotten": self._look_up(notes.get("forgotten", [])),
            "only_quotes": notes.get("only_quotes", False),
        }

    def is_forgotten(self, thread_id: str, turn_id: str) -> bool:
        """Whether the user's message in this turn was stored, and has been forgotten since."""
        remembered = self.panel(thread_id, turn_id)["remembered"]
        return any(each["speaker"] == "user" and each["state"] == "forgotten" for each in remembered)

    def _read(self, namespace: tuple[str, ...], thread_id: str, turn_id: str) -> Json:
        item = self._store.get((*namespace, thread_id), turn_id)
        return item.value if item else {}

    def _look_up(self, references: Iterable[Json]) -> list[Json]:
        """Each memory once, with the text that it had when it was noted, and the state that it has now."""
        memories = []
        for id, reference in {reference["id"]: reference for reference in references}.items():
            own_history = self._user.history(id)
            history = own_history or self._team.history(id)
            if not history:  # It has been erased, or has expired.
                continue
            noted_at = datetime.fromisoformat(reference["at"])
            text = next((event for event in reversed(history) if event.at <= noted_at), history[0]).text
            state = STATES[history[-1].event]
            if state == "current" and (text != history[-1].text or history[-1].valid_to):
                state = "outdated"
            memories.append({**reference, "text": text[:SHOWN_LENGTH], "state": state, "shared": not own_history})
        return memories


def _now() -> str:
    return datetime.now(timezone.utc).isoformat()


def _as_reported(record: Record) -> Json:
    return {"id": record.id, "kind": record.kind, "speaker": record.role}


def _best_first(recalled: Iterable[Json]) -> list[Json]:
    return sorted(recalled, key=lambda memory: memory["score"], reverse=True)


def _references(memories: Iterable[Json]) -> list[Json]:
    return [{"id": each["id"], "kind": each["kind"], "speaker": each["speaker"], "at": _now()} for each in memories]
