"""Chooses the hits for a block of memories: the likeliest for their tokens, and none if memory has nothing to add.

A rank only puts rows in order. Whether the best of them is any good is judged by its *relevance*, which is about 0.15
for the best of many unrelated texts and about 0.5 for an answer. Sizes and costs are in quarters of a token.
"""

from collections.abc import Collection, Sequence
from datetime import tzinfo
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from langgraph_memory.language.terms import PASSAGE, QUARTERS_PER_TOKEN, count_tokens, quarters
from langgraph_memory.language.traits import CORE, STANDING, is_conditional
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.search.block import CLOSING, OPENING, Line, render_day, render_line
from langgraph_memory.search.pool import Floats
from langgraph_memory.search.ranking import Hit, Ranking, scarcity
from langgraph_memory.storage.rows import Row

_FENCE_COST = quarters(OPENING + CLOSING)
_DATE_COST = quarters(render_day(0))
_SPEAKER_COST = 10
"""A guess at what the speaker's name adds to a line that has not been rendered yet."""
_LENGTH_PENALTY = 0.9
"""How much a line's length counts against it. At 1, lines would be chosen purely by their probability per token."""
_LARGEST_WHOLE_SHARE = 0.8
"""A text that would take more than this share of the budget is shown by its best passage."""

_LEAST_CONSIDERED = 40
_MOST_CONSIDERED = 1000
_TOKENS_PER_LINE = 20

_PINNED_SHARE = 0.15
_MOST_PIN_CANDIDATES = 60
_LONGEST_PINNED_MESSAGE = 40
"""A message of more tokens than this is not taken for a part of the profile."""
_WISH_SIMILARITY = 1.5
"""A standing wish bears on a request from this many standard deviations of similarity."""

_SILENT_BELOW = 0.25
_FULL_BUDGET_FROM = 0.35
"""As the best relevance rises from `_SILENT_BELOW` to this, the block may take from none to all of its budget."""
_STRONG_RELEVANCE = 0.6
_STRONG_EXACTNESS = 0.5
_ROWS_JUDGED = 10
_COVERAGE_WEIGHT = 0.3
_ABOUT_USER_BONUS = 0.26
_UNSPACED_PENALTY = 0.02
"""Unrelated texts in an unspaced script seem this much more relevant, because pieces of words match by chance."""
_UNRELATED_RELEVANCE = 0.15
_HANDFUL_OF_PASSAGES = 15
_FEW_PASSAGES = 50
_SHARED_WORD_COVERAGE = 0.1
"""Less coverage than this is only a stray piece of a word."""
_POOR_RANK = (2.0, 4.0)
_FAR_BEHIND = (10.0, 2.0)
"""A poor rank, and a wide gap in rank. Each has one value for a large space and one for a nearly empty space."""


class BlockRequest(NamedTuple):
    """What a block may hold, and what the prompt holds already. `Retriever.recall` describes the fields."""

    own_space: str
    thread_id: str | None
    budget: int
    soft_budget: int | None
    opening: bool
    cite: bool
    shown: Collection[tuple[int, str]]
    excerpts: Collection[tuple[int, str, int]]


class _PricedLine(NamedTuple):
    """A line that may go into the block."""

    row_index: int
    line: Line
    cost: int
    """The size of the rendered line, without the date above it."""


class _PromptContents:
    """Tracks what the prompt says so far, so that the block repeats none of it."""

    def __init__(self, shown: Collection[tuple[int, str]], zone: tzinfo) -> None:
        self._zone = zone
        self._ids = set(shown)
        self._sources: set[tuple[int, str]] = set()
        self._texts: set[tuple[str, int | None]] = set()

    def add(self, row: Row) -> None:
        if row.valid_to is None:
            self._ids.add((row.space_id, row.id))
        else:  # An outdated message cannot stand in for those of its facts that still hold.
            self._ids.discard((row.space_id, row.id))
        self._sources |= _sources_of(row)
        self._texts.add(_text_key(row, self._zone))

    def covers(self, row: Row) -> bool:
        """Whether the prompt has a fact drawn from this row, the same text, or all the sources of this fact."""
        if (row.space_id, row.id) in self._sources or _text_key(row, self._zone) in self._texts:
            return True
        sources = _sources_of(row)
        return bool(sources) and sources <= self._ids


