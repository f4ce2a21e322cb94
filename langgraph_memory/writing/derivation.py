"""The `derive` job, which brings a space's terms, traits and dates up to date with the code that makes them.

It runs `draft` again on the rows, and then writes the keyword index again from the new terms. Each batch commits
together with the job's key, which names the step and the last passage done, so a run that is killed loses no work.
"""

from datetime import tzinfo

from langgraph_memory.language.traits import CORE
from langgraph_memory.storage import derived, postings
from langgraph_memory.storage.derived import StoredDraft
from langgraph_memory.storage.jobs import Job
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rows import Draft
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.writing import drafts

PASSAGES_PER_BATCH = 200
PASSAGES_PER_SEGMENT = 5_000
"""About how many passages are indexed in one transaction, for which other writers of the space have to wait."""

_ROWS, _INDEX = "rows", "index"


class DerivationJob:
    """Queues and runs the `derive` jobs of a store."""

    def __init__(self, ledger: Ledger, zones: UserZones) -> None:
        self._ledger = ledger
        self._zones = zones
        self._version = drafts.DERIVATION_VERSION

    def queue_if_outdated(self) -> None:
        """Queue the work if another version of the code made the store's rows. Otherwise this is one small read."""
        derived.adopt_version(self._ledger, self._version)

    def ready(self) -> bool:
        """Whether the queued work is for this process. Another release may have opened the store since."""
        return derived.has_version(self._ledger, self._version)

    def run(self, job: Job) -> bool:
        """Run one batch, and return whether there is more to do."""
        if not self.ready():
            return True
        step, after = job.key.split() if job.key else (_ROWS, "0")
        run_step = self._derive_rows if step == _ROWS else self._rebuild_index
        return run_step(job, int(after))

    def _derive_rows(self, job: Job, after: int) -> bool:
        # Only rows with passages are read. One without is never searched, so it needs nothing derived.
        batch, last_id = derived.read_batch(self._ledger, job.space_id, after, PASSAGES_PER_BATCH)
        zone = self._zones.of_space(self._ledger.space_by_id(job.space_id))
        # A plain store item has no kind. It is found by its vectors only.
        pairs = [(stored, _derive_again(stored, zone)) for stored in batch if stored.row.kind]
        next_key = f"{_INDEX} 0" if last_id is None else f"{_ROWS} {last_id}"
        with self._ledger.write() as transaction:
            space = transaction.reopen(job.space_id)
            if space is None or not self._ledger.jobs.advance(transaction.connection, job, next_key):
                return False
            derived.store_changes(transaction, pairs)
        return True

    def _rebuild_index(self, job: Job, after: int) -> bool:
        with self._ledger.write() as transaction:
            space = transaction.reopen(job.space_id)
            if space is None:
                return False
            if after >= space.sealed:
                transaction.set_space(space.id, reset=space.version)  # Searches then measure their baselines again.
                return False
            # The index follows from the stored terms alone, so it is right even if the job has changed hands.
            last_id = postings.reseal(transaction.connection, space, after, PASSAGES_PER_SEGMENT)
            return self._ledger.jobs.advance(transaction.connection, job, f"{_INDEX} {last_id}")


def _derive_again(stored: StoredDraft, zone: tzinfo) -> Draft:
    spans = [(passage.start, passage.stop) for passage in stored.passages.values()]
    row, passages = drafts.draft(stored.row, zone, spans)
    # The user relies on what is in their profile, so an upgrade takes nothing out of it.
    return Draft(row._replace(traits=row.traits | (stored.row.traits & CORE)), passages)
