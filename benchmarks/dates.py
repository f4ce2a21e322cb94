"""Measures how well the periods that a chat text speaks of are found, and how long that takes.

    python benchmarks/dates.py [--sets tuning held_out] [--show] [--dateparser]

The sets in `benchmarks/data` hold one text a line, with the day on which it was said and the periods that it means.
They are model-written and model-labelled. Change no rule to suit the held-out set.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from langgraph_memory.language.dates import Period, periods, periods_told
from langgraph_memory.language.terms import fold

DATA = Path(__file__).parent / "data"
SETS = ("tuning", "held_out")


class Case(NamedTuple):
    language: str
    role: str
    today: date
    text: str
    periods: list[Period]


class Score(NamedTuple):
    found: float
    """The share of dated texts in which each labelled period overlaps an answer."""
    exact: float
    """The share of dated texts in which each labelled period is among the answers, to the day."""
    first: float
    """The share of dated texts whose first answer overlaps a labelled period."""
    false_alarms: float
    """The share of texts with no date that got an answer."""


def load(name: str) -> list[Case]:
    cases = []
    for line in (DATA / f"dates_{name}.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        days = [map(date.fromisoformat, period) for period in row["periods"]]
        labels = [(first, last + timedelta(1)) for first, last in days]
        cases.append(Case(row["language"], row["role"], date.fromisoformat(row["today"]), row["text"], labels))
    return cases


def ours(case: Case) -> list[Period]:
    return (periods if case.role == "asked" else periods_told)(fold(case.text), case.today)


def with_dateparser(case: Case) -> list[Period]:
    """The days that `search_dates` finds. It is told the language, which the library itself never knows."""
    from dateparser.search import search_dates

    settings = {"RELATIVE_BASE": datetime.combine(case.today, datetime.min.time()), "PREFER_DATES_FROM": "future"}
    found = search_dates(case.text, languages=[case.language.split("-")[0]], settings=settings) or []
    return [(moment.date(), moment.date() + timedelta(1)) for _, moment in found]


def overlaps(period: Period, others: list[Period]) -> bool:
    return any(first < period[1] and period[0] < end for first, end in others)


def score(cases: list[Case], parse: Callable[[Case], list[Period]] = ours) -> Score:
    dated = [(case.periods, parse(case)) for case in cases if case.periods]
    return Score(
        statistics.mean(all(overlaps(label, answers) for label in labels) for labels, answers in dated),
        statistics.mean(set(labels) <= set(answers) for labels, answers in dated),
        statistics.mean(bool(answers) and overlaps(answers[0], labels) for labels, answers in dated),
        statistics.mean(bool(parse(case)) for case in cases if not case.periods),
    )


def median_microseconds(cases: list[Case], parse: Callable[[Case], list[Period]]) -> float:
    times = []
    for case in cases:
        start = time.perf_counter()
        parse(case)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def show_mistakes(cases: list[Case], parse: Callable[[Case], list[Period]]) -> None:
    def spell(found: list[Period]) -> str:
        return " ".join(f"{first}+{(end - first).days}" for first, end in found[:3])

    for case in cases:
        answers = parse(case)
        if not set(case.periods) <= set(answers) or (answers and not overlaps(answers[0], case.periods)):
            print(f"{case.role} {case.today:%a %F} {case.text} | want {spell(case.periods)} | got {spell(answers)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["tuning"])
    parser.add_argument("--show", action="store_true", help="print each text that is not read exactly")
    parser.add_argument("--dateparser", action="store_true", help="measure the dateparser package instead")
    args = parser.parse_args()
    parse = with_dateparser if args.dateparser else ours
    for name in args.sets:
        cases = load(name)
        dated = [case for case in cases if case.periods]
        undated = [case for case in cases if not case.periods]
        shares = ", ".join(f"{label} {share:.1%}" for label, share in score(cases, parse)._asdict().items())
        print(f"{name}, {len(dated)} texts with a date and {len(undated)} without: {shares}")
        with_date, without = median_microseconds(dated, parse), median_microseconds(undated, parse)
        print(f"  median time: {with_date:.0f} µs with a date, {without:.0f} µs without")
        if args.show:
            show_mistakes(cases, parse)


if __name__ == "__main__":
    main()
