"""State and context schemas for graphs that use memory."""

from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel, UntrackedValue
from pydantic import Field
from typing_extensions import NotRequired, TypedDict

from langgraph_memory.support.private_apis import messages_delta_reducer

_UPDATES_PER_SNAPSHOT = 300
"""A turn updates `messages` three times, so the whole conversation is saved every 100 turns at first."""
_MESSAGES_PER_UPDATE = 2
"""Later it is saved after one update for every two messages that it holds, which is when it has grown by half."""


class _MessagesChannel(DeltaChannel[Any]):
    """Saves a longer conversation more rarely, so that all its snapshots together grow in step with it."""

    __slots__ = ("_least_updates",)

    @property
    def snapshot_frequency(self) -> int:
        length = len(self.get()) if self.is_available() else 0
        return max(self._least_updates, length // _MESSAGES_PER_UPDATE)

    @snapshot_frequency.setter
    def snapshot_frequency(self, updates: int) -> None:
        self._least_updates = updates


_Messages = Annotated[
    list[AnyMessage], _MessagesChannel(messages_delta_reducer(), snapshot_frequency=_UPDATES_PER_SNAPSHOT)
]
# Agents that run side by side each write `recalled` and `report`, and the last one's stay.
Recalled = Annotated[list[dict[str, Any]], UntrackedValue(list, guard=False)]
Report = Annotated[dict[str, Any], UntrackedValue(dict, guard=False)]


def last_written(_old: Any, new: Any) -> Any:
    return new


class MemoryState(TypedDict):
    """Like `MessagesState`, but a checkpoint saves what a step added instead of the whole conversation."""

    messages: _Messages
    recalled: NotRequired[Recalled]
    """The memories that this turn used. Returned and streamed, but never saved."""
    report: NotRequired[Report]
    """This turn's timings and token counts. Never saved."""


class StudioState(TypedDict):
    """`MemoryState` with `recalled` and `report` saved too, so that Studio can show them for past turns."""

    messages: _Messages
    recalled: NotRequired[Annotated[list[dict[str, Any]], last_written]]
    report: NotRequired[Annotated[dict[str, Any], last_written]]


class MemoryContext(TypedDict, total=False):
    """Whose memory a run uses. On a server with authentication, the account gives the user, tenant and teams."""

    user_id: Annotated[str, Field(description="The user whose memories are recalled and written.")]
    tenant_id: Annotated[str, Field(description="The user's organisation. Tenants share nothing.")]
    team_ids: Annotated[list[str], Field(description="Teams whose shared memories are recalled too.")]
    agent_id: Annotated[str, Field(description="Keeps what this agent learns apart from the user's other agents.")]
    timezone: Annotated[str, Field(description="The user's time zone, as an IANA name such as Asia/Tokyo.")]
    recall: Annotated[bool, Field(description="If false, the model is shown no memories.", default=True)]
    remember: Annotated[bool, Field(description="If false, nothing that is said in this run is stored.", default=True)]
