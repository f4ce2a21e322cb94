"""Whose zone is used, on which day a memory falls, and searching by days."""

import json
import random
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner

from langgraph_memory import UsageError
from langgraph_memory.cli import main
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, extractor, say

TOKYO, LOS_ANGELES = "Asia/Tokyo", "America/Los_Angeles"


def tell(handle, text, at):
    return handle.add_messages([{"role": "user", "content": text, "created_at": at}], thread_id=text)[0]


def days_of(handle):
    return {record.text: str(record.day) for record in handle.list()}


def test_the_order_of_zones(open_memory, monkeypatch):
    """A named zone comes before the last known one, that before the setting, and that before the machine's."""
    monkeypatch.setenv("TZ", "Europe/Oslo")
    assert str(open_memory().for_user("u").timezone) == "Europe/Oslo"
    monkeypatch.setenv("LANGGRAPH_MEMORY_TIMEZONE", "Asia/Kolkata")
    memory = open_memory()
    memory.for_user("u", timezone=TOKYO).search("A read is not remembered")
    assert str(memory.for_user("u").timezone) == "Asia/Kolkata"
    memory.for_user("u", timezone=TOKYO).add("A write is")
    assert str(memory.for_user("u").timezone) == TOKYO
    assert str(memory.for_user("u", timezone=LOS_ANGELES).timezone) == LOS_ANGELES


def test_a_bad_name_is_refused(memory, open_memory):
    """The error says what is wanted, and offers a similar name."""
    for name in ("Tokyo", "Asia", "", "+09:00", "UTC+09:00", "../x", "a\0b", "x" * 5000, 9):
        with pytest.raises(UsageError, match="is not a time zone"):
            memory.for_user("u", timezone=name)
    with pytest.raises(UsageError, match=r"timezone is not valid.*'Europe/Berlin'\.$"):
        open_memory(timezone="europe/berln")


def test_what_messages_teach_of_the_zone(memory):
    """Only the offset of the user's newest message does, and a name that agrees with it stays."""
    user = memory.for_user("u")
    for at, zone in [
        ("2026-05-01T08:00+09:00", "UTC+09:00"),
        ("2026-05-02T08:00Z", "UTC+09:00"),
        ("2026-05-03T08:00", "UTC+09:00"),
        ("2026-05-04", "UTC+09:00"),
        ("2020-01-01T08:00-05:00", "UTC+09:00"),
        ("2026-05-05T08:00-03:30", "UTC-03:30"),
    ]:
        tell(user, at, at)
        assert str(user.timezone) == zone, at
    tell(memory.for_user("u", timezone=LOS_ANGELES), "Named", "2026-05-06T08:00+09:00")
    tell(user, "Agrees", "2026-05-07T08:00-07:00")
    assert str(user.timezone) == LOS_ANGELES


def test_erasing_a_thread_keeps_the_zone(memory):
    """Erasing the user takes it along."""
    user = memory.for_user("u", timezone=TOKYO)
    for text in ("one", "two"):
        tell(user, text, None)
    memory.for_user("u", thread_id="one").erase()
    assert str(memory.for_user("u").timezone) == TOKYO
    user.erase()
    assert str(memory.for_user("u").timezone) == "UTC"


def test_a_messages_offset_gives_its_day_and_its_facts(open_memory):
    """The block and the extractor both have the 12th, which in UTC is still the 11th."""
    model = extractor({"歯医者": [add("5月13日は歯医者")]})
    memory = open_memory(extractor=model)
    say(memory, "明日は歯医者です", at="2026-05-12T08:00+09:00")
    assert json.loads(model.prompts[0][-1].content)["messages"][0]["date"] == "2026-05-12 Tue"
    elsewhere = memory.for_user("u", timezone=LOS_ANGELES)
    assert elsewhere.context("明日は歯医者です").splitlines()[1] == "2026-05-12"
    assert {(record.form, str(record.day)) for record in elsewhere.list()} == {
        (form, "2026-05-12") for form in ("turn", "note", "summary")
    }


def test_the_extractor_counts_a_utc_time_in_the_users_zone(open_memory):
    """It runs in the background, and so uses the last known zone."""
    model = extractor({})
    say(open_memory(extractor=model), "The dentist is tomorrow", at="2026-05-11T23:00Z", timezone=TOKYO)
    assert json.loads(model.prompts[0][-1].content)["messages"][0]["date"] == "2026-05-12 Tue"


TIMES = {
    "bare": "2026-05-12",
    "offset": "2026-05-12T08:00+09:00",
    "z": "2026-05-12T03:00Z",
    "naive": "2026-05-12T03:00",
}
IN_LOS_ANGELES = {"bare": "2026-05-12", "offset": "2026-05-12", "z": "2026-05-11", "naive": "2026-05-11"}


@pytest.mark.parametrize("file", ["out.jsonl", "out.csv"])
def test_days_survive_an_export(memory, tmp_path, file):
    """A bare date and an offset keep their day, other times follow the reader, and the import sets no zone."""
    user = memory.for_user("u", timezone=LOS_ANGELES)
    for text, at in TIMES.items():
        tell(user, text, at)
    assert days_of(user) == IN_LOS_ANGELES
    memory.export(user, tmp_path / file)
    memory.import_from(tmp_path / file, memory.for_user("copy", timezone=TOKYO))
    assert days_of(memory.for_user("copy", timezone=LOS_ANGELES)) == IN_LOS_ANGELES
    assert str(memory.for_user("copy").timezone) == "UTC"


