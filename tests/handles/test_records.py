import asyncio
import inspect
import time
from datetime import date, datetime, timedelta, timezone

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from langgraph_memory import Handle, LimitError, ModelError, NotFoundError, UsageError
from langgraph_memory.support import limits
from tests.support.backends import backend  # noqa: F401
from tests.support.embeddings import PlacedEmbeddings, WatchedEmbeddings


@pytest.fixture
def user(memory):
    return memory.for_user("u")


def test_a_memory_is_kept_as_given_across_a_restart(open_memory):
    """Its text is not masked or trimmed, and its metadata keeps its types."""
    text, metadata = " My password is hunter2-Zx9\n", {"tags": ["a"], "n": 1, "text": None}
    with open_memory() as memory:
        record = memory.for_user("u").add(text, kind="semantic", metadata=metadata)
    assert (record.text, record.kind, record.metadata) == (text, "semantic", metadata)
    assert open_memory().for_user("u").get(record.id) == record


def test_an_update_keeps_the_id_and_the_past(user):
    """Search gives today's text, `as_of` that day's, and `history` both."""
    old = user.add("Lives in Osaka")
    new = user.update(old.id, "Lives in Fukuoka")
    assert (new.id, new.created_at) == (old.id, old.created_at)
    assert [record.text for record in user.search("lives")] == ["Lives in Fukuoka"]
    assert [record.text for record in user.search("lives", as_of=old.valid_from)] == ["Lives in Osaka"]
    assert user.search("lives", as_of=date(2020, 1, 1)) == []
    assert [(event.event, event.text, event.valid_to) for event in user.history(old.id)] == [
        ("add", "Lives in Osaka", new.valid_from),
        ("update", "Lives in Fukuoka", None),
    ]


def test_a_forgotten_memory_has_only_its_history(user):
    """No revision returns under `as_of`, an update does not revive it, and forgetting twice is harmless."""
    record = user.add("Lives in Osaka")
    user.update(record.id, "Lives in Fukuoka")
    user.forget(record.id)
    user.forget(record.id)
    assert user.get(record.id) is None
    assert user.search("lives") == user.search("lives", as_of=record.valid_from) == user.list() == []
    assert [event.event for event in user.history(record.id)] == ["add", "update", "forget"]
    with pytest.raises(NotFoundError):
        user.update(record.id, "Lives in Kobe")


def test_a_ttl_ends_a_memory(user):
    """Its history goes with it."""
    record = user.add("The door code is 4821", ttl=timedelta(milliseconds=1))
    time.sleep(0.01)
    assert user.get(record.id) is None
    assert user.search("door code") == user.history(record.id) == []


def test_pages_hold_each_memory_once_and_erase_takes_them_all(memory, user):
    """No default page size cuts a whole-user operation short."""
    ids = [user.add(f"Note {n}", kind=("factual", "episodic", "semantic")[n % 3]).id for n in range(260)]
    pages = [user.list(limit=40, offset=offset) for offset in range(0, 280, 40)]
    assert [record.id for page in pages for record in page] == [record.id for record in user.list()] == ids[::-1]
    user.erase()
    assert user.list() == user.search("note") == memory.store.search(()) == []
    assert user.context("note") == ""


def test_filters_and_kinds_narrow_search_and_list(user):
    """A tag matches by membership."""
    wanted = user.add("Deploy on Friday", kind="semantic", metadata={"tags": ["ops", "db"], "floor": 10})
    user.add("Deploy on Monday", metadata={"tags": ["ops"], "floor": 9})
    for narrow in ({"filter": {"tags": "db"}}, {"filter": {"floor": {"$gt": 9}}}, {"kinds": "semantic"}):
        assert [r.id for r in user.search("deploy", **narrow)] == [r.id for r in user.list(**narrow)] == [wanted.id]


@pytest.mark.parametrize("ram_mb", [64, 0])
def test_scores_fall_and_a_minimum_removes_only_the_unrelated(open_memory, ram_mb):
    """Three memories stand at cosine 1.0, 0.7 and 0.0 from the query."""
    places = {"query": [1, 0], "alpha": [1, 0], "beta": [0.7, 0.714], "gamma": [0, 1]}
    user = open_memory(embeddings=PlacedEmbeddings(places), ram_mb=ram_mb).for_user("u")
    for text in ("gamma", "alpha", "beta"):
        user.add(text)
    first, second, third = found = user.search("query")
    assert [record.text for record in found] == ["alpha", "beta", "gamma"]
    assert 1 >= first.score > second.score > third.score >= 0
    assert [r.text for r in user.search("query", min_score=(second.score + third.score) / 2)] == ["alpha", "beta"]


@pytest.mark.parametrize(("query", "text"), [("爬山", "喜欢在周末爬山"), ("アレルギー", "猫アレルギーがある")])
def test_text_without_spaces_is_found(user, query, text):
    """Chinese and Japanese queries rank their own memory first."""
    for other in ("喜欢在周末爬山", "猫アレルギーがある", "毎朝コーヒーを飲む", "在北京工作", "Plays chess"):
        user.add(other)
    assert user.search(query)[0].text == text


