"""Groups a text's tokens into mentions of a period.

A rule matches a few tokens and fills slots, such as the month or the weekday. Neighbouring matches whose slots
fit together make one mention, in any order. So "Friday next week" and 来週の金曜 need no rules of their own.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from langgraph_memory.language.dates.tokens import Tokens

Slots = dict[str, Any]
"""What is known of a period. `_COMPANIONS` lists the names."""


@dataclass
class Mention:
    """One period that a text speaks of, not yet placed in the calendar."""

    slots: Slots
    start: int
    end: int
    until: Slots | None = None
    """The other end, if this is a range."""
    tense: int = 0
    """-1 if its sentence points to the past, 1 if to the future, and 0 if that is unknown."""


# Slots in the plural count from today: "weeks": 1 is next week. Each slot is listed with those that may join it.
_YEAR_COMPANIONS = "month day digits holiday season part"
_MONTH_COMPANIONS = "day weekday part nth nth_of"
_COMPANIONS = {
    "year": _YEAR_COMPANIONS + " weekday nth nth_of",
    "years": _YEAR_COMPANIONS + " weekday nth nth_of",
    "month": _MONTH_COMPANIONS,
    "months": _MONTH_COMPANIONS + " days",
    "weeks": "weekday weekend part days",
    "days": "weekday",
    "weekday": "day digits nth nth_of",
    "season": "part",
}
_PAIRS = {frozenset((slot, other)) for slot, others in _COMPANIONS.items() for other in others.split()}
_NOTES = frozenset({"shift", "weak", "otherwise", "is_day_unsure"})
"""Slots that qualify the others.

