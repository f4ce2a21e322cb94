"""Times at the ends of the calendar, and times that lie ahead."""

import json
from datetime import date, datetime, timedelta, timezone

import pytest

from langgraph_memory import UsageError
from tests.support.extractor import add, change, extractor, facts, say
from tests.support.judge import Judging, forgetting
from tests.support.turns import config

OUT_OF_RANGE = ["0001-01-01T00:00:00+09:00", "9999-12-31T23:00:00-09:00"]


def hours_from_now(hours):
    """A time with no zone, as a clock that far ahead of UTC would give it."""
    return (datetime.now(timezone.utc) + timedelta(hours=hours)).replace(tzinfo=None).isoformat()


@pytest.mark.parametrize("at", OUT_OF_RANGE)
def test_a_time_out_of_range_is_refused_everywhere(memory, tmp_path, at):
    """Nothing is written, and reads go on working."""
    user = memory.for_user("u")
    for given in (at, datetime.fromisoformat(at)):
        with pytest.raises(UsageError, match="out of range"):
            user.add_messages([{"role": "user", "content": "Hello", "created_at": given}], thread_id="t")
    for option in ("as_of", "since", "until"):
        with pytest.raises(UsageError, match="out of range"):
            user.search("Hello", **{option: at})

    times = dict.fromkeys(["created_at", "updated_at", "valid_from"], at)
    files = {
        "table.csv": f"text,date\nHello,{at}\n",
        "native.jsonl": json.dumps({"langgraph_memory": 1, "id": "a", "kind": "factual", "text": "Hello", **times}),
        "mem0.json": json.dumps([{"id": "a", "memory": "Hello", "hash": "h", "user_id": "u", "created_at": at}]),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        assert len(memory.import_from(tmp_path / name, user).problems) == 1, name
    assert user.list() == user.search("Hello") == []


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Los_Angeles"])
def test_the_ends_of_the_calendar_can_be_read_in_any_zone(memory, zone):
    """Databases write them for "unknown" and "never"."""
    user = memory.for_user("u", timezone=zone)
    ends = [{"role": "user", "content": f"Hello {at.year}", "created_at": at} for at in (datetime.min, datetime.max)]
    user.add_messages(ends, thread_id="t")
    assert [record.day for record in user.list()] == [date.max, date.min]
    assert "0001-01-01\n" in user.context("Hello 1, yesterday")
    today = user.add("Hello today")
    assert today.id in [hit.id for hit in user.search("Hello", since=date.min, until=date.max, as_of=date.max)]


SCRIPT = {
    "I live in Nakano": [add("Lives in Nakano")],
    "Kamakura": [change("update", "Lives in Nakano", "Lives in Kamakura")],
    "moved out": [change("delete", "Lives in Nakano")],
    "Forget": [change("forget", "Lives in Nakano")],
}


@pytest.mark.parametrize(
    ("later", "left"), [("Now Kamakura", ["Lives in Kamakura"]), ("I moved out", []), ("Forget my home", [])]
)
@pytest.mark.parametrize("source", ["message", "import"])
def test_a_fact_dated_ahead_gives_way(open_memory, tmp_path, source, later, left):
    """A correction, an ending or a request to forget that is said afterwards takes effect."""
    memory, ahead = open_memory(extractor=extractor(SCRIPT, summary="")), hours_from_now(9)
    if source == "message":
        say(memory, "I live in Nakano", at=ahead)
    else:
        (tmp_path / "in.csv").write_text(f"text,created_at,updated_at\nLives in Nakano,{ahead},{ahead}\n")
        memory.import_from(tmp_path / "in.csv", memory.for_user("u"), kind="factual")
    assert facts(memory) == ["Lives in Nakano"]
    say(memory, later, thread="later")
    assert facts(memory) == left
    assert [each for each in memory.for_user("u").list() if "Nakano" in each.text and each.valid_to is None] == []


@pytest.mark.parametrize("hours", [-48, 8])
def test_an_older_conversation_still_overrides_nothing(open_memory, hours):
    """It is older if it is from before the fact was stored, or is earlier by the same clock."""
    memory = open_memory(extractor=extractor(SCRIPT))
    say(memory, "I live in Nakano", at=hours_from_now(9))
    say(memory, "Now Kamakura", thread="older", at=hours_from_now(hours))
    assert facts(memory) == ["Lives in Nakano"]


def test_a_request_in_chat_reaches_a_message_dated_ahead(open_memory):
    """It is offered to the model that decides, and is hidden."""
    memory = open_memory(model=Judging(forgetting("Nakano")).model, consolidate=False)
    say(memory, "I live in Nakano", at=hours_from_now(9))
    memory.graph().invoke({"messages": "Please forget where I live"}, config("later"))
    assert "I live in Nakano" in [record.text for record in memory.for_user("u").forgotten()]
