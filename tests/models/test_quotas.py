"""Hosted models' limits: Gemini's free tier, spent credit, Bedrock's throttling, and Vertex AI's rules."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest
from sqlalchemy import update

from langgraph_memory.errors import ModelError
from langgraph_memory.language.requests import REQUESTS
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.failures import model_error
from langgraph_memory.search.classifier import SENTENCES
from langgraph_memory.storage.schema import jobs
from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel
from tests.support.gemini import Failure, FreeTier
from tests.support.loopback import LoopbackServer
from tests.support.trust import execute, thread, turns

DAY = 86_400
PACIFIC_MIDNIGHT = 8 * 3600


@pytest.fixture
def tier(gemini, monkeypatch):
    """The free tier just after its day has begun, on a clock that the library's pacing shares."""
    gemini.tier = FreeTier()
    gemini.tier.skipped_seconds = DAY - (time.time() - PACIFIC_MIDNIGHT) % DAY + 1
    monkeypatch.setattr("langgraph_memory.search.pacing.time", gemini.tier)
    return gemini.tier


@pytest.fixture
def open_gemini(open_memory, gemini):
    """Opens a store that embeds with Gemini, and whose jobs run only in a flush."""

    def open_(**given):
        return open_memory(**{"embeddings": "gemini:gemini-embedding-2:128", "background": False, **given})

    return open_


@pytest.fixture(autouse=True)
def no_indexing(monkeypatch):
    """These tests are not about Chroma, which takes a second to load."""
    monkeypatch.setattr("langgraph_memory.storage.index.VectorIndex.run", lambda *_: False)


def notes(count):
    return turns(*(f"note {number}" for number in range(count)))


def next_minute(memory, tier):
    tier.skipped_seconds += 61
    execute(memory, update(jobs).where(jobs.c.kind == "embed").values(due_at=0))
    return memory.flush()


def embedded_texts(tier):
    return [text for _, model, texts in tier.accepted if "embedding" in model for text in texts]


def test_backlog_leaves_quota_for_queries(open_gemini, tier, caplog):
    """Queries are embedded in every minute of an import, in a later process too, at the cost of one refusal."""
    importer = open_gemini(consolidate=False)
    importer.for_user("ann").add_messages(notes(200), thread_id="t")
    (failure,) = importer.flush()
    assert "100 texts a minute" in failure.error and not failure.parked
    memory = open_gemini(consolidate=False)
    assert memory.status().unembedded == 120
    # The first search asks for the classifier's sentences. They and the backlog share 80 texts a minute.
    for _ in range(math.ceil((120 + len(SENTENCES)) / 80)):
        assert memory.status().unembedded > 0
        for number in range(3):
            memory.for_user("ann").search(f"note {number}")
        next_minute(memory, tier)
    assert memory.status().unembedded == 0
    assert len(tier.refused) == 1 and "keywords only" not in caplog.text


@pytest.mark.slow
def test_backlog_leaves_a_share_of_the_day(open_gemini, tier, gemini):
    """It stops at 800 texts and says what to set, queries go on, and after billing is on, `retry` finishes it."""
    memory = open_gemini(consolidate=False)
    memory.for_user("ann").add_messages(notes(1100), thread_id="t")
    for _ in range(12):
        (failure,) = next_minute(memory, tier)
    assert all(words in failure.error for words in ("1,000 texts a day", "billing", "reindex local"))
    assert memory.status().unembedded == 300
    memory.for_user("ann").search("note 7")
    assert embedded_texts(tier)[-1].endswith("query: note 7")
    tier.skipped_seconds += 61
    sent_before = len(embedded_texts(tier))
    memory.retry()  # On the free tier, this costs one more batch, and does not begin the day's count anew.
    for _ in range(3):
        next_minute(memory, tier)
    # The search has asked for the classifier's sentences, which go ahead of the backlog.
    assert [text.partition("text: ")[2] for text in embedded_texts(tier)[sent_before:]] == SENTENCES[:80]
    gemini.tier = None
    memory.retry()
    assert memory.flush() == [] and memory.status().unembedded == 0


def test_long_add_succeeds_and_embeds_no_text_twice(open_gemini, tier):
    """It is stored and found at once, and the background embeds only what the quota held back."""
    memory = open_gemini()
    record = memory.for_user("ann").add(" ".join(f"Sentence {number} is here." for number in range(3000)))
    assert memory.for_user("ann").search("2999")[0].id == record.id
    for _ in range(3):  # The search has asked for the classifier's sentences too.
        failures = next_minute(memory, tier)
    texts = embedded_texts(tier)
    assert failures == [] and memory.status().unembedded == 0 and len(texts) == len(set(texts)) > 100


def test_calibration_goes_before_the_backlog(open_gemini, tier, caplog):
    """A first chat during an import gets its query embedded, and the next minute goes to the built-in sentences."""
    memory = open_gemini(model=ScriptedChatModel(), consolidate=False)
    memory.for_user("ann").add_messages(notes(200), thread_id="old")
    memory.flush()
    memory.graph().invoke({"messages": "Which notes do I have?"}, thread("ann", "new"))
    assert len(tier.refused) == 1 and "keywords only" not in caplog.text
    next_minute(memory, tier)
    assert sum(text.endswith(REQUESTS[0]) for text in embedded_texts(tier)) == 1
    assert memory.status().unembedded > 100


def test_short_programs_finish_the_calibration_together(open_gemini, tier):
    """The sentences are more than a minute's quota. Each is sent once, although no program lasts for two minutes."""
    for _ in range(4):
        with open_gemini() as memory:
            memory.for_user("ann").add("Keeps bees")
            memory.for_user("ann").search("bees")
        tier.skipped_seconds += 61
    sent = [text.partition("text: ")[2] for text in embedded_texts(tier)]
    assert [text for text in sent if text in SENTENCES] == SENTENCES