A "weak" match is no date unless something joins it. "Otherwise" holds what a match means if no month joins it.
"""

_GLUE = re.compile("[oput,jIe=]{0,4}")
_RANGE_GLUE = re.compile(",?j?o?T[pte]{0,2}")
_LIST_GLUE = re.compile("[&,][pte]{0,2}")
_CLAUSE_END = re.compile("[.,]")
_FUTURE_PASSIVE = re.compile(">T?f<")
"""In "will be moved", the last word only looks like the past tense."""
_TENSE_REACH = 14
_LAST_DAY = 31
_MOST_NTH = 5
_SMALL_ORDINAL = 3
_LONGEST_YEARS_AGO = 100


class _Match:
    """The tokens that a rule matched, and their surroundings."""

    def __init__(self, tokens: Tokens, start: int, end: int) -> None:
        self._values = tokens.values[start:end]
        self.kinds = tokens.kinds[start:end]
        self.before = tokens.kinds[max(start - 2, 0) : start].rjust(2, ".")
        self.after = tokens.kinds[end : end + 1] or "."

    def value(self, kinds: str, default: Any = None) -> Any:
        """The value of the first token that has one of these kinds."""
        for kind, value in zip(self.kinds, self._values, strict=True):
            if kind in kinds:
                return value
        return default

    def has(self, kinds: str) -> bool:
        return self.value(kinds) is not None

    @property
    def last_value(self) -> Any:
        return self._values[-1]

    @property
    def follows_preposition(self) -> bool:
        return self.before[1] in "pIb" or self.before in ("pt", "pe")

    @property
    def unit(self) -> str:
        return str(self.value("U") or ("day" if self.has("d") else "year"))


def _weak_unless(is_sure: bool, slots: Slots) -> Slots:
    return slots if is_sure else {**slots, "weak": True}


def _counted(unit: str, count: int) -> Slots:
    if unit == "weekend":
        return {"weekend": count}
    if unit == "fortnight":
        return {"weeks": 2 * count}
    return {unit + "s": count}


def _distance(match: _Match) -> Slots | None:
    """Reads "three weeks ago" and "in two days"."""
    count = match.value("Nna", 1)
    if match.unit == "year" and count > _LONGEST_YEARS_AGO:
        return None
    return _counted(match.unit, -count if match.has("AB") else count)


def _weeks_from(match: _Match) -> Slots | None:
    """Reads "two weeks from tomorrow" and "a week on Friday"."""
    if match.unit == "month" and match.has("D"):
        return {"months": match.value("Nna"), "days": match.value("D")}
    days_in_unit = {"day": 1, "week": 7, "fortnight": 14}.get(match.unit)
    if days_in_unit is None:
        return None
    days = match.value("Nna") * days_in_unit
    return {"days": match.value("D") + days} if match.has("D") else {"after_weekday": (match.value("W"), days)}


def _stretch(match: _Match) -> Slots | None:
    """Reads "the last three days" and "the next two weeks"."""
    count = match.value("Nn") * (match.value("SsLl") or 1)
    if match.kinds.endswith("s"):  # In Indonesian or Thai, "three days last" means three days ago.
        return _counted(match.unit, count)
    return {"stretch": (match.unit, count)}


def _shifted_unit(match: _Match) -> Slots | None:
    """Reads "next week". "Last week" is the final one if a month joins it."""
    slots = {} if match.unit == "day" else _counted(match.unit, match.value("SsLlV"))
    if match.has("Ll") and match.unit in ("day", "week", "weekend"):
        return {"nth_of": (-1, match.unit), "otherwise": slots}
    return slots or None


def _nth_unit(match: _Match) -> Slots | None:
    """Reads "the first week", which is no date until a month joins it."""
    if match.unit in ("day", "week", "weekend") and 1 <= match.value("Or") <= _MOST_NTH:
        return {"nth_of": (match.value("Or"), match.unit), "otherwise": {}}
    return None


def _nth_weekday(match: _Match) -> Slots | None:
    # Portuguese names Monday "second" and Wednesday "fourth", so a weekday before another is an ordinal.
    nth = match.value("Or") or match.value("Ww", 0) + 2
    return {"weekday": match.last_value, "nth": nth} if nth <= _MOST_NTH else {"weekday": match.last_value}


def _weekday(match: _Match) -> Slots | None:
    slots = {"weekday": match.value("Ww")}
    if match.has("V"):
        return {**slots, "weeks": match.value("V")}
    if match.has("SsLl"):
        return {**slots, "shift": match.value("SsLl"), **({"nth": -1} if match.has("Ll") else {})}
    return _weak_unless(
        match.has("W") or match.follows_preposition or match.before[1] == ">" or match.after == "j", slots
    )


def _named(match: _Match) -> Slots | None:
    """Reads a month, a holiday or a season, with or without "next" or "last"."""
    slot = "holiday" if match.has("H") else "season" if match.has("Z") else "month"
    slots = {slot: match.value("MmHZ")}
    if match.has("SsLl"):
        # "This may help" names no month.
        is_verb = match.has("m") and match.value("SsLl") == 0 and match.after in "xf<>"
        return None if is_verb else {**slots, "shift": match.value("SsLl")}
    return _weak_unless(match.has("MH") or match.follows_preposition or match.after == "u", slots)


def _day_and_month(match: _Match) -> Slots | None:
    day = match.value("NOnr")
    return {"month": match.value("Mm"), "day": day} if 1 <= day <= _LAST_DAY else None


def _marked_month(match: _Match) -> Slots | None:
    """Reads 3月, and 3月末, whose last two characters are also a word."""
    slots = {"month": match.value("Nn"), **({"part": match.value("P")} if match.has("P") else {})}
    if match.kinds.endswith("kN"):
        slots["day"] = match.last_value
    return slots if 1 <= slots["month"] <= 12 else None


def _day(match: _Match) -> Slots | None:
    """Reads a day's number on its own, which is a date only with a mark or a word that says so."""
    day = match.value("NOnr")
    if not 1 <= day <= _LAST_DAY or match.after == "q" or (match.after == "U" and not match.has("e")):
        return None
    if match.has("d"):
        is_sure = (match.has("NOr") or match.after == "T") and match.after != "N" and match.before[1] != "q"
    elif match.has("e"):
        is_sure = match.has("NO") and (match.after != "o" or match.has("O"))
    elif match.has("O"):
        is_sure = match.before[1] in "tp" and (match.after != "x" or day > _SMALL_ORDINAL)
    else:
        is_sure = match.has("r") and match.before == "pt" and match.after in ".,"
    return _weak_unless(is_sure, {"day": day})


def _digits(match: _Match) -> Slots | None:
    digits = match.value("Cc")
    if not digits.readings or match.before[1] == "q" or (match.has("c") and match.after in "qU"):
        return None
    has_cue = match.follows_preposition or match.before[1] == "e" or match.after in "uT"
    is_sure = match.has("C") or has_cue or not digits.needs_cue
    return _weak_unless(is_sure, {"digits": digits.readings, **({"year": digits.year} if digits.year else {})})


