"""Finds and changes single memories for a caller, within their reach. Handles and tools both go through here."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import orjson

from langgraph_memory.errors import AccessError, NotFoundError, UsageError
from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.forgetting.forget import hide, origin_of, plan_forgetting, withdraw_copy
from langgraph_memory.forgetting.restore import is_restorable, restore
from langgraph_memory.forgetting.translations import translated_replies
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.probes import Probe
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.links import copies_of, forgotten_rows
from langgraph_memory.storage.rows import Row, plan_id
from langgraph_memory.storage.zones import UserZones, known_zone
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, check_text, to_json
from langgraph_memory.writing.revisions import columns_for_text
from langgraph_memory.writing.sharing import shared_copy, sharing_target
from langgraph_memory.writing.writer import Writer, check_revision, echoes_of_old_text, new_row, newly_outdated, revised

_UNSHARED = "unshare"


class _RollBack(Exception):
    """Ends a transaction without committing it."""


def actor_of(reach: Reach) -> str:
    """Who the audit log names for a caller."""
    return reach.scope.user_id or "app"


def may_read(reach: Reach, row: Row) -> bool:
    """Whether a caller may read a row of a space in their reach: one that they recall, or one nested in their scope."""
    scope = reach.scope
    return bool(row.kind) and (row.subscope in scope.visible_subscopes or row.namespace.startswith(f"{scope.path}."))


def may_change(reach: Reach, row: Row) -> bool:
    """A caller may change what is in their own space, and the copies that they shared."""
    scope = reach.scope
    if row.scope.space == scope.space:
        return True
    return row.author is not None and row.author == scope.user_id and (row.origin or "").startswith(f"{scope.space}.")


def may_look_back_at(reach: Reach, row: Row, now: int) -> bool:
    """Whether the past of a memory that a caller may read is shown too. A forgotten one's is only its owner's."""
    return not row.expired(now) and (row.state != "forgotten" or may_change(reach, row))


def only_own(reach: Reach, rows: Iterable[Row]) -> list[Row]:
    """Leave out another user's or agent's rows. Forgetting reaches them, but must not show them."""
    return [row for row in rows if may_read(reach, row) and may_change(reach, row)]


class Editor:
    """Checks that a caller may make a change to one memory, and has the `Writer` or `forgetting/` make it."""

    def __init__(self, ledger: Ledger, writer: Writer, probe: Probe, zones: UserZones) -> None:
        self._ledger = ledger
        self._writer = writer
        self._probe = probe
        self._zones = zones

    def find(self, reach: Reach, id: str) -> Row | None:
        """The newest revision of a memory that the caller may read, whatever its state."""
        check_text("The memory's id", id, MAX_PATH)
        for space in self._ledger.spaces(reach.spaces):
            row = self._ledger.latest(space.id, [id]).get(id)
            if row and may_read(reach, row):
                return row
        return None

    def find_live(self, reach: Reach, id: str) -> Row | None:
        row = self.find(reach, id)
        return row if row and row.live(clock.now()) else None

    def find_changeable(self, reach: Reach, id: str, *, live: bool = False) -> Row:
        """Like `find`, but raises unless the memory exists and the caller may change it."""
        row = self.find_live(reach, id) if live else self.find(reach, id)
        if row is None:
            raise NotFoundError(f"There is no memory {id!r} in this scope.")
        if not may_change(reach, row):
            raise AccessError(
                f"Memory {id!r} is shared. Only its author, or the team's or tenant's handle, can change it."
            )
        return row

    def history(self, reach: Reach, id: str) -> list[Row]:
        """Every revision of a memory. Those of a forgotten one are shown only to a caller who may change it."""
        row = self.find(reach, id)
        if row is None or not may_look_back_at(reach, row, clock.now()):
            return []
        return self._ledger.revisions(row.space_id, [row.id])

    def add(self, reach: Reach, row: Row) -> Row:
        return self._save_as_of_now(reach, row)

    def revise(self, reach: Reach, row: Row, text: str, **columns: Any) -> Row:
        """Save the next revision of a memory. Messages that say the old text are marked as outdated."""
        columns = columns_for_text(row, text) | columns
        return self._save_as_of_now(reach, revised(row, text, **columns), based_on=row)

    def update(
        self,
        reach: Reach,
        id: str,
        text: str,
        *,
        metadata: dict[str, Any] | None,
        triple: Sequence[str] | None,
        if_revision: int | None,
    ) -> Row:
        """Carry out `Handle.update`."""
        row = self.find_changeable(reach, id, live=True)
        if if_revision is not None:
            check_revision(row, if_revision)
        if metadata is None:
            columns = columns_for_text(row, text, triple)
        else:  # The caller's own metadata is taken to be about the new text.
            columns = columns_for_text(row._replace(text=text, metadata=to_json("metadata", metadata)), text, triple)
        if text == row.text and orjson.loads(columns["metadata"]) == orjson.loads(row.metadata):
            return row
        revision = revised(row, text, cause="update", **columns)
        return self._save_as_of_now(reach, revision, based_on=row, if_unchanged=if_revision is not None)

    def outdated_by(self, reach: Reach, id: str, text: str) -> list[Row]:
        """Carry out `Handle.outdated_by`."""
        row, now = self.find_changeable(reach, id, live=True), clock.now()
        echoes = echoes_of_old_text(Echoes(self._ledger, row.space_id), row, check_text("The text", text))
        return only_own(reach, newly_outdated(echoes, now, now))

    def set_plan(self, reach: Reach, text: str) -> Row | None:
        """Set the plan of the caller's thread. An empty text ends the plan."""
        scope, id_ = reach.scope, thread_plan_id(reach)
        if text != "":
            return self.add(
                reach, new_row(scope, text, kind="episodic", key=id_, form="plan", thread_id=scope.thread_id)
            )
        plan = self.find(reach, id_)
        if plan and plan.state == "current":
            with self._ledger.write(actor_of(reach)) as transaction:
                if transaction.reopen(plan.space_id):
                    self._writer.end(transaction, plan, transaction.now, "done")
        return None

    def share(self, reach: Reach, id: str, team_id: str | None, *, tenant: bool) -> Row:
        target = sharing_target(reach, team_id, tenant=tenant)
        row = self.find_changeable(reach, id, live=True)
        if row.scope.space != reach.scope.space:
            raise UsageError(f"Memory {id!r} is itself a shared copy. Share the original.")
        return self._save(reach, shared_copy(row, target), based_on=row, action="share")

    def copies(self, reach: Reach, id: str) -> list[Row]:
        """The live copies that the caller has shared of one of their memories."""
        row = self.find(reach, id)
        if row is None or row.scope.space != reach.scope.space:
            return []
        return [copy for copy in copies_of(self._ledger, [origin_of(row)]) if copy.live(clock.now())]

    def unshare(self, reach: Reach, id: str, team_id: str | None, *, tenant: bool) -> list[Row]:
        """Withdraw copies, and return those that were still shared."""
        row = self.find_changeable(reach, id)
        only_space = sharing_target(reach, team_id, tenant=tenant).space if team_id or tenant else None
        copies = copies_of(self._ledger, [row.origin or origin_of(row)])
        copies = [copy for copy in copies if only_space in (None, copy.scope.space)]
        with self._ledger.write(actor_of(reach)) as transaction:
            for copy in copies:
                withdraw_copy(transaction, copy, _UNSHARED)
        return [copy for copy in copies if copy.state == "current"]

    def forget(self, reach: Reach, id: str, *, dry_run: bool = False) -> list[Row]:
        """Hide a memory and its echoes, and return those of the hidden rows that the caller may see."""
        row = self.find_changeable(reach, id)
        translated = translated_replies(self._ledger, self._probe, [row])
        if dry_run:
            hidden = plan_forgetting(self._ledger, row.space_id, [id], also=translated, other_notes=True).rows
        else:
            with self._ledger.write(actor_of(reach)) as transaction:
                transaction.reopen(row.space_id)  # With the space locked, no echo can be added while we look.
                plan = plan_forgetting(transaction, row.space_id, [id], also=translated, other_notes=True)
                hidden = hide(transaction, plan, "forget")
        return only_own(reach, hidden)

    def restore(self, reach: Reach, id: str, *, dry_run: bool = False) -> list[Row]:
        """Undo the last forgetting that hid a memory, and return those of the rows that the caller may see."""
        row = self.find_changeable(reach, id)
        marked = [each for each in self._ledger.revisions(row.space_id, [id]) if is_restorable(each)]
        if not marked and row.state == "forgotten":
            raise UsageError(f"Memory {id!r} cannot be restored: what it said has been erased or has expired.")
        if not marked:
            return []
        asked_for = self._original_if_copy(reach, marked[-1])
        # What comes back depends on each step before it, so a dry run does the work and then takes it back.
        with suppress(_RollBack), self._ledger.write(actor_of(reach)) as transaction:
            restored = restore(transaction, asked_for)
            if dry_run:
                raise _RollBack
        return only_own(reach, restored)

    def _original_if_copy(self, reach: Reach, marked: Row) -> Row:
        """A copy that was forgotten with its original comes back through that original, and only for its author."""
        if not (marked.origin and marked.author):
            return marked
        authors_space = Scope(marked.scope.tenant_id, user_id=marked.author).space
        space, original_id = self._ledger.space(authors_space), marked.origin.removeprefix(f"{authors_space}.")
        original = self._ledger.latest(space.id, [original_id]).get(original_id) if space else None
        forgotten_original = original if original and original.state == "forgotten" else None
        if (forgotten_original or marked.end_cause == _UNSHARED) and reach.scope.space != authors_space:
            raise AccessError(f"Memory {marked.id!r} was withdrawn by its author. Only they can restore it.")
        if forgotten_original and forgotten_original.ended_at != marked.ended_at:
            raise UsageError(f"Memory {marked.id!r} is a copy of {original_id!r}, which is forgotten. Restore that.")
        return forgotten_original or marked

    def forgotten(self, reach: Reach) -> list[Row]:
        """The rows that the caller can restore, last forgotten first."""
        now, restorable = clock.now(), []
        for space in self._ledger.spaces(reach.spaces):
            for row in only_own(reach, forgotten_rows(self._ledger, space.id)):
                with suppress(UsageError):
                    if is_restorable(row) and not row.expired(now) and self._original_if_copy(reach, row):
                        restorable.append(row)
        return sorted(restorable, key=lambda row: (-(row.ended_at or 0), row.pk))

    def _save_as_of_now(self, reach: Reach, row: Row, **options: Any) -> Row:
        """Save what the caller says at this moment, in the zone that they name."""
        is_own = row.scope.space == reach.scope.space
        timezone = reach.timezone if is_own else None  # A team has no zone.
        return self._save(reach, row.said_in(known_zone(reach, ())), timezone=timezone, **options)

    def _save(self, reach: Reach, row: Row, **options: Any) -> Row:
        zone = self._zones.read_known(reach)
        if row.utc_offset is None and row.scope.space != reach.scope.space:
            row = row.said_in(zone)  # A shared space does not know the author's zone, so the copy keeps its own day.
        drafts = self._writer.prepare([row], zone or self._zones.default, embed=True)
        return self._writer.commit(actor_of(reach), drafts, **options)[0]


def thread_plan_id(reach: Reach) -> str:
    if reach.scope.thread_id is None:
        raise UsageError("A plan belongs to a thread. Use memory.for_user(user_id, thread_id=...).")
    return plan_id(reach.scope.thread_id, reach.scope.subscope)