def test_turn_does_not_wait_for_calibration(open_memory, monkeypatch):
    """The reply comes while the embedder still has the built-in sentences, which are then not sent again."""
    monkeypatch.setattr("langgraph_memory.search.examples._PATIENCE_SECONDS", 0.01)
    embeddings, release, answered = HashEmbeddings(), threading.Event(), []

    def embed(batch):
        if REQUESTS[0] in batch:
            answered.append(release.wait(10))
        return HashEmbeddings().embed_documents(batch)

    embeddings.embed_documents = embed
    memory = open_memory(embeddings=embeddings, model=ScriptedChatModel(), consolidate=False, background=False)
    memory.graph().invoke({"messages": "I live in Osaka"}, thread("ann", "t"))
    assert answered == []
    release.set()
    memory.flush()
    memory.graph().invoke({"messages": "I work in Kobe"}, thread("ann", "t"))
    assert answered == [True]


def test_daily_chat_quota_is_named_and_the_advice_works(open_memory, tier):
    """Extraction takes none of the chat model's calls. The error gives the limit, and a model that still answers."""
    tier.requests_per_day["gemini-3.8-flash"] = 2
    memory = open_memory(background=False)
    for text in ("I live in Osaka", "I work in Kobe"):
        memory.graph().invoke({"messages": text}, thread("ann", "t"))
        memory.flush()
    assert "gemini-3.5-flash-lite" in {model for _, model, _ in tier.accepted}
    advice = r"free tier's quota for gemini-3.8-flash, 2 requests a day.*gemini-3.5-flash-lite.*LANGGRAPH_MEMORY_MODEL"
    with pytest.raises(ModelError, match=advice):
        memory.graph().invoke({"messages": "And now?"}, thread("ann", "t"))
    assert len(tier.refused) == 1
    graph = open_memory(model="gemini-3.5-flash-lite", background=False).graph()
    assert graph.invoke({"messages": "And now?"}, thread("ann", "t"))["messages"][-1].text == "OK."


def test_model_with_no_free_quota(open_memory, tier):
    """Waiting would not help, so the error does not suggest it."""
    graph = open_memory(model="gemini-4-neon", background=False).graph()
    with pytest.raises(ModelError, match=r"quota for gemini-4-neon is zero.*billing"):
        graph.invoke({"messages": "Hi"}, thread("ann", "t"))


@pytest.mark.parametrize("status", [402, 429])
def test_spent_credit_is_named_and_costs_one_call(open_gemini, gemini, status):
    """The batch is neither sent again nor split, and its job is not parked."""
    gemini.embeddings = lambda _: Failure(status, "Your prepayment credits are depleted.")
    memory = open_gemini(consolidate=False)
    memory.for_user("ann").add_messages(notes(10), thread_id="t")
    (failure,) = memory.flush()
    assert "credit is used up" in failure.error and not failure.parked and len(gemini.requests) == 1


class _Throttling(BaseHTTPRequestHandler):
    """Answers every call as Bedrock does when it throttles."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.fake.calls += 1
        body = json.dumps({"message": "Too many requests, please wait before trying again."}).encode()
        self.send_response(429)
        self.send_header("x-amzn-ErrorType", "ThrottlingException")
        self.send_header("Retry-After", "25")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.slow
def test_bedrock_throttling_waits(open_memory):
    """The batch is not split, and the error carries the server's delay."""
    from botocore.config import Config
    from langchain_aws import BedrockEmbeddings

    with LoopbackServer(_Throttling) as bedrock:
        bedrock.calls = 0
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        embeddings = BedrockEmbeddings(endpoint_url=bedrock.url, config=Config(retries={"max_attempts": 0}), **keys)
        memory = open_memory(embeddings=embeddings, background=False)
        memory.for_user("ann").add_messages(notes(10), thread_id="t")
        (failure,) = memory.flush()
        assert "rate limit" in failure.error and bedrock.calls == 1
        with pytest.raises(ModelError) as caught:
            memory.for_user("ann").add("tea")
    assert caught.value.retry_after == 25


def test_bedrock_throttling_inside_a_stream():
    """It comes with no HTTP status, and is a rate limit all the same."""
    from botocore.exceptions import EventStreamError

    error = model_error(EventStreamError({"Error": {"Code": "throttlingException"}}, "ConverseStream"), "The model")
    assert "rate limit" in str(error) and error.retry_after


def test_vertex_location_is_named(open_gemini, monkeypatch):
    """A region that lacks the model is not taken for a wrong name."""
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    ann = open_gemini().for_user("ann")
    ann.add("tea")  # The client is made before a location is set, so that it uses the key and no other credentials.
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-central1")
    with pytest.raises(ModelError, match=r"location us-central1.*GOOGLE_CLOUD_LOCATION to global"):
        ann.add("coffee")


@pytest.mark.parametrize(("vertex", "least", "most"), [("true", 6144, 7400), ("false", 4096, 4700)])
def test_compaction_leaves_what_the_service_caches(open_memory, gemini, monkeypatch, vertex, least, most):
    """Vertex AI caches Gemini 3.8 Flash's prompts only from a greater length than the Gemini API does."""
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", vertex)
    said = [f"Message {number}. " + "Some more words. " * 22 for number in range(83)]
    graph = open_memory(consolidate=False, background=False, budget=0).graph()
    graph.invoke({"messages": turns(*said)}, thread("ann", "t"))
    assert "Message 0." not in gemini.chats[0].text
    assert least <= count_tokens(gemini.chats[0].text) <= most
