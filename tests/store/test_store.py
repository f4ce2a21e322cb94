import asyncio
import sys
from datetime import timedelta

import pytest
from langgraph.store.base import InvalidNamespaceError, PutOp

from langgraph_memory import ChromaStore, ModelError, UsageError
from langgraph_memory.support import clock
from langgraph_memory.testing import HashEmbeddings
from tests.support.backends import backend  # noqa: F401
from tests.support.embeddings import PlacedEmbeddings, WatchedEmbeddings

with_and_without_query = pytest.mark.parametrize("query", [None, "anything"])


@pytest.fixture
def store(memory):
    return memory.store


@pytest.fixture
def wait(monkeypatch):
    """Moves the package's clock on."""

    def move(**span):
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + clock.span(timedelta(**span)))

    return move


@with_and_without_query
def test_a_prefix_matches_whole_labels(store, query):
    """`user1` reaches neither `user10` nor `user1-old`."""
    inside = [("people", "user1"), ("people", "user1", "factual")]
    for namespace in [*inside, ("people", "user10"), ("people", "user1-old")]:
        store.put(namespace, "k", {"text": "x"})
    assert sorted(item.namespace for item in store.search(("people", "user1"), query=query)) == inside
    assert store.list_namespaces(prefix=("people", "user1")) == inside


@with_and_without_query
def test_every_operator_of_a_filter_applies(store, query):
    """Numbers compare as numbers, and clauses join by AND."""
    for floor in (2, 9, 10, 40):
        store.put(("flats",), str(floor), {"floor": floor, "lift": floor == 9})
    between = {"floor": {"$gte": 9, "$lt": 40}}
    assert {item.key for item in store.search(("flats",), query=query, filter=between)} == {"9", "10"}
    assert [item.key for item in store.search(("flats",), query=query, filter=between | {"lift": False})] == ["10"]


@pytest.mark.parametrize("filter", [{"home": {"town": "Velden"}}, {"home.town": "Velden"}])
def test_a_nested_filter_matches_field_by_field(store, filter):
    """The value comes back unchanged, its null included."""
    value = {"home": {"town": "Velden", "rented": True, "flat": None}}
    store.put(("n",), "a", value)
    store.put(("n",), "b", {"home": {"town": "Orsa", "rented": False}})
    assert [item.value for item in store.search(("n",), filter=filter)] == [value]


def test_an_unknown_operator_is_refused(store):
    """Even an empty store says so, with the operators that there are."""
    with pytest.raises(ValueError, match=r"\$regex.*\$eq"):
        store.search(("n",), filter={"a": {"$regex": "1"}})


def test_an_expired_item_is_invisible_before_any_sweep(memory, store, wait):
    """Get, search, listing and recall omit it, and a read that refreshes does not bring it back."""
    user = memory.for_user("u")
    store.put(user.namespace(), "code", {"text": "The parking code is 4821"}, ttl=1)
    assert "4821" in user.context("parking code")
    wait(minutes=2)
    assert store.get(user.namespace(), "code", refresh_ttl=True) is None
    assert store.search(("memories",), refresh_ttl=True) == store.search(("memories",), query="parking") == []
    assert store.list_namespaces() == user.search("parking code") == user.list() == []
    assert user.context("parking code") == ""


def test_a_read_refreshes_a_ttl_unless_told_not_to(store, wait):
    """The sweep then deletes only what has expired."""
    for key in ("read", "peeked"):
        store.put(("n",), key, {"text": key}, ttl=10)
    wait(minutes=6)
    store.get(("n",), "read")
    store.get(("n",), "peeked", refresh_ttl=False)
    wait(minutes=6)
    store.sweep_ttl()
    assert [item.key for item in store.search(("n",), query="read peeked")] == ["read"]


def test_overwriting_keeps_the_creation_time_and_drops_the_old_vector(store):
    """With `index=False` the item is no longer found by a query."""
    store.put(("n",), "k", {"text": "tea"})
    first = store.get(("n",), "k")
    store.put(("n",), "k", {"text": "rain"}, index=False)
    second = store.get(("n",), "k")
    assert (second.created_at, second.value) == (first.created_at, {"text": "rain"})
    assert second.updated_at > first.updated_at
    assert store.search(("n",), query="tea") == []


def test_an_item_takes_the_best_score_of_its_fields(open_memory):
    """Scores are cosines, never distances."""
    store = open_memory(embeddings=PlacedEmbeddings({"east": [1, 0], "north": [0, 1], "between": [0.6, 0.8]})).store
    store.put(("n",), "two", {"parts": [{"t": "north"}, {"t": "east"}]}, index=["parts[*].t"])
    store.put(("n",), "one", {"t": "between"}, index=["t"])
    found = store.search(("n",), query="east")
    assert [(item.key, round(item.score, 2)) for item in found] == [("two", 1.0), ("one", 0.6)]


@with_and_without_query
def test_pages_hold_each_item_once(store, query):
    """That holds for items written in one batch, whose scores are equal."""
    store.batch([PutOp(("n", str(number % 3)), str(number), {"text": "same"}) for number in range(130)])
    pages = [store.search(("n",), query=query, limit=40, offset=offset) for offset in range(0, 160, 40)]
    assert sorted(int(item.key) for page in pages for item in page) == list(range(130))


