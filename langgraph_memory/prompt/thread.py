"""One thread as one caller may see it at this moment: its transcript in steps, with the memories that each showed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_memory.forgetting.transcripts import TranscriptFilter, Verdict
from langgraph_memory.models.messages import (
    all_tool_calls_of,
    annotated,
    annotation_of,
    is_generated,
    is_ours,
    role_of,
    says_something,
    text_of,
    tool_calls_of,
)
from langgraph_memory.prompt.references import NO_BLOCK, Block, BlockRenderer
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row, Space, message_record_id, stable_id
from langgraph_memory.storage.threads import Thread, ThreadState
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock

NO_RESULT = "This call was interrupted, and has no result."
NOT_RUN = "This call was not run, because its arguments were not valid JSON."
WITHHELD = "[Left out: it held something that has since been forgotten.]"
_RECALL_IS_OFF = "[Left out: memories are not shown in this turn.]"
_KEY_LENGTH = 12


@dataclass(slots=True)
class Step:
    """What a prompt keeps or leaves out whole: a user's message, or a reply with the results of all its tool calls."""

    messages: list[BaseMessage]
    from_user: bool
    block: Block = NO_BLOCK
    """The memories that stand before a user's message."""
    result_blocks: list[Block] = field(default_factory=list)
    """For each tool result, the memories that it shows. Only the memory tools show any."""
    abridged: list[BaseMessage] = field(default_factory=list)
    """The pastes and tool results that the prompt shows only in part."""
    day: int | None = None
    """The user's day when they sent the message, if the prompt gives it."""
    notice: str = ""
    """What is said after a user's message about their request to forget."""
    plan: str = ""
    tokens: int = 0

    @property
    def id(self) -> str | None:
        return self.messages[0].id

    @property
    def lost_memory(self) -> bool:
        return any(block.lost_memory for block in (self.block, *self.result_blocks))

    @property
    def lost_unreadable_memory(self) -> bool:
        return self.block.lost_unreadable_memory


def last_user_index(messages: Sequence[BaseMessage]) -> int | None:
    return next((index for index in reversed(range(len(messages))) if role_of(messages[index]) == "user"), None)


def message_key(message: BaseMessage) -> str:
    """A short digest that tells a message from the others in its thread, even if the graph's state gives no ids."""
    return id_key(message.id) if message.id else text_key(message)


def id_key(message_id: str) -> str:
    return stable_id(message_id)[:_KEY_LENGTH]


def text_key(message: BaseMessage) -> str:
    return stable_id(f"{role_of(message)}:{text_of(message.content)}")[:_KEY_LENGTH]


class Mode(NamedTuple):
    """How a step takes part in its thread."""

    shows_memories: bool = True
    records: bool = True
    is_private: bool = False
    """Whether the run has `remember=False`. Unlike with `records` off, no later turn stores its messages either."""
    is_delegated: bool = False
    """Whether the messages are a sub-agent's own, which begin with a task, and are not the thread's transcript."""
    injected: frozenset[str] = frozenset()
    """Like `ThreadState.injected`, for the run at hand."""
    paused_calls: frozenset[str | None] = frozenset()
    """The ids of the tool calls from before a pause. A reviewer may have written their results."""
    checkpoint_id: str | None = None


