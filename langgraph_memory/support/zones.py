"""Time zones by name: those that callers give, those that the ledger keeps, and the machine's."""

from datetime import datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from langgraph_memory.errors import UsageError
from langgraph_memory.support.clock import UTC

_LONGEST_NAME = 64
_SIMILAR_NAME = 0.8
_FIXED_OFFSET = "UTC%z"


def check_timezone(given: object) -> str:
    """Return the IANA name of a zone that a caller gave, by that name or as a `ZoneInfo`."""
    name = given.key if isinstance(given, ZoneInfo) else given
    if isinstance(name, str) and _iana_zone(name):
        return name
    shown = name[:_LONGEST_NAME] if isinstance(name, str) else name
    similar = get_close_matches(str(shown).title(), available_timezones(), n=1, cutoff=_SIMILAR_NAME)
    example = similar[0] if similar else "Asia/Tokyo"
    raise UsageError(f"{shown!r} is not a time zone. Use an IANA name such as {example!r}.")


def name_of_offset(seconds: int) -> str:
    """The name, such as "UTC+09:00", under which a zone is kept when only its offset is known."""
    return str(timezone(timedelta(seconds=seconds)))


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo | None:
    """The zone of a name that was checked or kept. It is `None` if only another machine's zone database has it."""
    try:
        return _iana_zone(name) or datetime.strptime(name, _FIXED_OFFSET).tzinfo
    except ValueError:
        return None


def machine_zone() -> tzinfo:
    import tzlocal

    try:
        return tzlocal.reload_localzone()
    except (LookupError, ValueError, OSError):  # The system's zone has no IANA name, as with TZ=JST-9.
        return datetime.now().astimezone().tzinfo or UTC


@lru_cache(maxsize=1024)
def _iana_zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if len(name) <= _LONGEST_NAME else None
    except (LookupError, ValueError, OSError, TypeError):  # Some malformed names fail as paths or as packages.
        return None
