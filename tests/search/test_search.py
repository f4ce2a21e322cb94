"""Each claim holds in RAM and by Chroma, and on both backends where the servers run."""

from datetime import timedelta

import pytest
from langchain_core.documents import BaseDocumentCompressor
from langchain_core.embeddings import Embeddings

from langgraph_memory.storage.postings import SEAL_AFTER
from tests.support.backends import backend  # noqa: F401
from tests.support.recall import Meaningless, chatter, say, space_of, texts, unrelated, write


class Placed(Embeddings):
    PLACES = (("query", [1, 0, 0]), ("same", [1, 0, 0]), ("near", [0.7, 0.714, 0]), ("far", [0, 0, 1]))

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return dict(self.PLACES)[text]


def test_scores_follow_similarity(open_store):
    """Scores fall from the best match to the worst, and a minimum between two of them cuts there."""
    user = open_store(embeddings=Placed()).for_user("u")
    for text in ("near", "same", "far"):
        user.add(text)
    hits = user.search("query")
    assert texts(hits) == ["same", "near", "far"]
    assert 1 > hits[0].score > hits[1].score > hits[2].score > 0
    assert texts(user.search("query", min_score=(hits[1].score + hits[2].score) / 2)) == ["same", "near"]


@pytest.mark.parametrize("size", [8, 384])
@pytest.mark.parametrize("others", [0, 300])
def test_keywords_win_under_a_meaningless_embedder(open_store, size, others):
    """Words, codes, typos and unspaced scripts are found with no help from vectors."""
    memory = open_store(embeddings=Meaningless(size))
    user = memory.for_user("u")
    wanted = {
        "ZX-9981": "The boiler's part number is ZX-9981",
        "ZX-9918": "The pump's part number is ZX-9918",
        "Which restaurnat did we like?": "The restaurant by the harbour was superb",
        "爬山": "喜欢在周末爬山",
        "アレルギー": "猫アレルギーがある",
        "Katze": "Ich habe zwei Katzen",
        "Who adopted dogs?": "Ben is adopting a dog",
    }
    write(memory, user, *wanted.values(), *unrelated(others))
    memory.flush()
    assert {query: user.search(query)[0].text for query in wanted} == wanted


def test_the_keyword_index_and_its_tail(open_store):
    """A memory is found whether its terms are in a sealed segment or not yet."""
    memory = open_store(embeddings=Meaningless())
    user = memory.for_user("u")
    for segment in range(2):
        write(memory, user, f"zebra{segment} quagga", *(f"filler {segment} {n}" for n in range(SEAL_AFTER)))
    user.add("okapi quagga")
    assert space_of(memory, user).unsealed == 1
    assert set(texts(user.search("quagga", limit=3))) == {"zebra0 quagga", "zebra1 quagga", "okapi quagga"}


def test_a_message_is_found_before_it_is_embedded(open_store):
    """Keywords find a message at once, in a search and in a block."""
    user = open_store(background=False).for_user("u")
    say(user, "The gate code is 4711.", *unrelated(3))
    assert user.search("gate code")[0].text == "The gate code is 4711."
    user.add("Owns a green kayak")
    assert "4711" in user.context("gate code")


def test_narrow_filters_are_complete(memory):
    """A filter, a kind or a scope that few memories pass gives them all, however far they are from the query."""
    user, agent = memory.for_user("u"), memory.for_user("u", agent_id="a")
    write(memory, memory.for_user("u", agent_id="other"), *(f"bicycle repair {n}" for n in range(700)))
    write(memory, user, "quartz", "basalt", metadata={"rock": True})
    write(memory, user, "granite", kind="semantic")
    agent.add("slate")
    memory.flush()
    assert set(texts(user.search("bicycle repair", filter={"rock": True}))) == {"quartz", "basalt"}
    assert texts(user.search("bicycle repair", kinds=["semantic"])) == ["granite"]
    assert set(texts(agent.search("bicycle repair"))) == {"quartz", "basalt", "granite", "slate"}
    assert len(memory.store.search(user.namespace(), query="bicycle repair", filter={"metadata": {"rock": True}})) == 2


