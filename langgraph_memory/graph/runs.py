"""A step's place in its graph run: what it shares with other steps, who is speaking, and how it updates the state."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite

from langgraph_memory.capture.turns import Recorder, StoredTexts
from langgraph_memory.errors import UsageError
from langgraph_memory.forgetting.requests import Outcome
from langgraph_memory.forgetting.transcripts import TranscriptFilter
from langgraph_memory.graph.identity import (
    ALL_ON,
    Switches,
    ThreadEntrance,
    context_for,
    outermost,
    runtime_of,
    switches_of,
    with_timezone,
)
from langgraph_memory.graph.origins import Origins, is_task, origins_of
from langgraph_memory.models.messages import (
    ANNOTATION_KEY,
    annotated,
    asked_at,
    is_generated,
    role_of,
    text_of,
    tool_calls_of,
)
from langgraph_memory.prompt.references import BlockRenderer
from langgraph_memory.prompt.thread import Mode, ThreadView, message_key
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.conversations import RecallEntry
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row, new_id, stable_id
from langgraph_memory.storage.threads import Thread, Threads, ThreadState
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import private_apis

_RUNS_UNDER_WAY = 4096
_REPORTED_LENGTH = 500
_TOOL_NODE = "tools:"
_id_of = attrgetter("id")
_PROBE = [HumanMessage("", id="first"), HumanMessage("", id="second")]


class Place(NamedTuple):
    """Where in a run a step is."""

    graph: str
    """The checkpoint namespace of the step's graph, which is empty for the outermost one."""
    is_under_tool: bool
    """Whether a tool has called that graph."""
    checkpoint_id: str | None
    """The outermost graph's checkpoint from which the step began."""

    @classmethod
    def of(cls, config: RunnableConfig, *, is_tool: bool) -> "Place":
        """Read a step's place from its config.

        A tool call id in the config normally means that a tool has called the graph. With `is_tool`, the step is
        itself that tool call, so the id is ignored.
        """
        configurable = config.get("configurable", {})
        graph = configurable.get("checkpoint_ns", "").rpartition("|")[0]
        has_call_id = not is_tool and "lc_tool_call_id" in config.get("metadata", {})
        is_under_tool = has_call_id or any(node.startswith(_TOOL_NODE) for node in graph.split("|"))
        return cls(graph, is_under_tool, (configurable.get("checkpoint_map") or {}).get(""))


@dataclass
class Turn:
    """The progress of one run's work on one message of the user's."""

    question_id: str | None = None
    graphs: set[str] = field(default_factory=set)
    """The graphs whose state has held that message."""
    has_followed_branch: bool = False
    stored_as: int | None = None
    """A hash of the id and the text that the message had when this run stored it."""
    stored_row: Row | None = None
    """Its row, without the text."""
    stored_texts: StoredTexts = field(default_factory=dict)
    earlier_memories: dict[str | None, list[Any]] = field(default_factory=dict)
    """The references that earlier messages in the prompt showed, by message id. Recall left those memories out."""
    unsaved_recall: list[RecallEntry] | None = None
    """What was recalled for the message, until that is stored with it."""
    has_nominated: bool = False
    """Whether the message has been checked for being a request to forget."""
    unstored_request: Row | None = None
    """The message, if it may be such a request and this run does not store it."""
    has_settled: bool = False
    outcome: Outcome | None = None
    forgotten: list[dict[str, Any]] = field(default_factory=list)
    """What has been forgotten during this turn, as the report gives it."""
    has_asked_model: bool = False
    has_answer: bool = False
    """Whether the model's last reply was an answer, and not a tool call."""
    has_ended: bool = False


