"""One checkpointer for sync and async code, on LangGraph's own SQLite or Postgres saver."""

from __future__ import annotations

import random
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)

from langgraph_memory.errors import UsageError
from langgraph_memory.graph.anonymous import AnonymousRuns
from langgraph_memory.graph.delta_histories import HistoryCache
from langgraph_memory.storage.checkpoints import CheckpointDatabase
from langgraph_memory.support.private_apis import GraphRun, let_server_read_histories, starting_run
from langgraph_memory.support.twins import in_thread


class Guard(Protocol):
    """Decides who may use a thread. Its methods refuse by raising."""

    def begin(self, config: RunnableConfig, run: GraphRun) -> None:
        """Runs when a run loads its first checkpoint, before `check`."""

    def check(self, config: RunnableConfig, writing: bool) -> object | None:
        """Runs before each read or write that comes with a config. Returns the run, if it is one that names no user."""

    def confirm(self, config: RunnableConfig) -> None:
        """Runs after each write, since the thread may have been erased after `check`."""

    def notes(self, config: RunnableConfig) -> dict[str, Any]:
        """What to add to the metadata of a checkpoint that is being saved."""

    def copy(self, source: str, target: str) -> None:
        """Runs before a thread is copied, so that the copy can be given the same owner."""


def admit_read(guard: Guard | None, config: RunnableConfig | None, starting: GraphRun | None = None) -> None:
    """Raise unless the guard allows a read. `starting` is the run, if the read is for its first checkpoint."""
    if guard is None or config is None:
        return
    if starting is not None:
        guard.begin(config, starting)
    guard.check(config, False)


def with_notes(guard: Guard | None, config: RunnableConfig, metadata: CheckpointMetadata) -> CheckpointMetadata:
    """A checkpoint's metadata, with what the guard adds to it."""
    return metadata if guard is None else cast(CheckpointMetadata, metadata | guard.notes(config))


class Checkpointer(BaseCheckpointSaver[str]):
    """Saves threads in a checkpoint database, from sync and async code. A guard can keep users to their own threads."""

    def __init__(self, database: CheckpointDatabase, guard: Guard | None = None) -> None:
        super().__init__()
        self._database = database
        self.guard = guard
        self._anonymous_runs = AnonymousRuns(database)
        self._histories = HistoryCache()
        database.add_deletion_listener(self._histories.clear)
        let_server_read_histories(Checkpointer)

    def __repr__(self) -> str:
        return f"Checkpointer({self._database.location})"

    def __enter__(self) -> Checkpointer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    @property
    def location(self) -> object:
        """Where the checkpoints are kept."""
        return self._database.location

    def _saver(
        self, config: RunnableConfig | None, starting: GraphRun | None = None
    ) -> AbstractContextManager[BaseCheckpointSaver[str]]:
        """Ask the guard, then lend LangGraph's own saver to read with."""
        admit_read(self.guard, config, starting)
        return self._database.saver(self.serde)

    @contextmanager
    def _guarded_write(self, config: RunnableConfig, values: Sequence[Any] = ()) -> Iterator[None]:
        """Ask the guard before and after a write. `values` are what a task wrote, and are empty for a checkpoint."""
        anonymous_run = self.guard.check(config, True) if self.guard else None
        configurable = config["configurable"]
        watch: AbstractContextManager[None] = nullcontext()
        if anonymous_run is not None and not configurable.get("checkpoint_ns"):  # A subgraph's error may yet be caught.
            watch = self._anonymous_runs.write(anonymous_run, str(configurable["thread_id"]), values, self.serde)
        with watch:
            yield
        if self.guard is not None:
            self.guard.confirm(config)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._load(config, starting_run())

    def _load(self, config: RunnableConfig, starting: GraphRun | None) -> CheckpointTuple | None:
        with self._saver(config, starting) as saver:
            return saver.get_tuple(_with_text_id(config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        # All are read before the first is yielded, because a paused iterator would keep the connection.
        with self._saver(config) as saver:
            found = [*saver.list(config and _with_text_id(config), filter=filter, before=before, limit=limit)]
        yield from found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return self._history(config, channels, starting_run())

    def _history(
        self, config: RunnableConfig, channels: Sequence[str], starting: GraphRun | None
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._saver(config) as saver:
            return self._histories.read(saver, _with_text_id(config), channels, for_run=starting is not None)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        metadata = with_notes(self.guard, config, metadata)
        with self._guarded_write(config), self._database.saver(self.serde) as saver:
            return saver.put(_with_text_id(config), checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self._guarded_write(config, [value for _, value in writes]), self._database.saver(self.serde) as saver:
            saver.put_writes(_with_text_id(config), writes, task_id, task_path)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Return the next version in the form that LangGraph's savers use, so that they can continue our threads."""
        counter = int(str(current or 0).partition(".")[0])
        return f"{counter + 1:032}.{random.random():016}"

    def thread_ids(self) -> Sequence[str]:
        """Return the id of every thread that has a checkpoint."""
        return self._database.thread_ids()

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints."""
        self._database.delete_thread(str(thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete these threads' history but keep their latest state. With `strategy="delete"`, delete both."""
        if strategy in ("delete", "delete_all"):  # The LangGraph server passes the second name.
            self._database.delete_threads(_text_ids(thread_ids))
        elif strategy == "keep_latest":
            for thread_id in _text_ids(thread_ids):
                self._database.keep_latest(thread_id, self.serde)
        else:
            raise UsageError(f"{strategy!r} is not a way to prune. Use 'keep_latest' or 'delete'.")

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete these runs' checkpoints, except those from which a later run's delta channels are rebuilt."""
        runs = set(_text_ids(run_ids))
        thread_ids = set()
        for run_id in runs:
            for saved in self.list(None, filter={"run_id": run_id}):
                thread_ids.add(saved.config["configurable"]["thread_id"])
        for thread_id in thread_ids:
            self._database.delete_runs(thread_id, runs, self.serde)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        source = str(source_thread_id)
        target = str(target_thread_id)
        if self.guard is not None:
            self.guard.copy(source, target)
        self._database.copy_thread(source, target)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await in_thread(self._load, config, starting_run())

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for saved in await in_thread(lambda: [*self.list(config, filter=filter, before=before, limit=limit)]):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await in_thread(self._history, config, channels, starting_run())

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await in_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await in_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await in_thread(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await in_thread(self.prune, thread_ids, strategy=strategy)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await in_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await in_thread(self.copy_thread, source_thread_id, target_thread_id)


def _with_text_id(config: RunnableConfig) -> RunnableConfig:
    """Make the thread's id a string. It may be given as a number or a UUID, which Postgres cannot compare with text."""
    configurable = config.get("configurable", {})
    thread_id = configurable.get("thread_id", "")
    if isinstance(thread_id, str):
        return config
    return {**config, "configurable": {**configurable, "thread_id": str(thread_id)}}


def _text_ids(given: Iterable[object]) -> list[str]:
    if isinstance(given, str):
        raise UsageError(f"Pass a list of ids, as in [{given!r}]. A string would be read letter by letter.")
    return [str(item) for item in given]
