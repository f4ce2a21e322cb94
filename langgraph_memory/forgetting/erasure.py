"""Erasure: a scope's rows leave the ledger at once, and jobs then clear their bytes from the files."""

import logging
from collections.abc import Sequence
from typing import Protocol

from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.forgetting.forget import ERASED, ForgettingPlan, hide, replies_to_readers
from langgraph_memory.forgetting.retention import Retention, empty_rows, expire_memories, expire_threads
from langgraph_memory.forgetting.savers import Saver, SeenSavers, delete_elsewhere, delete_thread
from langgraph_memory.records import Erasure
from langgraph_memory.scopes import Scope
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.answers import delete_expired_answers
from langgraph_memory.storage.deletion import RowSelection, delete_usage, mark_threads_erased, spaces_of
from langgraph_memory.storage.jobs import WHOLE_STORE, Job
from langgraph_memory.storage.ledger import Ledger, Transaction
from langgraph_memory.storage.links import readers_of
from langgraph_memory.storage.rows import Space
from langgraph_memory.storage.threads import (
    UNKNOWN_SAVER,
    Thread,
    Threads,
    ThreadState,
    saver_name,
    threads_of,
    took_part,
)

logger = logging.getLogger(__name__)


class Transcripts(Protocol):
    """The database in which threads are checkpointed."""

    def delete_thread(self, thread_id: str) -> None: ...

    def newest_id(self, thread_id: str) -> str | None: ...

    def purge(self) -> None: ...


