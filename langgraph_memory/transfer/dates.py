"""Reads dates as people, spreadsheets and databases write them, and refuses the ambiguous ones."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from dateutil import parser

from langgraph_memory.errors import UsageError
from langgraph_memory.support import clock
from langgraph_memory.support.zones import check_timezone
from langgraph_memory.transfer.options import DateOrder, Options

RANGE_ARROW = "→"
"""Notion writes this between the start and the end of a period."""

_MONTHS = 12
_SECONDS_PER_DAY = 86_400
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)

# A bare number is read by its size. These ranges do not overlap, and each covers the dates of our time.
_SPREADSHEET_DAYS = range(20_000, 80_000)  # 1954 to 2119
_UNIX_SECONDS = range(300_000_000, 5_000_000_000)  # 1979 to 2128
_UNIX_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)

_YEAR_BEFORE_ERA = {"令和": 2018, "平成": 1988, "昭和": 1925, "R": 2018, "H": 1988, "S": 1925}
# Names such as CST, IST and BST are missing, since each stands for several zones.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "JST": 9, "KST": 9, "CET": 1, "CEST": 2}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# A spreadsheet marks a cell as text with an apostrophe, Notion a date with @, and Obsidian a link with [[ ]].
_MARKS_AROUND_DATE = "'@[] "

_NUMBER = re.compile(r"\d+(\.\d+)?")
_ERA_YEAR = re.compile(rf"^({'|'.join(_YEAR_BEFORE_ERA)})\s*(\d+|元)(?=\s*[年./])")
_EAST_ASIAN_DAY = re.compile(r"(\d+)\s*[年년]\s*(\d+)\s*[月월]\s*(\d+)\s*[日일]")
_JAPANESE_TIME = re.compile(r"(\d+)時(?:(\d+)分)?(?:(\d+)秒)?")
_EAST_ASIAN_AM_PM = re.compile(r"(?:(午前|上午|오전)|午後|下午|오후)\s*([\d:]+)")
_ZONE_IN_BRACKETS = re.compile(r"\(((?:GMT|UTC)[+-][\d:]+|[A-Z]{1,4}T|UTC)\)")
_TIME_WITHOUT_ZONE = re.compile(r"\s\d\d?:\d\d(?::\d\d)?\s*(?:[AaPp][Mm])?\s*$")
_BRACKETS_OR_WEEKDAY = re.compile(r"\([^)]*\)|.曜日")
_NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d\d?)[./-](\d\d?)\s*(?:\s(\d\d?):(\d\d)(?::(\d\d))?)?")
_ORDER_UNKNOWN = re.compile(r"(?<![\d:./-])(\d\d?) ?([./-]) ?(\d\d?) ?\2 ?(\d{4}|\d\d?)(?![\d:])")


class NotADateError(UsageError):
    """A value is no date at all, as opposed to one that can be read in several ways."""


class DateParser:
    """Reads the dates of one source, with the caller's `date_order` and `timezone`."""

    def __init__(self, options: Options) -> None:
        self._order = options.date_order
        if self._order not in (None, "dmy", "mdy", "ymd"):
            raise UsageError(f"date_order is dmy, mdy or ymd, not {self._order!r}.")
        self._zone: tzinfo = ZoneInfo(check_timezone(options.timezone)) if options.timezone else timezone.utc

    def stamp(self, value: Any) -> int | None:
        """Read a value as a time of the ledger. An empty value gives `None`."""
        return None if value in (None, "") else stamp_of(self.read(value))

    def offset(self, value: Any) -> int | None:
        """The `utc_offset` by which a value keeps the day that it was written with. A time in UTC has none."""
        if value in (None, ""):
            return None
        moment = self.read(value)
        return clock.own_offset(moment) or (0 if is_bare_day(value, moment) else None)

    def read(self, value: Any) -> datetime:
        """Read a value as a time with a zone."""
        text = unicodedata.normalize("NFKC", str(value)).strip()
        try:
            moment = self._parse(text.strip(_MARKS_AROUND_DATE))
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=self._zone)
            moment.astimezone(timezone.utc)  # This raises if the time in UTC falls outside the years 1 to 9999.
        except UsageError:
            raise
        except (ValueError, OverflowError) as error:
            raise NotADateError(f"{str(value)[:60]!r} is not a date. Write it as 2026-05-31 09:30.") from error
        return moment

    def _parse(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            return _from_number(text)
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace("Z", "+00:00"))
        zone = _ZONE_IN_BRACKETS.search(text.replace("−", "-"))
        text = _to_western_notation(text.partition(RANGE_ARROW)[0])
        if zone and _TIME_WITHOUT_ZONE.search(text):
            text = f"{text} {zone[1]}"
        text = _ORDER_UNKNOWN.sub(self._to_iso_day, text, count=1)
        # Spreadsheets write this form, and reading it here is 20 times quicker than with dateutil.
        if found := _YEAR_FIRST.fullmatch(text):
            year, month, day, hour, minute, second = map(int, found.groups("0"))
            return datetime(year, month, day, hour, minute, second)
        return self._parse_with_dateutil(text)

    def _parse_with_dateutil(self, text: str) -> datetime:
        # dateutil would read GMT+9 as POSIX does, which means nine hours behind.
        text = _NAME_BEFORE_OFFSET.sub("", text)
        # dateutil takes a missing part from the default, so two different defaults show whether a part is missing.
        one = parser.parse(text, default=datetime(4, 4, 4), tzinfos=self._zone_named)
        other = parser.parse(text, default=datetime(8, 8, 8), tzinfos=self._zone_named)
        if one != other:
            raise ValueError("The year, the month or the day is missing.")
        return one

    def _zone_named(self, name: str | None, seconds: int | None) -> Any:
        """Give dateutil a zone or its offset. An ambiguous name is taken only if the caller's zone goes by it."""
        if seconds is not None or not name:
            return seconds
        year = datetime.now(timezone.utc).year
        offsets = {
            self._zone.tzname(day): self._zone.utcoffset(day) for day in (datetime(year, 1, 1), datetime(year, 7, 1))
        }
        if offset := offsets.get(name):
            return timezone(offset)
        if name not in _ZONE_HOURS:
            raise UsageError(f"The time zone {name!r} is ambiguous. Give the --timezone that it stands for.")
        return timezone(timedelta(hours=_ZONE_HOURS[name]))

    def _to_iso_day(self, found: re.Match[str]) -> str:
        """Rewrite a day such as 01/02/2026 with its year first."""
        first, separator, second, last = found.groups()
        order = self._order
        if len(last) == 4 and order in (None, "ymd"):  # The year is last, whatever the caller said.
            order = _evident_order(int(first), int(second), separator)
        if order is None:
            raise UsageError(f"The date {found.group()!r} is ambiguous. Give --date-order dmy, mdy or ymd.")
        parts = dict(zip(order, (first, second, last), strict=True))
        year = int(parts["y"]) if len(parts["y"]) == 4 else datetime.strptime(parts["y"].zfill(2), "%y").year
        return datetime(year, int(parts["m"]), int(parts["d"])).date().isoformat()


