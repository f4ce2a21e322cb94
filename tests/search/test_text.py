from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_memory.language.dates import periods
from langgraph_memory.language.query import Query
from langgraph_memory.language.terms import PASSAGE, count_tokens, fold, keywords, quarters, split_passages
from langgraph_memory.search.vectorizer import embedding_text
from langgraph_memory.storage.rows import Row
from langgraph_memory.writing.drafts import draft

TODAY = date(2026, 6, 17)  # a Wednesday
PROSE = st.lists(st.sampled_from(["word ", "End. ", "\n\n", "猫", "。", "x" * 200, " " * 300, "🙂"]), max_size=200).map(
    "".join
)


@given(st.text())
def test_tokens(text):
    """Four narrow characters make a token and a wide one is a token, rounded up."""
    exact = sum(1 if character >= "\u2e80" else 0.25 for character in text)
    assert exact <= count_tokens(text) < exact + 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("She was running", "he runs"),
        ("I bought it", "did I buy it?"),
        ("ＥＶ２４８０", "ev2480"),
        ("ｶﾒﾗ", "カメラ"),
        ("Café", "cafe"),
        ("Ich mag die Katzen", "Das ist eine Katze"),
        ("Je suis avec les chevaux", "Il est sur un cheval"),
        ("Tengo dos gatos", "¿Dónde está mi gato?"),
        ("order AB-1234", "AB1234"),
        ("りんごが好きです", "リンゴ"),
        ("喜欢在周末爬山", "爬山"),
        ("고양이를 키워요", "고양이"),
    ],
)
def test_spellings_meet(one, other):
    """Inflections, widths, accents and kana of one word share a keyword."""
    assert keywords(one) & keywords(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("What is it that you have?", "It is what you have."),
        ("東京に住んでいます。", "猫を飼っています。"),
        ("我是学生", "我是老师"),
    ],
)
def test_grammar_is_no_keyword(one, other):
    """Texts that share only grammar share no keyword."""
    assert not keywords(one) & keywords(other)


def test_english_that_looks_foreign():
    """A word that is a stop word elsewhere is still a keyword in English."""
    assert {"son", "mit", "war"} <= keywords("Son studies war history at MIT")


@given(PROSE)
def test_passages_cover_the_text(text):
    """Passages are in order, fit the embedder, and leave out only white space."""
    spans = split_passages(text)
    assert "".join("".join(text[start:stop] for start, stop in spans).split()) == "".join(text.split())
    assert all(quarters(text[start:stop].strip()) <= PASSAGE for start, stop in spans)


def test_passages_end_at_sentences():
    """A long text is cut between sentences."""
    text = "The quick brown fox jumps over the dog. " * 40
    assert all(text[start:stop].endswith(". ") for start, stop in split_passages(text))


@given(st.text() | st.text("12/-年月日 agolstmrchy前"))
def test_any_text_is_read(text):
    """No text breaks indexing or the reading of a query."""
    assert draft(Row(text=text, role="user", form="turn")).passages
    assert Query.parse(text, 0).text == text


def test_what_is_embedded():
    """A note is embedded as it is, a document with its title, and an answer with its question."""
    note, asked = Row(text="Likes tea"), Row(text="Good. Which city was it? Take your time.", form="turn")
    answer = Row(text="Lyon", form="turn", name="Ana")
    assert embedding_text(note, 0, 9, None) == "Likes tea"
    assert embedding_text(note._replace(metadata='{"title":"Drinks"}'), 6, 9, None) == "Drinks\ntea"
    assert embedding_text(answer, 0, 4, asked) == "Which city was it?\nAna: Lyon"


def test_a_plan_is_not_indexed():
    """A plan has no passages."""
    assert draft(Row(text="1. Book the hall", form="plan")).passages == []


@pytest.mark.parametrize(
    ("query", "first", "end"),
    [
        ("what did I say yesterday?", "2026-06-16", "2026-06-17"),
        ("the day before yesterday", "2026-06-15", "2026-06-16"),
        ("last March", "2026-03-01", "2026-04-01"),
        ("last October", "2025-10-01", "2025-11-01"),
        ("last Friday", "2026-06-12", "2026-06-13"),
        ("two weeks ago", "2026-06-01", "2026-06-08"),
        ("on 16 August, 2023", "2023-08-16", "2023-08-17"),
        ("Dec 3rd, 2024", "2024-12-03", "2024-12-04"),
        ("in May last year", "2025-05-01", "2025-06-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("2026-05-04", "2026-05-04", "2026-05-05"),
        ("先週どこへ行きましたか", "2026-06-08", "2026-06-15"),
        ("２０２６年５月の話", "2026-05-01", "2026-06-01"),
        ("去年の12月", "2025-12-01", "2026-01-01"),
        ("3か月前", "2026-03-01", "2026-04-01"),
        ("上个月", "2026-05-01", "2026-06-01"),
    ],
)
def test_periods(query, first, end):
    """A query's words for a time are read as a period."""
    assert periods(fold(query), TODAY) == [(date.fromisoformat(first), date.fromisoformat(end))]


@pytest.mark.parametrize("query", ["May I ask April?", "what is 2024 x 3?", "30 February 2024", "2026-13-01"])
def test_no_period(query):
    """What only looks like a date is none."""
    assert periods(fold(query), TODAY) == []
