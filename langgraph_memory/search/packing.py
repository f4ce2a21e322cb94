"""Chooses the hits for a block of memories: the likeliest for their tokens, and none if memory has nothing to add.

A rank only puts rows in order. Whether the best of them is any good is judged by its *relevance*, which is about 0.15
for the best of many unrelated texts and about 0.5 for an answer. Sizes and costs are in quarters of a token.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from math import exp, inf
from typing import NamedTuple

import numpy as np

from langgraph_memory.language.kinds import IMPERSONAL
from langgraph_memory.language.terms import PASSAGE, QUARTERS_PER_TOKEN, quarters
from langgraph_memory.language.traits import CORE, NAMES
from langgraph_memory.records import FACTS
from langgraph_memory.search.block import CLOSING, OPENING, Line, render_day, render_line
from langgraph_memory.search.pool import Floats
from langgraph_memory.search.ranking import Hit, Ranking
from langgraph_memory.storage.rows import Row

_FENCE_COST = quarters(OPENING + CLOSING)
_DATE_COST = quarters(render_day(0))
_LINE_COST = 16
"""A guess at what the speaker's name and the date add to a line that has not been rendered yet."""
_LARGEST_WHOLE_SHARE = 0.8
"""A text that would take more than this share of the budget is shown by its best passage."""
_LEAST_CONSIDERED = 40
_MOST_CONSIDERED = 1000
_TOKENS_PER_LINE = 10
_FAR_BEHIND = 10.0
_FAR_BEHIND_LATER = 5.0
"""A row whose rank is this far below the best one's is not worth its tokens.

Later turns are stricter, because each block stays in the prompt, and weak matches would add up to the whole store.
"""

_STAND_IN_SHARE = 0.1
"""The share of a full block that goes to facts whose messages do not fit."""
_MESSAGE_SHARE_OF_RANK = 0.8
"""A fact that stands in for a message is as likely to be needed as that is. Its own rank decides the rest."""
_NEAR_THE_BEST = 3.0
_MORE_COVERAGE = 0.3
"""A fact names more than its message does if it has this much more of the query's keywords."""
_MORE_DETAIL = 60
"""A message that is this much longer than a fact drawn from it has more to tell than that fact."""

_PINNED_SHARE = 0.15
_UNPINNED_TOKENS = 30
"""An unmarked line may only seem to belong to the profile, so such lines get this much less than the pinned share."""
_MOST_PIN_CANDIDATES = 60
_AMONG_PEOPLE = 0.5

_SILENT_BELOW = 0.4
_FULL_BUDGET_FROM = 0.65
"""As the best relevance rises from `_SILENT_BELOW` to this, the block may take from none to all of its budget."""
_USUAL_BUDGET = 1000
"""That share is taken of at least this many tokens, since a small budget makes no match less worth showing."""
_LIKELY_QUOTED = 0.3
_SURELY_QUOTED = 0.7
_LIKELY_PERSONAL = 0.7
_LIKELY_ABOUT_SELF = 0.5
_STRONG_RELEVANCE = 0.6
_STRONG_EXACTNESS = 0.5
_ROWS_JUDGED = 10
_COVERAGE_WEIGHT = 0.3
_PERSONAL_BONUS = 0.55
"""What a query gains in relevance by being personal."""
_SHORT_HISTORY_BONUS = 0.2
_SHORT_HISTORY_PASSAGES = 30

Key = tuple[int, str]
"""The space id and the id of a memory."""


class BlockRequest(NamedTuple):
    """What a block may hold, and what the prompt holds already. `Retriever.recall` describes the fields."""

    own_space: str
    thread_id: str | None
    budget: int
    soft_budget: int | None
    opening: bool
    cite: bool
    shown: Collection[Key]
    excerpts: Collection[tuple[int, str, int]]


