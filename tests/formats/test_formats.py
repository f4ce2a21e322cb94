"""Every released format opens whole."""

import json
import shutil
from datetime import date, time
from pathlib import Path

import pytest

from langgraph_memory import AccessError
from langgraph_memory.storage.schema import FORMAT_VERSION
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.formats.freeze import THREAD, USER, contents

VERSIONS = [str(number) for number in range(1, int(FORMAT_VERSION) + 1)]


@pytest.fixture(params=VERSIONS)
def opened(open_memory, tmp_path, request):
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "store")
    return open_memory(embeddings=HashEmbeddings(64), model=ScriptedChatModel(), consolidate=False)


def test_everything_reads_as_it_was_written(opened):
    """Records, histories, items, the thread and the audit log are unchanged, and the index can be built."""
    assert contents(opened) == json.loads((opened.path / "contents.json").read_bytes())
    assert (opened.flush(), opened.doctor()) == ([], [])


def test_its_keywords_and_validity_still_work(opened):
    """Stored terms match today's queries, the past stays the past, and the forgotten stays forgotten."""
    user = opened.for_user(**USER)
    for query, text in (("BX-7", "boiler"), ("デプロイ", "火曜日"), ("permits", "4821")):
        best = user.search(query, explain=True)[0]
        assert text in best.text and any("keywords" in signal for signal in best.why)
    assert user.search("lives", kinds="factual", as_of="2025-06-01")[0].text == "Lives in Osaka"
    assert not any("85000" in record.text for record in user.search("salary", limit=100))


def test_its_bare_dates_keep_their_days(opened):
    """They were stored as midnight in UTC, which in Los Angeles is the day before."""
    records = opened.for_user(**USER, timezone="America/Los_Angeles").list(nested=True)
    bare = [record for record in records if record.valid_from.time() == time()]
    assert bare
    assert [record.day for record in bare] == [record.valid_from.date() for record in bare]


@pytest.mark.parametrize("opened", VERSIONS[1:], indirect=True)
def test_what_format_2_added(opened):
    """The user's zone, a message's day and dates, a turn's recall and the extractor's usage are all there."""
    user = opened.for_user(**USER)
    (plan,) = user.messages("dentist")
    assert (str(user.timezone), plan.day) == ("Asia/Tokyo", date(2026, 5, 12))
    assert plan.dates == [(date(2026, 5, 13), date(2026, 5, 13))]
    assert "Lives in Fukuoka" in [each.record.text for each in user.recalled(user.messages("chat")[0].id).memories]
    assert [usage.calls > 0 for usage in opened.status().usage_by_user] == [True]


def test_its_thread_goes_on_for_its_owner_only(opened):
    """The earlier turn still has its memories, and the plan still ends the prompt."""
    with pytest.raises(AccessError):
        opened.graph().invoke({"messages": "Hi"}, {"configurable": {"user_id": "other", "thread_id": "chat"}})
    opened.graph().invoke({"messages": "Go on."}, THREAD)
    _, first, reply, newest = opened.model.prompts[-1]
    assert ("Lives in Fukuoka" in first.text, reply.text, "1. Pack" in newest.text) == (True, "In Fukuoka.", True)