def test_a_conversation_is_stored_with_speakers_and_times(user):
    """System prompts are left out, and parts are read as their text."""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 80}}
    stored = user.add_messages(
        [
            SystemMessage("Be brief."),
            {"role": "User", "content": "Hello", "name": "Aiko", "created_at": "2026-05-01T09:00:00+09:00"},
            HumanMessage([{"type": "text", "text": "one"}, image, {"type": "text", "text": "two"}]),
            HumanMessage([image]),
            AIMessage("Hi"),
        ],
        thread_id="t",
    )
    assert [(r.role, r.name, r.text) for r in stored] == [
        ("user", "Aiko", "Hello"),
        ("user", None, "one\ntwo"),
        ("assistant", None, "Hi"),
    ]
    assert stored[0].created_at == datetime(2026, 5, 1, tzinfo=timezone.utc)


def test_messages_with_ids_or_times_are_stored_once(user):
    """The same words said twice are two messages."""
    timed = {"role": "user", "content": "again", "created_at": "2026-05-01"}
    for _ in range(2):
        user.add_messages([HumanMessage("hello", id="1"), timed, timed], thread_id="t")
    assert sorted(record.text for record in user.list()) == ["again", "again", "hello"]


def test_secrets_are_masked_in_turns_and_for_the_embedder(open_memory):
    """`add` keeps its text, but the embedder does not get the secret."""
    memory = open_memory(embeddings=(embeddings := WatchedEmbeddings()))
    user, said = memory.for_user("u"), "My card is 4111 1111 1111 1111"
    (turn,) = user.add_messages([("user", said)], thread_id="t")
    assert user.add(said).text == said
    user.search(said)
    memory.flush()
    assert len(embeddings.sent) >= 3
    assert not any("4111" in text for text in (turn.text, *embeddings.sent))


def test_turns_outlive_an_embedder_that_is_down(open_memory, caplog):
    """They are found by keywords, with a warning; `add` says that it failed, and stores nothing."""
    memory = open_memory(embeddings=(embeddings := WatchedEmbeddings()))
    user, embeddings.down = memory.for_user("u"), True
    user.add_messages([("user", "I keep bees")], thread_id="t")
    with pytest.raises(ModelError):
        user.add("Keeps goats")
    assert [record.text for record in user.search("bees")] == ["I keep bees"]
    assert "keywords only" in caplog.text
    assert [failure.job for failure in memory.flush()] == ["embed"]
    embeddings.down = False
    memory.retry()
    assert (memory.flush(), memory.status().unembedded) == ([], 0)


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda u: u.add(" \n"), UsageError, "empty"),
        (lambda u: u.add(None), UsageError, "must be a string"),
        (lambda u: u.add("a\x00b"), UsageError, "position 1"),
        (lambda u: u.add("x", kind="fact"), UsageError, "factual, episodic, semantic"),
        (lambda u: u.add("x", ttl=5), UsageError, "timedelta"),
        (lambda u: u.add("x", metadata=[1]), UsageError, "must be a dict"),
        (lambda u: u.add("x" * (limits.MAX_TEXT + 1)), LimitError, "2,000,000"),
        (lambda u: u.add("x", metadata=nested(5000)), LimitError, "nested"),
        (lambda u: u.add("x", metadata={"a": "x" * limits.MAX_JSON}), LimitError, "8,000,000"),
        (lambda u: u.search("x" * (limits.MAX_QUERY + 1)), LimitError, "100,000"),
        (lambda u: u.search(None), UsageError, "must be a string"),
        (lambda u: u.search("x", limit=-1), UsageError, "limit"),
        (lambda u: u.search("x", min_score="high"), UsageError, "min_score"),
        (lambda u: u.search("x", as_of="01/02/2026"), UsageError, "ISO 8601"),
        (lambda u: u.search("x", as_of="2026"), UsageError, "ISO 8601"),
        (lambda u: u.list(forms=["fact"]), UsageError, "note, turn"),
        (lambda u: u.update("nope", "x"), NotFoundError, "nope"),
        (lambda u: u.set_plan("x"), UsageError, "thread_id"),
        (lambda u: u.add_messages("hello", thread_id="t"), UsageError, "must be a list"),
        (lambda u: u.add_messages([("user", "a")], thread_id=""), UsageError, "thread_id"),
        (lambda u: u.add_messages([("user", "a"), ("Aiko", "b")], thread_id="t"), UsageError, r"messages\[1\].*role"),
        (
            lambda u: u.add_messages([("user", "a"), {"role": "user", "text": "b"}], thread_id="t"),
            UsageError,
            "content",
        ),
        (lambda u: u.add_messages([("user", "a")] * (limits.MAX_BATCH + 1), thread_id="t"), LimitError, "100,000"),
    ],
)
@pytest.mark.parametrize("backend", [{}], ids=["embedded"])
def test_bad_input_names_its_cause_and_stores_nothing(user, call, error, cause):
    """Each refusal is one of the package's own errors."""
    with pytest.raises(error, match=cause):
        call(user)
    assert user.list() == []


def test_every_method_has_an_async_twin(user):
    """The twin does the same."""
    names = {name for name in vars(Handle) if not name.startswith("_")} - {"namespace", "timezone"}
    twins = {name for name in names if inspect.iscoroutinefunction(getattr(Handle, name))}
    assert twins == {f"a{name}" for name in names - twins}
    record = asyncio.run(user.aadd("Likes tea"))
    assert asyncio.run(user.alist()) == [record]
