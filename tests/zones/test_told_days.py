"""On every way into the store, "tomorrow" is the day after the user's own day."""

import json
from datetime import date

import pytest
from langgraph.store.memory import InMemoryStore
from sqlalchemy import update

from langgraph_memory.storage.schema import records
from langgraph_memory.support.clock import to_date
from langgraph_memory.testing import ScriptedChatModel
from langgraph_memory.writing import drafts
from tests.support.extractor import add, extractor
from tests.support.trust import execute, open_ledger
from tests.support.turns import config

TOKYO = "Asia/Tokyo"
EVENING = "2026-05-11T20:00Z"
"""It is the 11th in UTC, and the 12th in Tokyo."""
TOMORROW = date(2026, 5, 13)
PLAN = "The dentist is tomorrow"


@pytest.fixture(params=["last known", "setting", "machine"])
def open_in_tokyo(request, open_memory, monkeypatch, set_time):
    """Opens a store whose user "u" is in Tokyo, although no later call says so."""
    set_time(EVENING)
    if request.param != "last known":
        monkeypatch.setenv("TZ" if request.param == "machine" else "LANGGRAPH_MEMORY_TIMEZONE", TOKYO)

    def open_(**given):
        memory = open_memory(**{"background": False, "consolidate": False, **given})
        if request.param == "last known":
            memory.for_user("u", timezone=TOKYO).add("Likes tea")
        return memory

    return open_


def told_days(memory):
    """The day that each stored copy of the plan speaks of."""
    with open_ledger(memory) as ledger:
        return [to_date(row.last_date) for row in ledger.rows(records.c.text == PLAN)]


def test_notes_messages_and_items(open_in_tokyo):
    """A note, a revision, a shared copy, a message with or without a time, and a store item."""
    memory = open_in_tokyo()
    user = memory.for_user("u", team_ids=["eng"])
    user.share(user.add(PLAN).id)
    user.update(user.add("The dentist is soon").id, PLAN)
    user.add_messages([{"role": "user", "content": PLAN}], thread_id="undated")
    user.add_messages([{"role": "user", "content": PLAN, "created_at": EVENING}], thread_id="dated")
    memory.store.put(user.scope.namespace("factual"), "item", {"text": PLAN})
    assert told_days(memory) == [TOMORROW] * 6


def test_a_turn_and_its_edit(open_in_tokyo):
    memory = open_in_tokyo(model=ScriptedChatModel())
    graph = memory.graph()
    graph.invoke({"messages": PLAN}, config("said", "u"))
    for text in ("The dentist is soon", PLAN):
        graph.invoke({"messages": [{"role": "user", "content": text, "id": "m1"}]}, config("edited", "u"))
    graph.invoke({"messages": "Thanks"}, config("edited", "u"))
    assert told_days(memory) == [TOMORROW] * 2


def test_an_extracted_fact(open_in_tokyo):
    memory = open_in_tokyo(model=extractor({"tooth": [add(PLAN)]}), consolidate=True)
    memory.for_user("u").add_messages([{"role": "user", "content": "My tooth", "created_at": EVENING}], thread_id="t")
    assert memory.flush() == []
    assert told_days(memory) == [TOMORROW]


def test_imports(open_in_tokyo, tmp_path):
    """A file's row and another store's item."""
    memory = open_in_tokyo()
    file = tmp_path / "notes.jsonl"
    file.write_text(json.dumps({"text": PLAN, "created_at": EVENING}))
    other = InMemoryStore()
    other.put(("notes",), "a", {"text": PLAN})
    other.get(("notes",), "a").created_at = EVENING
    for source in (file, other):
        memory.import_from(source, memory.for_user("u"))
    assert told_days(memory) == [TOMORROW] * 2


def test_deriving_again(open_in_tokyo, monkeypatch):
    """A note gets its user's day, and a shared copy its author's."""
    with open_in_tokyo() as memory:
        user = memory.for_user("u", team_ids=["eng"])
        user.share(user.add(PLAN).id)
        execute(memory, update(records).values(dates=None, last_date=None))
    monkeypatch.setattr(drafts, "DERIVATION_VERSION", drafts.DERIVATION_VERSION + 1)
    memory = open_in_tokyo()
    assert memory.flush() == []
    assert told_days(memory) == [TOMORROW] * 2
