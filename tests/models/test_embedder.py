import subprocess
import sys
import threading

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.models.embedder import Embedder, choose_embedder
from langgraph_memory.models.local import DEFAULT_EMBEDDER, LocalEmbeddings
from langgraph_memory.models.masking import mask_secrets
from langgraph_memory.testing import HashEmbeddings
from tests.support.gemini import Failure, Slow, rate_limit

DEFAULT = "local:ibm-granite/granite-embedding-311m-multilingual-r2"
MULTILINGUAL = "local:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
GEMINI = "gemini:gemini-embedding-2:768"


class Custom(Embeddings):
    def __init__(self, answer):
        self.answer = answer

    def embed_documents(self, texts):
        return self.answer(texts)

    def embed_query(self, text):
        return self.answer([text])[0]


def choose(given=None, remembered=None, timeout=5):
    return choose_embedder(given, remembered, timeout=timeout, mask=mask_secrets)


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True).stdout


def test_vectors_are_unit_rows():
    """Rows are float32 of length 1, and a zero vector stays zero."""
    vectors = choose(Custom(lambda _: [[3, 4], [0, 0], [1e30, 0]])).documents(["a", "b", "c"])
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, [[0.6, 0.8], [0, 0], [1, 0]])


@pytest.mark.parametrize(
    "answer",
    [[[1, 2]], [1, 2], [[1, 2], [1]], [[], []], [[1, np.nan], [1, 2]], [[1, 2], [np.inf, 2]], None, [["a"], ["b"]]],
)
def test_unusable_answer_is_refused(answer):
    """Anything but one finite vector per text, all of one size, is a ModelError."""
    with pytest.raises(ModelError, match="The embedder Custom"):
        choose(Custom(lambda _: answer)).documents(["a", "b"])


def test_secrets_are_not_sent():
    """The embedder sees masked queries and documents."""
    seen = []
    embedder = choose(Custom(lambda texts: seen.extend(texts) or [[1.0]]))
    embedder.query("my password is hunter2")
    embedder.documents(["card 4111 1111 1111 1111"])
    assert seen == ["my password is [secret]", "card [card number]"]


def test_failure_holds_no_text():
    """An embedder's exception becomes a ModelError that does not repeat its message."""

    def fail(texts):
        raise RuntimeError(f"cannot embed {texts}")

    with pytest.raises(ModelError, match="RuntimeError") as caught:
        choose(Custom(fail)).query("walnuts")
    assert "walnuts" not in str(caught.value)
    assert isinstance(caught.value.__cause__, RuntimeError)


def test_hung_call_is_abandoned():
    """A call that hangs fails, and does not hold up the next one."""
    release = threading.Event()
    embedder = choose(Custom(lambda texts: (texts == ["ok"] or release.wait()) and [[1.0]]), timeout=0.2)
    for call in (lambda: embedder.query("hang"), lambda: embedder.documents(["hang"])):
        with pytest.raises(ModelError, match="in time"):
            call()
    assert embedder.query("ok") == [1]
    release.set()


def test_threads_are_reused():
    """Calls in a row do not each start a thread."""
    threads = set()
    embedder = choose(Custom(lambda _: threads.add(threading.current_thread()) or [[1.0]]))
    for _ in range(50):
        embedder.query("a")
    assert len(threads) < 5


@pytest.mark.slow
def test_fork_and_exit_with_a_hung_call():
    """A forked child can embed, a hung call does not block the exit, and choosing imports nothing heavy."""
    script = """
import os, sys, time
from langgraph_memory.models.embedder import Embedder, ModelError, choose_embedder
from langgraph_memory.testing import HashEmbeddings
for name in ("local", "gemini"):
    choose_embedder(name, None, timeout=1, mask=str)
print({"onnxruntime", "google.genai", "huggingface_hub", "tokenizers"} & set(sys.modules), flush=True)
embedder = Embedder(HashEmbeddings(8), timeout=1)
embedder.query("a")
if not os.fork():
    print(len(embedder.query("a")), flush=True)
    os._exit(0)
os.wait()
embedder.embeddings.embed_query = lambda text: time.sleep(1000)
try:
    embedder.query("a")
except ModelError:
    print("abandoned")
"""
    assert run(script).split() == ["set()", "8", "abandoned"]