class Eraser:
    """Deletes for good: whole scopes on request, and whatever has expired.

    A `ChromaStore` that stands alone has no `transcripts`. It leaves erased threads for the next `Memory` to delete.
    """

    def __init__(
        self,
        ledger: Ledger,
        threads: Threads,
        retriever: Retriever,
        transcripts: Transcripts | None,
        seen_savers: SeenSavers,
        retention: Retention,
    ) -> None:
        self._ledger = ledger
        self._threads = threads
        self._retriever = retriever
        self._transcripts = transcripts
        self._seen_savers = seen_savers
        self._retention = retention

    def erase(self, scope: Scope, actor: str) -> Erasure:
        """Delete all of a scope, the copies that were shared out of it, and every thread that it took part in."""
        # Our checkpoints are looked at first. After the transaction, the purge job may have deleted them. During it,
        # Postgres could not create their tables on first use, because building an index waits for open transactions.
        unrecorded = [thread for thread in threads_of(self._ledger, scope) if thread.state.savers is None]
        presumed_savers = {thread.id: self._presumed_savers(thread) for thread in unrecorded}
        with self._ledger.write(actor) as transaction:
            # The scope's spaces are locked first, so that nothing is shared after the copies have been looked for.
            own_spaces = [space for space in spaces_of(transaction, scope) if transaction.reopen(space.id)]
            rows = RowSelection.of_scope(transaction, scope)
            copies = rows.shared_copies(scope)
            own_ids = {space.id for space in own_spaces}
            shared_spaces = [space for space in copies.spaces() if space.id not in own_ids]
            if scope.subscope:  # The user's other threads and agents stay, and may have repeated what goes.
                for space in own_spaces:
                    _empty_repeating_replies(transaction, space, rows)
            ended = _threads_ended_by(transaction, scope, own_spaces, rows)
            count = sum(_delete(transaction, space, copies) for space in shared_spaces)
            count += sum(_delete(transaction, space, rows) for space in own_spaces)
            mark_threads_erased(transaction, ended)
            delete_usage(transaction, scope)
            transaction.enqueue("purge", WHOLE_STORE)
            transaction.log("erase", scope.path, count=count)
        for space in (*own_spaces, *shared_spaces):
            self._retriever.drop(space.id)
        savers = {thread.id: thread.state.savers or presumed_savers.get(thread.id, ()) for thread in ended}
        self.delete_transcripts()
        left = [thread.id for thread in ended if self._delete_elsewhere(thread.id, savers[thread.id])]
        return Erasure(memories=count, threads=sorted(savers), threads_left=sorted(left))

    def _presumed_savers(self, thread: Thread) -> Sequence[str]:
        """If it was never recorded who else keeps a thread, someone may, unless our own checkpointer has it."""
        is_ours = self._transcripts is not None and self._transcripts.newest_id(thread.id) is not None
        return [] if is_ours else [UNKNOWN_SAVER]

    def _delete_elsewhere(self, thread_id: str, savers: Sequence[str]) -> Sequence[str]:
        """Delete a thread's other transcripts, and return the savers that may still have one.

        Those stay in the thread's state, so that erasing again, in a process that can reach them, finishes the work.
        """
        cleared = delete_elsewhere(self._seen_savers, thread_id)
        left = [name for name in savers if name not in cleared and not (cleared and name == UNKNOWN_SAVER)]

        def with_those_left(state: ThreadState) -> ThreadState:
            has_begun_again = state.first_message_id is not None
            return state if has_begun_again else state._replace(savers=left)

        if thread := self._threads.find(thread_id):
            self._threads.amend(thread, with_those_left)
        return left

    def delete_written_back(self, thread_id: str, saver: Saver | None = None) -> None:
        """Delete what a run has saved to a thread since its erasure, in an app's `saver` or else in our checkpoints.

        A thread that has begun again is left alone, because a saver cannot delete only a part of one.
        """
        thread = self._threads.find(thread_id)
        if thread is None or thread.state.first_message_id is not None:
            return
        if saver is not None:
            try:
                delete_thread(saver, thread_id)
            except Exception as error:
                # A saver may fail in any way. The next erasure tries again, or names the thread.
                name = saver_name(saver)
                logger.warning("%s could not delete thread %r: %s", name, thread_id, type(error).__name__)
                self._threads.amend(thread, lambda state: state.joined_by("", name))
        elif self._transcripts is not None:
            self._transcripts.delete_thread(thread_id)
            with self._ledger.write() as transaction:
                transaction.enqueue("purge", WHOLE_STORE)

    def delete_transcripts(self) -> None:
        """Delete the checkpoints of erased threads. The ids stay their users', as another saver may still hold them."""
        if self._transcripts is None:
            return
        for thread in self._threads.awaiting_deletion():
            self._transcripts.delete_thread(thread.id)
            self._threads.mark_deleted(thread)

    def purge(self, _job: Job) -> bool:
        """The `purge` job: clear what erasure left in the files of the ledger and the checkpoints."""
        self.delete_transcripts()
        if self._transcripts is not None:
            self._transcripts.purge()
        self._ledger.db.scrub()
        return False

    def sweep(self) -> int:
        """Remove what has expired or outlived its retention, and return how many memories that was."""
        count = expire_memories(self._ledger, self._retention)
        if expire_threads(self._ledger, self._retention):
            self.delete_transcripts()
        delete_expired_answers(self._ledger)
        return count


def _threads_ended_by(
    transaction: Transaction, scope: Scope, spaces: Sequence[Space], rows: RowSelection
) -> list[Thread]:
    """A transcript cannot be cut in part, so erasing an agent ends each thread that it entered or has rows of."""
    with_rows = {id_ for space in spaces for id_ in rows.thread_ids(space)} if scope.agent_id else set()
    return [thread for thread in threads_of(transaction, scope) if thread.id in with_rows or took_part(scope, thread)]


def _empty_repeating_replies(transaction: Transaction, space: Space, rows: RowSelection) -> None:
    replies = Echoes(transaction, space.id).replies_repeating(rows.load(space))
    hide(transaction, ForgettingPlan([], replies), ERASED)
    revisions = transaction.revisions(space.id, {reply.id for reply in replies})
    empty_rows(transaction, space.id, [row.pk for row in revisions])


def _delete(transaction: Transaction, space: Space, rows: RowSelection) -> int:
    if not transaction.reopen(space.id):
        return 0
    if readers_of(transaction, space.id):
        hide(transaction, ForgettingPlan([], replies_to_readers(transaction, space.id, rows.load(space))), ERASED)
    return rows.delete(space)