def test_what_is_gone_is_not_found(memory):
    """Forgotten, expired and superseded memories and plain items never come up, and `as_of` sees the old revision."""
    user = memory.for_user("u")
    old, secret = user.add("Parks on level two"), user.add("Parks behind the bakery")
    user.add("Parks by the river", ttl=timedelta(0))
    memory.store.put(("memories", "u", "drafts"), "k", {"text": "Parks on the roof"})
    assert len(user.search("parks")) == 2
    user.update(old.id, "Parks on level five")
    user.forget(secret.id)
    assert texts(user.search("parks")) == ["Parks on level five"]
    assert texts(user.search("parks", as_of=secret.created_at)) == ["Parks on level two"]


def test_spaces_are_ranked_together(memory):
    """A team's or a tenant's memory outranks the user's own when it matches better."""
    user = memory.for_user("u", tenant_id="t", team_ids=["ops"])
    chatter(user, unrelated(40))
    memory.for_team("ops", tenant_id="t").add("Deploys freeze in December")
    memory.for_tenant("t").add("Expenses are due monthly")
    memory.for_team("sales", tenant_id="t").add("Deploys freeze never, deploys freeze never")
    assert user.search("deploys freeze")[0].text == "Deploys freeze in December"
    assert user.search("expenses due")[0].text == "Expenses are due monthly"


def test_members_duplicates_are_listed_once(memory):
    """The same words that two members shared are one hit."""
    for member in (memory.for_user(name, team_ids=["ops"]) for name in "ab"):
        member.share(member.add("No deploys on Friday").id, "ops")
    assert texts(memory.for_user("c", team_ids=["ops"]).search("deploys")) == ["No deploys on Friday"]


def test_an_answer_is_found_by_its_question(open_store):
    """A short answer that shares no word with the query is found by the question before it."""
    memory = open_store(embeddings=Meaningless())
    user = memory.for_user("u")
    chatter(user, unrelated(200))
    user.add_messages([("assistant", "Which dentist do you go to?"), ("user", "Dr Okafor.")], thread_id="t")
    memory.flush()
    assert "Dr Okafor." in texts(user.search("Which dentist do I go to?", limit=3))


def test_time_steers_the_search(memory, set_time):
    """Of like memories, the one from the period that the query names comes first."""
    set_time("2026-06-17T12:00Z")
    user = memory.for_user("u")
    days = {"yesterday": "2026-06-16", "2025年5月": "2025-05-20", "in March 2024": "2024-03-09"}
    days |= {"last March": "2026-03-02", "先週": "2026-06-09"}
    chatter(user, unrelated(30))
    ids = {when: say(user, "We went out for lunch.", thread=when, at=at)[0].id for when, at in days.items()}
    memory.flush()
    assert {when: user.search(f"lunch {when}")[0].id for when in days} == ids


def test_the_speaker_steers_the_search(memory):
    """A query that names a speaker, or asks what the assistant said, prefers their words."""
    user = memory.for_user("u")
    said = [
        ("user", "Ana", "I like jazz, Ben."),
        ("user", "Ben", "I like opera, Ana."),
        ("assistant", None, "Try funk."),
    ]
    user.add_messages([{"role": role, "name": name, "content": text} for role, name, text in said], thread_id="t")
    memory.flush()
    assert user.search("What does Ben like?")[0].name == "Ben"
    assert user.search("What does Ana like?")[0].name == "Ana"
    assert user.search("What did you suggest?")[0].role == "assistant"


@pytest.mark.parametrize("role", ["user", "assistant", "tool", None])
def test_any_part_of_a_long_text(memory, role):
    """A long message or document is found by a sentence deep inside, which the block quotes with the record's id."""
    user, filler = memory.for_user("u"), " ".join(unrelated(150))
    chatter(user, unrelated(100))
    text = f"{filler} The valve torque is 38 newton metres. {filler}"
    record = user.add_messages([(role, text)], thread_id="t")[0] if role else user.add(text, kind="semantic")
    memory.flush()
    assert user.search("What is the valve torque?")[0].text == text
    block = memory.for_user("u", thread_id="t").context("What is the valve torque?", budget=300)
    assert "38 newton metres" in block
    assert record.id in block


