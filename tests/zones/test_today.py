"""The date in the prompt."""

import math
import re
import threading
from datetime import timedelta

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from sqlalchemy import Engine, event

from langgraph_memory import MemoryContext, UsageError
from langgraph_memory.search import vectorizer
from langgraph_memory.testing import ScriptedChatModel
from tests.support.turns import Chat, as_text, calling, chain, config

EVENING = "2026-05-11T20:00Z"
"""It is Monday the 11th in UTC and in Los Angeles, and Tuesday the 12th in Tokyo."""
MONDAY, TUESDAY = "[Today: 2026-05-11 Monday]", "[Today: 2026-05-12 Tuesday]"
TOKYO, LOS_ANGELES = "Asia/Tokyo", "America/Los_Angeles"


def dates_in(prompt):
    return re.findall(r"\[Today: [^]]*\]", prompt)


def agent(chat, **switches):
    middleware = [chat.memory.middleware(**switches)]
    return create_agent(chat.model, middleware=middleware, checkpointer=chat.memory.checkpointer)


def own_node(chat):
    def answer(state, config):
        return {"messages": [chat.model.invoke(chat.memory.prompt(state, config))]}

    return chain(answer, checkpointer=chat.memory.checkpointer)


GRAPHS = {
    "nodes": lambda chat: chat.graph,
    "no recall node": lambda chat: chain(
        chat.memory.respond, chat.memory.remember, checkpointer=chat.memory.checkpointer
    ),
    "only a node of one's own": own_node,
    "middleware": agent,
    "middleware without recall": lambda chat: agent(chat, recall=False),
    "unmanaged": lambda chat: agent(chat, manage_context=False),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_each_turn_keeps_its_date(open_memory, set_time, graph):
    """Each turn gives the user's date, and neither a journey nor a new day changes an earlier turn or its block."""
    chat = Chat(open_memory)
    chat.graph = GRAPHS[graph](chat)
    set_time(EVENING)
    chat.user.add("The wedding is on 20 June")
    prompts = []
    for zone in (TOKYO, None, LOS_ANGELES):
        chat.say("How many days until the wedding?", timezone=zone)
        prompts.append(chat.prompt)
    set_time("2026-05-14T20:00Z")
    chat.say("And now?")

    assert dates_in(chat.prompt) == [TUESDAY, TUESDAY, MONDAY, "[Today: 2026-05-14 Thursday]"]
    assert all(chat.prompt.startswith(prompt) for prompt in prompts)
    if graph in ("nodes", "middleware", "unmanaged"):
        assert "2026-05-12\n- The wedding" in chat.prompt


@pytest.mark.parametrize("switch", ["recall", "remember"])
def test_the_date_does_not_depend_on_a_runs_switches(open_memory, set_time, switch):
    """A run that is shown no memories, or stores nothing, still knows the date."""
    set_time(EVENING)
    chat = Chat(open_memory)
    chat.say("Hello", timezone=TOKYO, **{switch: False})
    assert chat.model.prompts[-1][-1].content == f"{TUESDAY}\n\nHello"
    assert str(chat.user.timezone) == (TOKYO if switch == "recall" else "UTC")


def test_the_context_names_the_zone(open_memory, set_time):
    """It wins over `configurable`, and `recalled` gives the user's days."""
    set_time(EVENING)
    chat = Chat(open_memory)
    chat.user.add("The wedding is on 20 June")
    context = MemoryContext(user_id="u", timezone=TOKYO)
    state = chat.graph.invoke({"messages": "When is the wedding?"}, config(timezone=LOS_ANGELES), context=context)
    assert dates_in(chat.prompt) == [TUESDAY]
    assert [item["date"] for item in state["recalled"]] == ["2026-05-12"]


def test_a_bad_zone_fails_the_run(open_memory):
    """The error quotes the name, and no model is asked."""
    chat = Chat(open_memory)
    with pytest.raises(UsageError, match="'JST' is not a time zone"):
        chat.say("Hello", timezone="JST")
    assert chat.model.prompts == []


def test_the_plan_still_ends_the_prompt(open_memory, set_time):
    """The date stands before it."""
    set_time(EVENING)
    chat = Chat(open_memory)
    chat.memory.for_user("u", thread_id="t").set_plan("Book the hall")
    chat.say("Go on")
    assert chat.model.prompts[-1][-1].content.startswith(f"{MONDAY}\n\nGo on\n\n<plan>")


def test_a_turn_past_midnight_keeps_its_day_without_recall(open_memory, set_time):
    """The call after a tool's result begins with the call before it."""
    set_time(EVENING)
    memory = open_memory()
    messages = [HumanMessage("Wait", id="q")]
    before = as_text(memory.prompt({"messages": messages}, config()))
    set_time("2026-05-12T20:00Z")
    after = as_text(memory.prompt({"messages": [*messages, calling(("wait", {}))]}, config()))
    assert MONDAY in before
    assert after.startswith(before)


def test_dates_outlast_a_compaction_without_recall(open_memory, set_time):
    """The turns that stay keep their date, although the first message of that day has left."""
    set_time(EVENING)
    chat = Chat(open_memory, context_limit=500)
    chat.graph = own_node(chat)
    for number in range(9):
        chat.say(f"Item {number}: " + "more words " * 25)
        assert dates_in(chat.prompt) == [MONDAY] * chat.prompt.count("Item ")
    assert "Item 0" not in chat.prompt


def test_a_turn_from_before_time_zones_is_shown_as_it_was(open_memory, set_time):
    """It gets no date, and its block keeps its UTC days."""
    set_time(EVENING)
    chat = Chat(open_memory)
    fact = chat.user.add("The wedding is on 20 June")
    annotation = {"for": "abcdef", "at": 1778529600000000, "memories": [["", fact.id, 1, 0, len(fact.text), False]]}
    old = [HumanMessage("When?", additional_kwargs={"langgraph_memory": annotation}), AIMessage("In June.")]
    chat.graph.invoke({"messages": [*old, HumanMessage("Thanks")]}, config(timezone=TOKYO))
    assert chat.model.prompts[-1][1].content.endswith("2026-05-11\n- The wedding is on 20 June\n</memories>\n\nWhen?")
    assert dates_in(chat.prompt) == [TUESDAY]


def test_every_phase_gets_the_date(open_memory, set_time):
    """It gets it once, even if it has memory of its own."""
    set_time(EVENING)
    chat = Chat(open_memory)
    inner = create_agent(chat.model, middleware=[chat.memory.middleware()])
    chat.memory.phases({"research": inner, "write": "Write."}).compile().invoke({"messages": "Plan it"}, config())
    assert [dates_in(as_text(prompt)) for prompt in chat.model.prompts] == [[MONDAY], [MONDAY]]


def test_a_cached_answer_is_served_on_another_day(open_memory, set_time):
    """The date is no part of the question."""
    chat = Chat(open_memory, ["Paris."], cache_ttl=timedelta(days=7))
    for thread, moment in enumerate([EVENING, "2026-05-13T20:00Z"]):
        set_time(moment)
        state = chat.say("What is the capital of France?", str(thread))
    assert state["report"]["cache_hit"]


def test_the_reply_without_a_model_quotes_no_date_line(memory):
    """It quotes memories only."""
    memory.for_user("u").add("The wedding is on 20 June")
    reply = memory.graph().invoke({"messages": "When is the wedding?"}, config())["messages"][-1].text
    assert "20 June" in reply
    assert dates_in(reply) == []


def test_a_new_zone_costs_a_turn_no_statement(open_memory, monkeypatch):
    """The zone is read with the user's space, and written with their message."""
    monkeypatch.setattr(vectorizer, "_RECHECK_SECONDS", math.inf)  # This read follows the clock, not the turns.
    memory = open_memory(model=ScriptedChatModel(), consolidate=False, background=False)
    graph, statements = memory.graph(), []

    def count(user, **zone):
        # A first turn is not counted: its node and its checkpoint race to claim the thread, so one or both may write.
        graph.invoke({"messages": "Hi"}, config(user, user))
        statements.clear()
        graph.invoke({"messages": "Hello"}, config(user, user, **zone))
        return len(statements)

    def note(_connection, _cursor, statement, *_):
        if not threading.current_thread().name.startswith("memory-"):  # Idle workers poll for jobs.
            statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        count("first")
        assert count("a", timezone=TOKYO) == count("b") > 0
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert str(memory.for_user("a").timezone) == TOKYO
