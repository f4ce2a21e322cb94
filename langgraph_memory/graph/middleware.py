"""The three nodes as one middleware for `create_agent`."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core import exceptions
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.utils import LC_AUTO_PREFIX, LC_ID_PREFIX
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command
from typing_extensions import NotRequired

from langgraph_memory.errors import ModelError
from langgraph_memory.graph.identity import Switches
from langgraph_memory.graph.runs import TurnStep
from langgraph_memory.graph.state import Recalled, Report, last_written
from langgraph_memory.graph.turn import AgentRequest, Answer, ModelCall, TurnRunner, Update
from langgraph_memory.models.messages import annotated, annotation_of, check_agent_reply, recipient_of, role_of
from langgraph_memory.models.providers import with_options
from langgraph_memory.prompt.thread import last_user_index
from langgraph_memory.support.twins import in_thread

Request = ModelRequest[Any]
Response = ModelResponse[Any]
ResponseWithUpdate = ExtendedModelResponse[Any]
_NO_CONFIG: RunnableConfig = {}
_LangChainRefusal: Any = getattr(exceptions, "ModelRefusalError", Exception)  # It came with langchain-core 1.7.5.


class RefusalError(ModelError, _LangChainRefusal):  # type: ignore[misc]
    """A model's refusal. It also subclasses LangChain's `ModelRefusalError`, where that exists.

    Code that catches the error from `ModelRefusalMiddleware` therefore still works when memory raises first.
    """

    def __init__(self, message: str, reply: AIMessage | None = None) -> None:
        super().__init__(message)
        self.raw_message = reply


class _ConfigHolder:
    """Carries a config in the agent's state without its contents being printed there."""

    def __init__(self, config: RunnableConfig) -> None:
        self.config = config


class _State(AgentState[Any]):
    """The keys that the middleware adds to the agent's state."""

    memory_config: NotRequired[Annotated[Any, PrivateStateAttr, UntrackedValue]]
    memory_recall: NotRequired[Annotated[Any, PrivateStateAttr, last_written]]
    """The question's id and annotation, until the turn ends and the annotation is put on the message.

    The model node cannot do that: a second write to `messages` would change the shape of its streamed update.
    """
    recalled: NotRequired[Recalled]
    report: NotRequired[Report]


class _Call(NamedTuple):
    """A model call that has been prepared."""

    call: ModelCall
    update: Update
    """What goes into the state with the reply."""
    next_step: Request | Answer
    """The request to send, or the answer if the cache has it."""


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """Recalls and builds the prompt in the model call, and remembers after the turn.

    The model call comes after every `before_model` hook, so the message is read as those have left it, in any order.
    """

    state_schema = _State

    def __init__(self, turns: TurnRunner, switches: Switches, *, manage_context: bool) -> None:
        self._turns = turns
        self._switches = switches
        self._manage_context = manage_context

    @property
    def name(self) -> str:
        """Deep Agents has a `MemoryMiddleware` too, and would drop it for any other of that name."""
        return "LangGraphMemory"

    # LangGraph passes the config to any hook that has a parameter named `config`.
    def before_agent(self, state: Any, runtime: Any, config: RunnableConfig = _NO_CONFIG) -> Update:
        """Check whose thread it is, and tidy up after a turn that never ended."""
        step, changed = self._turns.steps.give_ids(self._turns.steps.open(state, config, self._switches))
        step, unfinished = _with_recall(step, state)
        return _state_update(step, state, [*changed, *unfinished])

    def after_agent(self, state: Any, runtime: Any, config: RunnableConfig = _NO_CONFIG) -> Update:
        step, changed = _with_recall(self._turns.steps.open(state, config, self._switches), state)
        last = step.view.messages[-1]
        is_unknown_reply = isinstance(last, AIMessage) and not (last.tool_calls or annotation_of(last))
        if is_unknown_reply and not step.turn.has_answer and not step.view.mode.is_delegated:
            step = step.annotate(last, {"made": True})  # Middleware wrote it, as it does on reaching a limit.
            changed.append(step.view.messages[-1])
        self._turns.record(step)
        return _state_update(step, state, changed)

    async def abefore_agent(self, state: Any, runtime: Any, config: RunnableConfig = _NO_CONFIG) -> Update:
        return await in_thread(self.before_agent, state, runtime, config)

    async def aafter_agent(self, state: Any, runtime: Any, config: RunnableConfig = _NO_CONFIG) -> Update:
        return await in_thread(self.after_agent, state, runtime, config)

    # On Python 3.10, `get_config()` does not work in async code, so an extra hook passes the config through the state.
    if sys.version_info < (3, 11):

        def before_model(self, state: Any, runtime: Any, config: RunnableConfig = _NO_CONFIG) -> Update:
            return {"memory_config": _ConfigHolder(config)}

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> ResponseWithUpdate:
        call, update, next_step = self._begin(request)
        if isinstance(next_step, Answer):
            return _with_update(ModelResponse([next_step.reply]), next_step, update)
        response = handler(next_step)
        reply = _checked_reply(call, request, response)
        return _with_update(response, call.finish(reply) if reply else None, update)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> ResponseWithUpdate:
        call, update, next_step = await in_thread(self._begin, request)
        if isinstance(next_step, Answer):
            return _with_update(ModelResponse([next_step.reply]), next_step, update)
        response = await handler(next_step)
        reply = _checked_reply(call, request, response)
        return _with_update(response, await call.afinish(reply) if reply else None, update)

    def _begin(self, request: Request) -> _Call:
        holder = request.state.get("memory_config")
        config = holder.config if isinstance(holder, _ConfigHolder) else get_config()
        step, _ = _with_recall(self._turns.steps.open(request.state, config, self._switches), request.state)
        step.turn.has_answer = False
        step, recalled = self._turns.recall_for(step, request.model, request.messages)
        recalled_step, step = step, _with_summarised_memories(step, request.messages)
        question = step.view.question
        update: Update = {} if recalled is None else {"recalled": recalled}
        if question and (update or step is not recalled_step):
            update["memory_recall"] = {"id": question.id, "annotation": annotation_of(question)}

        tools = [tool if isinstance(tool, dict) else tool.name for tool in request.tools]
        options = (tools, request.tool_choice, request.model_settings, request.response_format)
        call = self._turns.begin_call(
            step,
            request.system_message,
            request.model,
            recipient=recipient_of(request.model, request.tools, request.model_settings),
            request=AgentRequest(_annotated_like(question, request.messages), options, self._manage_context),
        )
        if request.response_format is None and (cached := call.cached_answer()):
            return _Call(call, update, cached)

        system, *messages = call.prompt.messages
        model, settings = request.model, request.model_settings
        if added := call.model_options():
            model, settings = with_options(model, settings, added)
        if call.grounded:
            model = model.model_copy(update={"tags": [*(model.tags or ()), TAG_NOSTREAM]})
        changed = request.override(
            system_message=cast(SystemMessage, system),
            messages=cast(Any, messages),
            model=model,
            model_settings=settings,
        )
        return _Call(call, update, changed)


