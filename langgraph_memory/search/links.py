"""Finds the memories that come along with a good hit: the next relations in a chain, and the opposite of a lesson."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import orjson

from langgraph_memory.language.statements import means_the_user
from langgraph_memory.language.terms import keywords
from langgraph_memory.storage.rows import Row

FindLinkable = Callable[[str], list[Row]]
"""Returns the relations and lessons that share a word with a text."""

_HOPS = 2
_FAN_OUT = 4
_INHERITED_SHARE = 0.85
"""A linked row inherits this share of the lead of the row that led to it."""
_CHARACTERS_READ = 480
_SAME_TASK_OVERLAP = 0.5

_entity_keywords = lru_cache(maxsize=1024)(keywords)


def follow_links(seeds: Iterable[tuple[Row, float]], find: FindLinkable) -> dict[int, float]:
    """Follow the links from rows with their leads, as `Ranking.link_seeds` gives them.

    The result has the primary key of each row that was reached, with the lead that it inherits.
    """
    leads: dict[int, float] = {}
    frontier = list(seeds)
    visited = {row.pk for row, _ in frontier}
    for _ in range(_HOPS):
        next_frontier = []
        for seed, lead in frontier:
            linked = _opposite_lesson(seed, find) if seed.form == "lesson" else _relations_named(seed, find)
            unvisited = [row for row in linked if row.pk not in visited][:_FAN_OUT]
            for row in unvisited:
                visited.add(row.pk)
                # A row with many links says less about each of them.
                leads[row.pk] = lead * _INHERITED_SHARE / len(unvisited) ** 0.5
                if row.form == "relation":
                    next_frontier.append((row, leads[row.pk]))
        frontier = next_frontier[:_FAN_OUT]
    return leads


def _field(row: Row, key: str) -> str:
    return str(orjson.loads(row.metadata).get(key) or "")


def _entities(relation: Row) -> list[str]:
    """A relation's subject and object. The user is left out, because nearly everything is related to them."""
    names = _field(relation, "subject"), _field(relation, "object")
    return [name for name in names if not means_the_user(name)]


def _relations_named(seed: Row, find: FindLinkable) -> list[Row]:
    """The relations whose subject or object the seed names."""
    text = " ".join(_entities(seed)) if seed.form == "relation" else seed.text[:_CHARACTERS_READ]
    seed_words = keywords(text)

    def is_named(entity: str) -> bool:
        words = _entity_keywords(entity)
        return bool(words) and words <= seed_words

    return [row for row in find(text) if row.form == "relation" and any(map(is_named, _entities(row)))]


def _opposite_lesson(lesson: Row, find: FindLinkable) -> list[Row]:
    """The lesson with the other outcome whose task is most like this one's, if there is one."""
    task = _field(lesson, "task")
    outcome = _field(lesson, "outcome")
    task_words = keywords(task)

    def overlap(row: Row) -> float:
        other_words = keywords(_field(row, "task"))
        return len(task_words & other_words) / max(1, len(task_words | other_words))

    opposites = [row for row in find(task) if row.form == "lesson" and _field(row, "outcome") != outcome]
    closest = max(opposites, key=overlap, default=None)
    return [closest] if closest and overlap(closest) >= _SAME_TASK_OVERLAP else []
