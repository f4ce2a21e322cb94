"""Whose imported records become, and what a second import does."""

import gc

import pytest

from langgraph_memory import MissingUserError, Scope
from langgraph_memory.testing import ScriptedChatModel
from langgraph_memory.transfer import importer
from tests.support.backends import backend  # noqa: F401

TWO_USERS = "text,user_id\nLikes tea,ana\nLikes coffee,ben\n"


def test_changes_update_and_the_rest_stays(memory, user, save):
    """A changed row gets a revision, a new one is added, and nothing is doubled."""
    memory.import_from(save("a.csv", "id,text\n1,Port 80\n2,Same\n"), user)
    report = memory.import_from(save("a.csv", "id,text\n3,New\n2,Same\n1,Port 443\n"), user)
    assert str(report) == "1 added, 1 updated, 1 unchanged"
    (port,) = user.list(filter={"source_id": "1"})
    assert [event.text for event in user.history(port.id)] == ["Port 80", "Port 443"]


def test_rows_without_ids(memory, user, save, texts):
    """They are known by text and date, wherever they stand in the file."""
    rows = ["Ran,2026-01-01,park", "Ran,2026-01-02,park", "Ran,2026-01-02,gym", "Ran,2026-01-02,gym"]
    assert memory.import_from(save("a.csv", "\n".join(["text,date,place", *rows])), user).added == 3
    report = memory.import_from(save("a.csv", "\n".join(["text,date,place", "Swam,,", *rows])), user)
    assert str(report) == "1 added, 0 updated, 4 unchanged"
    assert texts(user) == ["Ran", "Ran", "Ran", "Swam"]


def test_two_files_number_their_rows_alike(memory, user, save, texts):
    """Row 1 of one file does not replace row 1 of another, and a copy of a file adds nothing."""
    for name, text in (("ana/notes.csv", "Ana's"), ("ben/notes.csv", "Ben's"), ("copy.csv", "Ana's")):
        memory.import_from(save(name, f"id,text\n1,{text}\n"), user)
    assert texts(user) == ["Ana's", "Ben's"]


def test_a_named_source_may_move(memory, user, save, texts):
    """With a name, each day's file updates the day before's."""
    for day in ("monday", "tuesday"):
        memory.import_from(save(f"{day}.csv", f"id,text\n1,{day}\n"), user, source_name="wiki")
    assert texts(user) == ["tuesday"]


def test_forgotten_stays_forgotten_until_erased(memory, user, save, texts):
    """Neither a changed row nor a copy of the file brings it back. An erased scope starts afresh."""
    memory.import_from(save("a.csv", "id,text\n1,Door code 1234\n"), user)
    user.forget(user.list()[0].id)
    assert memory.import_from(save("b.csv", "id,text\n9,Door code 1234\n"), user).forgotten == 1
    assert memory.import_from(path := save("a.csv", "id,text\n1,Door code 5678\n"), user).forgotten == 1
    assert texts(user) == []
    user.erase()
    assert memory.import_from(path, user).added == 1


def test_an_edit_here_is_kept_until_the_row_changes(memory, user, save, texts):
    """An unchanged row does not undo an edit. A changed one is newer than it."""
    memory.import_from(path := save("a.csv", "id,text\n1,First\n"), user)
    user.update(user.list()[0].id, "Edited")
    assert memory.import_from(path, user).edited == 1
    assert texts(user) == ["Edited"]
    memory.import_from(save("a.csv", "id,text\n1,Second\n"), user)
    assert texts(user) == ["Second"]


def test_an_interrupted_import_goes_on(memory, user, save, monkeypatch):
    """What was committed before the interruption is kept and not written again."""
    monkeypatch.setattr(importer, "_BATCH_ROWS", 4)
    path = save("a.jsonl", [{"id": number, "text": f"Note {number}"} for number in range(10)])

    def interrupt(report):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        memory.import_from(path, user, progress=interrupt)
    assert gc.isenabled()
    assert str(memory.import_from(path, user)) == "6 added, 0 updated, 4 unchanged"


