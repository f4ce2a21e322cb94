"""Reading threads and recalls back, and the checks and dry runs with which a memory is changed."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from langgraph_memory import ConflictError, NotFoundError, Scope, UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.backends import backend  # noqa: F401
from tests.support.extractor import add, extractor, facts, say

QUESTION = "Which boiler model do I have?"


def ask(graph, thread="t", **configurable):
    graph.invoke({"messages": QUESTION}, {"configurable": {"user_id": "u", "thread_id": thread, **configurable}})


def recalled(user, thread="t"):
    return user.recalled(user.messages(thread)[0].id)


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedChatModel(), consolidate=False)


@pytest.fixture
def user(memory):
    return memory.for_user("u")


@pytest.mark.parametrize("way", ["nodes", "middleware"])
def test_a_turns_recall_is_kept_as_it_was_even_if_the_reply_fails(memory, user, way):
    note = user.add("My boiler model is BX-7")
    memory.model.replies = [ConnectionError()]
    graph = memory.graph() if way == "nodes" else create_agent(memory.model, middleware=[memory.middleware()])
    with pytest.raises(ConnectionError):
        ask(graph)
    user.update(note.id, "My boiler model is ZQ-9")
    ((record, reasons, is_forgotten),) = recalled(user).memories
    assert (record.text, is_forgotten) == ("My boiler model is BX-7", False)
    assert record.score > 0 and reasons["words"] > 0


def test_what_a_tool_found_is_listed_without_reasons(memory, user):
    note = user.add("Plays the oboe")
    call = {"name": "memory_fetch", "args": {"id": note.id}, "id": "1"}
    memory.model.replies = [AIMessage("", tool_calls=[call]), "Done."]
    agent = create_agent(memory.model, memory.tools(), middleware=[memory.middleware()])
    agent.invoke({"messages": "2 + 2?"}, {"configurable": {"user_id": "u", "thread_id": "t"}})
    assert [(record.text, reasons) for record, reasons, _ in recalled(user).memories] == [("Plays the oboe", {})]


def test_a_recall_shows_only_what_its_reader_may_still_see(memory, user):
    """Not a team's memory without that team or once the team forgot it, and nothing to another user."""
    team = memory.for_team("ops")
    note = team.add("The boiler model is BX-7")
    ask(memory.graph(), team_ids=["ops"])
    member = memory.for_user("u", team_ids=["ops"])
    assert [each.record.id for each in recalled(member).memories] == [note.id]
    assert (recalled(user).memories, recalled(user).unreadable) == ([], 1)
    with pytest.raises(NotFoundError):
        memory.for_user("other").recalled(user.messages("t")[0].id)
    question = user.messages("t")[0]
    team.forget(note.id)
    assert (member.recalled(question.id).memories, member.recalled(question.id).unreadable) == ([], 1)


def test_a_private_turn_records_no_recall_and_erasure_takes_the_others(memory, user, backend):  # noqa: F811
    if backend:
        pytest.skip("reads the SQLite file")

    def count():
        with closing(sqlite3.connect(memory.path / "ledger.sqlite3")) as ledger:
            return ledger.execute("SELECT count(*) FROM recalls").fetchone()[0]

    user.add("My boiler model is BX-7")
    ask(memory.graph(), "private", remember=False)
    ask(memory.graph(), "one")
    ask(memory.graph(), "two")
    assert count() == 2
    memory.for_user("u", thread_id="one").erase()
    assert count() == 1 and recalled(user, "two").is_recorded
    user.erase()
    assert count() == 0


def test_threads_are_listed_last_used_first(memory, user):
    """An agent's are included for the user, and not for another agent."""
    say(memory, "First", thread="a_1", at="2026-01-01T00:00Z")
    say(memory, "Second", thread="ab1", at="2026-01-02T00:00Z", agent_id="coach")
    say(memory, "Third", thread="a_1", at="2026-01-03T00:00Z")
    assert [(each.thread_id, each.first_message.text, each.messages) for each in user.threads()] == [
        ("a_1", "First", 4),
        ("ab1", "Second", 2),
    ]
    assert [each.thread_id for each in user.threads(id_contains="A_")] == ["a_1"]
    assert [each.thread_id for each in memory.for_user("u", agent_id="chef").threads()] == ["a_1"]
    assert [record.text for record in user.messages("a_1", limit=3)] == ["First", "Noted.", "Third"]
    assert memory.for_user("other").messages("a_1") == []


