"""Commands for the queue of background work."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from langgraph_memory.cli.options import Target, json_option, store_options
from langgraph_memory.cli.output import counted, print_fields, print_table, progress, remark, report, say, say_json
from langgraph_memory.errors import OperationError

if TYPE_CHECKING:
    from langgraph_memory.memory import Memory
    from langgraph_memory.records import Failure, Status, Usage

_PROGRESS_SECONDS = 0.5
_STOP_SECONDS = 5.0
_MAX_USERS_SHOWN = 20


def check_failures(failures: Sequence[Failure]) -> None:
    """Raise an error that names the first failed job, if there is one."""
    if failures:
        raise OperationError(
            f"{counted(len(failures), 'job')} failed. The first, {failures[0].job}: {failures[0].error}\n"
            "`status` lists the failed jobs, and `retry` runs them again."
        )


def _jobs_left(status: Status) -> int:
    return sum(status.pending.values())


def flush_with_progress(
    memory: Memory, description: str, count_left: Callable[[Status], int], total: int | None = None
) -> list[Failure]:
    """Run the queued work under a progress bar that follows `count_left`. After Ctrl-C the rest stays queued."""
    left_at_start = count_left(memory.status())
    done = threading.Event()

    with progress(description, total or left_at_start or None) as update:

        def follow() -> None:
            while not done.wait(_PROGRESS_SECONDS):
                with suppress(OperationError):  # If the store fails, `flush` reports it.
                    update(max(0, left_at_start - count_left(memory.status())))

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            return memory.flush()
        finally:
            done.set()
            follower.join()


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in counts.items()) or "none"


@click.command("status")
@store_options
@json_option
def status_command(target: Target, as_json: bool) -> None:
    """Show what the store holds, its pending and failed work, and the extractor's cost."""
    with target.open() as memory:
        status = memory.status()
    if as_json:
        say_json(status)
        return
    waiting = f"{counted(status.waiting_turns, 'turn')} stored with no model; `consolidate` reads them"
    print_fields(
        {
            "Store": "Postgres and a Chroma server" if memory.settings.postgres_url else memory.path,
            "Format": status.format,
            "Embedder": status.embedder,
            "Memories": _counts(status.memories),
            "Not embedded": counted(status.unembedded, "passage") if status.unembedded else None,
            "Waiting": waiting if status.waiting_turns else None,
            "Pending jobs": _counts(status.pending),
            "Failed jobs": f"{len(status.failed):,}; `retry` runs them again" if status.failed else "none",
        }
    )
    if status.usage_by_user:
        say("")
        _print_usage(status)
    if status.failed:
        say("")
        rows = [
            [failure.job, failure.scope, failure.attempts, "parked" if failure.parked else "later", failure.error]
            for failure in status.failed
        ]
        print_table(["Job", "Scope", "Attempts", "Next try", "Error"], rows)


def _print_usage(status: Status) -> None:
    """Each tenant's sum, then the users who cost most."""

    def row(usage: Usage) -> list[str | None]:
        about = "~" if usage.estimated_calls else ""
        tokens = [f"{about}{usage.input_tokens:,}", f"{usage.cached_tokens:,}", f"{about}{usage.output_tokens:,}"]
        return [f"{usage.calls:,}", *tokens, usage.tenant_id, usage.user_id or "(all users)"]

    users = sorted(status.usage_by_user, key=lambda usage: -(usage.input_tokens + usage.output_tokens))
    rows = map(row, [*status.usage_by_tenant, *users[:_MAX_USERS_SHOWN]])
    print_table(["Extractor calls", "Tokens in", "Cached", "Tokens out", "Tenant", "User"], rows)
    if len(users) > _MAX_USERS_SHOWN:
        remark(f"--json has all {len(users):,} users.")


@click.command("retry")
@store_options
@json_option
def retry_command(target: Target, as_json: bool) -> None:
    """Run failed and parked jobs again."""
    with target.open(consolidate=None) as memory:
        jobs = memory.retry()
        check_failures(flush_with_progress(memory, "Retrying", _jobs_left))
        _report_queue(memory, as_json, {"retried": jobs}, f"Retried {counted(jobs, 'job')}.")


def _report_queue(memory: Memory, as_json: bool, data: dict[str, int], text: str) -> None:
    """Report the outcome and the pending jobs. Jobs stay pending if they are not due, or their model is missing."""
    pending = memory.status().pending
    report(as_json, {**data, "pending": pending}, f"{text} Jobs still pending: {_counts(pending)}.")


@click.command("worker")
@store_options
@click.option("--once", is_flag=True, help="Do the work that is due, then exit.")
@json_option
def worker_command(target: Target, once: bool, as_json: bool) -> None:
    """Run background work until SIGTERM or Ctrl-C.

    Any number of workers may share a store. Give them the app's LANGGRAPH_MEMORY_* variables and keys.
    """
    if once:
        with target.open(consolidate=None) as memory:
            check_failures(flush_with_progress(memory, "Working", _jobs_left))
            _report_queue(memory, as_json, {}, "Done.")
        return
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    with target.open(background=True, consolidate=None) as memory:
        remark("The worker is running.")
        while not stop.wait(1):  # On Windows, a wait without a timeout would not notice Ctrl-C.
            pass
        memory.close(_STOP_SECONDS)
    report(as_json, {"stopped": True}, "The worker has stopped.")


@click.command("reindex")
@click.argument("embeddings", required=False)
@store_options
@json_option
def reindex_command(target: Target, embeddings: str | None, as_json: bool) -> None:
    """Embed every memory again, to switch the embedder.

    EMBEDDINGS is local, gemini or PROVIDER:MODEL. The default is Gemini if a key is set, else local.
    A hosted embedder is sent the text of every memory. Recall goes on with keywords meanwhile.
    """
    with target.open() as memory:
        memory.reindex(embeddings)
        check_failures(flush_with_progress(memory, "Embedding", lambda status: status.unembedded))
        status = memory.status()
    memories = counted(sum(status.memories.values()), "memory", "memories")
    report(as_json, status, f"Embedded {memories} with {status.embedder}.")