def _year(match: _Match) -> Slots | None:
    is_amount = match.after in "qU" or (match.before == "=p" and match.after == "x")
    if is_amount and not match.has("y"):
        return None
    return _weak_unless(match.has("yU") or match.follows_preposition, {"year": match.value("Y")})


def _part(match: _Match) -> Slots | None:
    """Reads "early", and "the end of the month"."""
    if not match.has("U"):
        return {"part": match.value("P"), "weak": True}
    if match.unit not in ("week", "month", "year"):
        return None
    return {"part": match.value("P"), **_counted(match.unit, 0)}


def _bare_unit(match: _Match) -> Slots | None:
    """Reads "at the weekend", and the "of the month" after a day."""
    if match.unit == "weekend":
        return {"weekend": 0}
    return {"months": 0, "weak": True} if match.unit == "month" and match.before[1] in "ot" else None


# The first rule that matches at a place wins. The letters are explained in `tokens`.
_RULES: list[tuple[str, Callable[[_Match], Slots | None]]] = [
    ("g[Or]?[WwMmU]|g[Nn]d|[Ww]h", lambda match: None),  # "Every Friday" names no one day, and nor does "Mr Friday".
    ("[Nna]U(?:[op]?D|[op]W)", _weeks_from),
    ("Bo?[Nna]o?U|[Nna]o?[Udy][AF]|U[AF]|Io?[Nna]o?U(?!A)", _distance),
    ("[SsLl][Nn][Ud]|[Nn][sl]U|[Nn]Us(?![UWwMmHZ])", _stretch),
    ("[SsLlV]U|U[sl]", _shifted_unit),
    ("[Or]U", _nth_unit),
    ("[Orw]o?[Ww]", _nth_weekday),
    ("[SsLlV][Ww]|[Ww][sl](?!U)|[Ww]", _weekday),
    ("(?<=WT)n(?![dkU])", lambda match: {"weekday": (match.value("n") - 1) % 7}),  # 周一到五 ends on a Friday.
    ("[Nn]k(?:N(?=[Tu]))?|[Nn]PU", _marked_month),
    ("[NOnr]o?[Mm](?!O)|(?<=[te])[NOr]o?[Mm]|[Mm]t?[NOr](?![qUdkWw]|o?[Mm])", _day_and_month),
    ("[SsLl][MmHZ]|[MmHZ][sl](?![UWw])|[MmHZ]", _named),
    ("Yy?|UY(?!y)", _year),
    ("[Cc]", _digits),
    ("[NOnr]d|e[NOn](?!o?[Mm]|U(?!s)|[Wwk])|[NOr]", _day),
    ("Po?t?U(?![sl])|P", _part),
    ("D", lambda match: {"days": match.value("D")}),
    ("E", lambda match: {"days_away": match.value("E")}),
    ("U", _bare_unit),
]
_RULE = re.compile("|".join(f"({pattern})" for pattern, _ in _RULES))


def mentions(tokens: Tokens) -> Iterator[Mention]:
    """The periods that the tokens speak of, in the order of the text."""
    for mention in _join_ranges(_join_neighbours(tokens), tokens.kinds):
        slots = mention.slots
        if "otherwise" in slots and "month" not in slots and "months" not in slots:
            mention.slots = slots = _standing_alone(slots)
        if slots and "weak" not in slots:
            mention.tense = _tense(tokens.kinds, mention)
            yield mention


def _join_neighbours(tokens: Tokens) -> list[Mention]:
    found: list[Mention] = []
    for match in _RULE.finditer(tokens.kinds):
        start, end = match.span()
        _, read = _RULES[(match.lastindex or 0) - 1]
        slots = read(_Match(tokens, start, end))
        if slots is None:
            continue
        joined = None
        if found and _GLUE.fullmatch(tokens.kinds, found[-1].end, start):
            is_bare_number = match[0] == "N" or tokens.kinds[found[-1].start : found[-1].end] == "N"
            joined = _join(found[-1].slots, slots, is_bare_number)
        if joined is None:
            found.append(Mention(slots, start, end))
        else:
            found[-1].slots, found[-1].end = joined, end
    return found


