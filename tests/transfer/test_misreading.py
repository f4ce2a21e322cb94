"""An owner, a date or a speaker that a source gives is kept, and what is partial or ambiguous is said."""

import json
import re
from datetime import datetime, timezone

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from langgraph_memory import MissingUserError, UsageError

MAY, JUNE = "2026-05-01T10:00:00+00:00", "2026-06-01T10:00:00+00:00"
SPELLINGS = [("userId", "createdAt"), ("UserID", "CreatedAt"), ("USERID", "CREATEDAT"), ("user-id", "Created At")]
SHAPES = {
    "json": lambda text, ids: {"text": text, **ids},
    "nested": lambda text, ids: {"page_content": text, "metadata": ids},
    "beside an empty twin": lambda text, ids: {"text": text, "user_id": None, "created_at": None, **ids},
    "mem0": lambda text, ids: {"id": text, "memory": text, "hash": "", **ids},
    "cosmos": lambda text, ids: {"id": text, "threadId": text, "type": "fact", "content": text, **ids},
    "openai-messages": lambda text, ids: {"messages": [{"role": "user", "content": text}], **ids},
    "discovery-engine": lambda text, ids: {"id": text, "structData": {"text": text, **ids}},
}
LOG = [("user", "I keep bees."), ("system", "Be brief."), ("assistant", "You own a farm."), ("user", "No.")]


def dated(memory, name):
    return [(record.text, record.created_at.isoformat()) for record in memory.for_user(name).list()]


@pytest.mark.parametrize("shape", SHAPES)
def test_owners_and_dates_in_any_spelling(memory, user, save, shape):
    """Each person keeps their own memory with its date, although the import names another user."""
    records = [SHAPES[shape](f"Of {owner}", {owner: owner, date: MAY}) for owner, date in SPELLINGS]
    assert memory.import_from(save("a.jsonl", records), user).problems == []
    assert [dated(memory, owner) for owner, _ in SPELLINGS] == [[(f"Of {owner}", MAY)] for owner, _ in SPELLINGS]


def test_mem0_from_javascript(memory, user, save, database):
    """Its owners, dates, expiry and history are read, although all have other names than in Python."""
    memories = [
        {"id": "1", "memory": "Lives in Kobe", "hash": "", "userId": "ana", "createdAt": MAY, "updatedAt": JUNE},
        {"id": "2", "memory": "Has a pass", "hash": "", "userId": "ben", "expirationDate": "2020-01-01"},
    ]
    events = [("1", "Lives in Nara", "ADD", MAY, None), ("1", "Lives in Kobe", "UPDATE", MAY, JUNE)]
    script = "CREATE TABLE memory_history (memory_id, new_value, action, created_at, updated_at)"
    report = memory.import_from(save("a.jsonl", memories), user, history=database(script, memory_history=events))
    assert (report.expired, dated(memory, "ana"), user.list()) == (1, [("Lives in Kobe", MAY)], [])
    assert [hit.text for hit in memory.for_user("ana").search("lives", as_of="2026-05-15")] == ["Lives in Nara"]


def test_hosted_mem0(memory, user, save, texts):
    """A replaced memory was true until its successor was made, and a session is a thread."""
    mio = {"user_id": "mio", "session_id": "s"}
    memories = [
        {"id": "1", "memory": "Lives in Nara", "created_at": MAY, "updated_at": MAY, "replaced_by": "2", **mio},
        {"id": "2", "memory": "Lives in Kobe", "created_at": JUNE, "replaced_by": None, **mio},
        {"id": "3", "memory": "Wants a window seat", "session_id": "trip", "replaced_by": None},
    ]
    assert memory.import_from(path := save("a.jsonl", memories), user).format == "mem0"
    assert [(record.text, record.thread_id) for record in user.list()] == [("Lives in Kobe", "s")]
    assert [hit.text for hit in user.search("lives", as_of="2026-05-15")] == ["Lives in Nara"]
    assert texts(memory.for_user("mio", thread_id="trip")) == ["Wants a window seat"]
    assert memory.import_from(path, user).unchanged == 3


def test_memory_bank_scopes_and_authors(memory, save):
    """A scope's keys match in any spelling, and an event with no role is its author's."""
    events = [{"author": who, "content": {"parts": [{"text": who}]}} for who in ("user", "planner")]
    request = {"scope": {"UserID": "ana", "tenantId": "acme"}, "directContentsSource": {"events": events}}
    memory.import_from(save("a.jsonl", [request]))
    said = {record.text: record.role for record in memory.for_user("ana", tenant_id="acme").list()}
    assert said == {"user": "user", "planner": "assistant"}


def test_stores_and_checkpointers_that_name_users_their_own_way(memory, user, texts):
    """A user in an item's value, or under `userId` in a thread's config, keeps what is theirs."""
    store, saver = InMemoryStore(), InMemorySaver()
    graph = StateGraph(MessagesState).add_node("n", lambda _: {}).add_edge(START, "n").compile(checkpointer=saver)
    for name in ("ana", "ben"):
        store.put(("notes",), name, {"text": f"About {name}", "userId": name})
        graph.invoke({"messages": f"From {name}"}, {"configurable": {"thread_id": name, "userId": name}})
    memory.import_from(store, user)
    memory.import_from(saver, user)
    (about, said) = texts(memory.for_user("ana"))
    assert ("About ana" in about, said, texts(user)) == (True, "From ana", [])


