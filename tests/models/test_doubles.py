from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from langgraph_memory.testing import HashEmbeddings, ScriptedChatModel


@pytest.mark.parametrize(
    ("query", "near", "far"), [("Green TEA", "I like tea", "tax law"), ("爬山", "喜欢在周末爬山", "猫がいる")]
)
def test_overlap_gives_similarity(query, near, far):
    """Shared words, or shared character pairs, bring texts together."""
    embeddings = HashEmbeddings()
    scores = np.array(embeddings.embed_documents([near, far])) @ embeddings.embed_query(query)
    assert scores[0] > 0.2 > scores[1]


def test_script_is_followed():
    """Replies come in order, an exception is raised, the last reply repeats, and prompts are kept."""
    model = ScriptedChatModel(replies=["one", RuntimeError("down"), "two words"])
    assert model.invoke("a").text == "one"
    with pytest.raises(RuntimeError, match="down"):
        model.invoke("b")
    assert [chunk.text for chunk in model.stream("c")] == ["two ", "words"]
    assert model.invoke("d").text == "two words"
    assert [prompt[0].text for prompt in model.prompts] == ["a", "b", "c", "d"]


def test_threads_each_get_one_reply():
    """No reply is given twice or skipped."""
    model = ScriptedChatModel(replies=[str(number) for number in range(100)])
    with ThreadPoolExecutor(8) as pool:
        assert sorted(int(reply.text) for reply in pool.map(model.invoke, ["Hi"] * 100)) == list(range(100))


def test_streamed_agent_calls_tools():
    """Tool calls survive streaming, and a function can answer from the prompt."""

    def double(number: int):
        """Double a number."""
        return number * 2

    call = AIMessage("", tool_calls=[{"name": "double", "args": {"number": 21}, "id": "1"}])
    model = ScriptedChatModel(replies=lambda prompt: call if len(prompt) == 1 else f"It is {prompt[-1].text}")
    chunks = create_agent(model, [double]).stream({"messages": "Go"}, stream_mode="messages")
    assert [message.text for message, _ in chunks] == ["", "42", "It ", "is ", "42"]