@pytest.mark.parametrize(
    ("given", "remembered", "name"),
    [
        (None, None, DEFAULT),
        ("local", GEMINI, DEFAULT),
        ("local", MULTILINGUAL, MULTILINGUAL),
        (LocalEmbeddings(), MULTILINGUAL, MULTILINGUAL),
        ("local:english", GEMINI, "local:sentence-transformers/all-MiniLM-L6-v2"),
        ("local:intfloat/e5-small-v2", None, "local:intfloat/e5-small-v2"),
        ("gemini", MULTILINGUAL, GEMINI),
        ("gemini:gemini-embedding-001:1536", None, "gemini:gemini-embedding-001:1536"),
        (None, GEMINI, GEMINI),
    ],
)
def test_choice_without_a_key(given, remembered, name, monkeypatch):
    """What is given beats what is remembered, and each name makes the same embedder again."""
    monkeypatch.setattr("langgraph_memory.models.local.DEFAULT_EMBEDDER", DEFAULT_EMBEDDER)  # No model is loaded.
    assert choose(given, remembered).name == choose(None, name).name == name
    assert choose(given, remembered).builtin


def test_key_decides_only_for_a_new_store(gemini):
    """A key picks Gemini for a new store, and never switches an old one."""
    assert (choose().name, choose(None, MULTILINGUAL).name) == (GEMINI, MULTILINGUAL)


def test_own_object_is_named_but_not_recreated():
    """A user's embedder is named by class and model, without secrets, and cannot be made from that name."""
    embeddings = HashEmbeddings()
    embeddings.model = "https://app:t0ps3cret@models.example/v1"
    embedder = Embedder(embeddings, timeout=1)
    assert (embedder.name, embedder.builtin) == ("HashEmbeddings(https://app:[secret]@models.example/v1)", False)
    assert choose(None, embedder.name) is choose(None, "HashEmbeddings") is choose(None, "gone:model") is None


def test_other_providers_go_through_langchain(gemini):
    """A "provider:model" string is its own name."""
    name = "google_genai:gemini-embedding-2"
    assert choose(name).name == choose(None, name).name == name


@pytest.mark.parametrize("name", ["locale", "nobody:model", "gemini:m:big", "gemini:m:7"])
def test_bad_name_is_refused(name):
    """A name that makes no embedder is the caller's mistake."""
    with pytest.raises(UsageError):
        choose(name)


def test_gemini_without_a_key_says_what_to_set():
    """A store that remembers Gemini opens without a key, and its calls name the variable."""
    with pytest.raises(ModelError, match="GOOGLE_API_KEY"):
        choose(None, GEMINI).query("a")


def test_gemini_gives_each_text_its_vector(gemini):
    """250 texts go in batches of at most 100, with the model's prefixes, and come back in order."""
    texts = [f"note {number}" for number in range(250)]
    embedder = choose()
    np.testing.assert_allclose(embedder.documents(texts), HashEmbeddings(768).embed_documents(texts), atol=1e-6)
    embedder.query("tea")
    assert [len(request.texts) for request in gemini.requests] == [100, 100, 50, 1]
    assert gemini.requests[0].texts[0] == "title: none | text: note 0"
    assert gemini.requests[-1].texts == ["task: search result | query: tea"]


def test_older_gemini_model_gets_a_task_type(gemini):
    """embedding-001 is told the task in a field, not in a prefix."""
    choose("gemini:gemini-embedding-001").query("tea")
    (request,) = gemini.requests
    assert (request.texts, request.body["requests"][0]["taskType"]) == (["tea"], "RETRIEVAL_QUERY")


def test_vertex(gemini, monkeypatch):
    """On Vertex AI each text gets its own vector too."""
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    texts = [f"note {number}" for number in range(20)]
    np.testing.assert_allclose(choose().documents(texts), HashEmbeddings(768).embed_documents(texts), atol=1e-6)
    assert all("/publishers/google/" in request.path for request in gemini.requests)


def test_blended_vector_is_refused(gemini):
    """One vector for three texts is an error."""
    gemini.embeddings = [{"embeddings": [{"values": [1.0] * 768}]}]
    with pytest.raises(ModelError, match="1 vectors for 3 texts"):
        choose().documents(["a", "b", "c"])


def test_documents_outlast_transient_failures(gemini):
    """A short rate limit and an overloaded server are retried."""
    gemini.embeddings = [rate_limit(0.05), Failure(503)]
    assert choose().documents(["a"]).shape == (1, 768)
    assert len(gemini.requests) == 3


@pytest.mark.parametrize(
    ("failure", "retry_after"),
    [(rate_limit(3), 3), (rate_limit(0.01, daily=True), 3600), (Failure(400), None), (Slow(30), None)],
)
def test_query_fails_fast(gemini, failure, retry_after):
    """A query is not retried after a long delay, a refusal or a timeout, and passes the server's delay on."""
    embedder = choose(timeout=5)
    embedder.query("warm")
    embedder.embeddings.timeout = 0.5
    gemini.embeddings = [failure]
    with pytest.raises(ModelError) as caught:
        embedder.query("a")
    assert (caught.value.retry_after, len(gemini.requests)) == (retry_after, 2)