@pytest.mark.parametrize("layout", ["[{}, {}]", "{}\n{}", "{}{}"])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_page_names_the_owner_of_its_records(memory, user, save, texts, layout, sort_keys):
    """It may do so before or after them."""
    pages = [{"userId": name, "memories": [{"text": f"Of {name}"}]} for name in ("ana", "ben")]
    memory.import_from(save("a.json", layout.format(*(json.dumps(p, sort_keys=sort_keys) for p in pages))), user)
    assert [texts(memory.for_user(name)) for name in ("ana", "ben", "mio")] == [["Of ana"], ["Of ben"], []]


def test_an_owner_after_a_long_list(memory, user, save):
    """Each list is longer than the reader's buffer, and the file is streamed all the same."""
    notes = [{"text": f"Note {number}", "embedding": "0" * 300_000} for number in range(8)]
    path = save("a.json", "".join(json.dumps({"notes": notes, "user_id": name}) for name in ("ana", "ben")))
    assert memory.import_from(path, user).problems == []
    assert [len(memory.for_user(name).list()) for name in ("ana", "ben", "mio")] == [8, 8, 0]


def test_a_page_that_is_cut_off_keeps_its_owner(memory, save, texts):
    """The records before the break are stored, and the break is reported."""
    report = memory.import_from(save("a.json", '{"user_id": "ana", "notes": [{"text": "One"}, {"text": "Tw'))
    assert (len(report.problems), texts(memory.for_user("ana"))) == (1, ["One"])


def test_a_date_beside_the_list_is_named(memory, user, save):
    """It is not passed over in silence, and the advice works."""
    path = save("a.json", json.dumps([{"date": MAY, "items": [{"text": "One"}]}]))
    assert any("--column created_at=date" in line for line in memory.import_from(path, user, dry_run=True).remarks)
    memory.import_from(path, user, columns={"created_at": "date"})
    assert dated(memory, "mio") == [("One", MAY)]


def each_log(save, rows):
    """The same messages as a table, one to a line, and all in one list."""
    header = ("role", "content", "user_id", "session_id")
    messages = [dict(zip(header, row, strict=True)) for row in rows]
    return {
        "table": save("a.csv", "\n".join(map(",".join, [header, *rows]))),
        "lines": save("a.jsonl", messages),
        "list": save("a.json", json.dumps({"messages": messages})),
    }


@pytest.mark.parametrize("layout", ["table", "lines", "list"])
def test_a_reply_goes_to_the_user_of_its_thread(memory, user, save, texts, layout):
    """Logs often name the user only on that user's own messages. A greeting comes before any of those."""
    rows = [
        ("assistant", "Hello Ana", "", "s"),
        ("user", "From Ana", "ana", "s"),
        ("user", "From Ben", "ben", "t"),
        ("assistant", "To Ana", "", "s"),
        ("user", "From nobody", "", "u"),
        ("assistant", "To Ben", "", "t"),
        ("assistant", "To nobody", "", "u"),
    ]
    assert memory.import_from(each_log(save, rows)[layout], user).problems == []
    ana, ben = memory.for_user("ana"), memory.for_user("ben")
    assert (texts(ana), texts(ben)) == (["From Ana", "Hello Ana", "To Ana"], ["From Ben", "To Ben"])
    assert texts(user) == ["From nobody", "To nobody"]
    assert len({record.thread_id for record in ana.list()}) == 1


@pytest.mark.parametrize("layout", ["table", "lines", "list"])
@pytest.mark.parametrize(("thread", "cause"), [("", "several users"), ("other", "none of the source's users")])
def test_a_reply_whose_user_is_unclear_goes_to_none(memory, user, save, layout, thread, cause):
    """It may repeat what any of them said."""
    rows = [("user", "From Ana", "ana", ""), ("user", "From Ben", "ben", ""), ("assistant", "To one", "", thread)]
    report = memory.import_from(each_log(save, rows)[layout], user)
    assert (report.added, [cause in problem.cause for problem in report.problems]) == (2, [True])


def test_the_advice_for_a_column_of_speakers_works(memory, user, save):
    """People's names are no roles, so they are offered as authors."""
    path = save("a.csv", "speaker,message\nAna,I like tea\n")
    assert re.findall(r"--column (\w+)", memory.import_from(path, user, dry_run=True).remarks[0]) == ["author"]
    assert memory.import_from(path, user, columns={"author": "speaker"}).problems == []
    assert user.list()[0].metadata["author"] == "Ana"


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ([{"count": 3, "next": "page=2"}], "count 2 more"),
        ([{"count": 3, "next": None, "previous": "page=2"}], "count 2 more"),
        ([{"nextPageToken": "t"}], "names a next page"),
        ([{"has_more": True}], "names a next page"),
        ([{"count": 2, "next": "page=2"}, {"count": 1, "next": None}], "count 1 more"),
        ([{"count": 2, "next": "page=2"}, {"count": 2, "next": None}, {"count": 1, "next": None}], None),
        ([{"nextPageToken": "t"}, {"nextPageToken": ""}], None),
    ],
)
def test_a_part_of_an_export_is_reported(memory, user, save, pages, cause):
    """The records are stored, and one problem says that more exist, unless the file holds every page."""
    pages = [{"results": [{"text": f"Note {number}"}], **page} for number, page in enumerate(pages)]
    for name, content in (("a.json", json.dumps(pages)), ("b.jsonl", pages)):
        report = memory.import_from(save(name, content), user)
        assert [cause in problem.cause for problem in report.problems] == ([True] if cause else [])
    assert len(user.list()) == len(pages)


