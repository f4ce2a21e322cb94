"""The three nodes as one middleware for `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.channels import UntrackedValue
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command
from typing_extensions import NotRequired

from langgraph_memory.graph.turn import ModelCall, Turns, Update
from langgraph_memory.messages import text_of

Request = ModelRequest[Any]
Response = ModelResponse[Any]
Outcome = ExtendedModelResponse[Any]


class _State(AgentState[Any]):
    recalled: NotRequired[Annotated[list[dict[str, Any]], UntrackedValue]]
    report: NotRequired[Annotated[dict[str, Any], UntrackedValue]]


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """Recalls before a turn, builds each model call's prompt, and remembers after the turn."""

    state_schema = _State

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    def before_agent(self, state: Any, runtime: Any) -> Update:
        return self._turns.recall(state, get_config())

    def after_agent(self, state: Any, runtime: Any) -> Update:
        return self._turns.remember(state, get_config())

    async def abefore_agent(self, state: Any, runtime: Any) -> Update:
        return await asyncio.to_thread(self.before_agent, state, runtime)

    async def aafter_agent(self, state: Any, runtime: Any) -> Update:
        return await asyncio.to_thread(self.after_agent, state, runtime)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Outcome:
        call, asked = self._begin(request)
        if isinstance(asked, ExtendedModelResponse):
            return asked
        try:
            response = handler(asked)
        except Exception:
            call.failed()
            raise
        return _finish(call, response)

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Outcome:
        call, asked = await asyncio.to_thread(self._begin, request)
        if isinstance(asked, ExtendedModelResponse):
            return asked
        try:
            response = await handler(asked)
        except Exception:
            await asyncio.to_thread(call.failed)
            raise
        return await asyncio.to_thread(_finish, call, response)

    def _begin(self, request: Request) -> tuple[ModelCall, Request | Outcome]:
        """The call, and either the request to send or the outcome if the cache has it."""
        own = request.system_message
        call = self._turns.call(request.messages, get_config(), text_of(own.content) if own else None, request.model)
        if request.response_format is None and (cached := call.cached()):
            return call, ExtendedModelResponse(ModelResponse([cached[0]]), Command(update=cached[1]))
        system, *messages = call.messages
        if own and not isinstance(own.content, str):  # its blocks may carry cache markers
            added = text_of(system.content).removeprefix(text_of(own.content))
            system = SystemMessage([*own.content, {"type": "text", "text": added.strip()}])
        model = request.model
        if call.grounded:
            model = model.model_copy(update={"tags": [*(model.tags or ()), TAG_NOSTREAM]})
        return call, request.override(
            system_message=cast(SystemMessage, system), messages=cast(Any, messages), model=model
        )


def _finish(call: ModelCall, response: Response) -> Outcome:
    first, *rest = response.result
    if not isinstance(first, AIMessage):
        return ExtendedModelResponse(response)
    reply, update = call.answered(first)
    return ExtendedModelResponse(replace(response, result=[reply, *rest]), Command(update=update))