def _sources_of(row: Row) -> set[tuple[int, str]]:
    """The space and id of each message that a fact was drawn from."""
    if row.form not in FACTS or row.sources == "[]":
        return set()
    return {(row.space_id, source) for source in row.source_ids}


def _text_key(row: Row, zone: tzinfo) -> tuple[str, int | None]:
    """What two rows share if they say the same. For an event that includes the day, since events can recur."""
    day = row.day(zone) if row.kind == "episodic" else None
    return row.text.casefold().strip(" \n.。"), day


def pack(ranking: Ranking, request: BlockRequest) -> list[Hit]:
    """The hits to show, best first. Their rendered block is within the budget."""
    contents = _PromptContents(request.shown, ranking.query.zone)
    considered = min(_LEAST_CONSIDERED + request.budget // _TOKENS_PER_LINE, _MOST_CONSIDERED)
    top = ranking.top(considered + len(request.shown))
    top = [index for index in top if not ranking.row(index).is_tool_output_outside(request.thread_id)]
    least_rank = _least_rank(ranking, top)
    candidates = []
    for index in top:
        row = ranking.row(index)
        is_bare_reply = row.role == "assistant" and not ranking.signals["substance"][index]  # It is "OK." or the like.
        if (row.space_id, row.id) in request.shown:
            contents.add(row)
        elif ranking.ranks[index] >= least_rank and not is_bare_reply:
            candidates.append(index)

    chosen = _fill(ranking, request, candidates, contents)
    chosen.sort(key=lambda priced: -ranking.ranks[priced.row_index])
    return [ranking.hit(index, explain=True, span=(line.start, line.stop)) for index, line, _ in chosen]


def _fill(
    ranking: Ranking, request: BlockRequest, candidates: list[int], contents: _PromptContents
) -> list[_PricedLine]:
    """Take lines greedily by their value for their size. Only pins and strong matches may pass the soft limit."""
    hard_limit = QUARTERS_PER_TOKEN * request.budget
    soft_limit = hard_limit * _share_of_budget(ranking, candidates)
    if request.soft_budget is not None:
        soft_limit = min(soft_limit, QUARTERS_PER_TOKEN * request.soft_budget)
    strong = _strong_matches(ranking, candidates) if soft_limit < hard_limit else set()
    pins = _choose_pins(ranking, request)
    eligible = {*(candidates if soft_limit else strong), *pins}

    full_sizes = ranking.column("size")
    shown_whole = set()
    sizes = {}
    for index in eligible:
        size = int(full_sizes[index])
        if size <= (hard_limit if index in strong else soft_limit) * _LARGEST_WHOLE_SHARE:
            shown_whole.add(index)
            sizes[index] = size
        else:
            sizes[index] = min(size, PASSAGE)

    def priority(index: int) -> tuple[float, int]:
        return ranking.ranks[index] - _LENGTH_PENALTY * log(sizes[index] + _SPEAKER_COST), index

    spent = _FENCE_COST
    reserved_for_pins = sum(pin.cost + _DATE_COST for pin in pins.values())
    days: set[int] = set()
    chosen = []
    for index in sorted(eligible, key=priority, reverse=True):
        pin = pins.get(index)
        if pin:
            reserved_for_pins -= pin.cost + _DATE_COST
        limit = min(hard_limit - reserved_for_pins, hard_limit if pin or index in strong else soft_limit)
        if index in shown_whole and spent + sizes[index] > limit:
            continue  # Most rows are turned away here, which saves rendering them.
        priced = pin or _price(ranking, index, request, whole=index in shown_whole)
        row = priced.line.row
        day = row.day(ranking.query.zone)
        cost = priced.cost if day in days else priced.cost + _DATE_COST
        if spent + cost > limit or contents.covers(row):
            continue
        if (row.space_id, row.id, priced.line.start) in request.excerpts:
            continue
        spent += cost
        days.add(day)
        contents.add(row)
        chosen.append(priced)
    return chosen


def _price(ranking: Ranking, index: int, request: BlockRequest, *, whole: bool) -> _PricedLine:
    row = ranking.row(index)
    start, stop = (0, len(row.text)) if whole else ranking.span(index)
    line = Line(row, start, stop, outdated=row.valid_to is not None)
    return _PricedLine(index, line, quarters(render_line(line, cite=request.cite)))


def _choose_pins(ranking: Ranking, request: BlockRequest) -> dict[int, _PricedLine]:
    """The lines that are shown whatever their rank.

    These are the profile, on a thread's first turn, and on any turn the standing wishes that bear on the request.
    """
    personal = ((ranking.column("traits") >= STANDING) & ranking.visible).nonzero()[0]
    best_first = personal[(-ranking.ranks[personal]).argsort(kind="stable")]
    remaining = QUARTERS_PER_TOKEN * request.budget * _PINNED_SHARE
    pins = {}
    for index in best_first[:_MOST_PIN_CANDIDATES].tolist():
        row = ranking.row(index)
        if len(row.text) > remaining or (row.space_id, row.id) in request.shown:
            continue
        opens_thread = request.opening and row.scope.space == request.own_space and _belongs_to_profile(row)
        if opens_thread or _is_relevant_wish(ranking, index, opening=request.opening):
            priced = _price(ranking, index, request, whole=True)
            if priced.cost + _DATE_COST <= remaining:
                pins[index] = priced
                remaining -= priced.cost + _DATE_COST
    return pins


def _belongs_to_profile(row: Row) -> bool:
    """Whether a personal row holds for any request. Short messages count, since there may be no model to find facts."""
    if row.form != MESSAGE:
        return bool(row.traits & CORE)
    return row.valid_to is None and count_tokens(row.text) <= _LONGEST_PINNED_MESSAGE and not is_conditional(row.text)


def _is_relevant_wish(ranking: Ranking, index: int, *, opening: bool) -> bool:
    """Whether a row is a standing wish that is near enough to the request. Later in a thread it must be nearer."""
    if not ranking.row(index).traits & STANDING or ranking.signals["meaning"][index] < _WISH_SIMILARITY:
        return False
    return opening or bool(ranking.closeness([index])[0] >= _SILENT_BELOW)


def _relevance(ranking: Ranking, indices: list[int]) -> Floats:
    coverage = ranking.coverage[indices]
    # Where meaning cannot be compared yet, a shared word gets the benefit of the doubt.
    assumed_closeness = _SILENT_BELOW * (coverage > 0)
    closeness = np.where(ranking.has_vectors(indices), ranking.closeness(indices), assumed_closeness)
    relevance: Floats = closeness + _COVERAGE_WEIGHT * coverage
    return relevance


def _least_rank(ranking: Ranking, top: Sequence[int]) -> float:
    """The rank below which a row is not worth its tokens, because it is both poor and far behind the best.

    In a large space the budget keeps most rows out. In a small one everything would fit, so this is stricter there.
    """
    query, signals = ranking.query.parsed, ranking.signals
    smallness = 0 if query.is_sweeping else scarcity(ranking.distinct_passages)
    for index in top:
        # A question or a reply may match well and yet tell nothing, so neither counts as the best row.
        is_question = signals["same question"][index] or signals["only asks"][index]
        if is_question or signals["assistant"][index] or ranking.row(index).text == query.text:
            continue
        poor = np.interp(smallness, (0, 1), _POOR_RANK)
        far_behind = ranking.ranks[index] - np.interp(smallness, (0, 1), _FAR_BEHIND)
        return float(min(poor, far_behind))
    return -inf


def _share_of_budget(ranking: Ranking, candidates: list[int]) -> float:
    """How much of the budget the block may take, from 0 for a request that has nothing to do with memory, to 1."""
    if not candidates:
        return 0.0
    query = ranking.query.parsed
    about_user = query.about_user or query.asks_assistant or "speaker" in ranking.signals
    if query.is_sweeping or (about_user and query.periods):
        return 1.0

    judged = candidates[:_ROWS_JUDGED]
    relevance = float(_relevance(ranking, judged).max())
    relevance += _ABOUT_USER_BONUS * about_user
    relevance -= _UNSPACED_PENALTY * query.unspaced_share
    # The thresholds allow for the best of many unrelated texts. The best of a handful scores less by chance.
    relevance += _UNRELATED_RELEVANCE * exp(-ranking.distinct_passages / _HANDFUL_OF_PASSAGES)
    # Among few memories, a shared word or a question about oneself is seldom a coincidence.
    if about_user or ranking.coverage[judged].max() > _SHARED_WORD_COVERAGE:
        relevance += _FULL_BUDGET_FROM * exp(-ranking.distinct_passages / _FEW_PASSAGES)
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
