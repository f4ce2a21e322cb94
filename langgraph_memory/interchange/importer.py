"""Compares what arrives with what the store has, and writes the difference, a batch to a transaction."""

import gc
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal, NamedTuple

import orjson
from sqlalchemy import select

from langgraph_memory import clock
from langgraph_memory.engine import Engine
from langgraph_memory.errors import MissingUserError, UsageError
from langgraph_memory.interchange.arrivals import OWN_PART, Arrival, Arrivals
from langgraph_memory.interchange.entries import CAUSE, Unreadable
from langgraph_memory.interchange.placement import Placement
from langgraph_memory.interchange.report import ImportReport, Problem
from langgraph_memory.interchange.sources import Source
from langgraph_memory.scopes import locate
from langgraph_memory.storage.ledger import Reader, Transaction, batches
from langgraph_memory.storage.rows import Draft, Row
from langgraph_memory.storage.schema import records
from langgraph_memory.writing.forgetting import forget

Fate = Literal["added", "updated", "unchanged", "edited", "forgotten", "expired"]

_BATCH_ROWS = 2000
_BATCH_CHARACTERS = 2_000_000


class Step(NamedTuple):
    fate: Fate
    arrival: Arrival
    here: Row | None = None
    """The newest revision that the store has of it."""
    needs_id: bool = False
    """Whether the writer has to find it a free id, as it does for a store's items."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A batch has no cycles and is freed as a whole. Searching it for cycles took a fifth of the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _same(one: Row, other: Row) -> bool:
    if (one.text, one.expires_at) != (other.text, other.expires_at):
        return False
    return one.metadata == other.metadata or bool(orjson.loads(one.metadata) == orjson.loads(other.metadata))


def _fate(arrival: Arrival, revisions: Sequence[Row]) -> Fate:
    """What becomes of a record of which the store has these revisions."""
    row, here = arrival.rows[-1], revisions[-1]
    if here.state == "forgotten":
        return "unchanged" if row.state == "forgotten" else "forgotten"
    if _same(here, row):
        ends = row.state == "forgotten" or (row.state == "superseded" and here.state == "current")
        return "updated" if ends else "unchanged"
    older = 0 < arrival.changed_at < here.updated_at
    if here.cause == row.cause == CAUSE:  # a table's dates are too coarse to overrule its text
        return "edited" if older and arrival.identity == "global" else "updated"
    seen = row.cause == CAUSE or arrival.changed_at <= here.updated_at
    return "edited" if older or (seen and any(_same(revision, row) for revision in revisions)) else "updated"


class Importer:
    def __init__(self, engine: Engine, source: Source, placement: Placement, actor: str) -> None:
        self._engine, self._source, self._placement, self._actor = engine, source, placement, actor
        self._report = ImportReport(source.format)
        self._earlier: dict[str, dict[int, Fate]] = {}

    def run(self, *, dry_run: bool, progress: Callable[[ImportReport], None] | None) -> ImportReport:
        """Each batch commits alone, so an import that was cut short goes on from there when it is run again."""
        with closing(self._batches()) as arriving:
            while True:
                with _collector_paused():
                    if (batch := next(arriving, None)) is None:
                        return self._report
                    self._take(batch, dry_run=dry_run)
                    batch.clear()
                if progress:
                    progress(self._report)

    def _take(self, batch: dict[str, list[Arrival]], *, dry_run: bool) -> None:
        report, ledger = self._report, self._engine.ledger
        plans = {space: self._plan(ledger, space, arrivals) for space, arrivals in batch.items()}
        due = [step.arrival for steps in plans.values() for step in steps if step.fate in ("added", "updated")]
        if due and not dry_run:
            # The slow part comes before the transaction, and the plan is made again inside it.
            self._engine.writer.complete([item for arrival in due for item in arrival.drafts], embed=False)
            with ledger.write(self._actor) as transaction:
                for space in sorted({arrival.space for arrival in due}):  # one order of locks for all writers
                    space_id = transaction.open(space).id
                    plans[space] = self._plan(transaction, space, batch[space])
                    self._apply(transaction, space, space_id, plans[space])
        for space, steps in plans.items():
            if scope := locate(space).scope:
                report.scopes[scope] += len(steps)
            for step in steps:
                setattr(report, step.fate, getattr(report, step.fate) + 1)

    def _batches(self) -> Generator[dict[str, list[Arrival]], None, None]:
        batch: dict[str, list[Arrival]] = defaultdict(list)
        count = size = 0
        unowned = False
        with closing(Arrivals(self._source.name, self._placement)) as arrivals, closing(self._source.read()) as entries:
            for found in entries:
                if isinstance(found, Problem):
                    self._report.problems.append(found)
                    continue
                try:
                    arrival = arrivals.admit(*found)
                except Unreadable:
                    raise
                except UsageError as error:
                    unowned |= isinstance(error, MissingUserError)
                    self._report.problems.append(Problem(found[0], str(error)))
                    continue
                if arrival is None:
                    self._report.unchanged += 1
                    continue
                batch[arrival.space].append(arrival)
                count, size = count + 1, size + sum(len(row.text) + len(row.metadata) for row in arrival.rows)
                if count % _BATCH_ROWS == 0 or size >= _BATCH_CHARACTERS:
                    yield batch
                    batch, size = defaultdict(list), 0
        if unowned and not count:
            raise MissingUserError("The source names no user. Say whose it is with --user, --team or --tenant (into=).")
        yield batch

    def _plan(self, reader: Reader, path: str, arrivals: Sequence[Arrival]) -> list[Step]:
        space, now = reader.space(path), clock.now()
        stored: dict[str, list[Row]] = defaultdict(list)
        # A store's item is known by its namespace and key, and any other memory by its id.
        items = _item_ids(reader, [arrival.rows[-1] for arrival in arrivals if arrival.rows[-1].value is not None])
        ids = {*items.values(), *(arrival.rows[-1].id for arrival in arrivals)}
        for row in reader.revisions(space.id, ids) if space else ():
            stored[row.id].append(row)
        steps = []
        for arrival in arrivals:
            row = arrival.rows[-1]
            if revisions := stored.get(row.id if row.value is None else items.get((row.namespace, row.key), "")):
                steps.append(Step(_fate(arrival, revisions), arrival, revisions[-1]))
            elif row.expired(now) and row.state != "forgotten":
                steps.append(Step("expired", arrival))
            else:
                fate = self._elsewhere(reader, path, arrival) or "added"
                steps.append(Step(fate, arrival, needs_id=row.id in stored or (not row.kind and row.id == row.key)))
                stored.setdefault(row.id, [])
        return steps

    def _elsewhere(self, reader: Reader, path: str, arrival: Arrival) -> Fate | None:
        """Whether a copy of the source under another name has brought this record, or its text was forgotten."""
        if arrival.identity == "global":
            return None
        if path not in self._earlier:
            known = self._earlier[path] = {}
            if space := reader.space(path):
                imported = (records.c.space_id == space.id, records.c.cause == CAUSE)
                for row in self._engine.ledger.scan(*imported, by=records.c.created_at):
                    if row.state == "forgotten":
                        known[hash(row.text)] = "forgotten"
                    known[hash((row.key[:OWN_PART], row.text, row.metadata))] = "unchanged"
        row, known = arrival.rows[-1], self._earlier[path]
        return known.get(hash(row.text)) or known.get(hash((row.key[:OWN_PART], row.text, row.metadata)))

    def _apply(self, transaction: Transaction, path: str, space_id: int, steps: Sequence[Step]) -> None:
        writer = self._engine.writer
        new = [item for step in steps if step.fate == "added" and not step.needs_id for item in step.arrival.drafts]
        if written := writer.insert(transaction, space_id, [item for item in new if not _unnumbered(item.row)]):
            transaction.log(CAUSE, path, list({row.id for row in written}))
        if turns := [item for item in new if _unnumbered(item.row)]:
            self._engine.turns.save(transaction, path, turns)
        changed = [(arrival, here) for fate, arrival, here, _ in steps if fate == "updated" and here]
        latest = [step.arrival.drafts[-1] for step in steps if step.fate == "added" and step.needs_id]
        for arrival, here in changed:
            row = arrival.rows[-1]
            if not _same(here, row):
                *between, last = _successors(arrival.drafts, here, transaction.now)
                for item in between:
                    writer.save(transaction, [item], action=CAUSE)
                latest.append(last)
            elif row.state == "superseded":
                writer.end(transaction, here, row.valid_to or transaction.now, CAUSE)
        writer.save(transaction, latest, action=CAUSE)
        if gone := [here.id for arrival, here in changed if arrival.rows[-1].state == "forgotten"]:
            forget(transaction, space_id, gone, CAUSE)


def _item_ids(reader: Reader, rows: Sequence[Row]) -> dict[tuple[str, str], str]:
    found = select(records.c.namespace, records.c.key, records.c.id)
    return {
        (namespace, key): id
        for part in batches(rows)
        for namespace, key, id in reader.fetch(
            found.where(records.c.namespace.in_({r.namespace for r in part}), records.c.key.in_({r.key for r in part}))
        )
    }


def _unnumbered(row: Row) -> bool:
    return row.form == "turn" and row.seq is None and row.cause == CAUSE


def _successors(drafts: Sequence[Draft], here: Row, now: int) -> Iterator[Draft]:
    """The revisions that the store lacks, made to follow the one it has."""
    *earlier, last = drafts
    for row, parts in (*(item for item in earlier if item.row.updated_at > here.updated_at), last):
        if row.valid_from <= here.valid_from:  # the source dates the memory, and not its change
            row = row._replace(valid_from=row.updated_at if row.updated_at > here.valid_from else now)
        kept = {name: getattr(here, name) for name in ("namespace", "key", "kind", "layer", "seq")}
        if row.state == "forgotten" or row.revision < last.row.revision:
            kept |= {"state": "current", "ended_at": None, "end_cause": None}
        yield Draft(row._replace(origin=row.origin or here.origin, **kept), parts)