def test_an_empty_file_is_mentioned(memory, user, save):
    """That is what a failed export leaves."""
    assert memory.import_from(save("a.json", ""), user).remarks == ["The source holds no records."]


def test_a_second_list_is_mentioned(memory, user, save):
    """What stands beside the records is not passed over in silence."""
    path = save("a.json", json.dumps({"results": [{"text": "One"}], "relations": [{"source": "a"}]}))
    assert "The list 'relations' was not read." in memory.import_from(path, user).remarks


@pytest.mark.parametrize("speaker", ["role", "Sender", "author"])
def test_a_chat_log_keeps_its_speakers(memory, user, save, database, speaker):
    """What an assistant claimed does not become a note. Every kind of table is read so, and again adds nothing."""
    rows = [(*message, session) for message, session in zip(LOG, "ssst", strict=True)]
    header = (speaker, "text", "sessionId")
    sources = [
        save("a.csv", "\n".join(map(",".join, [header, *rows]))),
        save("a.jsonl", [dict(zip(header, row, strict=True)) for row in rows]),
        database(f"CREATE TABLE log ({', '.join(header)})", log=rows),
    ]
    for source in sources:
        owner = memory.for_user(source.name)
        assert memory.import_from(source, owner).problems == []
        said = {(record.role, record.text): record.thread_id for record in owner.list() if record.form == "turn"}
        first, second, third = (said.pop(message) for message in LOG if message[0] != "system")
        assert (first == second != third, said) == (True, {})
        assert memory.import_from(source, owner).unchanged == 3


@pytest.mark.parametrize(("person", "model"), [("user", "assistant"), ("Human", "AI")])
def test_a_mistyped_role_is_one_bad_row(memory, user, save, person, model):
    """It does not turn the other messages into notes."""
    report = memory.import_from(save("a.csv", f"role,text\n{person},Hi\n{model},Hello\nusr,Bye\n"), user)
    assert ([problem.where for problem in report.problems], {r.form for r in user.list()}) == (["line 4"], {"turn"})


def test_a_cosmos_thread_stays_whole(memory, user, save, texts):
    """A document that names no user goes with the others of its thread."""
    said = [{"id": n, "threadId": "t", "turnIndex": n, "role": "user", "content": f"Said {n}"} for n in (1, 2)]
    memory.import_from(save("a.jsonl", [said[0] | {"userId": "ana"}, said[1]]), user, keep_users=True)
    assert texts(memory.for_user("ana")) == ["Said 1", "Said 2"]


def test_a_job_is_no_speaker(memory, user, save):
    """A role column with other values is plain metadata."""
    memory.import_from(save("a.csv", "text,role\nAna,assistant\nBen,manager\nCy,developer\n"), user)
    assert [record.form for record in user.list()] == ["note"] * 3


def test_the_hinted_list_is_one_that_holds_the_text(memory, user, save, texts):
    """A wrapper's own description is not taken for all there is, and the hint names no list that lacks a text."""
    wrapper = {"description": "Mine", "tags": ["a"], "tools": [{"url": "u"}], "tips": [{"text": "Use the stairs"}]}
    with pytest.raises(UsageError) as refusal:
        memory.import_from(path := save("a.json", json.dumps(wrapper)), user)
    (hinted,) = re.findall(r"--table (\w+)", str(refusal.value))
    memory.import_from(path, user, table=hinted)
    assert texts(user) == ["Use the stairs"]


def test_a_title_does_not_stand_in_for_nested_content(memory, user, save):
    """Rows that have a name and objects of an unknown shape are refused."""
    with pytest.raises(UsageError, match="--column text=NAME"):
        memory.import_from(save("a.jsonl", [{"title": "Trip", "tree": {"a": {"says": "Hello"}}}]), user)


def test_columns_that_may_be_an_owner_or_a_date_are_named(memory, user, save):
    """The advice to pass --user does not come without the column that may hold several people."""
    path = save("a.csv", "text,owner,ts\nOne,ana,2026-05-01\n")
    with pytest.raises(MissingUserError, match="If it is 'owner', give --column user_id=NAME"):
        memory.import_from(path)
    assert "If it is 'ts', give --column created_at=NAME" in memory.import_from(path, user, dry_run=True).remarks[0]
    memory.import_from(path, columns={"user_id": "owner", "created_at": "ts"})
    assert memory.for_user("ana").list()[0].created_at == datetime(2026, 5, 1, tzinfo=timezone.utc)
