"""Decides whose a thread is, and which of its messages are not theirs. An ordinary turn does not come here.

Our own checkpointer and a guarded one refuse a stranger before they write. Any other has saved their input by the time
a node sees it, so the thread's state names those messages, and prompts and memory leave them out.
"""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langgraph_memory.errors import AccessError
from langgraph_memory.graph import history
from langgraph_memory.graph.history import History
from langgraph_memory.models.messages import asked_at
from langgraph_memory.prompt.thread import id_key, last_user_index
from langgraph_memory.scopes import Scope
from langgraph_memory.storage.threads import Thread, Threads, ThreadState, another_users, erased_during_turn


class ThreadClaims:
    """Gives threads their owners, and records what refused runs have left in them."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def enter(self, scope: Scope, saver: str | None, messages: Sequence[BaseMessage], config: RunnableConfig) -> Thread:
        """Admit a node's run to its thread, or raise `AccessError`. `saver` names the run's checkpointer."""
        thread_id = str(scope.thread_id)
        try:
            thread = self._threads.find_own(scope)
            if thread is None:
                self._adopt(scope, history.read_before_run(config, thread_id, messages))
            thread = self._threads.claim(scope, saver)
        except AccessError:
            self.refuse(thread_id, messages, config)
            raise
        thread = self._accept_sent_again(thread, messages, config)
        return thread if thread.state.erased_at is None else self._begin_after_erasure(thread, messages)

    def enter_unowned(self, scope: Scope, earlier: History, *, writing: bool) -> None:
        """Admit a call of a guarded checkpointer to a thread that has no owner. A write makes it the caller's."""
        if writing:
            self._adopt(scope, earlier)
        else:
            _check_author(scope, earlier)

    def refuse(self, thread_id: str, messages: Sequence[BaseMessage], config: RunnableConfig) -> None:
        """Record which messages a refused run brought. Those that it found in the thread stay as they were."""
        earlier = history.read_before_run(config, thread_id, messages)
        brought = [message.id for message in messages if message.id and earlier.is_new(message)]
        if brought:
            self._threads.mark_refused(thread_id, brought)

    def _adopt(self, scope: Scope, earlier: History) -> None:
        """Make a thread the caller's. Of its earlier messages, only those that are known to be theirs are stored."""
        _check_author(scope, earlier)
        thread = self._threads.find(str(scope.thread_id))
        # A refused message is not marked as inherited too, or it would stay out after its user has sent it again.
        refused = set(map(id_key, thread.state.refused_ids)) if thread else set()
        not_inherited = earlier.sent_again | refused
        inherited = [
            key
            for key, author in earlier.authors.items()
            if key not in not_inherited and not (author and author.is_surely(scope))
        ]
        self._threads.adopt(scope, inherited)

    def _accept_sent_again(self, thread: Thread, messages: Sequence[BaseMessage], config: RunnableConfig) -> Thread:
        """A refused message is the owner's once they send it themselves, as on a retry with the user id filled in."""
        refused_ids = set(thread.state.refused_ids)
        present = [message for message in messages if message.id in refused_ids]
        if not present:
            return thread
        earlier = history.read_before_run(config, thread.id, messages)
        accepted = {message.id for message in present if earlier.was_sent(message)}

        def without_accepted(state: ThreadState) -> ThreadState:
            return state._replace(refused_ids=[id_ for id_ in state.refused_ids if id_ not in accepted])

        return self._threads.amend(thread, without_accepted)

    def _begin_after_erasure(self, thread: Thread, messages: Sequence[BaseMessage]) -> Thread:
        """Another checkpointer may still hold the erased transcript, so the thread starts again at this question."""
        if is_erased_turn(thread, messages):
            raise erased_during_turn(thread.id)
        state, question = thread.state, _question(thread, messages)
        if question is None or state.first_message_id is not None:
            return thread
        return self._threads.save_state(thread, state._replace(first_message_id=question.id))


def is_erased_turn(thread: Thread, messages: Sequence[BaseMessage]) -> bool:
    """Whether the messages end in a turn that began before the thread was last erased."""
    erased_at = thread.state.erased_at
    if erased_at is None:
        return False
    question = _question(thread, messages)
    asked = asked_at(question) if question else None
    return bool(asked and asked < erased_at)


def _question(thread: Thread, messages: Sequence[BaseMessage]) -> BaseMessage | None:
    refused_ids = thread.state.refused_ids
    own = [message for message in messages if message.id not in refused_ids]
    index = last_user_index(own)
    return None if index is None else own[index]


def _check_author(scope: Scope, earlier: History) -> None:
    if earlier.first_author and not earlier.first_author.may_be(scope):
        raise another_users(scope.thread_id)
