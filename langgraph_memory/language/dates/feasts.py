"""The days on which holidays fall. The word files name them by the keys used here."""

from datetime import date, timedelta
from functools import lru_cache

from dateutil.easter import easter

from langgraph_memory.language.dates import spans
from langgraph_memory.language.dates.spans import Period

# Each of these has its distance from Easter Sunday, and its length in days.
_AROUND_EASTER = {
    "easter": (0, 1),
    "easter_monday": (1, 1),
    "easter_weekend": (-2, 4),
    "good_friday": (-2, 1),
    "holy_week": (-7, 8),
    "carnival": (-50, 4),
    "rose_monday": (-48, 1),
    "ascension": (39, 1),
    "pentecost": (49, 2),
}
# Each of these has its month, its weekday, which of those weekdays it is, and the days to add.
_ON_A_WEEKDAY = {
    "thanksgiving": (11, 3, 4, 0),
    "black_friday": (11, 3, 4, 1),
    "mothers_day": (5, 6, 2, 0),
    "fathers_day": (6, 6, 3, 0),
    "memorial_day": (5, 0, -1, 0),
    "labor_day": (9, 0, 1, 0),
    "coming_of_age": (1, 0, 2, 0),
    "marine_day": (7, 0, 3, 0),
    "respect_for_the_aged": (9, 0, 3, 0),
    "sports_day": (10, 0, 2, 0),
}
# These follow other calendars. Each has a country that keeps it, and its name in the `holidays` library.
_LOOKED_UP = {
    "lunar_new_year": ("SG", "Chinese New Year"),
    "lunar_new_years_eve": ("CN", "Chinese New Year's Eve"),
    "mid_autumn": ("TW", "Mid-Autumn Festival"),
    "dragon_boat": ("TW", "Dragon Boat Festival"),
    "seollal": ("KR", "Korean New Year"),
    "chuseok": ("KR", "Chuseok"),
    "eid_al_fitr": ("TR", "Eid al-Fitr"),
    "eid_al_adha": ("TR", "Eid al-Adha"),
    "diwali": ("SG", "Diwali"),
}


def holiday(key: str, year: int) -> Period:
    """A holiday in one year. One with a fixed date has a key such as "12.25", or "8.13+4" if it lasts four days.

    Raises ValueError if its day in that year is unknown.
    """
    if key in _AROUND_EASTER:
        distance, length = _AROUND_EASTER[key]
        return spans.days(easter(year) + timedelta(distance), length)
    if key in _ON_A_WEEKDAY:
        month, weekday, nth, days_later = _ON_A_WEEKDAY[key]
        return spans.days(spans.nth_weekday(spans.months(year, month), weekday, nth) + timedelta(days_later))
    if key in _LOOKED_UP:
        return _look_up(*_LOOKED_UP[key], year)
    first_day, _, days = key.partition("+")
    return spans.days(date(year, *map(int, first_day.split("."))), int(days or 1))


@lru_cache(maxsize=256)
def _look_up(country: str, name: str, year: int) -> Period:
    import holidays  # It is slow to import, and few texts need it.

    calendar = holidays.country_holidays(country, years=year, observed=False, language="en_US")
    days = sorted(calendar.get_named(name, lookup="istartswith"))
    if not days:
        raise ValueError(f"The day of {name} in {year} is unknown.")
    # A lunar holiday can fall twice in one year. Only the days of the first are kept.
    return spans.days(days[0], sum(day - days[0] < timedelta(7) for day in days))
