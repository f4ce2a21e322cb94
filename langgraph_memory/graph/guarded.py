"""An app's own checkpointer behind our owner check.

LangGraph reads a thread, and may stream or return it, before any node runs. Only a checkpointer can refuse that.
"""

from __future__ import annotations

import builtins
import inspect
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)

from langgraph_memory.forgetting.savers import Saver
from langgraph_memory.graph.checkpointer import Guard, admit_read, with_notes
from langgraph_memory.support.private_apis import starting_run
from langgraph_memory.support.twins import in_thread


class GuardedSaver(BaseCheckpointSaver[Any]):
    """Asks a guard, and then passes each call on to `saver`. Blocking calls stay blocking, and async ones async."""

    def __init__(self, saver: Saver, guard: Guard) -> None:
        super().__init__(serde=saver.serde)
        self.saver = saver
        self.guard = guard

    def __repr__(self) -> str:
        return f"GuardedSaver({type(self.saver).__name__})"

    @property
    def loop(self) -> object:
        """The event loop that an async saver is bound to, which `call_saver` needs to know."""
        return getattr(self.saver, "loop", None)

    @property
    def config_specs(self) -> builtins.list[Any]:
        return self.saver.config_specs

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> GuardedSaver:
        return GuardedSaver(self.saver.with_allowlist(extra_allowlist), self.guard)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.saver.get_next_version(current, channel)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        admit_read(self.guard, config, starting_run())
        return self.saver.get_tuple(config)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        admit_read(self.guard, config)
        yield from self.saver.list(config, **options)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        admit_read(self.guard, config)
        return self.saver.get_delta_channel_history(config=config, channels=channels)

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        admit_read(self.guard, config)
        return self.saver.get_transcript(config=config, ref=ref)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        self.guard.check(config, True)
        saved = self.saver.put(config, checkpoint, with_notes(self.guard, config, metadata), new_versions)
        self.guard.confirm(config)
        return saved

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.guard.check(config, True)
        self.saver.put_writes(config, writes, task_id, *_path_for(self.saver.put_writes, task_path))
        self.guard.confirm(config)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self.guard.copy(str(source_thread_id), str(target_thread_id))
        self.saver.copy_thread(source_thread_id, target_thread_id)

    def delete_thread(self, thread_id: str) -> None:
        self.saver.delete_thread(thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self.saver.delete_for_runs(run_ids)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        self.saver.prune(thread_ids, strategy=strategy)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        await in_thread(admit_read, self.guard, config, starting_run())
        return await self.saver.aget_tuple(config)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        await in_thread(admit_read, self.guard, config)
        async for saved in self.saver.alist(config, **options):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        await in_thread(admit_read, self.guard, config)
        return await self.saver.aget_delta_channel_history(config=config, channels=channels)

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        await in_thread(admit_read, self.guard, config)
        return await self.saver.aget_transcript(config=config, ref=ref)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        await in_thread(self.guard.check, config, True)
        saved = await self.saver.aput(config, checkpoint, with_notes(self.guard, config, metadata), new_versions)
        await in_thread(self.guard.confirm, config)
        return saved

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await in_thread(self.guard.check, config, True)
        await self.saver.aput_writes(config, writes, task_id, *_path_for(self.saver.aput_writes, task_path))
        await in_thread(self.guard.confirm, config)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await in_thread(self.guard.copy, str(source_thread_id), str(target_thread_id))
        await self.saver.acopy_thread(source_thread_id, target_thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await self.saver.adelete_thread(thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self.saver.adelete_for_runs(run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self.saver.aprune(thread_ids, strategy=strategy)


def _path_for(put_writes: Any, task_path: str) -> tuple[str, ...]:
    """LangGraph passes a task's path only to a saver that has the parameter."""
    return (task_path,) if "task_path" in inspect.signature(put_writes).parameters else ()
