"""Chooses what a thread that has outgrown its limits keeps whole, keeps in short, and leaves out."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

KEPT_SHARE = 0.55
"""The share of a limit that a compaction leaves. At the default limit, the Gemini API can still cache that much."""
_MOST_KEPT_SHARE = 0.9
"""A compaction may leave up to this share, if less would be too short for the provider to cache."""
_RECENT_STEP_SHARE = 0.125
"""A step of the newest two turns counts as at most this share of the limit, so that it pushes no older turn out."""


class Size(NamedTuple):
    """What a compaction has to know about one step."""

    tokens: int
    shortened: int
    """The tokens that are left if the step's paste or tool results are shortened."""
    memories: int
    """The tokens, among `tokens`, of the memories that stand before a user's message."""
    begins_turn: bool
    has_results: bool
    was_shortened: bool
    """Whether the compaction that made the last cut has shortened the step."""


class Limits(NamedTuple):
    """The tokens that the steps may take, with the system prompt and the summary deducted where they count."""

    context: int
    """The `context_limit` setting."""
    fixed: int
    """How much of `context` the system prompt and the summary take."""
    results: int
    """For the tool steps of the newest two turns together."""
    model: float
    """For all steps, in the model's own window."""
    cacheable: int = 0
    """The shortest prompt that the provider caches, where that is more than a compaction usually leaves."""


class Compaction(NamedTuple):
    """The indexes of the steps that stay, and of those among them that are shortened."""

    kept: list[int]
    """These run on to the newest step with no gap, except perhaps after the first, which is then a question."""
    shortened: set[int]


def plan_compaction(sizes: Sequence[Size], limits: Limits) -> Compaction:
    """Replay the thread call by call, and compact it wherever it would have been compacted as it grew.

    The result therefore changes only when a limit is passed again. That keeps the cached prefix, even for a client
    that sends its whole history with every turn.
    """
    replay = _Replay(sizes, limits)
    for index, size in enumerate(sizes):
        replay.append(index)
        if size.begins_turn or size.has_results or index == len(sizes) - 1:
            replay.compact_if_needed()
    return Compaction(replay.kept, replay.shortened.intersection(replay.kept))


class _Replay:
    """The prompt as it stood at one model call. Its older turns keep to the limit, and the newest two may exceed it."""

    def __init__(self, sizes: Sequence[Size], limits: Limits) -> None:
        self._sizes = sizes
        self._limits = limits
        self._tokens = [size.tokens for size in sizes]
        self._total = 0
        self._question = 0
        self._previous_question = 0
        self.kept: list[int] = []
        self.shortened: set[int] = set()

    def append(self, index: int) -> None:
        self.kept.append(index)
        self._total += self._tokens[index]
        if self._sizes[index].was_shortened:
            self._shorten(index)
        if self._sizes[index].begins_turn:
            self._previous_question, self._question = self._question, index

    def compact_if_needed(self) -> None:
        limits = self._limits
        if self._total <= min(limits.context - limits.fixed, limits.model):
            return
        recent = [index for index in self.kept if index >= self._previous_question]
        uncounted = sum(map(self._uncounted, recent))
        limit = min(limits.context - limits.fixed + uncounted, limits.model)
        if self._total > limit or self._excess_of_recent(share=1) > 0:
            self._compact_older(uncounted)
            if self._excess_of_recent(share=1) > 0:
                self._compact_recent()

    def _uncounted(self, index: int) -> int:
        """The newest question's memories are not counted, so that recall and the model call agree on the cut."""
        memories = self._sizes[index].memories if index == self._question else 0
        counted = min(self._tokens[index] - memories, int(self._limits.context * _RECENT_STEP_SHARE))
        return self._tokens[index] - counted

    def _compact_older(self, uncounted: int) -> None:
        """Shorten what is large in the turns before the newest two, and then leave out the oldest of them."""
        for index in self.kept:
            if index < self._previous_question:
                self._shorten(index)
        while self.kept[0] < self._previous_question and self._exceeds(KEPT_SHARE, uncounted):
            if self._cache_needs_first_turn() and not self._exceeds(_MOST_KEPT_SHARE, uncounted):
                return
            self._drop_first_turn()

    def _exceeds(self, share: float, uncounted: int) -> bool:
        limits = self._limits
        return self._total > min(limits.context * share - limits.fixed + uncounted, limits.model * share)

    def _cache_needs_first_turn(self) -> bool:
        """Whether the prompt would be too short to cache without its first turn."""
        if not self._limits.cacheable:
            return False
        later = dropwhile(lambda index: not self._sizes[index].begins_turn, self.kept[1:])
        return self._limits.fixed + sum(self._tokens[index] for index in later) < self._limits.cacheable

    def _compact_recent(self) -> None:
        """Shorten the earlier tool steps of the newest two turns, and then leave out the oldest of them."""
        for index in self._dispensable():
            if self._excess_of_recent(KEPT_SHARE) > 0:
                self._shorten(index)
        while self._excess_of_recent(KEPT_SHARE) > 0 and (dispensable := self._dispensable()):
            if dispensable[0] == self.kept[1]:
                self._total -= self._tokens[self.kept.pop(1)]
            else:
                self._drop_first_turn()

    def _dispensable(self) -> list[int]:
        """The steps of the newest two turns, but for the questions, the reply between them and the newest results."""
        steps = [index for index in self.kept if index > self._previous_question]
        results = [index for index in steps if index > self._question and self._sizes[index].has_results]
        newest = results[-1] if results else self.kept[-1]
        return [index for index in steps if index < newest and index not in (self._question - 1, self._question)]

    def _excess_of_recent(self, share: float) -> float:
        """By how much the dispensable steps exceed a share of the room that the other recent steps leave them."""
        dispensable = set(self._dispensable())
        needed = [index for index in self.kept if index >= self._previous_question and index not in dispensable]
        room = min(
            self._limits.model - sum(self._tokens[index] for index in needed),
            self._limits.results - sum(self._tokens[index] for index in needed if self._sizes[index].has_results),
        )
        return sum(self._tokens[index] for index in dispensable) - share * room

    def _shorten(self, index: int) -> None:
        saved = self._tokens[index] - self._sizes[index].shortened
        if saved > 0:
            self._tokens[index] -= saved
            self._total -= saved
            self.shortened.add(index)

    def _drop_first_turn(self) -> None:
        self._total -= self._tokens[self.kept.pop(0)]
        while not self._sizes[self.kept[0]].begins_turn:
            self._total -= self._tokens[self.kept.pop(0)]