def test_labels_are_keywords(open_store):
    """A title, a topic and tags find their memory."""
    user = open_store(embeddings=Meaningless()).for_user("u")
    chatter(user, unrelated(20))
    user.add("Hold for ten seconds", metadata={"title": "Router reset", "topic": "network", "tags": ["wifi", 3]})
    assert {user.search(query)[0].text for query in ("router", "network", "wifi")} == {"Hold for ten seconds"}


def test_relations_are_followed(open_store):
    """Relations that share no word with the query come up behind the one that leads to them."""
    memory = open_store(embeddings=Meaningless())
    user = memory.for_user("u")
    write(memory, user, *unrelated(300))
    chain = [("user", "has manager", "Sato"), ("Sato", "leads", "Platform"), ("Platform", "occupies", "floor 9")]
    for triple in [*chain, ("Kim", "leads", "Sales")]:
        metadata = dict(zip(("subject", "relation", "object"), triple, strict=True))
        write(memory, user, " ".join(triple), form="relation", kind="semantic", metadata=metadata)
    memory.flush()
    query = "Where does my manager's team sit?"
    assert texts(user.search(query, limit=3)) == [" ".join(triple) for triple in chain]
    assert "floor 9" in user.context(query, budget=100)


@pytest.mark.parametrize("name", ["user", "ユーザー", "Nutzerin", "usuario"])
def test_relations_are_not_linked_through_the_user(open_store, name):
    """An extractor may call the user by a word of their own language."""
    memory = open_store(embeddings=Meaningless())
    user = memory.for_user("u")
    for triple in [(name, "has manager", "Sato"), (name, "drives", "Prius")]:
        metadata = dict(zip(("subject", "relation", "object"), triple, strict=True))
        write(memory, user, " ".join(triple), form="relation", kind="semantic", metadata=metadata)
    memory.flush()
    assert ["linked" in hit.why for hit in user.search("manager Sato", explain=True)] == [False, False]


def test_custom_stop_words(open_store):
    """A custom stop word counts for nothing in a query."""
    user = open_store(stop_words=["ACME", "弊社"]).for_user("u")
    user.add("Acme 弊社 handbook")
    assert "keywords" not in user.search("acme 弊社", explain=True)[0].why
    assert "keywords" in user.search("acme handbook", explain=True)[0].why


def test_a_search_explains_itself(memory):
    """The parts of an explanation add up to the order of the hits."""
    user = memory.for_user("u")
    chatter(user, unrelated(30))
    hits = user.search("Who repaired the camera?", explain=True)
    totals = [round(sum(hit.why.values()), 1) for hit in hits]
    assert totals == sorted(totals, reverse=True)
    assert user.search("camera")[0].why is None


class Shortest(BaseDocumentCompressor):
    broken: bool = False

    def compress_documents(self, documents, query, callbacks=None):
        if self.broken:
            raise RuntimeError(documents[0].page_content)
        return sorted(documents, key=lambda document: len(document.page_content))[:2]


@pytest.mark.parametrize(("broken", "first"), [(False, "tea"), (True, "green tea with jasmine")])
def test_a_reranker_has_the_last_word(open_store, caplog, broken, first):
    """A compressor's order stands, and its failure costs only a warning that quotes no memory."""
    user = open_store(reranker=Shortest(broken=broken)).for_user("u")
    for text in ("green tea with jasmine", "tea", "black tea"):
        user.add(text)
    hits = user.search("green tea with jasmine")
    assert (hits[0].text, len(hits)) == (first, 3)
    assert hits[0].score > hits[1].score > hits[2].score
    assert ("reranker" in caplog.text, "jasmine" in caplog.text) == (broken, False)
