"""Keywords match across the marks and invisible characters that a script may or may not write."""

import pytest

from langgraph_memory.language.terms import keywords

SAME = [
    ("مُحَمَّد", "محمد"),
    ("جمـــيل", "جميل"),
    ("أحمد", "احمد"),
    ("مستشفى", "مستشفي"),
    ("مدرسة", "مدرسه"),
    ("کیف", "كيف"),
    ("می\u200cخواهم", "میخواهم"),
    ("دانش\u200cآموز", "دانش آموز"),
    ("۴۸۲۱", "4821"),
    ("שָׁלוֹם", "שלום"),
    ("Αθήνας", "ΑΘΗΝΑΣ"),
    ("Đường", "duong"),
    ("Łódź", "Lodz"),
    ("İSTANBUL", "istanbul"),
    ("Diyarbakır", "DIYARBAKIR"),
    ("Tromsø", "Tromso"),
    ("œuvres", "oeuvres"),
    ("ёлка", "елка"),
    ("молоко\u0301", "молоко"),
    ("cafés", "cafes"),
    ("résumés", "resumes"),
    ("niños", "ninos"),
    ("Tengo dos compañías", "companias"),
    ("Não tenho informações", "informacoes"),
    ("Kranken\u00adhaus", "Krankenhaus"),
    ("pass\u200bport", "passport"),
    ("ZX\u2060-\u200e9981", "zx9981"),
    ("葛\U000e0100飾", "葛飾"),
    ("ज़रूर", "जरूर"),
    ("ගුරු\u200dවරයා", "ගුරුවරයා"),
]


def found_by_keywords(user, query):
    hits = user.search(query, explain=True, limit=100)
    return {hit.text for hit in hits if any("keywords" in name and share > 0 for name, share in hit.why.items())}


@pytest.mark.parametrize("pairs", [SAME, [pair[::-1] for pair in SAME]], ids=["marks stored", "marks asked"])
def test_either_spelling_finds_the_other(memory, pairs):
    """It does not matter whether the memory or the query has the marks."""
    user = memory.for_user("ann")
    for stored, _ in pairs:
        user.add(stored)
    assert [(stored, query) for stored, query in pairs if stored not in found_by_keywords(user, query)] == []


@pytest.mark.parametrize(
    ("one", "other"),
    [("ガス", "カス"), ("パン", "ハン"), ("काम", "कम"), ("ป่า", "ป้า"), ("йод", "иод"), ("їжак", "іжак")],
)
def test_a_mark_that_makes_another_word_counts(one, other):
    """Dakuten, vowel signs, tone marks and Cyrillic letters of their own keep words apart."""
    assert not keywords(one) & keywords(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("Tenho uma informação", "São minhas informações"), ("Elles sont arrivées", "Je suis pour arriver")],
)
def test_accented_endings_are_still_stemmed(one, other):
    """Inflections that a stemmer knows by their accents share a keyword."""
    assert keywords(one) & keywords(other)
