"""Research, plan, implement: each phase stores a hand-off, and the next starts from the request and that alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel

from langgraph_memory.capture.turns import Recorder, handoff_id
from langgraph_memory.errors import ModelError, UsageError
from langgraph_memory.graph.nodes import Node, recall_node, remember_node
from langgraph_memory.graph.runs import TurnStep
from langgraph_memory.graph.state import MemoryContext, MemoryState
from langgraph_memory.graph.turn import GetModel, TurnRunner, Update
from langgraph_memory.models.messages import annotated, surround, text_of
from langgraph_memory.prompt.references import Shown, references_to
from langgraph_memory.prompt.thread import WITHHELD
from langgraph_memory.prompt.today import date_line, day_to_show
from langgraph_memory.search.block import Line
from langgraph_memory.storage.rows import new_id
from langgraph_memory.support.twins import in_thread

Agent = Runnable[Any, Any]

_TAKE_OVER = "The hand-off inside <memories> is the previous phase's work on this request. Build on it."
_HAND_OFF = (
    "End with a hand-off note. The next phase sees only the user's request and your last message, so put in it "
    "the findings, decisions, exact names and values, and open questions, and nothing else."
)


class _AgentCall(NamedTuple):
    """How a phase invokes its agent, and which memories that input shows."""

    agent: Agent
    input: Any
    config: RunnableConfig
    shown: Sequence[Shown]


@dataclass(frozen=True)
class _Phase:
    """One node of the graph of phases."""

    name: str
    work: str | Agent
    """An instruction for the default agent, or an agent of the user's own."""
    previous: str | None
    is_last: bool
    turns: TurnRunner
    recorder: Recorder
    default_agent: Callable[[], Agent]
    get_model: GetModel | None
    """The model of the default agent, if this phase uses that agent."""

    def run(self, state: Any, config: RunnableConfig) -> Update:
        call = self._begin(state, config)
        result = call.agent.invoke(call.input, call.config)
        return self._end(state, config, call, result)

    async def arun(self, state: Any, config: RunnableConfig) -> Update:
        call = await in_thread(self._begin, state, config)
        result = await call.agent.ainvoke(call.input, call.config)
        return await in_thread(self._end, state, config, call, result)

    def _begin(self, state: Any, config: RunnableConfig) -> _AgentCall:
        step = self.turns.prepare_call(self.turns.steps.open(state, config), self.get_model)
        request = step.view.question
        if request is None:
            raise UsageError("Phases work on a user's request. Start a run with input such as {'messages': 'Hello'}.")
        if step.view.is_private_turn:
            raise UsageError("Phases store their hand-offs, so they cannot run with remember=False.")
        if self.previous is None:
            messages, shown = self._first_prompt(step)
        else:
            messages, shown = self._prompt_after(self.previous, step, request)
        agent = self.default_agent() if isinstance(self.work, str) else self.work
        if not self.is_last:  # Only the last phase speaks to the user.
            config = merge_configs(config, {"tags": [TAG_NOSTREAM]})
        return _AgentCall(agent, {"messages": messages} if isinstance(agent, Pregel) else messages, config, shown)

    def _system_prompt(self) -> str:
        parts = [self.work] if isinstance(self.work, str) and self.work else []
        if self.previous:
            parts.append(_TAKE_OVER)
        if not self.is_last:
            parts.append(_HAND_OFF)
        return "\n\n".join(parts)

    def _first_prompt(self, step: TurnStep) -> tuple[list[BaseMessage], Sequence[Shown]]:
        """The first phase sees the thread and its memories, because the request may depend on them.

        It sees neither a private turn nor a reply that was withheld, since its hand-off is stored whatever it says.
        """
        left_out = set(map(id, self.recorder.private_turns(step.view).off_record()))
        on_record = [message for message in step.view.messages if id(message) not in left_out]
        prompt = self.turns.window(step, self._system_prompt(), messages=on_record if left_out else None).prompt()
        # A sub-agent that has memory too must not store these messages again, nor show their blocks twice.
        return [annotated(message, made=True) for message in prompt.messages], prompt.shown

    def _prompt_after(
        self, previous: str, step: TurnStep, request: BaseMessage
    ) -> tuple[list[BaseMessage], Sequence[Shown]]:
        view = step.view
        handoff = view.current(handoff_id(view, previous))
        lines = [Line(handoff, 0, len(handoff.text), False)] if handoff else []
        block = view.block(references_to(view.reach, lines, view.zone))
        date = date_line(day_to_show(view, request))
        request_with_handoff = annotated(surround(request, date, after=block.text or WITHHELD), made=True)
        # The hand-off may repeat what was recalled, so forgetting one of those memories has to reach this phase too.
        shown = [*block.shown, *view.block_of(request).shown]
        return [SystemMessage(self._system_prompt()), request_with_handoff], shown

    def _end(self, state: Any, config: RunnableConfig, call: _AgentCall, result: Any) -> Update:
        reply = _final_reply(result)
        text = text_of(reply.content).strip() if reply else ""
        if not text:
            raise ModelError(f"Phase {self.name!r} ended with no text. Have it return a message, text or messages.")
        step = self.turns.steps.open(state, config)
        row = self.recorder.record_handoff(step.view, self.name, text, call.shown)
        step.announce(handoff={"id": row.id, "phase": self.name, "text": row.text})
        return {"messages": [reply]} if self.is_last else {}


def _final_reply(result: Any) -> AIMessage | None:
    """The last thing that an agent said, whether it returned a state, a list of messages, a message or text."""
    said = result.get("messages") if isinstance(result, Mapping) else result
    last = said[-1] if isinstance(said, list) and said else said
    if isinstance(last, str):
        return AIMessage(last, id=new_id())
    return last if isinstance(last, AIMessage) else None


def build_phases(
    turns: TurnRunner,
    recorder: Recorder,
    get_model: Callable[[], BaseChatModel | None],
    phases: Mapping[str, str | Agent],
    tools: Sequence[Any],
) -> StateGraph[Any, Any, Any, Any]:
    works = list(phases.values()) if isinstance(phases, Mapping) else []
    if not works or not all(isinstance(work, (str, Runnable)) for work in works):
        raise UsageError(
            "Pass each phase's name with an instruction or a runnable, as in {'research': 'Find the facts.'}."
        )

    def required_model() -> BaseChatModel:
        model = get_model()
        if model is None:
            raise UsageError("A phase with an instruction needs a model. Set GOOGLE_API_KEY or pass Memory(model=...).")
        return model

    @cache
    def default_agent() -> Agent:
        from langchain.agents import create_agent

        return create_agent(required_model(), tools) if tools else required_model()

    names = list(phases)
    nodes = [recall_node(turns)]
    for previous, name in zip([None, *names], names, strict=False):
        model = required_model if isinstance(phases[name], str) else None
        phase = _Phase(name, phases[name], previous, name == names[-1], turns, recorder, default_agent, model)
        nodes.append(Node(name, phase.run, phase.arun))
    nodes.append(remember_node(turns))
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(MemoryState, context_schema=MemoryContext)
    return builder.add_sequence(nodes).add_edge(START, "recall")
