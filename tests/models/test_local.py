"""The real local models. The first run downloads them."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from langchain_core.documents import Document

from langgraph_memory.errors import ModelError
from langgraph_memory.models import encoder
from langgraph_memory.models.encoder import shared_encoder
from langgraph_memory.models.local import DEFAULT_EMBEDDER, LocalEmbeddings, LocalReranker
from tests.support.hub import POOLING, tiny_model

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"


def start(script, **env):
    prelude = "import os, sys\nfrom langgraph_memory.models.local import LocalEmbeddings\n"
    command = [sys.executable, "-c", prelude + script]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **env})


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return output.split()


@pytest.mark.parametrize(
    ("model", "query", "texts"),
    [
        ("multilingual", "ペットは何ですか", ["猫を飼っています", "来週は大阪に出張です"]),
        ("multilingual", "Where do I work?", ["銀行に勤めています", "寿司が好きです"]),
        pytest.param(None, "ペットは何ですか", ["猫を飼っています", "来週は大阪に出張です"], marks=pytest.mark.slow),
        pytest.param(None, "Where do I work?", ["銀行に勤めています", "寿司が好きです"], marks=pytest.mark.slow),
        ("english", "Which pet do I have?", ["My cat is called Miso.", "The train leaves at nine."]),
        ("intfloat/e5-small-v2", "Which pet do I have?", ["My cat is called Miso.", "The train leaves at nine."]),
    ],
)
def test_meaning_decides(model, query, texts):
    """The text that answers the query is the closer one."""
    embeddings = LocalEmbeddings(model)
    right, wrong = np.array(embeddings.embed_documents(texts)) @ embeddings.embed_query(query)
    assert right > wrong + 0.03


@pytest.mark.slow
def test_the_default_model_gives_the_similarities_of_its_card():
    """The texts and the cosines, at all 768 dimensions, are the example in IBM's model card (Apache 2.0)."""
    queries = [
        "What is the tallest mountain in Japan?",
        "Wer hat das Lied Achy Breaky Heart geschrieben?",
        "ドイツの首都はどこですか？",
    ]
    passages = [
        "富士山は、静岡県と山梨県にまたがる活火山で、標高3776.12 mで日本最高峰の独立峰である。",
        "Achy Breaky Heart is a country song written by Don Von Tress. Originally titled Don't Tell My Heart and "
        "performed by The Marcy Brothers in 1991.",
        "Berlin ist die Hauptstadt und ein Land der Bundesrepublik Deutschland. Die Stadt ist mit rund 3,7 Millionen "
        "Einwohnern die bevölkerungsreichste Kommune Deutschlands.",
    ]
    stated = [[0.9393, 0.6899, 0.7627], [0.6780, 0.9598, 0.7062], [0.7818, 0.7342, 0.9172]]
    vectors = np.array(shared_encoder(DEFAULT_EMBEDDER).embed(queries + passages))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert vectors[:3] @ vectors[3:].T == pytest.approx(np.array(stated), abs=0.01)


def test_e5_gets_its_prefixes():
    """E5 reads a text differently as a query and as a document; other models do not."""
    e5, plain = LocalEmbeddings("intfloat/e5-small-v2"), LocalEmbeddings("english")
    assert e5.embed_query("tea") != e5.embed_documents(["tea"])[0]
    assert plain.embed_query("tea") == plain.embed_documents(["tea"])[0]


def test_batches_and_threads_change_nothing():
    """Each text gets the same vector in a batch as alone on another thread, odd and long texts included."""
    texts = ["", " ", "\x00\ud800", "猫" * 1_000_000, *(f"word {number} " * (number * 7 % 40) for number in range(30))]
    embeddings = LocalEmbeddings("multilingual")
    with ThreadPoolExecutor(4) as pool:
        alone = np.array(list(pool.map(embeddings.embed_query, texts)))
    assert (alone * embeddings.embed_documents(texts)).sum(axis=1).min() > 0.998
    assert embeddings.embed_documents([]) == []


def test_a_model_that_is_moved_to_a_processor_without_vnni_gives_the_same_vectors(monkeypatch):
    texts = ["My cat is called Miso.", "The train leaves at nine. " * 20]
    here = shared_encoder(ENGLISH).embed(texts)
    monkeypatch.setattr(encoder, "signed_weights_overflow", lambda trial: True)
    assert np.allclose(encoder.Encoder(ENGLISH).embed(texts), here, atol=1e-5)


