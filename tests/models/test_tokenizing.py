"""The converted tokenizer of the default model, against the library's reading of the original."""

import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import example, given, settings
from hypothesis import strategies as st

from langgraph_memory.models import conversion
from langgraph_memory.models.local import DEFAULT_EMBEDDER
from langgraph_memory.models.tokenizing import load_tokenizer

MAX_TOKENS = 512
PIECES = [
    *"  \n\t▁aeilnst.<>/",
    "the",
    "ing",
    "<mask>",
    "<bos>",
    "<table>",
    "</td>",
    "<image_soft_token>",
    "猫",
    "𠮷",
    "🧉",
]
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def both():
    revision = conversion._REVISIONS[DEFAULT_EMBEDDER]
    original = Path(hf_hub_download(DEFAULT_EMBEDDER, "tokenizer.json", revision=revision)).parent
    return [load_tokenizer(folder, MAX_TOKENS) for folder in (original, conversion.ensure_converted(DEFAULT_EMBEDDER))]


@pytest.mark.slow
@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=60).map("".join))
@example("a" * 9000)
@example(" " * 100)
def test_odd_texts_get_the_same_ids(both, text):
    """Runs of one character, added tokens and characters that fall back on bytes are among them."""
    original, converted = both
    assert converted(text) == original(text)


@pytest.mark.slow
def test_prose_gets_the_same_ids(both):
    """The docs have English, Japanese, tables and code, and some of their paragraphs are cut."""
    original, converted = both
    paragraphs = [part for page in DOCS.glob("*.md") for part in page.read_text("utf-8").split("\n\n")]
    expected = list(map(original, paragraphs))
    assert list(map(converted, paragraphs)) == expected
    assert max(len(tokens.ids) for tokens in expected) == MAX_TOKENS


def test_a_process_reads_little_of_the_default_model():
    """The library is given no merges and a tenth of the vocabulary, and the graph's file has no weights."""
    folder = conversion.ensure_converted(DEFAULT_EMBEDDER)
    model = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    assert model["merges"] == [] and len(model["vocab"]) < 30_000
    assert (folder / "encoder.onnx").stat().st_size < 2**20