class ThreadView:
    """A read-only snapshot of a thread, and of the spaces in the caller's reach, for one step of a turn.

    `thread` is the thread's row, or `None` for a run without a thread id.
    """

    def __init__(
        self,
        reach: Reach,
        messages: Sequence[BaseMessage],
        thread: Thread | None,
        spaces: Sequence[Space],
        mode: Mode,
        *,
        ledger: Reader,
        blocks: BlockRenderer,
        transcript_filter: TranscriptFilter,
        zones: UserZones,
    ) -> None:
        self.reach = reach
        self.scope = reach.scope
        self.thread = thread
        self.mode = mode
        self.state = thread.state if thread and not mode.is_delegated else ThreadState()
        self.spaces = spaces
        self.space = next((space for space in spaces if space.path == self.scope.space), None)
        """The user's own space, which does not exist until something of theirs is stored."""
        self.zone: tzinfo = zones.of(reach, spaces)
        """The user's time zone."""
        self._zones = zones
        refused = set(self.state.refused_ids)
        self.messages = [message for message in messages if message.id not in refused] if refused else messages
        """The transcript, without what other users wrote into it."""
        self.ledger = ledger
        self._blocks = blocks
        self._filter = transcript_filter
        self._injected = () if mode.is_delegated else mode.injected.union(self.state.injected)
        if any(space.retracted for space in spaces) and any(map(is_generated, self.messages)):
            self.messages = [transcript_filter.redacted(self, message) for message in self.messages]
        newest_first = reversed(range(len(self.messages)))
        spoken = next((index for index in newest_first if self.is_from_user(self.messages[index])), None)
        self.question_index = last_user_index(self.messages) if spoken is None else spoken
        self.question = None if self.question_index is None else self.messages[self.question_index]
        """The user's newest message. Once a summariser has removed that, it is the summary."""

    def with_messages(self, messages: Sequence[BaseMessage]) -> "ThreadView":
        """The same snapshot, with other copies of the messages."""
        return ThreadView(
            self.reach,
            messages,
            self.thread,
            self.spaces,
            self.mode,
            ledger=self.ledger,
            blocks=self._blocks,
            transcript_filter=self._filter,
            zones=self._zones,
        )

    def is_from_user(self, message: BaseMessage) -> bool:
        """Whether the user wrote a message, and not a framework or a node of the graph that used the user's role."""
        if role_of(message) != "user" or is_generated(message):
            return False
        return not self._injected or message_key(message) not in self._injected

    def is_speech(self, message: BaseMessage) -> bool:
        """Whether a message is the user's, the assistant's or a tool's own, and so may be stored."""
        if is_ours(message):
            return False
        return self.is_from_user(message) if role_of(message) == "user" else not is_generated(message)

    def is_private(self, question: BaseMessage) -> bool:
        """Whether the turn that this message began ran with `remember=False`."""
        if annotation_of(question).get("private"):
            return True
        return bool(self.state.private) and message_key(question) in self.state.private

    @property
    def is_private_turn(self) -> bool:
        """Whether this run has `remember=False`, or goes on with a turn that had."""
        if self.question is None:  # It has been trimmed away, and may have been one of the private ones.
            return self.mode.is_private or bool(self.state.private)
        return self.mode.is_private or self.is_private(self.question)

    @property
    def may_record(self) -> bool:
        return self.mode.records and not self.is_private_turn

    @cached_property
    def thread_id(self) -> str:
        """The thread's id. A run that has none is told from other runs by its first message."""
        if self.scope.thread_id:
            return self.scope.thread_id
        first = next((message.content for message in self.messages if role_of(message) == "user"), None)
        return f"untitled-{stable_id(text_of(first))}"

    @property
    def today(self) -> int:
        return clock.day_of(clock.now(), self.zone)

    @property
    def question_text(self) -> str:
        return text_of(self.question.content) if self.question else ""

    def record_id(self, message: BaseMessage) -> str:
        """The id under which a message of this thread is stored, or would be."""
        return message_record_id(self.thread_id, message.id or f"{role_of(message)}:{text_of(message.content)}")

    def index_of(self, message_id: str | None) -> int | None:
        """Where a message stands in the transcript. The search starts at the end, so a long thread costs no more."""
        if message_id is None:
            return None
        newest_first = reversed(range(len(self.messages)))
        return next((index for index in newest_first if self.messages[index].id == message_id), None)

    def current(self, id: str) -> Row | None:
        """The user's own memory with this id, if it holds now."""
        return self.ledger.current(self.space.id, id) if self.space else None

    def stored_ids(self, messages: Iterable[BaseMessage]) -> set[str]:
        """The record ids of those messages that are stored, and hold now."""
        states = self.ledger.revision_states(self.space.id, map(self.record_id, messages)) if self.space else []
        return {id_ for id_, _revision, state in states if state == "current"}

    def block(self, references: Any) -> Block:
        return self._blocks.render(self.reach, self.spaces, references)

    def block_of(self, message: BaseMessage) -> Block:
        """The memories that a message's annotation refers to."""
        return self.block(annotation_of(message).get("memories"))

    def steps(self, messages: Iterable[BaseMessage], *, after_unseen: bool = False) -> list[Step]:
        """Some of the thread's messages as steps, without those that say what has been forgotten.

        `after_unseen` says that the model has also seen earlier messages, and so may have repeated those.
        """
        steps = _into_steps(messages)
        for step in steps:
            if step.from_user:
                step.block = self.block_of(step.messages[0])
            else:
                step.result_blocks = [self.block_of(result) for result in step.messages[1:]]
        if any(space.retracted for space in self.spaces) or any(step.lost_unreadable_memory for step in steps):
            steps = self._without_forgotten(steps, after_unseen=after_unseen)
        return steps if self.mode.shows_memories else [_without_memories(step) for step in steps]

    def _without_forgotten(self, steps: Sequence[Step], *, after_unseen: bool) -> list[Step]:
        kept = []
        for step, verdict in zip(steps, self._filter.judge(self, steps, after_unseen=after_unseen), strict=True):
            if verdict is Verdict.SHOW:
                kept.append(step)
            elif verdict is Verdict.REPLACE:
                kept.append(Step([annotated(AIMessage(WITHHELD, id=step.id), made=True)], from_user=False))
        return kept


def _without_memories(step: Step) -> Step:
    for index, block in enumerate(step.result_blocks, 1):
        if block is not NO_BLOCK:
            step.messages[index] = step.messages[index].model_copy(update={"content": _RECALL_IS_OFF})
    step.block, step.result_blocks = NO_BLOCK, [NO_BLOCK] * len(step.result_blocks)
    return step


def _into_steps(messages: Iterable[BaseMessage]) -> list[Step]:
    """Group messages so that every tool call has a result, as providers demand. A result with no call stands alone."""
    steps: list[Step] = []
    awaiting_result: dict[str, list[tuple[Step, int]]] = {}
    for message in messages:
        role, calls = role_of(message), all_tool_calls_of(message)
        if role == "tool":
            if isinstance(message, ToolMessage) and awaiting_result.get(message.tool_call_id):
                step, index = awaiting_result[message.tool_call_id].pop(0)
                step.messages[index] = message
            elif says_something(message) and not is_ours(message):
                steps.append(Step([message], from_user=False))
        elif role == "user" or calls or says_something(message):
            step = Step([message], from_user=role == "user")
            steps.append(step)
            # Some models give every call the same id, or none. A result then answers the newest reply that has it.
            awaiting_result.update({call["id"] or "": [] for call in calls})
            for index, call in enumerate(calls):
                awaiting_result[call["id"] or ""].append((step, len(step.messages)))
                text = NO_RESULT if index < len(tool_calls_of(message)) else NOT_RUN
                placeholder = ToolMessage(text, tool_call_id=call["id"] or "", name=call["name"])
                step.messages.append(annotated(placeholder, made=True))
    return steps
