"""Runs one import: reads the source in batches, and plans and writes each batch in a transaction of its own."""

import gc
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice

from langgraph_memory.errors import MissingUserError, UsageError
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.scopes import parse_namespace
from langgraph_memory.storage.ledger import Ledger, Reader, batches
from langgraph_memory.storage.transfer import SeenKeys
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.transfer.apply import apply_plan, end_missing
from langgraph_memory.transfer.entries import Entry, Located, UnreadableSourceError
from langgraph_memory.transfer.history import with_own_thread
from langgraph_memory.transfer.incoming import Incoming, KeyAssigner, source_tag
from langgraph_memory.transfer.masking import masked
from langgraph_memory.transfer.matching import RowMatcher
from langgraph_memory.transfer.ownership import ScopeResolver
from langgraph_memory.transfer.plan import Decision, plan_import
from langgraph_memory.transfer.report import ImportReport, Problem
from langgraph_memory.transfer.sources import Source
from langgraph_memory.writing.writer import Writer

_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 2_000_000

_Batch = dict[str, list[Incoming]]
"""Records by the path of their space."""


class Importer:
    """Imports one source, and fills in a report as it goes. `actor` is the name that goes into the audit log."""

    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        zones: UserZones,
        source: Source,
        scopes: ScopeResolver,
        report: ImportReport,
        *,
        mask: Callable[[str], str],
        actor: str,
        dry_run: bool,
        replace: bool,
    ) -> None:
        self._ledger = ledger
        self._writer = writer
        self._zones = zones
        self._source = source
        self._scopes = scopes
        self._report = report
        self._mask = mask
        self._actor = actor
        self._dry_run = dry_run
        self._replace = replace
        self._tag = source_tag(source.name)
        self._matchers: dict[str, RowMatcher] = {}
        self._has_rows_without_id = False

    def run(self, progress: Callable[[ImportReport], None] | None) -> None:
        """Import everything. Each batch commits alone, so running an interrupted import again completes it."""
        with closing(self._records()) as records:
            while True:
                with _garbage_collector_paused():
                    batch = _next_batch(records)
                    if not batch:
                        break
                    self._import_batch(batch)
                    batch.clear()  # This frees the records before the collector can look at them.
                if progress:
                    progress(self._report)
        self._handle_missing()

    def _records(self) -> Generator[Incoming, None, None]:
        """Yield the source's records with their final keys. Bad records and repeats go straight to the report."""
        some_lack_user = False
        some_are_valid = False
        with closing(SeenKeys()) as seen, closing(self._source.read()) as entries:
            keys = KeyAssigner(self._tag, self._scopes, seen, cache(self._zones.read_at))
            for entry in entries:
                if isinstance(entry, Problem):
                    self._report.problems.append(entry)
                    continue
                try:
                    incoming = self._to_incoming(entry, keys)
                except UnreadableSourceError:
                    raise
                except UsageError as error:
                    some_lack_user |= isinstance(error, MissingUserError)
                    self._report.problems.append(Problem(entry.where, str(error)))
                    continue
                some_are_valid = True
                if incoming is None:
                    self._report.unchanged += 1
                elif matched := self._match_or_defer(incoming, entry.where):
                    yield matched
        if some_lack_user and not some_are_valid:
            raise MissingUserError("The source names no user. Say whose it is with --user, --team or --tenant (into=).")
        for matcher in self._matchers.values():
            yield from matcher.match_deferred()

    def _to_incoming(self, entry: Located[Entry], keys: KeyAssigner) -> Incoming | None:
        is_history = self._source.is_history
        incoming = keys.assign(masked(entry.value, self._mask, is_history=is_history), entry.where)
        return with_own_thread(incoming) if incoming and is_history else incoming

    def _match_or_defer(self, incoming: Incoming, where: str) -> Incoming | None:
        if incoming.key_type == "global":
            if self._replace:
                raise UsageError(f"--replace cannot be used: the id at {where} is not tied to one source.")
            return incoming
        if incoming.key_type == "content":
            self._has_rows_without_id = True
        if incoming.space not in self._matchers:
            self._matchers[incoming.space] = RowMatcher(self._ledger, incoming.space, self._tag)
        return self._matchers[incoming.space].match_or_defer(incoming)

    def _import_batch(self, batch: _Batch) -> None:
        plans = {path: self._plan(self._ledger, path, batch) for path in batch}
        to_write = []
        for plan in plans.values():
            to_write += [decision.incoming for decision in plan if decision.outcome in ("added", "updated")]
        if to_write and not self._dry_run:
            # Making the drafts is slow, so it happens before the transaction takes its locks.
            self._writer.complete([draft for incoming in to_write for draft in incoming.drafts], embed=False)
            with self._ledger.write(self._actor) as transaction:
                # All writers lock spaces in sorted order, which rules out a deadlock.
                for path in sorted({incoming.space for incoming in to_write}):
                    transaction.open(path)
                    # Another writer may have changed the space since the first plan was made.
                    plans[path] = self._plan(transaction, path, batch)
                    apply_plan(self._writer, transaction, path, plans[path])
        for path, plan in plans.items():
            self._count(path, plan)

    def _plan(self, reader: Reader, path: str, batch: _Batch) -> list[Decision]:
        return plan_import(reader, path, batch[path], self._matchers.get(path))

    def _count(self, path: str, plan: list[Decision]) -> None:
        scope = parse_namespace(path).scope
        if scope is not None:
            self._report.scopes[scope] += len(plan)
        for decision in plan:
            setattr(self._report, decision.outcome, getattr(self._report, decision.outcome) + 1)
            if decision.outcome in ("added", "updated"):
                self._report.tokens += _tokens_to_embed(decision)

    def _handle_missing(self) -> None:
        """End the memories that the source no longer has if `replace` is set, and otherwise mention them."""
        report = self._report
        missing = {path: matcher.missing() for path, matcher in self._matchers.items()}
        count = sum(len(rows) for rows in missing.values())
        if not self._replace:
            if self._has_rows_without_id:
                report.remark(
                    "Rows with no id are known by their text, question or number. If they have an id, name it with "
                    "--column id=NAME. --replace ends those that the source no longer has."
                )
            if count and not report.problems and not self._source.is_partial:
                report.remark(f"No longer in the source, but kept: {count:,}. --replace ends them.")
            return
        if report.problems:
            report.remark("Nothing was ended, since a bad row may be one that was imported before.")
            return
        report.ended = count
        if self._dry_run:
            return
        for path, rows in missing.items():
            for part in batches(rows):
                with self._ledger.write(self._actor) as transaction:
                    end_missing(self._writer, transaction, path, part)


def _tokens_to_embed(decision: Decision) -> int:
    """Of an updated record, only the newest revision is new to the store."""
    rows = decision.incoming.rows if decision.outcome == "added" else [decision.incoming.latest]
    return sum(count_tokens(row.text) for row in rows if row.revision not in decision.incoming.unindexed)


def _next_batch(records: Iterator[Incoming]) -> _Batch:
    """Take records up to a number or a total size, whichever is reached first."""
    batch: _Batch = defaultdict(list)
    characters = 0
    for incoming in islice(records, _BATCH_ROWS):
        batch[incoming.space].append(incoming)
        characters += sum(len(row.text) + len(row.metadata) for row in incoming.rows)
        if characters >= _BATCH_CHARACTERS:
            break
    return batch


@contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would take a fifth of an import's time. A batch has no reference cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