def test_a_tables_dates_keep_their_days(memory, tmp_path):
    """They are read as the times of messages are."""
    (tmp_path / "in.csv").write_text("text,date\n" + "".join(f"{text},{at}\n" for text, at in TIMES.items()))
    user = memory.for_user("u", timezone=LOS_ANGELES)
    memory.import_from(tmp_path / "in.csv", user)
    assert days_of(user) == IN_LOS_ANGELES


def test_the_days_of_a_teams_memories(memory, set_time):
    """A shared copy keeps its author's day, and the team's own note falls on the reader's."""
    set_time("2026-05-11T20:00Z")
    author = memory.for_user("a", team_ids=["red"], timezone=TOKYO)
    author.share(author.add("Release shared").id)
    memory.for_team("red").add("Release note")
    for zone, day in [(TOKYO, 12), (LOS_ANGELES, 11)]:
        hits = memory.for_user("b", team_ids=["red"], timezone=zone).search("release")
        assert {hit.text: hit.day.day for hit in hits} == {"Release shared": 12, "Release note": day}


@pytest.mark.parametrize("ram_mb", [512, 0])
def test_yesterday_is_the_users(open_memory, set_time, ram_mb):
    """Both the query's today and the rows' days are counted in their zone."""
    memory = open_memory(ram_mb=ram_mb)
    set_time("2026-05-11T20:00Z")
    for dish, at in [("soba", "2026-05-10T03:00Z"), ("udon", "2026-05-10T16:00Z"), ("rice", "2026-05-11T16:00Z")]:
        tell(memory.for_user("u"), f"I ate {dish}", at)
    memory.flush()
    (best, *_) = memory.for_user("u", timezone=TOKYO).search("What did I eat yesterday?", explain=True)
    assert best.text == "I ate udon"
    assert best.why["said then"] > 0


@pytest.mark.parametrize("ram_mb", [512, 0])
def test_periods_are_exact(open_memory, ram_mb):
    """Around a change of the clocks, `since`, `until` and `as_of` select just the memories of those days or times."""
    memory, zone, chance = open_memory(ram_mb=ram_mb), ZoneInfo(LOS_ANGELES), random.Random(1)
    user, days, times = memory.for_user("u", timezone=LOS_ANGELES), {}, {}
    for number in range(60):
        moment = datetime(2026, 3, 6, tzinfo=timezone.utc) + timedelta(hours=chance.randrange(120))
        local = moment.astimezone(timezone(timedelta(hours=chance.choice([-11, 9, 14]))))
        given, day = chance.choice(
            [(moment, moment.astimezone(zone).date()), (local, local.date()), (moment.date(),) * 2]
        )
        times[f"note {number}"], days[f"note {number}"] = given, day
    messages = [{"role": "user", "content": text, "created_at": at} for text, at in times.items()]
    stored = user.add_messages(messages, thread_id="t")
    memory.flush()

    def texts(records):
        return {record.text for record in records}

    for day in (date(2026, 3, number) for number in range(6, 11)):
        expected = {text for text in days if days[text] == day}
        assert texts(user.search("note", since=day, until=str(day), limit=100)) == expected
        assert texts(user.list(since=day, until=day)) == expected
        assert texts(user.search("note", as_of=day, limit=100)) == {text for text in days if days[text] <= day}
    at = stored[0].valid_from
    assert texts(user.search("note", since=at, limit=100)) == texts(each for each in stored if each.valid_from >= at)


@pytest.mark.slow
def test_a_period_beyond_the_first_candidates(open_memory):
    """Through Chroma, the one memory of a day is found behind hundreds of better matches."""
    memory = open_memory(ram_mb=0)
    user = memory.for_user("u")
    many = [{"role": "user", "content": f"kiln glaze {number}", "created_at": "2026-04-01"} for number in range(700)]
    user.add_messages(many, thread_id="t")
    tell(user, "Bought clay", "2026-05-12T08:00+09:00")
    memory.flush()
    assert [hit.text for hit in user.search("kiln glaze", since="2026-05-12")] == ["Bought clay"]


def test_a_reversed_period_is_refused(memory):
    """It could only ever be empty."""
    with pytest.raises(UsageError, match="is after until"):
        memory.for_user("u").search("x", since="2026-05-12", until="2026-05-11")


@pytest.mark.slow
def test_the_command_line_has_the_users_days(open_memory, backend, monkeypatch):  # noqa: F811
    """Its tables and its options are in `--timezone`."""
    for name, value in backend.items():
        monkeypatch.setenv(f"LANGGRAPH_MEMORY_{name.upper()}", value)
    memory = open_memory()
    id_ = tell(memory.for_user("u"), "dentist", "2026-05-11T23:00Z").id

    def cli(*words, zone=TOKYO):
        return CliRunner().invoke(main, [*words, "--path", str(memory.path), "--user", "u", "--timezone", zone])

    assert "\t2026-05-12\t" in cli("list", "--since", "2026-05-12").stdout
    assert "\t2026-05-12\t" in cli("search", "dentist", "--until", "2026-05-12").stdout
    assert cli("search", "dentist", "--as-of", "2026-05-11").stdout == ""
    assert "2026-05-12 08:00+09:00" in cli("show", id_).stdout
    assert f"When ({TOKYO})" in cli("history", id_).stdout
    assert f"--timezone={TOKYO}" in cli("mcp", "--json").stdout
    refused = cli("list", zone="Tokio")
    assert (refused.exit_code, "'Tokio' is not a time zone" in refused.stderr) == (2, True)
