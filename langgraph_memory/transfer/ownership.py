"""Decides whose each imported record becomes. Different people's memories never end up in one scope unasked."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cache, cached_property, lru_cache

from langgraph_memory.errors import MissingUserError, UsageError
from langgraph_memory.scopes import Scope, check_id
from langgraph_memory.transfer.entries import Entry, Located, Owner, Stream, convert


class ScopeResolver:
    """Turns the owner that a source names into a scope of this store.

    Args:
        target: The scope that the caller asked to import into, if any.
        users: New ids for the source's user ids.
        read: Reads the source from its start.
        keep_users: Whether records keep their owner even if the whole source has only one.
    """

    def __init__(
        self, target: Scope | None, users: Mapping[str, str], read: Callable[[], Stream[Entry]], *, keep_users: bool
    ) -> None:
        self._target = target
        self._new_user_ids = {check_id("user_id", old): check_id("user_id", new) for old, new in users.items()}
        self._read = read
        self._keep_users = keep_users
        self.resolve = lru_cache(maxsize=4096)(self._resolve)

    def _resolve(self, owner: Owner) -> Scope:
        is_renamed = owner.user_id in self._new_user_ids
        if owner.user_id:
            owner = owner._replace(user_id=self._new_user_ids.get(owner.user_id, owner.user_id), team_id=None)
        names_user_or_team = bool(owner.user_id or owner.team_id)
        target = self._target
        if target is None:
            if not (names_user_or_team or owner.tenant_id):
                raise MissingUserError("It names no user. Say whose it is with --user, --team or --tenant.")
            return _own_scope(owner, owner.tenant_id)
        if (owner.agent_id or owner.thread_id) and not (owner.user_id or target.user_id):
            raise UsageError("It belongs to one agent or run, and names no user. Say whose it is with --user.")

        # A tenant contains users and teams, so importing into one must not publish their memories to all of it.
        stays_within_tenant = names_user_or_team and not (target.user_id or target.team_id)
        may_change_owner = not (is_renamed or self._keep_users or stays_within_tenant)
        if _belongs_to(owner, target) or (may_change_owner and self._source_has_one_owner):
            return _target_scope(owner, target)

        if target.team_id and owner.user_id and may_change_owner:
            raise UsageError(
                f"It is the own memory of user {owner.user_id!r}, which the whole team would see. Pass --keep-users to "
                "give it to that user, or publish it from a table or Markdown with --column author=user_id."
            )
        names_other_tenant = owner.tenant_id and target.tenant_id not in (None, owner.tenant_id)
        if names_other_tenant and not self._source_has_one_owner:
            raise UsageError(f"It belongs to tenant {owner.tenant_id!r}. Leave out --tenant to keep each record's own.")
        if not names_user_or_team:
            raise UsageError(
                f"It names tenant {owner.tenant_id!r} and no user. Name its user's column with --column user_id=NAME."
            )
        return _own_scope(owner, target.tenant_id or owner.tenant_id)

    @cached_property
    def _source_has_one_owner(self) -> bool:
        """This reads the whole source, so it is only evaluated when a record's owner is not the target."""
        owners = set()
        with closing(self._read()) as entries:
            for entry in entries:
                owner = entry.value.owner if isinstance(entry, Located) else None
                if owner is not None:
                    owners.add((owner.tenant_id, owner.team_id, owner.user_id))
                if len(owners) > 1:
                    return False
        return True


def with_owned_replies(read: Callable[[], Stream[Entry]]) -> Stream[Entry]:
    """Read a chat log, and give each reply that names no user to the user who speaks in its thread.

    A reply to a message that names no user either stays as it is. For any other, the whole source is read once more,
    because the user may speak after the reply.
    """
    speakers_by_thread = cache(lambda: _speakers_by_thread(read))
    names_users = cache(lambda: any(owner.user_id for owners in speakers_by_thread().values() for owner in owners))

    unowned_thread: str | None = None  # This is the thread of the last user's message, if that named no owner.

    def with_owner(entry: Entry) -> Iterator[Entry]:
        nonlocal unowned_thread
        row, owner = entry.rows[-1], entry.owner
        if row.role == "user":
            unowned_thread = row.thread_id if owner == Owner() else None
        may_inherit_owner = row.role not in (None, "user") and row.thread_id != unowned_thread
        if not may_inherit_owner or owner is None or owner.user_id or owner.team_id:
            yield entry
            return
        thread_speakers = speakers_by_thread().get(row.thread_id, ())
        speakers = [speaker for speaker in thread_speakers if owner.tenant_id in (None, speaker.tenant_id)]
        if len(speakers) > 1 or (not speakers and names_users()):
            who = "several users speak" if speakers else "none of the source's users speaks"
            raise UsageError(
                f"It is a reply that names no user, and {who} in its thread. "
                "Give each reply its user's id, or each user's conversation an id of its own."
            )
        yield entry._replace(owner=speakers[0]) if speakers else entry

    with closing(read()) as entries:
        yield from convert(entries, with_owner)


def _speakers_by_thread(read: Callable[[], Stream[Entry]]) -> dict[str | None, list[Owner]]:
    speakers: dict[str | None, list[Owner]] = {}
    with closing(read()) as entries:
        for entry in (located.value for located in entries if isinstance(located, Located)):
            if entry.owner is not None and entry.rows[-1].role == "user":
                known = speakers.setdefault(entry.rows[-1].thread_id, [])
                if entry.owner not in known:
                    known.append(entry.owner)
    return speakers


def _belongs_to(owner: Owner, target: Scope) -> bool:
    """Whether a record names the target as its owner, or names nobody else."""
    if owner.tenant_id not in (None, target.tenant_id):
        return False
    return (owner.team_id, owner.user_id) in ((None, None), (target.team_id, target.user_id))


def _own_scope(owner: Owner, tenant_id: str | None) -> Scope:
    """The scope of a record that keeps its owner. Only a user's memory can belong to one agent or thread."""
    if not owner.user_id:
        return Scope(tenant_id, owner.team_id)
    return Scope(tenant_id, user_id=owner.user_id, agent_id=owner.agent_id, thread_id=owner.thread_id)


def _target_scope(owner: Owner, target: Scope) -> Scope:
    """The scope of a record that goes to the target. It keeps its agent and thread unless the target names them."""
    if not target.user_id:
        return target
    return Scope(
        target.tenant_id,
        user_id=target.user_id,
        agent_id=target.agent_id or owner.agent_id,
        thread_id=target.thread_id or owner.thread_id,
    )
