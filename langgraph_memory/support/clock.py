"""Time as the ledger keeps it: whole microseconds since 1970, in UTC. Days are counted from 1970 too."""

import time
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from langgraph_memory.errors import UsageError

SECOND = 1_000_000
DAY = 86_400 * SECOND
UTC = timezone.utc
Moment = datetime | date | str

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DATETIME_PARSER = TypeAdapter(datetime)

_CACHED_DAYS = 4096
EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
"""The first and the last time that a `datetime` can hold."""


class Bound(NamedTuple):
    """One end of a period: a time, or else the first or last microsecond of a day."""

    stamp: int
    """For a day, this is in the user's zone."""
    local: int | None = None
    """For a day, what a local clock then reads. A row that has its own offset is compared with this."""


def now() -> int:
    return time.time_ns() // 1000


def span(duration: timedelta) -> int:
    """Convert a duration to microseconds."""
    return duration // _MICROSECOND


def to_datetime(stamp: int) -> datetime:
    """A stamp that no `datetime` can hold gives the nearest one, so that one such row cannot make every read fail."""
    if not EARLIEST <= stamp <= LATEST:
        stamp = min(max(stamp, EARLIEST), LATEST)
    return _EPOCH + stamp * _MICROSECOND


@lru_cache(_CACHED_DAYS)
def to_date(day: int) -> date:
    return to_datetime(day * DAY).date()


def to_day(day: date) -> int:
    """Convert a date to days since 1970."""
    return (day - _EPOCH.date()).days


def to_local(moment: datetime, zone: tzinfo) -> datetime:
    """The same time as a zone's clocks show it. At the very ends of the calendar, it is left as it is."""
    try:
        return moment.astimezone(zone)
    except OverflowError:
        return moment


def offset_at(stamp: int, zone: tzinfo) -> int:
    """How many seconds a zone's clocks were ahead of UTC at a time."""
    return _offset_of(to_local(to_datetime(stamp), zone))


def day_of(stamp: int, zone: tzinfo, utc_offset: int | None = None) -> int:
    """The day on which a time falls: by its own `utc_offset` if it has one, and otherwise in the zone."""
    offset = offset_at(stamp, zone) if utc_offset is None else utc_offset
    return (stamp + offset * SECOND) // DAY


def to_stamp(moment: Moment) -> int:
    """Convert a datetime, a date or ISO 8601 text to microseconds. A time without a zone is UTC."""
    stamp = span(_parse(moment) - _EPOCH)
    if not EARLIEST <= stamp <= LATEST:
        raise UsageError(f"{moment!r} is out of range: in UTC, a time must fall within the years 1 to 9999.")
    return stamp


def own_offset(moment: Moment) -> int | None:
    """The offset that fixes a given time's day, or `None` if its day depends on the user's zone.

    A bare date is stored as midnight in UTC, so an offset of 0 keeps its day. A time in UTC, or with no zone, says
    nothing of where the speaker was.
    """
    if _is_bare_date(moment):
        return 0
    parsed = _parse(moment)
    offset = _offset_of(parsed)
    return None if offset == 0 and parsed.tzname() in ("UTC", None) else offset


def to_bound(moment: Moment, zone: tzinfo, *, end_of_day: bool = False) -> Bound:
    """Read one end of a period. A bare date stands for the start of that day in the zone, or for its end."""
    stamp = to_stamp(moment)
    if not _is_bare_date(moment):
        return Bound(stamp)
    local = stamp + DAY - 1 if end_of_day else stamp
    # Where clocks go back at midnight, the day's last hour comes twice, and `fold` picks the second.
    in_zone = to_datetime(local).replace(tzinfo=zone, fold=int(end_of_day))
    return Bound(span(in_zone - _EPOCH), local)


def _parse(moment: Moment) -> datetime:
    # Text must start with a year and a dash, because Pydantic would read "2026" as seconds since 1970.
    is_date_text = isinstance(moment, str) and moment[4:5] == "-"
    if not (isinstance(moment, date) or is_date_text):
        raise UsageError(f"{moment!r} is not a time. Pass a datetime, or ISO 8601 text such as '2026-05-01T09:30:00Z'.")
    try:
        parsed = _DATETIME_PARSER.validate_python(moment)
    except ValidationError as error:
        raise UsageError(f"{moment!r} is not an ISO 8601 time such as '2026-05-01T09:30:00Z'.") from error
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _is_bare_date(moment: Moment) -> bool:
    return len(str(moment)) == len("2026-05-01")


def _offset_of(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())
