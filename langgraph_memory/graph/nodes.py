"""`recall`, `respond` and `remember` as graph nodes, for `invoke` and `ainvoke` alike."""

from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.constants import TAG_NOSTREAM
from typing_extensions import TypedDict

from langgraph_memory.graph.runs import has_remember_node
from langgraph_memory.graph.turn import Answer, ModelCall, TurnRunner, Update
from langgraph_memory.models.failures import model_error
from langgraph_memory.models.messages import check_reply
from langgraph_memory.support.twins import in_thread, twin

Model = Runnable[Any, AIMessage]


class NodeInput(TypedDict):
    """The state that a node reads. Since `messages` has no reducer here, it takes on the graph's own channel."""

    messages: list  # type: ignore[type-arg]


class Node(Runnable[Any, Update]):
    """A node with a sync and an async way in. It can also be called from a node of one's own."""

    def __init__(
        self,
        name: str,
        run: Callable[[Any, RunnableConfig], Update],
        arun: Callable[[Any, RunnableConfig], Awaitable[Update]] | None = None,
    ) -> None:
        self.name = name  # `add_node` names the node by this,
        self.__name__ = name  # and `add_sequence` by this.
        self._run = run
        self._arun = arun or twin(run)

    def __repr__(self) -> str:
        return f"<memory node {self.name}>"

    def __call__(self, state: NodeInput, config: RunnableConfig | None = None) -> Update:
        return self.invoke(state, config)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return self._run(input, ensure_config(config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        return await self._arun(input, ensure_config(config))


def recall_node(turns: TurnRunner) -> Node:
    """The node that annotates the user's newest message, once, with references to the memories that fit it."""

    def run(state: Any, config: RunnableConfig) -> Update:
        step, given_ids = turns.steps.give_ids(turns.steps.open(state, config))
        step, recalled = turns.recall_for(step)
        if step.view.question is None:
            return {"recalled": []}
        if has_remember_node(config):  # The next node may call a model without asking for a prompt.
            turns.record_question(step)
        if recalled is None:
            return {}
        return {"messages": step.messages_update(state, [*given_ids, step.view.question]), "recalled": recalled}

    return Node("recall", run)


def remember_node(turns: TurnRunner) -> Node:
    def run(state: Any, config: RunnableConfig) -> Update:
        step = turns.steps.open(state, config)
        turns.record(step)
        step.turn.has_ended = not step.place.graph  # After a subgraph, the outer graph may still be at work.
        return {}

    return Node("remember", run)


def respond_node(turns: TurnRunner, get_model: Callable[[], Model | None], *, wrap_errors: bool) -> Node:
    """The node that calls the model.

    A model that we built from a name has `wrap_errors`, and fails with a `ModelError` that explains the cause. A user's
    own model object keeps its own errors, which their `RetryPolicy` may match on.
    """

    def begin(state: Any, config: RunnableConfig) -> tuple[ModelCall, Model | Answer]:
        """The call, and either the model to ask or an answer that needs none."""
        model = get_model()
        call = turns.begin_call(turns.steps.open(state, config), model=model)
        if model is None:
            return call, turns.answer_without_model(call)
        if cached := call.cached_answer():
            return call, cached
        return call, model.with_config(tags=[TAG_NOSTREAM]) if call.grounded else model

    def fail(error: Exception) -> NoReturn:
        raise model_error(error, "The chat model") if wrap_errors else error

    def run(state: Any, config: RunnableConfig) -> Update:
        call, source = begin(state, config)
        if isinstance(source, Answer):
            return _update(source)
        try:
            reply = source.invoke(call.prompt.messages, config, **call.model_options())
            check_reply(reply)
        except Exception as error:
            fail(error)
        return _update(call.finish(reply))

    async def arun(state: Any, config: RunnableConfig) -> Update:
        call, source = await in_thread(begin, state, config)
        if isinstance(source, Answer):
            return _update(source)
        try:
            reply = await source.ainvoke(call.prompt.messages, config, **call.model_options())
            check_reply(reply)
        except Exception as error:
            fail(error)
        return _update(await call.afinish(reply))

    return Node("respond", run, arun)


def _update(answer: Answer) -> Update:
    return {"messages": [answer.reply], "report": answer.report}