@dataclass
class Run:
    """What the steps of one graph run share, in all of its subgraphs."""

    control: object
    """LangGraph's object for the run. Holding it keeps its `id()`, which is part of the key, from being reused."""
    thread: Thread | None = None
    entered_as: tuple[Reach, int] | None = None
    """The caller's reach and space id when `thread` was read. If either changes, as on erasure, it is read again."""
    injected: frozenset[str] = frozenset()
    """The keys of the messages that the graph has added in the user's role."""
    private: frozenset[str] = frozenset()
    """The keys of messages sent with `remember=False` in an earlier run in which no memory node or hook ran."""
    paused_calls: frozenset[str | None] = frozenset()
    """In a resumed run, the ids of the tool calls that its turn had made before the pause."""
    turn: Turn = field(default_factory=Turn)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def note_authors(self, view: ThreadView, place: Place, config: RunnableConfig) -> bool:
        """Note who wrote a transcript's newest messages. Return false if it is a task that another agent has set.

        A user speaks only at the start of a run. So once the run has its question, any further message in the user's
        role is the graph's own, until `remember` has ended the turn.
        """
        with self.lock:
            turn, question = self.turn, view.question
            if question is None or (question.id and question.id == turn.question_id):
                turn.graphs.add(place.graph)
                return True
            if turn.question_id is None or turn.has_ended or self._was_replaced(view, place):
                is_users_turn = self._begin_turn(view, place, config)
                added = [] if is_users_turn else filter(_is_unseen, [question])
            elif (index := view.index_of(turn.question_id)) is not None:
                is_users_turn, added = True, filter(view.is_from_user, view.messages[index + 1 :])
            else:  # Either a summariser has removed the question, or this graph never had it.
                is_users_turn = place.graph in turn.graphs
                added = filter(_is_unseen, view.messages if is_users_turn else [question])
            self.injected |= {message_key(message) for message in added if message.id}
        return is_users_turn

    def with_findings(self, mode: Mode) -> Mode:
        """A step's mode, with what the run has found out about the messages."""
        return mode._replace(injected=self.injected, paused_calls=self.paused_calls)

    def added_to_state(self, state: ThreadState) -> ThreadState:
        """A thread's state, with what later runs must know of this one's messages."""
        injected, private = self.injected.union(state.injected), self.private.union(state.private)
        return state._replace(injected=sorted(injected), private=sorted(private))

    def _was_replaced(self, view: ThreadView, place: Place) -> bool:
        """Whether a node has put another message in the question's place before any model saw it."""
        turn = self.turn
        return not turn.has_asked_model and place.graph in turn.graphs and view.index_of(turn.question_id) is None

    def _begin_turn(self, view: ThreadView, place: Place, config: RunnableConfig) -> bool:
        """Find the user's message among those that nodes have added before the run came to its first memory step."""
        own_run = private_apis.run_of_node(config.get("configurable") or {})
        runs = [own_run, outermost(own_run)] if own_run else []
        unseen, origins = _unseen_messages(view), Origins()
        has_input = runs and runs[-1].input is not None and not isinstance(runs[-1].input, Command)
        is_plain_input = has_input and len(unseen) == 1 and not unseen[0].name
        if self.turn.has_ended:  # The graph has gone back to the user without an interrupt.
            origins = Origins([message for message in unseen if any(message.name in run.nodes for run in runs)])
        elif runs and unseen and not is_plain_input:
            origins = origins_of(unseen, view.messages, runs, config)
        by_graph = set(map(message_key, origins.by_graph))
        spoken = (message for message in reversed(view.messages) if view.is_from_user(message))
        question = next((message for message in spoken if not by_graph or message_key(message) not in by_graph), None)
        newest = question or view.question
        if (
            newest
            and runs
            and runs[0] is not runs[1]
            and is_task(newest, runs[1])
            and not view.current(view.record_id(newest))
        ):
            return False
        self.injected |= by_graph
        self.private |= set(map(message_key, origins.private))
        if runs and isinstance(runs[-1].input, Command):
            so_far = view.messages[view.question_index :]
            self.paused_calls = frozenset(call["id"] for message in so_far for call in tool_calls_of(message))
        replaced_row = None if self.turn.has_ended else self.turn.stored_row
        self.turn = Turn(question.id if question else None, {place.graph}, stored_row=replaced_row)
        return True


def _unseen_messages(view: ThreadView) -> list[BaseMessage]:
    """The messages in the user's role since the last one that memory has seen."""
    unseen: list[BaseMessage] = []
    for message in filter(view.is_from_user, reversed(view.messages)):
        if asked_at(message) or view.is_private(message) or (unseen and view.current(view.record_id(message))):
            break
        unseen.append(message)
    return unseen[::-1]


def _is_unseen(message: BaseMessage) -> bool:
    """Whether a message is in the user's role, has not been through `recall`, and has no framework's mark."""
    return role_of(message) == "user" and not asked_at(message) and not is_generated(message)


