"""Runs the failed jobs of one space, or of all, at once and in the caller's thread. No other space's job is touched."""

import time

from langgraph_memory.records import Rerun
from langgraph_memory.storage.jobs import BACKLOG, JobQueue
from langgraph_memory.storage.worker import Worker


def rerun_failed(jobs: JobQueue, worker: Worker, space_path: str | None, *, dry_run: bool, timeout: float) -> Rerun:
    """Carry out `Memory.rerun_failed`."""
    deadline = time.monotonic() + timeout
    ran, left, space_paths = [], [], set()
    for job, path in jobs.of_space(space_path, failed=True):
        has_run = worker.can_run(job.kind)
        if not dry_run:
            jobs.make_due(job)
            has_run = has_run and worker.run_here(job, deadline)
        if has_run:
            ran.append(job.failure(path))
            space_paths.add(path)
        else:
            left.append((job, path))
    if dry_run:
        return Rerun(ran, [job.failure(path) for job, path in left], [])

    # The facts that were just extracted still need their vectors.
    for job, path in jobs.of_space(space_path, failed=False):
        if path in space_paths and job.kind == "embed" and job.key != BACKLOG and worker.can_run("embed"):
            worker.run_here(job, deadline)
    left_ids = {job.id for job, _ in left}
    failed = [job.failure(path) for job, path in jobs.of_space(space_path, failed=True) if job.id not in left_ids]
    return Rerun(ran, [job.failure(path) for job, path in left], failed)
