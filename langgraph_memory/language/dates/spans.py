"""Calendar arithmetic on periods."""

from datetime import date, timedelta

Period = tuple[date, date]
"""A period's first day, and the day after its last."""

SATURDAY, SUNDAY = 5, 6


def days(first: date, count: int = 1) -> Period:
    """A number of days in a row."""
    return first, first + timedelta(count)


def week(day: date, weeks_later: int = 0) -> Period:
    """The week from Monday to Sunday that holds a day, or a later one."""
    return days(day + timedelta(7 * weeks_later - day.weekday()), 7)


def months(year: int, month: int, count: int = 1) -> Period:
    """A number of months in a row. A month outside 1 to 12 lies in an earlier or a later year."""
    first_year, first_month = divmod(year * 12 + month - 1, 12)
    end_year, end_month = divmod(year * 12 + month - 1 + count, 12)
    return date(first_year, first_month + 1, 1), date(end_year, end_month + 1, 1)


def nth_weekday(period: Period, weekday: int, nth: int) -> date:
    """The nth such weekday from a period's start, or its last one if `nth` is -1."""
    first, end = period
    if nth < 0:
        first, nth = end - timedelta(7), 1
    return first + timedelta((weekday - first.weekday()) % 7 + 7 * (nth - 1))


def part(period: Period, which: int) -> Period:
    """The start (0), middle (1) or end (2) of a period, or its first (3) or second (4) half."""
    first, end = period
    length = (end - first).days
    third = round(length / 3)
    if length == 7:
        # People mean the working week too, so the end of a week starts on Thursday.
        bounds = [(0, 3), (1, 4), (3, 7), (0, 3), (3, 7)]
    else:
        bounds = [(0, third), (third, 2 * third), (2 * third, length), (0, length // 2), (length // 2, length)]
    start, stop = bounds[which]
    return first + timedelta(start), first + timedelta(stop)