def test_a_nested_search_stays_within_its_scope(memory, user):
    for agent in ("coach", "chef"):
        memory.for_user("u", agent_id=agent).add(f"Locker of the {agent}")
    assert (len(user.search("locker")), len(user.search("locker", nested=True))) == (0, 2)
    coach = memory.for_user("u", agent_id="coach")
    assert [record.text for record in coach.search("locker", nested=True)] == ["Locker of the coach"]


def test_an_update_checks_its_revision_and_skips_a_repeat(user):
    note = user.add("Lives in Osaka")
    assert user.update(note.id, note.text) == note
    user.update(note.id, "Lives in Kyoto", if_revision=1)
    with pytest.raises(ConflictError, match="revision 2"):
        user.update(note.id, "Lives in Nara", if_revision=1)
    assert (user.get(note.id).text, user.get(note.id, revision=1).text) == ("Lives in Kyoto", "Lives in Osaka")
    with pytest.raises(UsageError, match="not a relation"):
        user.update(note.id, "Lives in Nara", triple=("user", "lives in", "Nara"))


def test_new_text_drops_the_arrow_and_the_dates_of_the_old(open_memory):
    op = add("Meets Kenji on 9 February 2031", triple=("user", "meets", "Kenji"), dates=["2031-02-09"])
    memory = open_memory(extractor=extractor({"Kenji": [op]}, summary=""))
    say(memory, "I am meeting Kenji.")
    user = memory.for_user("u")
    (fact,) = user.relations()
    assert fact.dates == [(date(2031, 2, 9), date(2031, 2, 9))]
    edited = user.update(fact.id, "Meets Priya on 12 February 2031")
    assert (edited.form, edited.metadata, edited.dates) == ("note", {}, [(date(2031, 2, 12), date(2031, 2, 12))])


def test_outdated_by_names_what_an_update_then_marks(open_memory):
    """Asking changes nothing, and the same text outdates nothing."""
    memory = open_memory(extractor=extractor({"Osaka": [add("Lives in Osaka")]}, summary=""))
    say(memory, "I live in Osaka.", reply="Osaka is lovely.")
    say(memory, "I keep bees.", thread="other")
    user = memory.for_user("u")
    (fact,) = user.list(forms=["note"])
    planned = {record.text for record in user.outdated_by(fact.id, "Lives in Kyoto")}
    assert planned == {"I live in Osaka.", "Osaka is lovely."}
    assert user.outdated_by(fact.id, fact.text) == []
    assert not any(record.valid_to for record in user.list())
    user.update(fact.id, "Lives in Kyoto")
    assert {record.text for record in user.list() if record.valid_to} == planned


def test_a_dry_restore_changes_nothing(memory, user):
    note = user.add("Lives in Osaka")
    user.forget(note.id)
    log = memory.audit()
    assert user.restore(note.id, dry_run=True) == [note]
    assert (user.list(), user.search("Osaka"), memory.audit()) == ([], [], log)
    assert user.restore(note.id) == [note]


def test_failed_jobs_are_rerun_for_one_scope(open_memory):
    script = {"pottery": "not JSON"}
    memory = open_memory(extractor=extractor(script, summary=""), background=False)
    for name in ("aiko", "ben"):
        say(memory, "I took up pottery.", user=name, thread=name)
    aikos, bens = memory.status().failed
    script["pottery"] = [add("Does pottery")]
    assert memory.rerun_failed(dry_run=True).ran == [aikos, bens]
    rerun = memory.rerun_failed(Scope(user_id="aiko"))
    assert (rerun.ran, rerun.left, rerun.failed) == ([aikos], [], [])
    assert (facts(memory, "aiko"), memory.status().failed) == (["Does pottery"], [bens])