def test_dry_run(memory, user, save):
    """It reports what a real run would, and leaves no trace."""
    path = save("a.csv", "id,text\n1,One\n2,\n")
    dry = memory.import_from(path, user, dry_run=True)
    assert (memory.scopes(), memory.audit()) == ([], [])
    assert dry == memory.import_from(path, user)


def test_several_users_keep_their_own(memory, user, save, texts):
    """The target takes only the rows that name nobody."""
    report = memory.import_from(save("a.csv", TWO_USERS + "Unowned,\n"), user)
    assert [texts(memory.for_user(id)) for id in ("ana", "ben", "mio")] == [
        ["Likes tea"],
        ["Likes coffee"],
        ["Unowned"],
    ]
    assert report.scopes == {Scope(user_id=id): 1 for id in ("ana", "ben", "mio")}


def test_one_user_goes_where_the_caller_says(memory, user, save):
    """A file of one person's memories is taken over by the target."""
    assert memory.import_from(save("a.csv", "text,user_id\nA,old\nB,old\n"), user).scopes == {user.scope: 2}


def test_mapped_users_within_a_tenant(memory, save):
    """A tenant as the target holds the users, and does not publish their memories."""
    report = memory.import_from(save("a.csv", TWO_USERS), memory.for_tenant("acme"), users={"ana": "a.ruiz"})
    assert set(report.scopes) == {Scope("acme", user_id="a.ruiz"), Scope("acme", user_id="ben")}


def test_namesakes_in_two_tenants_stay_apart(memory, save, texts):
    """The same user id in another tenant is another person."""
    path = save("a.csv", "text,user_id,tenant_id\nHers,ana,acme\nAnother's,ana,zeta\n")
    report = memory.import_from(path, ana := memory.for_user("ana", tenant_id="acme"))
    assert (texts(ana), len(report.problems)) == (["Hers"], 1)


def test_a_team_gets_several_users_rows_only_on_request(memory, save):
    """Private memories are not published by accident. Published ones name their author."""
    team, path = memory.for_team("eng"), save("a.csv", TWO_USERS)
    assert ["author=user_id" in problem.cause for problem in memory.import_from(path, team).problems] == [True, True]
    assert memory.scopes() == []
    memory.import_from(path, team, columns={"author": "user_id"})
    assert sorted(record.author for record in team.list()) == ["ana", "ben"]


def test_one_users_file_in_a_team_is_erased_with_them(memory, save, texts):
    """It counts as shared by that user."""
    memory.import_from(save("a.csv", "text,user_id\nRunbook,ana\n"), team := memory.for_team("eng"))
    assert texts(team) == ["Runbook"]
    memory.for_user("ana").erase()
    assert texts(team) == []


def test_a_team_column_shares_nothing(memory, user, save):
    """It is a label, unless the caller maps it."""
    assert memory.import_from(save("a.csv", "text,team_id\nA,eng\nB,ops\n"), user).scopes == {user.scope: 2}


def test_no_user_no_memory(memory, save):
    """There is no shared default for a file that names nobody."""
    with pytest.raises(MissingUserError):
        memory.import_from(save("a.csv", "text\nOne\n"))


def test_turns_are_masked_and_reach_no_model(open_memory, save):
    """Imported turns are masked, and wait until the user asks for consolidation."""
    memory = open_memory(model=(model := ScriptedChatModel()))
    said = "My password is hunter2-Xy77"
    path = save("a.jsonl", [{"id": "1", "threadId": "t", "turnIndex": 0, "role": "user", "content": said}])
    memory.import_from(path, user := memory.for_user("mio"))
    assert memory.flush() == []
    assert (user.list()[0].text, model.prompts, memory.status().waiting_turns) == ("My password is [secret]", [], 1)
