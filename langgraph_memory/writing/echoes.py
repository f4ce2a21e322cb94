"""Finds where else a memory's content stands: the turns it came from, replies that repeated it, and summaries."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile

import orjson
from sqlalchemy import select

from langgraph_memory.retrieval.terms import keywords
from langgraph_memory.storage.ledger import Reader
from langgraph_memory.storage.rows import Row
from langgraph_memory.storage.schema import records

_PROPER_NOUN = re.compile(r"(?<=[^.!?\s] )[A-Z][\w-]+")
_WIDE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
_SUBJECT = "user ユーザー"


def content_words(text: str) -> set[str]:
    return keywords(text) - keywords(_SUBJECT)


def repeats(other: Row, original: Row) -> bool:
    """Whether a turn or summary says what `original` says, with no link between the two to show it."""
    needed = {"user": 1.0, "assistant": 0.75, "tool": 0.75, None: 0.5}.get(other.role, 1.0)
    words = content_words(original.text)
    if other.form not in ("turn", "summary", "handoff") or len(words) < 2:
        return other.form == "turn" and other.text == original.text
    return len(words & content_words(other.text)) >= needed * len(words)


def _restates(other: Row, original: Row) -> bool:
    """Whether two memories drawn from one message are about the same thing."""
    ours, theirs = content_words(original.text), content_words(other.text)
    names = content_words(" ".join(_PROPER_NOUN.findall(original.text)))
    return bool(names & theirs) or len(ours & theirs) > min(len(ours), len(theirs)) / 2


class Echoes:
    """Follows the `sources` links of one space, in both directions."""

    def __init__(self, reader: Reader, space_id: int) -> None:
        self._reader, self._space_id = reader, space_id
        self._words = cache(content_words)
        self._threads: dict[str, list[Row]] = {}
        self._users: dict[str, list[str]] = defaultdict(list)
        linked = select(records.c.id, records.c.sources).where(
            records.c.space_id == space_id, records.c.sources != "[]"
        )
        for id_, sources in reader.fetch(linked):
            for source in orjson.loads(sources):
                self._users[source].append(id_)

    def of(self, originals: Sequence[Row], also: Iterable[Row] = ()) -> list[Row]:
        """The latest rows that echo the originals, which may be another space's. `also` are known echoes."""
        ids = {row.id for row in originals}
        words = set[str]().union(*(content_words(row.text) for row in originals))
        scripts = {bool(_WIDE.search(row.text)) for row in originals}
        own = [row for row in originals if row.space_id == self._space_id]
        # The sources of a reply or hand-off are what it was shown, and a summary's are whole turns.
        drawn_from = {
            source for row in own if row.form not in ("turn", "handoff", "summary") for source in row.source_ids
        }
        found = {row.id: row for row in (*own, *also, *self._latest(drawn_from))}
        frontier, seen = ids | set(found), set[str]()
        while frontier:
            seen |= frontier
            users = self._latest({user for id_ in frontier for user in self._users.get(id_, ())})
            new = []
            for row in users:
                direct = not ids.isdisjoint(row.source_ids)
                if row.form in ("turn", "handoff"):  # a reply in another script cannot be compared by its words
                    translated = direct and bool(_WIDE.search(row.text)) not in scripts
                    new += [row] * translated + list(self._later(row, words))
                elif direct or row.form == "summary" or any(_restates(row, original) for original in originals):
                    new.append(row)
            for row in (found[id_] for id_ in frontier if id_ in found):
                if row.form == "turn":
                    new += [*self._replies(row), *self._later(row, words), *self._summaries(row)]
            found.update((row.id, row) for row in new)
            frontier = set(found) - seen
        return [row for row in found.values() if row.state != "forgotten" and not (row.id in ids and own)]

    def _latest(self, ids: Iterable[str]) -> list[Row]:
        return list(self._reader.latest(self._space_id, ids).values())

    def _thread(self, row: Row) -> list[Row]:
        if row.thread_id is None:
            return []
        if row.thread_id not in self._threads:
            within = (records.c.space_id == self._space_id, records.c.thread_id == row.thread_id)
            self._threads[row.thread_id] = list({row.id: row for row in self._reader.rows(*within)}.values())
        return self._threads[row.thread_id]

    def _replies(self, turn: Row) -> Iterable[Row]:
        """The assistant's and the tools' part of the exchange that a user's turn began."""
        after = (row for row in self._thread(turn) if row.form == "turn" and (row.seq or 0) > (turn.seq or 0))
        return takewhile(lambda row: row.role != "user", after) if turn.role == "user" else ()

    def _later(self, exposed: Row, words: set[str]) -> Iterator[Row]:
        """What the model wrote in a thread from the point where it could see the words, and that uses any of them."""
        for row in self._thread(exposed):
            by_model = row.role in ("assistant", "tool") or row.form in ("plan", "handoff", "lesson")
            later = row.seq is None or row.seq >= (exposed.seq or 0)
            if by_model and later and not words.isdisjoint(self._words(row.text)):
                yield row

    def _summaries(self, turn: Row) -> Iterator[Row]:
        return (row for row in self._thread(turn) if row.form == "summary")