def _join(first: Slots, second: Slots, is_bare_number: bool) -> Slots | None:
    """The slots of two neighbours together, or None if they speak of different periods."""
    # In "I turn 30 in March", the number is no day. In "Friday 13" it is one, if the calendar agrees.
    if is_bare_number and "weekday" not in first and "months" not in second:
        return None
    if not {"month", "months"} & {*first, *second}:
        first, second = _standing_alone(first), _standing_alone(second)
    if not first or not second:
        return None
    if any(frozenset((one, other)) not in _PAIRS for one in first.keys() - _NOTES for other in second.keys() - _NOTES):
        return None
    joined = first | second
    joined.pop("weak", None)
    if is_bare_number:
        joined["is_day_unsure"] = True
    if "month" in joined and joined.get("nth") == -1 and joined.get("shift") == -1:
        del joined["shift"]  # "The last Friday in May" is the final one, and need not be past.
    return joined


def _standing_alone(slots: Slots) -> Slots:
    """What the slots mean if no month joins them."""
    return dict(slots.get("otherwise", slots))


def _join_ranges(found: list[Mention], kinds: str) -> list[Mention]:
    """Joins the ends of each range. In "9 to 11 January" and "5, 6 and 8 January", all days get the month."""
    neighbours = [pair for pair in pairwise(found) if _is_range_glue(kinds, *pair) or _is_list_glue(kinds, *pair)]
    for first, last in [*neighbours, *reversed(neighbours)]:
        _share(first.slots, last.slots)

    joined: list[Mention] = []
    for mention in found:
        previous = joined[-1] if joined and joined[-1].until is None else None
        if previous and _is_range_glue(kinds, previous, mention) and _are_range(previous.slots, mention.slots):
            previous.slots.pop("weak", None)
            previous.until, previous.end = mention.slots, mention.end
        else:
            joined.append(mention)
    return joined


def _is_list_glue(kinds: str, first: Mention, last: Mention) -> bool:
    if not _LIST_GLUE.fullmatch(kinds, first.end, last.start):
        return False
    # After a mere comma, a number is often something else, as in "5 March, 10 or so".
    return kinds[first.end] == "&" or kinds[last.end - 1] in "dO" or kinds[first.start : last.end + 1] == "N,N&"


def _is_range_glue(kinds: str, first: Mention, last: Mention) -> bool:
    follows_between = "b" in kinds[max(first.start - 2, 0) : first.start]
    glue = _LIST_GLUE if follows_between else _RANGE_GLUE
    return glue.fullmatch(kinds, first.end, last.start) is not None


def _are_range(first: Slots, last: Slots) -> bool:
    alike = (first.keys() & last.keys()) - _NOTES or ("weak" not in first and "weak" not in last)
    is_sure = "weak" not in first or "weak" not in last or alike in ({"weekday"}, {"month"})
    return bool(alike) and is_sure and "otherwise" not in first and "otherwise" not in last


def _share(first: Slots, last: Slots) -> None:
    """Gives each of two days or months the wider period that only the other one names."""
    for giver, taker in ((first, last), (last, first)):
        if "day" in taker and "digits" in giver:
            taker["month"] = giver["digits"][0][0]
            taker.pop("weak", None)
        for narrow, wide in (("day", {"month", "months"}), ("weekday", {"weeks"}), ("month", {"year", "years"})):
            is_inherited = giver is first or narrow != "weekday"
            if is_inherited and narrow in giver and narrow in taker and wide & giver.keys() and not wide & taker.keys():
                taker.update({slot: giver[slot] for slot in wide & giver.keys()})
                taker.pop("weak", None)


def _tense(kinds: str, mention: Mention) -> int:
    """The direction in which the nearest sign of tense in the mention's clause points."""
    earlier = _FUTURE_PASSIVE.sub(">", kinds[max(mention.start - _TENSE_REACH, 0) : mention.start])
    before = _CLAUSE_END.split(earlier)[-1][::-1]
    after = _CLAUSE_END.split(kinds[mention.end : mention.end + _TENSE_REACH])[0]
    signs = [(side.find(sign), tense) for side in (before, after) for sign, tense in (("<", -1), (">", 1))]
    _, tense = min((sign for sign in signs if sign[0] >= 0), default=(0, 0))
    # In "I got tickets for Friday" and "they put it off to Friday", the deed is past but the day need not be.
    is_goal = before.lstrip("pte").startswith(("=", "T"))
    return 0 if is_goal and tense < 0 else tense
