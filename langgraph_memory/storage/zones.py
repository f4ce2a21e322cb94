"""Decides in which time zone a caller's days are counted."""

from collections.abc import Sequence
from datetime import tzinfo
from functools import cached_property

from sqlalchemy import func, select

from langgraph_memory.scopes import Reach
from langgraph_memory.storage.ledger import Reader, Transaction
from langgraph_memory.storage.rows import Row, Space
from langgraph_memory.storage.schema import records
from langgraph_memory.support import clock
from langgraph_memory.support.zones import find_zone, machine_zone, name_of_offset


def known_zone(reach: Reach, spaces: Sequence[Space]) -> tzinfo | None:
    """The zone that the caller names, or else the last known one of their own space, which is among `spaces`."""
    name = reach.timezone or next((space.timezone for space in spaces if space.path == reach.scope.space), None)
    return find_zone(name) if name else None


class UserZones:
    """A caller's zone is the one that they name, then their last known one, then the `setting`, then the machine's."""

    def __init__(self, ledger: Reader, setting: str | None) -> None:
        self._ledger = ledger
        self._setting = setting

    @cached_property
    def default(self) -> tzinfo:
        return (find_zone(self._setting) if self._setting else None) or machine_zone()

    def of(self, reach: Reach, spaces: Sequence[Space]) -> tzinfo:
        """The zone of a caller whose spaces have been read already."""
        return known_zone(reach, spaces) or self.default

    def read(self, reach: Reach) -> tzinfo:
        return self.read_known(reach) or self.default

    def read_known(self, reach: Reach) -> tzinfo | None:
        return known_zone(reach, () if reach.timezone else self._ledger.spaces([reach.scope.space]))

    def of_space(self, space: Space | None) -> tzinfo:
        """The zone for work that no caller names one for: the space's last known one, or else the default."""
        return (find_zone(space.timezone) if space and space.timezone else None) or self.default

    def read_at(self, path: str) -> tzinfo:
        return self.of_space(self._ledger.space(path))

    def learn_from(self, transaction: Transaction, reach: Reach, message: Row) -> None:
        """Make the offset that a user's message came with their last known zone, before the message is saved.

        A zone that agrees with the offset stays, since it also knows when clocks change. So does a known zone when the
        message is older than what is stored, since it may be from a journey that has ended.
        """
        space = transaction.open(reach.scope.space)
        if not message.utc_offset or message.utc_offset == clock.offset_at(message.valid_from, self.of(reach, [space])):
            return
        [(newest,)] = transaction.fetch(select(func.max(records.c.created_at)).where(records.c.space_id == space.id))
        if space.timezone is None or message.valid_from >= (newest or clock.EARLIEST):
            transaction.set_timezone(space.id, name_of_offset(message.utc_offset))