def test_a_failed_batch_writes_nothing(open_memory):
    """An embedder that fails on one text stops the puts and the deletes beside it."""
    store = open_memory(embeddings=WatchedEmbeddings(poison="bad")).store
    store.put(("n",), "old", {"text": "old"})
    with pytest.raises(ModelError):
        store.batch(
            [PutOp(("n",), "old", None), PutOp(("n",), "a", {"text": "good"}), PutOp(("n",), "b", {"text": "bad"})]
        )
    assert [item.key for item in store.search(("n",))] == ["old"]


@pytest.mark.parametrize("value", [{"x": object()}, {"x": float("nan")}, {"x": 2**70}, {"x": "\ud800"}, ["list"]])
def test_a_value_that_json_cannot_hold_is_refused(store, value):
    """Nothing is stored in a changed form."""
    with pytest.raises(UsageError, match="The value"):
        store.put(("n",), "k", value)
    assert store.get(("n",), "k") is None


@pytest.mark.parametrize("namespace", [(), ("a.b",), ("",)])
def test_a_direct_batch_checks_namespaces_too(store, namespace):
    """A dot would make one label read as two."""
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(namespace, "k", {})])


def test_the_store_stands_alone_and_is_async(tmp_path, backend, wait):  # noqa: F811
    """It keeps its items across a restart, and takes `fields` and a default TTL."""
    options = {"embeddings": HashEmbeddings(), "fields": ["title"], "ttl": {"default_ttl": 5}, **backend}

    async def use():
        async with ChromaStore(tmp_path, **options) as store:
            await store.aput(("n",), "k", {"title": "tea", "body": "rain"})
        async with ChromaStore(tmp_path, **options) as store:
            (item,) = await store.asearch(("n",), query="tea")
            wait(minutes=6)
            return item.score, await store.aget(("n",), "k")

    assert asyncio.run(use()) == (pytest.approx(1, abs=0.01), None)


def test_the_store_and_the_handles_see_the_same_records(memory, store):
    """An edit through the store is searchable and in the history, and a delete forgets."""
    user = memory.for_user("ana@example.com")
    record = user.add("Likes tea", metadata={"topic": "drinks"})
    item = store.get(user.namespace("factual"), record.id)
    store.put(item.namespace, item.key, item.value | {"text": "Likes coffee"})
    (found,) = user.search("coffee")
    assert (found.id, found.text, found.metadata) == (record.id, "Likes coffee", {"topic": "drinks"})
    store.delete(item.namespace, item.key)
    assert user.search("coffee") == []
    assert [(event.event, event.cause) for event in user.history(record.id)] == [
        ("add", "add"),
        ("update", "store"),
        ("forget", "store"),
    ]


def test_one_key_in_two_kinds_makes_two_memories(memory, store):
    """Each has its own id, and plain items beside them are never recalled."""
    user = memory.for_user("u")
    for last in ("factual", "semantic", "settings"):
        store.put(("memories", "u", last), "k", {"text": f"tea in {last}"})
    found = user.search("tea")
    assert sorted(user.get(record.id).text for record in found) == ["tea in factual", "tea in semantic"]


@pytest.mark.parametrize("ram_mb", [64, 0])
def test_a_turn_is_found_before_it_is_embedded(open_memory, ram_mb):
    """It ranks below every match."""
    memory = open_memory(background=False, ram_mb=ram_mb)
    memory.for_user("u").add_messages([("user", "tea")], thread_id="t")
    assert [item.value["text"] for item in memory.store.search(("memories",), query="tea")] == ["tea"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="LangMem cannot be imported on Python 3.10")
def test_langmem_tools_run_unchanged(memory, store):
    """What they save is recalled, and what a handle adds is found by them."""
    import langmem

    options = {"namespace": ("memories", "{user_id}"), "store": store}
    manage, search = langmem.create_manage_memory_tool(**options), langmem.create_search_memory_tool(**options)
    user, config = memory.for_user("u"), {"configurable": {"user_id": "u"}}
    memory_id = manage.invoke({"content": "Likes green tea"}, config).split()[-1]
    manage.invoke({"content": "Likes black tea", "action": "update", "id": memory_id}, config)
    assert [(record.id, record.text) for record in user.search("tea")] == [(memory_id, "Likes black tea")]
    user.add("Plays the cello")
    assert "cello" in asyncio.run(search.ainvoke({"query": "cello", "limit": 1}, config))
    manage.invoke({"action": "delete", "id": memory_id}, config)
    assert "tea" not in search.invoke({"query": "tea"}, config)


def test_langmems_nested_content_is_read_as_its_text(memory, store):
    """That is how its store manager writes."""
    store.put(("memories", "u"), "k", {"kind": "Memory", "content": {"content": "Keeps bees"}})
    assert [(r.text, r.metadata) for r in memory.for_user("u").list()] == [("Keeps bees", {"kind": "Memory"})]