def has_remember_node(config: RunnableConfig) -> bool:
    run = private_apis.run_of_node(config.get("configurable") or {})
    nodes = run.nodes.items() if run else ()
    return any("remember" in (name, getattr(node.bound, "name", None)) for name, node in nodes)


class TurnStep(NamedTuple):
    """One step of a turn: a node, a model call or a tool call."""

    view: ThreadView
    config: RunnableConfig
    runtime: Runtime[Any] | None
    place: Place
    run: Run
    turn: Turn

    def announce(self, **event: Any) -> None:
        """Send an event to `stream_mode="custom"`, which works whatever the graph's state is."""
        if self.runtime:
            context_for(self.config).run(self.runtime.stream_writer, {ANNOTATION_KEY: event})

    def report_forgotten(self, rows: Sequence[Row]) -> None:
        if rows:
            described = [describe_row(row) for row in rows]
            self.turn.forgotten += described
            self.announce(forgotten=described)

    def annotate(self, message: BaseMessage, annotation: Mapping[str, Any]) -> "TurnStep":
        """The same step, with one of its messages annotated."""
        new = annotated(message, **annotation)
        return self._replace(
            view=self.view.with_messages([new if each is message else each for each in self.view.messages])
        )

    def messages_update(self, state: Any, changed: Sequence[BaseMessage]) -> Any:
        """The update that makes the state's `messages` those of the view, whatever their reducer is.

        `changed` are the messages of the view that differ from the state's. Those of refused runs are removed.
        """
        channel = private_apis.graph_channels(self.config["configurable"]).get("messages") if self.runtime else None
        if channel is None:
            return list(self.view.messages)
        ids_in_state = set(map(_id_of, messages_in(state)))
        if not _replaces_by_id(channel) or any(message.id not in ids_in_state for message in changed):
            return Overwrite(list(self.view.messages))
        return [*changed, *(RemoveMessage(id_) for id_ in self.view.state.refused_ids if id_ in ids_in_state)]


