"""Places a mention in the calendar, and chooses among the periods that it may mean."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from langgraph_memory.language.dates import feasts, spans
from langgraph_memory.language.dates.grammar import Mention, Slots
from langgraph_memory.language.dates.spans import SATURDAY, SUNDAY, Period

_YEARS_BACK = 10
_DAYS_IN = {"day": 1, "week": 7, "weekend": 7, "fortnight": 14, "month": 31, "year": 366}
_JUST_PAST = 0.1
"""Within this share of its cycle after it, a date is the one that has just passed: about five weeks of a year."""
_NEARLY_AS_LIKELY = 0.3
"""Within this share of its cycle, the date that has passed is still a second reading."""
_FAR_OFF = timedelta(120)
"""A second reading of 9/2 is dropped if it is this much further from today than the other."""
_LONGEST_RANGE = timedelta(366)


class Resolver(NamedTuple):
    """Reads mentions as they were meant on one day."""

    today: date
    tense: int
    is_query: bool

    def periods(self, mention: Mention) -> list[Period]:
        """The periods that a mention may mean, the likeliest first."""
        starts = self._readings(mention.slots)
        if mention.until is None:
            return starts
        return [period for start in starts for period in self._range(start, mention.until)]

    def _range(self, start: Period, until: Slots) -> list[Period]:
        """The range from a start to the first end that follows it. With no such end, the two are separate dates."""
        counts_from_today = not until.keys().isdisjoint({"days", "weeks", "months", "years", "weekend"})
        ends = Resolver(self.today if counts_from_today else start[0], 1, False)._readings(until)
        later = [end for _, end in ends if end > start[0] and ("year" in until or end - start[0] <= _LONGEST_RANGE)]
        return [(start[0], min(later))] if later else [start, *ends]

    def _readings(self, slots: Slots) -> list[Period]:
        if "digits" in slots:
            return self._in_either_order(slots)
        if "days" in slots:
            return self._counted_day(slots)
        if "days_away" in slots:
            directions = [self.tense] if self.tense else [1, -1]
            return [spans.days(self.today + timedelta(direction * slots["days_away"])) for direction in directions]
        if "stretch" in slots:
            unit, count = slots["stretch"]
            other_end = self.today + timedelta(count * _DAYS_IN[unit])
            return [(min(self.today, other_end), max(self.today, other_end) + timedelta(1))]
        if "after_weekday" in slots:
            weekday, days = slots["after_weekday"]
            return [spans.days(self.today + timedelta((weekday - self.today.weekday()) % 7 + days))]
        if "months" in slots:
            return [_within_month(spans.months(self.today.year, self.today.month + slots["months"]), slots)]
        if not slots.keys().isdisjoint({"year", "years", "month", "holiday", "season"}):
            return self._yearly(slots)
        if "weeks" in slots:
            return self._in_week(slots)
        if "weekend" in slots:
            return self._weekend(slots["weekend"])
        if "day" in slots:
            return self._monthly(slots)
        return self._weekday(slots["weekday"], slots.get("shift")) if "weekday" in slots else []

    def _counted_day(self, slots: Slots) -> list[Period]:
        day = self.today + relativedelta(months=slots.get("months", 0), weeks=slots.get("weeks", 0), days=slots["days"])
        if slots.get("weekday", day.weekday()) == day.weekday():
            return [spans.days(day)]
        # In Indonesian, "Friday yesterday" is last Friday. In other languages the two may be separate days.
        weekdays = self._replace(tense=-1 if slots["days"] < 0 else 1)._weekday(slots["weekday"], slots.get("shift"))
        return [*weekdays, spans.days(day)]

    def _in_either_order(self, slots: Slots) -> list[Period]:
        readings = [self._yearly({**slots, "month": month, "day": day}) for month, day in slots["digits"]]
        readings = [reading for reading in readings if reading]
        if readings and "year" not in slots:
            limit = self._distance(readings[0][0]) + _FAR_OFF
            readings = [reading for reading in readings if self._distance(reading[0]) < limit]
            readings.sort(key=lambda reading: self._distance(reading[0]))
        return [period for reading in readings for period in reading]

    def _yearly(self, slots: Slots) -> list[Period]:
        this_year = self.today.year
        if "year" in slots or "years" in slots:
            return _in_years(slots, [slots.get("year") or this_year + slots["years"]])
        near = _in_years(slots, range(this_year - 1, this_year + 2))
        chosen = self._choose(_on_weekday(near, slots) or near, slots.get("shift"), _DAYS_IN["year"])
        if self.is_query and "month" in slots and slots.get("shift") is None:
            coming = [period for period in near if period[1] > self.today][:1]
            return chosen + coming + _in_years(slots, range(this_year, this_year - _YEARS_BACK - 1, -1))
        return chosen

    def _monthly(self, slots: Slots) -> list[Period]:
        near = []
        for months_later in range(-1, 3):
            with suppress(ValueError):  # This month is too short.
                near.append(_within_month(spans.months(self.today.year, self.today.month + months_later), slots))
        if "weekday" in slots:
            agreeing = _on_weekday(near, slots)
            if not agreeing and "is_day_unsure" in slots:  # The number was no day, as in "Friday 5 or so".
                return self._weekday(slots["weekday"], slots.get("shift"))
            near = agreeing or near
        return self._choose(near, None, _DAYS_IN["month"])

    def _choose(self, candidates: list[Period], shift: int | None, cycle_days: int) -> list[Period]:
        """Chooses among the occurrences of a date that comes round again, which are given oldest first."""
        past = [period for period in candidates if period[1] <= self.today][-1:]
        current = [period for period in candidates if period[0] <= self.today < period[1]]
        coming = [period for period in candidates if period[0] > self.today][:1]
        if shift:
            return past if shift < 0 else coming
        if current or not past or not coming:
            return current or past or coming
        if shift == 0:
            this_year = [period for period in past if period[0].year == self.today.year]
            return past if self.tense < 0 else coming + (this_year if self.tense == 0 else [])

        share_passed = self._distance(past[0]).days / cycle_days
        if self.tense < 0:
            # "I booked it for 5 March" is in the past tense too, so a date that is soon stays a reading.
            return coming + past if share_passed > 1 - _NEARLY_AS_LIKELY else past
        if self.tense > 0:
            return coming + past if share_passed < _JUST_PAST else coming
        if share_passed < _JUST_PAST:
            return past + coming if self.is_query or cycle_days < _DAYS_IN["year"] else past
        return coming + past if self.is_query or share_passed < _NEARLY_AS_LIKELY else coming

    def _weeks(self, weeks_later: int) -> list[Period]:
        """The week that is meant. On a Sunday there are two, because for many people it starts the new week."""
        weeks = [spans.week(self.today, weeks_later)]
        if self.today.weekday() == SUNDAY and weeks_later <= 0 and (weeks_later < 0 or self.tense >= 0):
            weeks.append(spans.week(self.today, weeks_later + 1))
        return weeks

    def _in_week(self, slots: Slots) -> list[Period]:
        weeks = self._weeks(slots["weeks"])
        if "weekday" in slots:
            return [spans.days(monday + timedelta(slots["weekday"])) for monday, _ in weeks]
        if "weekend" in slots:
            return [_weekend_of(week) for week in weeks]
        return [spans.part(week, slots["part"]) for week in weeks] if "part" in slots else weeks

    def _weekend(self, shift: int) -> list[Period]:
        weekday = self.today.weekday()
        if shift == 1 and weekday < SATURDAY:
            weeks = [1, 0]
        elif shift == 0 and self.tense < 0 and weekday < SATURDAY:
            weeks = [-1, 0]
        elif shift == 0 and self.tense >= 0 and weekday == SUNDAY:
            weeks = [0, 1]
        else:
            weeks = [shift]
        return [_weekend_of(spans.week(self.today, weeks_later)) for weeks_later in weeks]

    def _weekday(self, weekday: int, shift: int | None) -> list[Period]:
        days_ahead = (weekday - self.today.weekday()) % 7
        coming, past = days_ahead or 7, days_ahead - 7
        if shift is not None and shift > 0:
            # "Next Friday" is the coming one to some people, and the one in next week to others.
            is_this_week = weekday > self.today.weekday()
            offsets = [coming + 7 * (shift - 1), *([coming + 7] if is_this_week else [])]
        elif shift is not None and shift < 0:
            is_this_week = weekday < self.today.weekday()
            offsets = [past + 7 * (shift + 1), *([past - 7] if is_this_week else [])]
        elif days_ahead == 0:
            offsets = [0] if shift == 0 else [0, past if self.tense < 0 else coming]
        elif self.tense < 0:
            offsets = [past, coming] if shift == 0 else [past]
        elif self.tense > 0 or shift == 0:
            offsets = [coming]
        else:
            offsets = [coming, past]
        return [spans.days(self.today + timedelta(offset)) for offset in offsets]

    def _distance(self, period: Period) -> timedelta:
        return max(period[0] - self.today, self.today - period[1], timedelta(0))


def _in_years(slots: Slots, years: Iterable[int]) -> list[Period]:
    found = []
    for year in years:
        try:
            found.append(_within_year(year, slots))
        except ValueError:  # This year has no such day, as with 29 February.
            continue
    return found


def _within_year(year: int, slots: Slots) -> Period:
    if "holiday" in slots:
        return feasts.holiday(slots["holiday"], year)
    if "month" in slots:
        if "day" in slots:
            return spans.days(date(year, slots["month"], slots["day"]))
        return _within_month(spans.months(year, slots["month"]), slots)
    # Seasons are numbered from spring, and are those of the northern hemisphere.
    whole = spans.months(year, 3 * slots["season"], 3) if "season" in slots else spans.months(year, 1, 12)
    return spans.part(whole, slots["part"]) if "part" in slots else whole


def _within_month(month: Period, slots: Slots) -> Period:
    first, end = month
    if "day" in slots:
        return spans.days(first.replace(day=slots["day"]))
    if "weekday" in slots and "nth" in slots:
        return spans.days(spans.nth_weekday(month, slots["weekday"], slots["nth"]))
    if "nth_of" in slots:
        nth, unit = slots["nth_of"]
        if "weekday" in slots:
            return spans.days(spans.nth_weekday(month, slots["weekday"], nth))
        if unit == "weekend":
            return spans.days(spans.nth_weekday(month, SATURDAY, nth), 2)
        length = _DAYS_IN[unit]
        return spans.days(end - timedelta(length) if nth < 0 else first + timedelta(length * (nth - 1)), length)
    return spans.part(month, slots["part"]) if "part" in slots else month


def _on_weekday(candidates: list[Period], slots: Slots) -> list[Period]:
    return [period for period in candidates if "day" in slots and period[0].weekday() == slots.get("weekday")]


def _weekend_of(week: Period) -> Period:
    return week[0] + timedelta(SATURDAY), week[1]