def pack(ranking: Ranking, request: BlockRequest) -> list[Hit]:
    """The hits to show, best first. Their rendered block is within the budget."""
    block = _Block(ranking, request)
    considered = min(_LEAST_CONSIDERED + request.budget // _TOKENS_PER_LINE, _MOST_CONSIDERED)
    top = ranking.top(considered + len(request.shown))
    top = [index for index in top if not ranking.row(index).is_tool_output_outside(request.thread_id)]
    least_rank = _best_rank(ranking, top) - (_FAR_BEHIND if request.opening else _FAR_BEHIND_LATER)
    candidates = []
    for index in top:
        row = ranking.row(index)
        if _key(row) in request.shown:
            block.note_shown(row)
        elif ranking.ranks[index] >= least_rank and not ranking.is_bare_reply(index):
            candidates.append(index)

    # Pasted text that the query does not need neither breaks the silence nor fills the block.
    personal = _chance_of_personal(ranking)
    is_quoted = ranking.chance("quoted") > _quote_threshold(ranking, personal)
    hard_limit = QUARTERS_PER_TOKEN * request.budget
    share = _share_of_budget(ranking, [index for index in candidates if not is_quoted[index]], personal)
    soft_limit = min(hard_limit, QUARTERS_PER_TOKEN * share * max(request.budget, _USUAL_BUDGET))
    if request.soft_budget is not None:
        soft_limit = min(soft_limit, QUARTERS_PER_TOKEN * request.soft_budget)
    strong = _strong_matches(ranking, candidates)
    wanted = [index for index in candidates if index in strong or (soft_limit and not is_quoted[index])]
    pins = _pin_candidates(ranking, request)
    newer = ranking.newer_statements([*wanted, *pins])

    def take(indices: Iterable[int], share: float = 1) -> None:
        for index in indices:
            block.take(index, newer.get(index), share * (hard_limit if index in strong else soft_limit))

    # A message holds more detail than its facts, so those come last, and mostly for messages that do not fit.
    in_order = _by_value_for_size(ranking, wanted, soft_limit)
    stand_ins = [index for index in in_order if index in ranking.message_of]
    originals = [index for index in in_order if index not in ranking.message_of]

    # The best line goes first, so that under a small budget the profile cannot take its place.
    take(originals[:1])
    before_pins = block.spent
    for index in pins:
        reserve = 0 if ranking.row(index).traits & CORE else QUARTERS_PER_TOKEN * _UNPINNED_TOKENS
        limit = min(hard_limit, before_pins + hard_limit * _PINNED_SHARE - reserve)
        block.take(_plainest(ranking, index), newer.get(index), limit, is_pin=True)
    if stand_ins:
        take(originals[1:], 1 - _STAND_IN_SHARE)
        take(index for index in stand_ins if not block.has_source_of(index) or _adds_to_message(ranking, index))
    take(originals[1:])

    best_first = sorted(block.lines.items(), key=lambda item: -ranking.ranks[item[0]])
    return [ranking.hit(index, explain=True, span=(line.start, line.stop)) for index, line in best_first]


def _by_value_for_size(ranking: Ranking, indices: list[int], limit: float) -> list[int]:
    """The rows in the order of their probability per token."""
    sizes = ranking.column("size")[indices]
    sizes = np.where(sizes <= limit * _LARGEST_WHOLE_SHARE, sizes, sizes.clip(max=PASSAGE))
    ranks_of_messages = ranking.ranks[[ranking.message_of.get(index, index) for index in indices]]
    ranks = _MESSAGE_SHARE_OF_RANK * ranks_of_messages + (1 - _MESSAGE_SHARE_OF_RANK) * ranking.ranks[indices]
    values = ranks - np.log(sizes + _LINE_COST)
    return [indices[position] for position in (-values).argsort(kind="stable").tolist()]


def _adds_to_message(ranking: Ranking, fact: int) -> bool:
    """Whether a fact near the top has what its message may leave to the context: a date, or a name asked for."""
    if ranking.ranks[fact] < ranking.ranks.max() - _NEAR_THE_BEST:
        return False
    row, query = ranking.row(fact), ranking.query.parsed
    has_more_keywords = ranking.coverage[fact] > ranking.coverage[ranking.message_of[fact]] + _MORE_COVERAGE
    return bool((row.dates and (query.asks_time or query.periods)) or (row.traits & NAMES and has_more_keywords))


def _plainest(ranking: Ranking, pin: int) -> int:
    """A pinned fact gives its line to its message if that is only a little longer, so that nothing is said twice."""
    message, sizes = ranking.message_of.get(pin, pin), ranking.column("size")
    return message if 0 <= sizes[message] - sizes[pin] < _MORE_DETAIL else pin


class _Block:
    """The lines chosen so far. It repeats nothing that it holds, or that the prompt holds already."""

    def __init__(self, ranking: Ranking, request: BlockRequest) -> None:
        self._ranking = ranking
        self._request = request
        self._sizes: list[int] = ranking.column("size").tolist()
        self.lines: dict[int, Line] = {}
        self.spent = _FENCE_COST
        self._days: set[int] = set()
        self._whole = set(request.shown)
        self._texts: set[tuple[str, int | None]] = set()
        self._told_earlier = Counter[Key]()
        """For each message, the size of those of its facts that the prompt holds already."""

    def note_shown(self, row: Row) -> None:
        """Take note of a memory that the prompt holds already."""
        self._note(row)
        self._told_earlier.update(dict.fromkeys(_sources_of(row), quarters(row.text)))

    def take(self, index: int, newer: int | None, limit: float, *, is_pin: bool = False) -> None:
        """Add a row, if the block stays within the limit. An older statement comes only after the `newer` one."""
        if newer is not None and not self._has(newer):
            self.take(newer, None, limit, is_pin=is_pin)
            if not self._has(newer):
                return
        is_whole = is_pin or self._sizes[index] <= limit * _LARGEST_WHOLE_SHARE
        if is_whole and self.spent + self._sizes[index] > limit:
            return  # Most rows are turned away here, which saves rendering them.
        row = self._ranking.row(index)
        line = self._ranking.line(index, (0, len(row.text)) if is_whole else None)
        if self._has(index) or (row.space_id, row.id, line.start) in self._request.excerpts:
            return
        day = line.day(self._ranking.query.zone)
        cost = quarters(render_line(line, cite=self._request.cite)) + (0 if day in self._days else _DATE_COST)
        if self.spent + cost <= limit:
            self.spent += cost
            self._days.add(day)
            self.lines[index] = line
            if line.stop - line.start == len(row.text):
                self._whole.add(_key(row))
            self._note(row)

    def has_source_of(self, fact: int) -> bool:
        """Whether the prompt or the block has, whole and still true, a message that this fact was drawn from."""
        return not self._whole.isdisjoint(_sources_of(self._ranking.row(fact)))

    def _note(self, row: Row) -> None:
        if row.valid_to is not None:  # An outdated message cannot stand in for those of its facts that still hold.
            self._whole.discard(_key(row))
        self._texts.add(self._text_key(row))

    def _has(self, index: int) -> bool:
        """Whether the block or the prompt has this row or the same text, or the prompt has facts that tell as much."""
        row = self._ranking.row(index)
        if index in self.lines or _key(row) in self._request.shown or self._text_key(row) in self._texts:
            return True
        return _key(row) in self._told_earlier and self._sizes[index] < self._told_earlier[_key(row)] + _MORE_DETAIL

    def _text_key(self, row: Row) -> tuple[str, int | None]:
        """What two rows share if they say the same. For an event that includes the day, since events can recur."""
        day = row.day(self._ranking.query.zone) if row.kind == "episodic" else None
        return row.text.casefold().strip(" \n.。"), day


def _key(row: Row) -> Key:
    return row.space_id, row.id


def _sources_of(row: Row) -> set[Key]:
    """The messages that a fact was drawn from."""
    if row.form not in FACTS or row.sources == "[]":
        return set()
    return {(row.space_id, source) for source in row.source_ids}


def _pin_candidates(ranking: Ranking, request: BlockRequest) -> list[int]:
    """The profile, which opens a thread whatever the request. Marked facts come first, and then the best ranks."""
    if not request.opening:
        return []
    is_core = ranking.column("traits") >= CORE
    # Among several people, a message may tell who its speaker is, but not who the user is.
    reads_as_core = ranking.in_profile() & (
        ranking.conditions.among_people < _AMONG_PEOPLE or ranking.signals["note"] > 0
    )
    personal = ((is_core | reads_as_core) & ranking.visible).nonzero()[0]
    best_first = personal[np.lexsort((-ranking.ranks[personal], ~is_core[personal]))][:_MOST_PIN_CANDIDATES]
    return [index for index in best_first.tolist() if ranking.row(index).scope.space == request.own_space]


def _best_rank(ranking: Ranking, top: Sequence[int]) -> float:
    """A question or a reply may match well and yet tell nothing, so neither counts as the best row."""
    signals = ranking.signals
    for index in top:
        is_question = signals["same question"][index] or signals["only asks"][index]
        if not (is_question or signals["assistant"][index] or ranking.row(index).text == ranking.query.parsed.text):
            return float(ranking.ranks[index])
    return -inf


def _relevance(ranking: Ranking, indices: list[int]) -> Floats:
    coverage = ranking.coverage[indices]
    # Where meaning cannot be compared yet, a shared word gets the benefit of the doubt.
    assumed_closeness = _SILENT_BELOW * (coverage > 0)
    closeness = np.where(ranking.has_vectors(indices), ranking.closeness(indices), assumed_closeness)
    relevance: Floats = closeness + _COVERAGE_WEIGHT * coverage
    return relevance


def _chance_of_personal(ranking: Ranking) -> float:
    """How likely the query is to be about the user or their past, or to ask for something that should suit them."""
    query = ranking.query
    if query.parsed.asks_assistant or "speaker" in ranking.signals:
        return 1.0
    return 1 - query.chance(*IMPERSONAL) if query.reading else float(query.parsed.is_first_person)


def _quote_threshold(ranking: Ranking, personal: float) -> float:
    """A row whose probability of being pasted text is above this is shown only if it is a strong match.

    The threshold is low for an impersonal query. It is higher for advice and "who am I?", where dropping the user's
    own words by mistake would cost more. Other personal questions may ask for the pasted text, so they drop none.
    """
    if personal < _LIKELY_PERSONAL:
        return _LIKELY_QUOTED
    return _SURELY_QUOTED if ranking.query.chance("request", "who") > _LIKELY_ABOUT_SELF else 1.0


def _share_of_budget(ranking: Ranking, candidates: list[int], personal: float) -> float:
    """How much of the budget the block may take, from 0 for a request that has nothing to do with memory, to 1."""
    if not candidates:
        return 0.0
    relevance = float(_relevance(ranking, candidates[:_ROWS_JUDGED]).max()) + _PERSONAL_BONUS * personal
    # The thresholds allow for the best of many unrelated texts. The best of a handful scores less by chance.
    relevance += _SHORT_HISTORY_BONUS * exp(-ranking.distinct_passages / _SHORT_HISTORY_PASSAGES)
    share = (relevance - _SILENT_BELOW) / (_FULL_BUDGET_FROM - _SILENT_BELOW)
    return min(1.0, max(0.0, share))


def _strong_matches(ranking: Ranking, candidates: list[int]) -> set[int]:
    """The rows that match so well that they may pass the soft limit. If there are any, linked rows may too."""
    is_relevant = _relevance(ranking, candidates) >= _STRONG_RELEVANCE
    is_exact = ranking.coverage[candidates] * ranking.signals["exact"][candidates] > _STRONG_EXACTNESS
    strong = {candidates[position] for position in (is_relevant | is_exact).nonzero()[0].tolist()}
    if strong:
        strong.update(index for index in candidates if "linked" in ranking.adjustments.get(index, ()))
    return strong