def test_reranker():
    """The answer comes first with a score near 1, other metadata is kept, and the input is not changed."""
    documents = [
        Document("Kobe is known for its beef. " * 200),
        Document("Kobe has 1.5 million people.", metadata={"n": 1}),
    ]
    best, other = LocalReranker().compress_documents(documents, "How many people live in Kobe?")
    assert best.metadata == {"n": 1, "relevance_score": pytest.approx(1, abs=0.05)}
    assert other.metadata["relevance_score"] < 0.5
    assert documents[1].metadata == {"n": 1}
    assert LocalReranker().compress_documents([], "Who?") == []


@pytest.mark.slow
def test_later_runs_need_no_hub_and_survive_a_fork():
    """Once converted, a model loads without the hub's client, and a forked child embeds and exits normally."""
    LocalEmbeddings("english").embed_query("tea")
    script = """
model = LocalEmbeddings("english")
vector = model.embed_query("tea")
child = os.fork()
is_same = model.embed_query("tea") == vector
exit_code = os.waitstatus_to_exitcode(os.wait()[1]) if child else 0  # The parent prints after the child.
print(is_same, "huggingface_hub" in sys.modules, flush=True)
sys.exit(exit_code)
"""
    assert finish(start(script)) == ["True", "False", "True", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.slow
def test_the_runtime_starts_no_telemetry():
    """ONNX Runtime's uploader would show as threads that appear when the model loads."""
    script = """
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
before = len(os.listdir("/proc/self/task"))
LocalEmbeddings("english").embed_query("tea")
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert finish(start(script)) == ["0"]


@pytest.mark.slow
def test_exit_while_embedding():
    """A process ends cleanly while a daemon thread is inside the model."""
    script = """
import threading, time
model = LocalEmbeddings("english")
model.embed_query("tea")
def work():
    while True:
        model.embed_query("tea")
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert finish(start(script)) == ["done"]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache with XDG_CACHE_HOME")
@pytest.mark.slow
def test_folder_is_converted_once_by_racing_processes(tmp_path):
    """Processes that start at once on a model in a folder all get it, and leave one converted copy."""
    folder = tmp_path / "mine"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).symlink_to(hf_hub_download(ENGLISH, name))
    script = f"print(LocalEmbeddings({str(folder)!r}).embed_query('tea')[0])"
    processes = [start(script, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2)]
    assert [float(finish(process)[0]) for process in processes] == [
        LocalEmbeddings("english").embed_query("tea")[0]
    ] * 2
    assert sum(path.is_dir() for path in (tmp_path / "langgraph-memory" / "models").iterdir()) == 1


@pytest.mark.parametrize(("config", "words"), [('{"model_type": "mpnet"}', "not a plain BERT"), ("{", "be loaded")])
def test_unusable_model_is_explained(tmp_path, monkeypatch, config, words):
    """Another architecture, or a broken file, is a ModelError."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "config.json").write_text(config)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(ModelError, match=words):
        LocalEmbeddings(tmp_path).embed_query("tea")


@pytest.fixture
def embed_with(tmp_path_factory, monkeypatch):
    """Embeds a text with a tiny model in a folder, in which one settings file is replaced."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def embed(file, settings):
        folder = tmp_path_factory.mktemp("model")
        for name, data in (tiny_model() | {file: json.dumps(settings).encode()}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        return LocalEmbeddings(folder).embed_query("green tea")

    return embed


def test_pooling_is_read_in_both_spellings(embed_with):
    """Sentence Transformers has written it as flags and as a name."""
    first = embed_with(POOLING, {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})
    mean = embed_with(POOLING, {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    assert (
        embed_with(POOLING, {"pooling_mode": "cls"}) == first != mean == embed_with(POOLING, {"pooling_mode": "mean"})
    )


@pytest.mark.parametrize(
    ("file", "settings", "words"),
    [
        (POOLING, {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False}, "by max_tokens,"),
        (POOLING, {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "by cls_token and mean_tokens"),
        (POOLING, {"pooling_mode": "lasttoken"}, "by lasttoken"),
        (POOLING, {"pooling_mode": ["cls", "max"]}, "by cls and max"),
        ("modules.json", [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}], "a Dense module"),
    ],
)
def test_what_is_not_implemented_is_refused(embed_with, file, settings, words):
    """Such a model would give other vectors than those that it was trained to give."""
    with pytest.raises(ModelError, match=f"{words}.*LangChain object"):
        embed_with(file, settings)