def is_bare_day(written: Any, moment: datetime) -> bool:
    """Whether a value that was read as `moment` names a day, and no time."""
    return moment.time() == time() and ":" not in str(written)


def stamp_of(moment: datetime) -> int:
    return clock.span(moment - _UNIX_EPOCH)


def iso(stamp: int | None) -> str | None:
    return None if stamp is None else clock.to_datetime(stamp).isoformat()


def local_iso(stamp: int, utc_offset: int | None) -> str:
    """Write a time so that `DateParser.offset` gives its offset back. A bare date stays one."""
    moment = clock.to_local(clock.to_datetime(stamp), timezone(timedelta(seconds=utc_offset or 0)))
    return moment.date().isoformat() if utc_offset == 0 and moment.time() == time() else moment.isoformat()


def _evident_order(first: int, second: int, separator: str) -> DateOrder | None:
    """The order of the two numbers before a year, if the date itself shows it."""
    if first > _MONTHS or first == second:
        return "dmy"
    if second > _MONTHS:
        return "mdy"
    if separator == ".":  # The countries that write dots put the day first.
        return "dmy"
    return None


def _from_number(text: str) -> datetime:
    """Read digits such as 20260501, a spreadsheet's day number, or Unix time in any usual unit."""
    if text.isdigit() and len(text) in (len("YYYYMMDD"), len("YYYYMMDDhhmmss")) and text.startswith(("19", "20")):
        return datetime.strptime(text.ljust(len("YYYYMMDDhhmmss"), "0"), "%Y%m%d%H%M%S")
    number = float(text)
    if int(number) in _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * _SECONDS_PER_DAY))
    for units in _UNIX_UNITS_PER_SECOND:
        seconds = number / units
        if int(seconds) in _UNIX_SECONDS:
            return _UNIX_EPOCH + timedelta(seconds=seconds)
    raise ValueError("The number is in no known range.")


def _to_western_notation(text: str) -> str:
    """Rewrite an East Asian date, such as 令和8年5月1日(金) 午後3時, with slashes and colons."""
    text = _BRACKETS_OR_WEEKDAY.sub(" ", text)
    text = _ERA_YEAR.sub(_western_year, text)
    text = _EAST_ASIAN_DAY.sub(r"\1/\2/\3 ", text)
    text = _JAPANESE_TIME.sub(_western_time, text)
    return _EAST_ASIAN_AM_PM.sub(_western_am_pm, text)


def _western_year(found: re.Match[str]) -> str:
    era, year = found.groups()
    return str(_YEAR_BEFORE_ERA[era] + (1 if year == "元" else int(year)))


def _western_time(found: re.Match[str]) -> str:
    return ":".join(part.zfill(2) for part in found.groups("0"))


def _western_am_pm(found: re.Match[str]) -> str:
    morning, time = found.groups()
    return f" {time} {'AM' if morning else 'PM'}"
