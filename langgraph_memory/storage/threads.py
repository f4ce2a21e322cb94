"""The threads table: who began each thread, and the state that its prompts carry from turn to turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
from sqlalchemy import bindparam, select, update

from langgraph_memory.errors import AccessError
from langgraph_memory.scopes import Reach, Scope, parse_namespace
from langgraph_memory.storage.ledger import Condition, Ledger, Reader, Transaction, under
from langgraph_memory.storage.schema import threads
from langgraph_memory.support import clock

_USED_AT_PRECISION = 60 * clock.SECOND
"""A thread's time of last use is written at most this often, so that most turns only read its row."""
_THREAD = select(threads).where(threads.c.id == bindparam("thread"))
_STORED_KEYS = {
    "erased_at": "afresh",
    "first_message_id": "floor",
    "window_start_id": "start",
    "compacted_at_id": "compacted_at",
    "shortened_ids": "shortened",
    "summary": "summary",
    "plans": "plans",
    "notices": "notices",
    "days": "days",
    "refused_ids": "refused",
    "inherited": "inherited",
    "injected": "injected",
    "private": "private",
    "agents": "agents",
    "savers": "savers",
    "last_run": "last_run",
}
"""The key of each field of `ThreadState` in the stored JSON."""
_NO_OWNER = ""
"""The `space` of a thread that only refused runs have entered."""

SERVER = "LangGraph server"
"""In `ThreadState.savers`, stands for a server's own copy of the thread, and for the checkpointer that it uses."""
UNKNOWN_SAVER = "unknown"
"""In `ThreadState.savers`, stands for wherever a thread was kept before that was recorded."""


def saver_name(saver: object) -> str:
    """What `ThreadState.savers` calls an app's checkpointer. Nothing but its class is the same in every process."""
    return type(saver).__name__


class ThreadState(NamedTuple):
    """What memory keeps about a thread between turns. It holds ids and references, never text."""

    erased_at: int | None = None
    """When the thread was last erased. The transcript that it had until then is neither stored nor shown again."""
    first_message_id: str | None = None
    """The first message after that erasure."""
    window_start_id: str | None = None
    """The first message that the last compaction kept."""
    compacted_at_id: str | None = None
    """The message that began the newest step at that time."""
    shortened_ids: Sequence[str] = ()
    """The messages that begin the steps which that compaction shortened."""
    summary: Any = None
    """References to the summary that stands in for the messages before the window."""
    plans: Mapping[str, int] = {}
    """For each message that a plan was appended to, the revision of that plan."""
    notices: Mapping[str, str] = {}
    """For each message that may have asked to forget something, what came of that."""
    days: Mapping[str, int] = {}
    """In a graph without `recall`: the key of the user's first message on each day, with that day."""
    refused_ids: Sequence[str] = ()
    """Messages that a run wrote into the thread before it was refused, for having another user or none."""
    inherited: Sequence[str] = ()
    """The keys of the messages that were there before the thread had an owner, and may be someone else's."""
    injected: Sequence[str] = ()
    """The keys of the messages that a graph added in the user's role, such as a critic's remarks."""
    private: Sequence[str] = ()
    """The keys of the user's messages whose turns ran with `remember=False`, and are never stored."""
    agents: Sequence[str] = ()
    """The subscopes of the agents that have taken part, besides the one that the thread began with."""
    savers: Sequence[str] | None = None
    """Who keeps a transcript, besides the store's own checkpointer. `None` in a thread from before this was kept."""
    last_run: Mapping[str, Any] = {}
    """The `agent_id` and `team_ids` of the last run that named a user. Empty for the first agent and no teams."""

    @classmethod
    def from_json(cls, text: str) -> ThreadState:
        stored = orjson.loads(text)
        return cls(**{field: stored[key] for field, key in _STORED_KEYS.items() if key in stored})

    def to_json(self) -> str:
        stored = {_STORED_KEYS[field]: value for field, value in self._asdict().items() if value}
        if self.savers is not None:
            stored["savers"] = self.savers
        return orjson.dumps(stored).decode()

    def joined_by(self, agent: str, saver: str | None) -> ThreadState:
        """This state, with an agent's subscope and a saver's name recorded. Either may be empty."""
        state = self
        if agent and agent not in self.agents:
            state = state._replace(agents=[*self.agents, agent])
        if saver and saver not in (self.savers or ()):
            state = state._replace(savers=[*(self.savers or ()), saver])
        return state


