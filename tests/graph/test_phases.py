"""Phases that hand a note on."""

import runpy
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from langgraph_memory import MemoryState, ModelError, UsageError
from langgraph_memory.testing import ScriptedChatModel
from tests.support.turns import WAYS, Chat, as_text, calling, chain, config, stored

PHASES = {"research": "Find the facts.", "plan": "Plan the work.", "implement": "Do the work."}
NOTES = ["Found: clay soil.", "Plan: add sand.", "Sand is in."]


@tool
def survey(plot: str) -> str:
    """Survey a plot."""
    return "RAW SURVEY DATA"


def phased(chat, phases=PHASES, **more):
    chat.graph = chat.memory.phases(phases, **more).compile(checkpointer=chat.memory.checkpointer)
    return chat


@pytest.mark.parametrize("way", WAYS)
def test_each_phase_starts_afresh(open_memory, way):
    """A later phase sees the request and the note before it, and the user sees only the last reply."""
    chat = phased(Chat(open_memory, [calling(("survey", {"plot": "A"})), *NOTES], way=way), tools=[survey])
    chat.user.add("The garden faces north")
    state = chat.say("Fix my garden.")
    research, plan, implement = map(as_text, chat.model.prompts[1:])
    assert all(text in research for text in ("Find the facts.", "faces north", "RAW"))
    assert all(text in plan for text in ("Plan the work.", "Fix my garden.", "clay"))
    assert "add sand" in implement
    assert not any(text in plan + implement for text in ("RAW", "faces north"))
    assert "clay" not in implement
    assert [message.content for message in state["messages"]] == stored(chat.memory) == ["Fix my garden.", NOTES[-1]]
    assert stored(chat.memory, form="handoff") == NOTES


def test_replays_store_each_note_once(open_memory):
    """A rerun phase replaces its note, and the next phase gets the new one."""
    chat = phased(Chat(open_memory, NOTES))
    chat.say("Fix my garden.")
    start = next(s for s in chat.graph.get_state_history(config()) if s.next == ("research",))
    chat.script("Found: chalk.", *NOTES[1:])
    chat.graph.invoke(None, config(**start.config["configurable"]))
    assert "chalk" in as_text(chat.model.prompts[-2])
    assert stored(chat.memory, form="handoff") == ["Found: chalk.", *NOTES[1:]]
    assert stored(chat.memory) == ["Fix my garden.", NOTES[-1]]


def test_a_phase_resumes_where_it_was_interrupted(open_memory):
    """Approval inside a phase's tool costs no second model call."""

    @tool
    def dig() -> str:
        """Dig."""
        return interrupt("May I?")

    chat = phased(Chat(open_memory, [calling(("dig", {})), *NOTES]), tools=[dig])
    assert "__interrupt__" in chat.say("Fix my garden.")
    chat.graph.invoke(Command(resume="Dug."), config())
    assert len(chat.model.prompts) == 4
    assert stored(chat.memory, form="handoff") == NOTES


def test_any_runnable_is_a_phase_inside_a_larger_graph(open_memory):
    """A function, an agent with memory of its own and a model all work, and the request is stored once."""
    chat = Chat(open_memory, [NOTES[1]])
    phases = {
        "research": RunnableLambda(lambda messages: NOTES[0]),
        "plan": create_agent(chat.model, middleware=[chat.memory.middleware()]),
        "implement": ScriptedChatModel(replies=NOTES[2:]),
    }
    piece = ("work", chat.memory.phases(phases).compile())
    graph = chain(piece, state=MemoryState, checkpointer=chat.memory.checkpointer)
    assert [m.content for m in graph.invoke({"messages": "Fix it."}, config())["messages"]] == ["Fix it.", NOTES[2]]
    assert stored(chat.memory, form="handoff") == NOTES
    assert [text for text in stored(chat.memory) if "Fix it." in text] == ["Fix it."]


def test_only_the_last_phase_streams(open_memory):
    """Hand-off notes stay out of the token stream."""
    graph = phased(Chat(open_memory, NOTES)).graph
    tokens = [chunk.content for chunk, _ in graph.stream({"messages": "Fix it."}, config(), stream_mode="messages")]
    assert tokens == ["Sand ", "is ", "in."]


def test_forgetting_reaches_the_notes_and_no_further(open_memory):
    """A note that repeats a memory goes with it, but forgetting a note spares the memories it was shown."""
    chat = phased(Chat(open_memory, ["The plot is in Tartu.", "Go to Tartu.", "Arrived."]))
    fact, other = chat.user.add("The garden is in Tartu"), chat.user.add("The garden faces north")
    chat.say("Fix my garden.")
    chat.user.forget(fact.id)
    assert stored(chat.memory, form="handoff") == ["Arrived."]
    chat.user.forget(chat.user.list(forms=["handoff"])[0].id)
    assert chat.user.get(other.id)


def test_mistakes_are_named(memory):
    """No phases, no model and no note each give an error that says what to do."""
    with pytest.raises(UsageError, match="instruction"):
        memory.phases({})
    with pytest.raises(UsageError, match="needs a model"):
        memory.phases(PHASES).compile().invoke({"messages": "Go."}, config())
    with pytest.raises(ModelError, match="'research' ended with no text"):
        memory.phases({"research": RunnableLambda(lambda _: "")}).compile().invoke({"messages": "Go."}, config())


def test_the_example_runs(gemini, tmp_path, monkeypatch, capsys):
    """It prints each hand-off and the answer."""
    gemini.replies = list(NOTES)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "phases.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert all(note in printed for note in NOTES)