class StepOpener:
    """Begins each step with a view of its thread, and keeps what the steps of the runs under way share."""

    def __init__(
        self,
        ledger: Reader,
        threads: Threads,
        entrance: ThreadEntrance,
        recorder: Recorder,
        blocks: BlockRenderer,
        transcript_filter: TranscriptFilter,
        zones: UserZones,
    ) -> None:
        self._ledger = ledger
        self._threads = threads
        self._entrance = entrance
        self._recorder = recorder
        self._blocks = blocks
        self._transcript_filter = transcript_filter
        self._zones = zones
        self._runs: LRUCache[tuple[object, ...], Run] = LRUCache(_RUNS_UNDER_WAY)
        self._lock = threading.Lock()

    def open(self, state: Any, config: RunnableConfig, own: Switches = ALL_ON, *, is_tool: bool = False) -> TurnStep:
        """Begin a step. A new thread becomes the caller's, and another user's is refused.

        `own` are the switches of the middleware whose step this is.
        """
        runtime = runtime_of(config)
        reach = self._entrance.identify(config, runtime, lambda: messages_in(state))
        reach = with_timezone(reach, config, runtime)
        place, switches = Place.of(config, is_tool=is_tool), switches_of(config, runtime)
        mode = Mode(
            shows_memories=switches.recall and own.recall,
            records=own.remember and not place.is_under_tool,
            is_private=not switches.remember,
            is_delegated=place.is_under_tool,
            checkpoint_id=place.checkpoint_id,
        )
        run = self._run_of(runtime, reach)
        return self._step(run, reach, messages_in(state), mode, config, runtime, place)

    def reopen(self, step: TurnStep) -> TurnStep:
        """The same step, after it has changed the user's memories."""
        view = step.view
        return step._replace(view=self._view(step.run, view.reach, view.messages, view.mode, step.config, step.runtime))

    def give_ids(self, step: TurnStep) -> tuple[TurnStep, list[BaseMessage]]:
        """Give an id to each message that the graph's state has left without. Those are returned too."""
        view = step.view
        if step.runtime is None or all(map(_id_of, view.messages)):
            return step, []
        new = {
            id(message): message.model_copy(update={"id": new_id()})
            for message in view.messages
            if not message.id and (message is view.question or message_key(message) not in view.state.inherited)
        }
        messages = [new.get(id(message), message) for message in view.messages]
        step = self._step(step.run, view.reach, messages, view.mode, step.config, step.runtime, step.place)
        return step, list(new.values())

    def _run_of(self, runtime: Runtime[Any] | None, reach: Reach) -> Run:
        """Outside a graph run, every step stands alone."""
        control = runtime.control if runtime else None
        if control is None:
            return Run(None)
        with self._lock:
            return self._runs.setdefault((id(control), reach.scope.space, reach.scope.thread_id), Run(control))

    def _step(
        self,
        run: Run,
        reach: Reach,
        messages: Sequence[BaseMessage],
        mode: Mode,
        config: RunnableConfig,
        runtime: Runtime[Any] | None,
        place: Place,
    ) -> TurnStep:
        """Work out who wrote the messages, and record on the thread what later runs must know of that."""
        view = self._view(run, reach, messages, mode, config, runtime)
        if not mode.is_delegated and not run.note_authors(view, place, config):
            mode = mode._replace(records=False, is_delegated=True)
        has_news = run.injected != view.mode.injected or not run.private.issubset(view.state.private)
        if has_news and view.thread:
            run.thread = self._threads.amend(view.thread, run.added_to_state)
        if has_news or run.with_findings(mode) != view.mode:
            view = self._view(run, reach, messages, mode, config, runtime)
        if mode.is_delegated:
            return TurnStep(view, config, runtime, place, run, Turn())
        if mode.is_private and view.question and message_key(view.question) not in view.state.private:
            run.thread = self._recorder.mark_private(view)
            view = self._view(run, reach, messages, mode, config, runtime)
        return TurnStep(view, config, runtime, place, run, run.turn)

    def _view(
        self,
        run: Run,
        reach: Reach,
        messages: Sequence[BaseMessage],
        mode: Mode,
        config: RunnableConfig,
        runtime: Runtime[Any] | None,
    ) -> ThreadView:
        spaces = self._ledger.spaces(reach.spaces)
        space_id = next((space.id for space in spaces if space.path == reach.scope.space), None)
        if space_id is None or run.entered_as != (reach, space_id):
            run.thread = self._entrance.enter(reach.scope, messages, config, runtime)
            run.entered_as = None if space_id is None else (reach, space_id)
        return ThreadView(
            reach,
            messages,
            run.thread,
            spaces,
            run.with_findings(mode),
            ledger=self._ledger,
            blocks=self._blocks,
            transcript_filter=self._transcript_filter,
            zones=self._zones,
        )


def _replaces_by_id(channel: Any) -> bool:
    """Writing a known message to a copy of the channel shows whether it replaces by id, appends, or overwrites."""
    if isinstance(channel, DeltaChannel):
        return True
    probe = channel.from_checkpoint(list(_PROBE))
    probe.update([_PROBE[1:]])
    if len(probe.get()) < len(_PROBE):
        raise UsageError(
            "The state's `messages` has no reducer, so each node would replace the conversation. "
            "Base the state on MemoryState, or declare `messages: Annotated[list, add_messages]`."
        )
    return len(probe.get()) == len(_PROBE)


def messages_in(state: Any) -> list[BaseMessage]:
    given = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    if not given:
        raise UsageError("The state has no messages. Start a run with input such as {'messages': 'Hello'}.")
    # Checking each distinct type once is much quicker, on a long thread, than converting every message.
    if not (isinstance(given, list) and all(issubclass(kind, BaseMessage) for kind in set(map(type, given)))):
        given = convert_to_messages(given if isinstance(given, list) else [given])
    return given if all(map(_id_of, given)) else _with_reply_ids(given)


def _with_reply_ids(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Give each reply that lacks an id one derived from its text and the id of the message before it.

    This keeps identical replies, such as "OK.", distinct. It applies only in turns whose question `recall` has seen.
    """
    identified = []
    previous_id = None
    for message in messages:
        if role_of(message) == "user":
            previous_id = message.id if asked_at(message) else None
        elif previous_id:
            previous_id = message.id or stable_id(previous_id, text_of(message.content))
            identified.append(message if message.id else message.model_copy(update={"id": previous_id}))
            continue
        identified.append(message)
    return identified


def describe_row(row: Row) -> dict[str, Any]:
    return {"id": row.id, "text": row.text[:_REPORTED_LENGTH], "kind": row.kind, "speaker": row.role}