class Thread(NamedTuple):
    """A row of the threads table."""

    id: str
    space: str
    """The path of the space of the user who began the thread."""
    subscope: str
    """The agent that the thread began with, if any."""
    state_json: str
    used_at: int
    erased: bool
    """Whether the thread has been erased and its checkpoints are still to be deleted."""

    @property
    def state(self) -> ThreadState:
        return ThreadState.from_json(self.state_json)

    @property
    def has_owner(self) -> bool:
        return self.space != _NO_OWNER

    @property
    def last_reach(self) -> Reach:
        """The reach of the last run that named a user. The thread must have an owner."""
        began_with = parse_namespace(f"{self.space}.{self.subscope}".rstrip(".")).scope
        assert began_with is not None
        last_run = self.state.last_run
        scope = replace(began_with, agent_id=last_run.get("agent_id", began_with.agent_id), thread_id=self.id)
        return Reach(scope, tuple(last_run.get("team_ids", ())))


def another_users(thread_id: object) -> AccessError:
    return AccessError(f"Thread {thread_id!r} belongs to another user. Use a new thread_id.")


def erased_during_turn(thread_id: object) -> AccessError:
    return AccessError(f"Thread {thread_id!r} was erased during this turn. Send a new message.")


def threads_of(reader: Reader, scope: Scope) -> list[Thread]:
    """The threads of a tenant or a user, or the one thread that the scope names. An agent does not narrow them."""
    where = [under(threads.c.space, scope.space)]
    if scope.thread_id:
        where.append(threads.c.id == scope.thread_id)
    return [Thread(*found) for found in reader.fetch(select(threads).where(*where))]


def took_part(scope: Scope, thread: Thread) -> bool:
    """Whether the scope's agent began or entered one of its user's threads. True if the scope names no agent."""
    return not scope.agent_id or scope.across_threads.subscope in (thread.subscope, *thread.state.agents)


def _find(reader: Reader, thread_id: str) -> Thread | None:
    found = reader.look_up(_THREAD, thread=thread_id)
    return Thread(*found[0]) if found else None


