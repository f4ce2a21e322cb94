import pytest
from langchain_core.embeddings import FakeEmbeddings

from langgraph_memory.errors import EmbedderMismatchError, ModelError
from langgraph_memory.search.classifier import SENTENCES
from langgraph_memory.testing import HashEmbeddings
from tests.support.backends import backend  # noqa: F401
from tests.support.embeddings import WatchedEmbeddings
from tests.support.trust import in_chroma, texts, turns


class Mirrored(HashEmbeddings):
    """Another vector space of the same size."""

    def _embed(self, text):
        return super()._embed(text)[::-1]


@pytest.mark.parametrize("other", [HashEmbeddings(12), Mirrored(8)])
def test_other_embedder_is_refused_until_reindex(open_memory, other):
    """The error names both sizes and the way out, nothing is half saved, and `reindex` switches Chroma too."""
    with open_memory(embeddings=HashEmbeddings(8)) as memory:
        memory.for_user("ann").add("tea")
        memory.flush()
    ann = (memory := open_memory(embeddings=other)).for_user("ann")
    for call in (ann.add, ann.search):
        with pytest.raises(EmbedderMismatchError, match=rf"size 8.*size {other.size}.*reindex"):
            call("coffee")
    assert texts(ann.list()) == ["tea"]
    memory.reindex()
    assert texts(ann.search("tea")) == ["tea"] and memory.flush() == []
    assert [vector.tolist() for vector, _, _ in in_chroma(memory)] == [other.embed_query("tea")]


def test_wrapper_of_the_same_embedder_is_accepted(open_memory):
    """It has another name, but gives the stored vectors."""
    open_memory().for_user("ann").add("tea")
    assert open_memory(embeddings=WatchedEmbeddings()).for_user("ann").add("coffee").text == "coffee"


def test_one_vector_for_three_texts(open_memory):
    """An embedder that answers a batch with one vector gives no text another's."""
    embeddings = HashEmbeddings()
    embeddings.embed_documents = lambda batch: [embeddings.embed_query(" ".join(batch))]
    memory, said = open_memory(embeddings=embeddings), ("tea", "coffee", "juice")
    memory.for_user("ann").add_messages(turns(*said), thread_id="t")
    assert memory.flush() == []
    assert sorted(vector.tolist() for vector, _, _ in in_chroma(memory)) == sorted(map(embeddings.embed_query, said))
    with pytest.raises(ModelError, match="one vector per text"):
        memory.for_user("ann").add("A long note. " * 200)


def test_vector_made_before_a_reindex_is_refused(open_memory):
    """A write that straddles the switch does not mix two spaces of one size."""
    embeddings = HashEmbeddings()
    memory = open_memory(embeddings=embeddings, background=False)
    memory.for_user("ann").add("tea")
    embeddings.embed_documents = lambda batch: [memory.reindex(Mirrored()) or embeddings.embed_query(batch[0])]
    with pytest.raises(EmbedderMismatchError):
        memory.for_user("ann").add("coffee")
    assert texts(memory.for_user("ann").list()) == ["tea"]


def test_failed_reindex_drops_nothing(memory):
    """The new embedder is tried before any vector goes."""
    memory.for_user("ann").add("tea")
    (down := WatchedEmbeddings()).down = True
    with pytest.raises(ModelError):
        memory.reindex(down)
    assert memory.status().unembedded == 0


def test_key_set_later_uploads_no_old_turn(open_memory, request):
    """The store keeps its embedder, flush says that it is not at hand, and nothing goes to Gemini."""
    with open_memory(background=False) as memory:
        memory.for_user("ann").add_messages(turns("I live in Osaka"), thread_id="t")
    gemini = request.getfixturevalue("gemini")
    memory = open_memory(embeddings=None)
    (failure,) = memory.flush()
    assert "HashEmbeddings" in failure.error and texts(memory.for_user("ann").search("Osaka")) == ["I live in Osaka"]
    assert not gemini.chats and not gemini.embeds


def test_answer_is_embedded_with_its_question(open_memory):
    """Whether the question came in the same batch or an earlier one."""
    memory = open_memory(embeddings=(embeddings := WatchedEmbeddings()))
    for said in (("Which city?", "Osaka", "Which ward?"), ("Kita",)):
        memory.for_user("ann").add_messages(turns(*said), thread_id="t")
        memory.flush()
    assert {"Which city?\nOsaka", "Which ward?\nKita"} <= set(embeddings.sent)


@pytest.mark.parametrize("model", [None, "default"])
def test_other_model_behind_the_same_class_is_refused(open_memory, model):
    """The class, the `model` attribute and the size are the same, and only the vectors differ."""
    first, second = HashEmbeddings(), HashEmbeddings()
    first.model = second.model = model
    second._embed = Mirrored()._embed
    with open_memory(embeddings=first, background=False) as memory:
        memory.for_user("ann").add("tea")
    with pytest.raises(EmbedderMismatchError, match="reindex"):
        open_memory(embeddings=second).for_user("ann").add("coffee")


def test_a_reindex_calibrates_another_model_of_the_same_name(open_memory):
    """What was fitted to the old model's vectors is not used for the new one's."""
    first, second = WatchedEmbeddings(8), WatchedEmbeddings(12)
    memory = open_memory(embeddings=first, background=False)
    memory.for_user("ann").add("tea")
    memory.for_user("ann").search("tea")
    memory.reindex(second)
    memory.for_user("ann").search("tea")
    assert set(SENTENCES) <= set(first.sent) & set(second.sent)


def test_random_test_double_opens_its_store_again(open_memory):
    """It never gives the same vector twice, so its name decides."""
    for text in ("tea", "coffee"):
        with open_memory(embeddings=FakeEmbeddings(size=64), background=False) as memory:
            assert memory.for_user("ann").add(text).text == text


def test_embedder_that_takes_ten_texts_a_call(open_memory):
    """A long `add` gets all its vectors, and the next one is not refused again."""
    embeddings, sizes = HashEmbeddings(), []

    def embed_ten(batch):
        sizes.append(len(batch))
        if len(batch) > 10:
            raise ValueError("The batch is too large.")
        return HashEmbeddings().embed_documents(batch)

    embeddings.embed_documents = embed_ten
    memory = open_memory(embeddings=embeddings, background=False)
    memory.for_user("ann").add("A long note. " * 1500)
    assert max(sizes) > 10 and memory.status().unembedded == 0
    sizes.clear()
    memory.for_user("ann").add("Another long note. " * 1500)
    assert 1 < max(sizes) <= 10
