from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import dates as benchmark
from langgraph_memory.language.dates import lexicon, periods, periods_told
from langgraph_memory.language.terms import fold

TODAY = date(2026, 12, 9)  # a Wednesday
DAYS = st.dates(date(1990, 1, 1), date(2060, 1, 1))
SEEDED = settings(derandomize=True, max_examples=60, deadline=None)


def spelled(found):
    """Each period as its first day, followed by its length if that is over one day."""
    return " ".join(f"{first}+{(end - first).days}".removesuffix("+1") for first, end in found)


def told(text, day=TODAY):
    return spelled(periods_told(fold(text), day))


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        ("2026-12-07", ["the day before yesterday", "おととい", "anteayer", "avant-hier", "그저께", "позавчера"]),
        (
            "2026-12-16",
            ["Wednesday next week", "来週の水曜", "下周三", "다음 주 수요일", "haftaya çarşamba", "来週水曜"],
        ),
        ("2026-12-21+7", ["the week after next", "再来週", "übernächste Woche", "in two weeks", "下下周"]),
        ("2026-12-06", ["3 days ago", "vor drei Tagen", "hace tres días", "三天前", "3 hari yang lalu", "3 dni temu"]),
        ("2027-02-09", ["feb 9", "9. Februar", "am 9.2.", "2月9日", "9 февраля", "2027-02-09T10:00", "Feb 9,2027"]),
        ("2027-01-08", ["the second Friday in January", "1月の第2金曜", "segunda sexta de janeiro"]),
        ("2027-01-29", ["the last Friday in January", "le dernier vendredi de janvier", "1월 마지막 주 금요일"]),
        ("2027-01-05", ["the 5th of next month", "来月の5日", "tanggal 5 bulan depan", "il 5 del mese prossimo"]),
        ("2027-01-09+3", ["9–11 January", "1月9日から11日", "del 9 al 11 de enero", "between jan 9 and jan 11"]),
        ("2027-01-05 2027-01-08 2027-01-09+3", ["on 5, 8 and 9-11 January"]),
        ("2027-01-09", ["a month from today", "一か月後の今日", "年明け9日"]),
        ("2026-12-14+5", ["下周一到五", "来週の月曜から金曜まで"]),
        ("2026-12-28+7", ["dec 28 - jan 3"]),
        ("2027-01-21+11", ["end of January", "1月末", "Ende Januar"]),
        ("2027-06-01+92", ["next summer", "来年の夏", "l'été prochain"]),
        ("2027-03-28", ["at Easter", "a Pasqua"]),
        ("2026-11-26", ["last Thanksgiving"]),
        ("2026-12-10", ["morgen", "mañana por la mañana", "พรุ่งนี้", "غدا", "ngày mai", "imorgon", "कल जाना है"]),
    ],
)
def test_one_period_in_many_wordings(expected, texts):
    """Each way to say a period gives that period, and no other."""
    assert {text: told(text) for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("next Friday", "2026-12-11 2026-12-18"),
        ("dentist on Friday", "2026-12-11 2026-12-04"),
        ("I went on Friday", "2026-12-04"),
        ("I will go on Friday", "2026-12-11"),
        ("I bought tickets for Friday", "2026-12-11 2026-12-04"),
        ("it will be delivered on the 20th", "2026-12-20"),
        ("exam on 2/1", "2027-01-02 2027-02-01"),
        ("examen el 2/1", "2027-01-02"),
        ("the wedding is on 5 May", "2027-05-05"),
        ("the wedding was on 5 May", "2026-05-05"),
        ("the party on 1 December", "2026-12-01"),
    ],
)
def test_ambiguous_dates(text, expected):
    """Each plausible reading is given, the likeliest first, and tense, language and nearness drop the others."""
    assert told(text) == expected


def test_this_weekend_on_a_sunday():
    """On a Sunday, "this weekend" may be the present one or the next."""
    assert told("this weekend", date(2026, 12, 13)) == "2026-12-12+2 2026-12-19+2"


def test_mixed_scripts():
    """A few characters of another script do not hide a text's date."""
    assert told("el vuelo a 東京 sale el 9 de febrero") == "2027-02-09"


def test_month_in_a_query():
    """A query's month with no year is the coming one, and also that of each earlier year."""
    found = periods("what is on in march?", TODAY)
    assert [first for first, _ in found] == [date(year, 3, 1) for year in range(2027, 2015, -1)]


@pytest.mark.slow
def test_holidays_of_other_calendars():
    """Each holiday that is looked up by its name in the `holidays` library is found there."""
    texts = ["春节", "설날", "端午节", "中秋节", "추석", "lebaran", "idul adha", "at diwali", "除夕"]
    months = [periods_told(fold(text), date(2027, 1, 1))[0][0].month for text in texts]
    assert months == [2, 2, 6, 9, 9, 3, 5, 10, 2]


def test_look_alikes():
    """Words and numbers that only look like dates give no period."""
    texts = ["may I", "march on", "3/4 cup", "version 2.9", "we won 3-1", "the Sun is out", "一日中", "十分"]
    texts += ["every Friday", "ich bin hier", "guten Morgen", "the 3rd floor", "https://a.example/2026/05/04", "5号楼"]
    assert [text for text in texts if told(text)] == []


def test_quality_floor():
    """The tuning set is read about as well as the docs say."""
    score = benchmark.score(benchmark.load("tuning"))
    assert score.found >= 0.97
    assert score.exact >= 0.95
    assert score.false_alarms <= 0.05


@SEEDED
@given(day=DAYS, today=DAYS)
def test_full_dates(day, today):
    """A date with its year is that day, whenever it is said and however it is written."""
    texts = [str(day), f"{day.year}年{day.month}月{day.day}日", f"am {day:%d.%m.%Y}", f"{day.day} {day:%B %Y}"]
    assert {told(text, today) for text in texts} == {str(day)}


@SEEDED
@given(today=DAYS, days_ahead=st.integers(0, 200))
def test_plans_are_ahead(today, days_ahead):
    """A day and month in the coming half year is read as that day, across the turn of the year too."""
    day = today + timedelta(days_ahead)
    assert told(f"concert on {day:%B} {day.day}", today).startswith(str(day))


@SEEDED
@given(data=st.data(), code=st.sampled_from(["en", "de", "pt", "id", "ru", "ja"]), today=DAYS)
def test_any_words(data, code, today):
    """Any jumble of date words and numbers gives distinct periods that end after they start."""
    words = [*lexicon.language(code).phrases, *["0", "3", "31", "999", "2026", "2/30", "9.2.", "-", "5th"] * 20]
    text = " ".join(data.draw(st.lists(st.sampled_from(words), max_size=12)))
    for found in (periods(text, today), periods_told(text, today)):
        assert len(set(found)) == len(found)
        assert all(first < end for first, end in found)
