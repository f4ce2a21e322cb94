"""The inspector's calls, over HTTP."""

import pytest

from langgraph_memory import Scope
from langgraph_memory.inspector.api import Inspector

AIKO, BEN = ({"tenant_id": "hikari", "user_id": name} for name in ("aiko", "ben"))


@pytest.fixture
def bound(memory, aiko, connect):
    client = connect(Inspector(memory, Scope(**AIKO), ["data"]).server())
    return lambda name, **body: client.post(f"/api/{name}", json=body)


def test_a_bound_inspector_takes_no_other_viewer(memory, bound):
    """No call works as another user, as the team or tenant itself, or with a team that was not given."""
    (oboe,) = memory.for_user(**BEN).list()
    by_id = {name: {"id": oboe.id} for name in ("show", "forget", "restore", "share", "unshare", "recalled")}
    plain = {name: {} for name in ("browse", "forgotten", "profile", "relations", "activity", "teams", "threads")}
    calls = {"search": {"query": "oboe"}, "messages": {"thread_id": "t"}, **plain, **by_id}
    calls["edit"] = calls["outdated_by"] = {"id": oboe.id, "text": "x"}
    viewers = [
        BEN,
        {"user_id": "aiko"},
        {"tenant_id": "hikari"},
        {"tenant_id": "hikari", "team_id": "data"},
        {**AIKO, "team_ids": ["board"]},
    ]
    assert {bound(name, viewer=who, **body).status_code for name, body in calls.items() for who in viewers} == {403}
    assert bound("scopes").json()["scopes"] == [AIKO]


def test_an_id_outside_the_scope_is_not_found(memory, bound):
    """Another user's memory cannot be read or changed by its id."""
    ben = memory.for_user(**BEN)
    (oboe,) = ben.list()
    calls = {"show": {}, "forget": {}, "restore": {}, "recalled": {}, "edit": {"text": "x"}}
    calls["outdated_by"] = calls["edit"]
    assert {bound(name, viewer=AIKO, id=oboe.id, **more).status_code for name, more in calls.items()} == {404}
    assert ben.list() == [oboe]


def test_a_teams_memory_is_read_only(bound):
    """A user finds the team's memory, and cannot forget it."""
    viewer = {**AIKO, "team_ids": ["data"]}
    hit = bound("search", viewer=viewer, query="office closed on Mondays").json()["items"][0]
    assert hit["scope"] == {"tenant_id": "hikari", "team_id": "data"}
    assert bound("forget", viewer=viewer, id=hit["id"]).status_code == 403


def test_a_long_text_is_cut_in_lists_only(aiko, bound):
    """A list holds a preview, a search the part that matched, and its own page the whole text and exact metadata."""
    record = aiko.add("長い文章。" * 2000 + "合言葉は山と川。", metadata={"order": 2**62 + 1})
    assert len(bound("browse", viewer=AIKO).json()["items"][0]["text"]) < 1000
    assert "合言葉" in bound("search", viewer=AIKO, query="合言葉は山と川").json()["items"][0]["text"]
    shown = bound("show", viewer=AIKO, id=record.id).json()["record"]
    assert (shown["text"], shown["metadata"]) == (record.text, {"order": "4611686018427387905"})


def test_a_tenants_activity_leaves_out_its_users(memory, aiko, connect):
    """A tenant's scope shows what the tenant shares, not what its users did."""
    memory.for_tenant("hikari").add("Payday is the 25th")
    for number in range(60):
        aiko.add(f"Fact {number}")
    client = connect(Inspector(memory, Scope("hikari")).server())
    entries = client.post("/api/activity", json={"viewer": {"tenant_id": "hikari"}}).json()["items"]
    assert [entry["text"] for entry in entries] == ["Payday is the 25th"]


def test_activity_is_paged_and_leaves_out_an_apps_plain_items(memory, aiko, bound):
    """A memory that is written through the store is listed."""
    aiko.add("Plays the flute")
    memory.store.put(aiko.namespace(), "hobby", {"text": "Keeps bees"})
    for number in range(10):
        memory.store.put((*aiko.namespace()[:-1], "todos"), f"todo{number}", {"task": "Buy milk"}, index=False)
    page = bound("activity", viewer=AIKO, limit=2).json()
    assert ([entry["text"] for entry in page["items"]], page["more"]) == (["Keeps bees", "Plays the flute"], True)
    assert bound("activity", viewer=AIKO).json()["more"] is False


def test_a_bound_inspector_lists_only_its_own_failures(memory, bound):
    """A failed job names its scope, so another user's is left out."""
    memory.settings.extractor.replies = ["not JSON"]
    memory.for_user(**BEN).add_messages([{"role": "user", "content": "I moved to Nara."}], thread_id="t")
    assert len(memory.flush()) == 1
    status = bound("status")
    assert status.json()["failed"] == [] and BEN["user_id"] not in status.text
    assert BEN["user_id"] not in bound("retry").text + bound("cost").text