def _with_recall(step: TurnStep, state: Any) -> tuple[TurnStep, list[BaseMessage]]:
    """Put the state's `memory_recall` on its question, or on the summary that has taken that question's place."""
    recall, view = state.get("memory_recall"), step.view
    if not recall:
        return step, []
    index = view.index_of(recall["id"])
    if index is None and view.question and not view.is_from_user(view.question):
        index = view.question_index
    if index is None:
        return step, []
    step = step.annotate(view.messages[index], recall["annotation"])
    return step, [step.view.messages[index]]


def _with_summarised_memories(step: TurnStep, messages: Sequence[BaseMessage]) -> TurnStep:
    """If a summariser has removed earlier messages during the turn, move the memories they showed to the question."""
    earlier, question = step.turn.earlier_memories, step.view.question
    removed_ids = earlier.keys() - {message.id for message in messages} if earlier else ()
    if not (removed_ids and question):
        return step
    moved = [reference for id_ in list(earlier) if id_ in removed_ids for reference in earlier.pop(id_)]
    annotation = annotation_of(question)
    return step.annotate(question, annotation | {"memories": [*moved, *annotation.get("memories", ())]})


def _state_update(step: TurnStep, state: Any, changed: Sequence[BaseMessage]) -> Update:
    update: Update = {"memory_recall": None} if state.get("memory_recall") else {}
    if (changed or step.view.state.refused_ids) and (messages := step.messages_update(state, changed)):
        update["messages"] = messages
    return update


def _annotated_like(question: BaseMessage | None, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """A request's messages with the question's annotation. If they lack the question, their summary gets it."""
    if question is None:
        return messages
    same = (index for index in reversed(range(len(messages))) if messages[index].id == question.id)
    index = next(same, last_user_index(messages))
    if index is None:
        return messages
    return [*messages[:index], annotated(messages[index], **annotation_of(question)), *messages[index + 1 :]]


def _is_from_model(reply: AIMessage) -> bool:
    """Whether a chat model wrote a reply, and not middleware, as it does to report a failure.

    A model's reply has the id of its provider or its run. Any other has none, or one that LangChain has made up.
    """
    if not reply.id:
        return False
    is_made_up = reply.id.startswith(LC_AUTO_PREFIX) and not reply.id.startswith(LC_ID_PREFIX)
    return not is_made_up or bool(reply.response_metadata or reply.usage_metadata)


def _checked_reply(call: ModelCall, request: Request, response: Response) -> AIMessage | None:
    """Refuse an unusable reply as `respond` does. An agent may end in silence once its tools have done the work."""
    reply, view = response.result[0] if response.result else None, call.step.view
    if not isinstance(reply, AIMessage) or not _is_from_model(reply):
        return None
    if response.structured_response is None:
        used_tools = any(role_of(message) == "tool" for message in view.messages[view.question_index :])
        try:
            check_agent_reply(reply, may_be_empty=used_tools or request.response_format is not None)
        except ModelError as error:
            if any(block["type"] == "refusal" for block in reply.content_blocks):
                raise RefusalError(str(error), reply) from None
            raise
    call.step.turn.has_answer = not reply.tool_calls
    return reply


def _with_update(response: Response, answer: Answer | None, update: Update) -> ResponseWithUpdate:
    if answer is not None:
        response = replace(response, result=[answer.reply, *response.result[1:]])
        update = update | {"report": answer.report}
    return ExtendedModelResponse(response, Command(update=update) if update else None)