class Threads:
    """Reads and writes the threads table. A thread belongs to the user who began it, for good."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def find(self, thread_id: str) -> Thread | None:
        return _find(self._ledger, thread_id)

    def ids_of(self, scope: Scope) -> list[str]:
        return [thread.id for thread in threads_of(self._ledger, scope) if took_part(scope, thread)]

    def find_own(self, scope: Scope) -> Thread | None:
        """The scope's thread, if it has an owner. Raises `AccessError` if that is another user."""
        thread = self.find(scope.thread_id) if scope.thread_id else None
        if thread is None or not thread.has_owner:
            return None
        if thread.space != scope.space:
            raise another_users(scope.thread_id)
        return thread

    def adopt(self, scope: Scope, inherited: Sequence[str]) -> None:
        """Make the scope's thread its user's, unless another run has been quicker to give it an owner."""
        thread_id, agent, now = str(scope.thread_id), scope.across_threads.subscope, clock.now()
        state = ThreadState(inherited=inherited, savers=())
        self._insert_if_absent(Thread(thread_id, scope.space, agent, state.to_json(), now, False))
        while (thread := self.find(thread_id)) and not thread.has_owner:
            state_json = state._replace(refused_ids=thread.state.refused_ids).to_json()
            unchanged = (threads.c.id == thread_id, threads.c.space == _NO_OWNER, threads.c.state == thread.state_json)
            self._update(*unchanged, space=scope.space, subscope=agent, state=state_json, used_at=now)

    def claim(self, scope: Scope, saver: str | None) -> Thread:
        """Record a run's use of a thread that has an owner. Raises `AccessError` if that is another user."""
        thread = self.find_own(scope)
        assert thread is not None
        return self.record_use(thread, scope, saver)

    def record_use(self, thread: Thread, scope: Scope, saver: str | None) -> Thread:
        """Record when a run used its user's thread, with which agent and on which saver. Most runs write nothing."""
        now = clock.now()
        if now - thread.used_at > _USED_AT_PRECISION:
            self._update(threads.c.id == thread.id, used_at=now)
        agent = scope.across_threads.subscope
        other_agent = "" if agent == thread.subscope else agent
        if not (other_agent or saver):
            return thread
        return self.amend(thread, lambda state: state.joined_by(other_agent, saver))

    def record_run(self, thread: Thread, reach: Reach) -> Thread:
        """Record the agent and teams with which a run named the thread's owner. It writes only if they have changed."""
        last_run: dict[str, Any] = {}
        if reach.scope.across_threads.subscope != thread.subscope:
            last_run["agent_id"] = reach.scope.agent_id
        if reach.team_ids:
            last_run["team_ids"] = list(reach.team_ids)
        if last_run == thread.state.last_run:
            return thread
        return self.amend(thread, lambda state: state._replace(last_run=last_run))

    def mark_refused(self, thread_id: str, message_ids: Sequence[str]) -> None:
        """Record the messages of a refused run. A thread that has no owner does not get one by this."""
        self._insert_if_absent(Thread(thread_id, _NO_OWNER, "", "{}", 0, False))
        thread = self.find(thread_id)
        assert thread is not None
        self.amend(thread, lambda state: state._replace(refused_ids=sorted({*state.refused_ids, *message_ids})))

    def amend(self, thread: Thread, change: Callable[[ThreadState], ThreadState]) -> Thread:
        """Change a thread's state. Unlike `save_state`, this tries again if another run has changed it meanwhile."""
        while True:
            state = thread.state
            changed = change(state)
            if changed.to_json() == state.to_json():
                return thread
            self.save_state(thread, changed)
            thread = self.find(thread.id) or thread

    def claim_copy(self, source_id: str, copy_id: str) -> None:
        """Give the copy of a thread the original's user, so that nobody else can enter it and erasure reaches it."""
        original = self.find(source_id)
        if original is None:
            return
        self._insert_if_absent(original._replace(id=copy_id))
        copy = self.find(copy_id)
        if copy and copy.space != original.space:
            raise AccessError(f"Thread {copy_id!r} belongs to another user. Copy to a new thread id.")

    def save_state(self, thread: Thread, state: ThreadState) -> Thread:
        """Replace a thread's state, unless an erasure or another run has changed it since `thread` was read."""
        state_json = state.to_json()
        self._update(threads.c.id == thread.id, threads.c.state == thread.state_json, state=state_json)
        return thread._replace(state_json=state_json)

    def awaiting_deletion(self) -> list[Thread]:
        """The erased threads whose checkpoints are still there."""
        return [Thread(*found) for found in self._ledger.fetch(select(threads).where(threads.c.erased))]

    def mark_deleted(self, thread: Thread) -> None:
        """Record that an erased thread's checkpoints are gone, unless it has been erased again meanwhile."""
        self._update(threads.c.id == thread.id, threads.c.state == thread.state_json, erased=False)

    @contextmanager
    def write_unless_erased(self, scope: Scope, thread: Thread | None) -> Iterator[Transaction]:
        """A transaction in the user's space. Raises `AccessError` if `thread` has been erased since it was read."""
        with self._ledger.write(str(scope.user_id)) as transaction:
            transaction.open(scope.space)  # An erasure takes this lock too, so it cannot come after the check.
            now = _find(transaction, thread.id) if thread else None
            if thread and now and now.state.erased_at != thread.state.erased_at:
                raise erased_during_turn(thread.id)
            yield transaction

    def _insert_if_absent(self, thread: Thread) -> None:
        db = self._ledger.db
        with db.write() as connection:
            connection.execute(db.upsert(threads).values(tuple(thread)).on_conflict_do_nothing())

    def _update(self, *where: Condition, **values: Any) -> None:
        with self._ledger.db.write() as connection:
            connection.execute(update(threads).where(*where).values(values))
