"""Chooses the memories for a turn: those that fit the question, and that the thread has not been shown."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import NamedTuple

from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.messages import annotation_of, text_of
from langgraph_memory.prompt.references import Shown
from langgraph_memory.prompt.thread import Step, ThreadView
from langgraph_memory.prompt.window import Window
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.scopes import Reach, Scope
from langgraph_memory.search.block import render
from langgraph_memory.search.ranking import Hit
from langgraph_memory.search.retriever import Embed, Retriever
from langgraph_memory.settings import Settings
from langgraph_memory.storage.rows import Row, Space, summary_id
from langgraph_memory.support import clock
from langgraph_memory.support.limits import as_query

Source = Callable[[Reach, str], Sequence[Row]]
"""Searches another service for a caller, best first. It keeps to a deadline and never raises."""

_LATER_TURN_SHARE = 0.3
"""After a thread's first block, only strong matches may take more than this share of the budget."""
_EXTERNAL_SHARE = 0.4
"""The share of the budget that another service's results may take."""
_TYPED_PROFILE_SHARE = 0.5
"""The share of the budget that the typed profile may take when it opens a thread."""
_MAX_SHARE_OF_CONTEXT = 0.25
_AS_PROFILE = {"profile": 1.0}
_AS_CORRECTION = {"correction": 1.0}
"""Each is the whole explanation of a hit that was chosen without a search."""
_EARLIER_MESSAGES = 4
_EARLIER_MESSAGE_LENGTH = 160
_CORRECTION_LENGTH = 400
"""How many characters of a changed fact are shown, of the old text and of the new."""
_MIN_CORRECTION_BUDGET = 1200
"""Corrections get this many tokens even under a smaller budget, since a stale fact misleads the model."""


class Recalled(NamedTuple):
    """The memories for one turn."""

    hits: list[Hit]
    opens_thread: bool
    """Whether the window had no profile yet, so that these hits include it."""


def is_ranked(hit: Hit) -> bool:
    """Whether a hit from the store has a real score. The typed profile's fields and corrections have none."""
    return hit.why not in (_AS_PROFILE, _AS_CORRECTION)


class Recaller:
    """Picks memories from the retriever, and from an `external` source if there is one, within the token budget."""

    def __init__(
        self,
        retriever: Retriever,
        settings: Settings,
        mask: Callable[[str], str],
        external: Source | None,
        field_notes: Callable[[Scope], list[Row]] | None,
    ) -> None:
        self._retriever = retriever
        self._settings = settings
        self._mask = mask
        self._external = external
        self._field_notes = field_notes

    def context(self, reach: Reach, query: str, budget: int | None, zone: tzinfo) -> str:
        """The block that a new thread would be shown for a query."""
        budget = self._settings.budget if budget is None else budget
        return self._render(self._hits(reach, query, zone, budget=budget), zone)

    def for_turn(self, view: ThreadView, window: Window, embed: Embed) -> Recalled:
        """The memories for the newest question, after corrections to those in the window that have changed."""
        assert view.question is not None
        settings = self._settings
        in_window = list(window.shown())
        if settings.grounded:  # An answer has to cite, so the thread's own messages are recalled like any others.
            said = [view.question]
        else:
            said = [message for step in window.steps for message in step.messages if message not in step.abridged]

        budget = self._budget
        corrections = self._within_budget(_corrections(view, in_window), max(budget, _MIN_CORRECTION_BUDGET), view.zone)
        shown = {(item.space_id, item.id) for item in in_window if item.excerpt_at is None}
        shown.update((hit.row.space_id, hit.row.id) for hit in corrections)
        if view.space:
            shown.add((view.space.id, summary_id(view.thread_id, view.scope.across_threads.subscope)))
            shown.update((view.space.id, view.record_id(message)) for message in said)

        earlier = [step for step in window.steps if step.messages[0] is not view.question]
        opens_thread = not any(annotation_of(step.messages[0]).get("opening") for step in earlier if step.from_user)
        hits = self._hits(
            view.reach,
            view.question_text,
            view.zone,
            budget=max(0, budget - self._tokens(corrections, view.zone)),
            shown=shown,
            excerpts={(item.space_id, item.id, item.excerpt_at) for item in in_window if item.excerpt_at is not None},
            opening=opens_thread,
            soft_budget=None if opens_thread else int(budget * _LATER_TURN_SHARE),
            embed=embed,
            earlier_turns=_last_turns(earlier),
        )
        # A client that sends its whole history with each turn gives stored messages new ids, so text is compared too.
        said_texts = {message.content for message in said if isinstance(message.content, str)}
        new_hits = [hit for hit in hits if not (hit.row.form == MESSAGE and hit.row.text in said_texts)]
        return Recalled([*corrections, *new_hits], opens_thread)

    def to_quote(self, view: ThreadView, embed: Embed) -> list[Hit]:
        """The memories that fit the newest question, even if the thread has shown or said them before.

        A model can look back at earlier turns. A reply without a model can only quote, and so needs them again.
        """
        assert view.question is not None
        hits = self._hits(
            view.reach,
            view.question_text,
            view.zone,
            budget=self._budget,
            shown={(view.space.id, view.record_id(view.question))} if view.space else (),
            opening=bool(annotation_of(view.question).get("opening")),
            embed=embed,
        )
        return [hit for hit in hits if not (hit.row.form == MESSAGE and hit.row.text == view.question_text)]

    @property
    def _budget(self) -> int:
        return min(self._settings.budget, int(self._settings.context_limit * _MAX_SHARE_OF_CONTEXT))

    def _hits(
        self,
        reach: Reach,
        query: str,
        zone: tzinfo,
        *,
        budget: int,
        shown: Collection[tuple[int, str]] = (),
        excerpts: Collection[tuple[int, str, int]] = (),
        opening: bool = True,
        soft_budget: int | None = None,
        embed: Embed | None = None,
        earlier_turns: str = "",
    ) -> list[Hit]:
        query = as_query(query)
        fields = self._typed_profile(reach.scope, budget, shown, zone) if opening else []
        shown = {*shown, *((hit.row.space_id, hit.row.id) for hit in fields)}
        budget -= self._tokens(fields, zone)
        external: list[Hit] = []
        if self._external and query.strip():
            rows = [row for row in self._external(reach, self._mask(query)) if (row.space_id, row.id) not in shown]
            offers = ([Hit(row, 0.0, {"outside": 1.0}, 0, len(row.text))] for row in rows)
            external = self._within_budget(offers, int((soft_budget or budget) * _EXTERNAL_SHARE), zone)
        stored = self._retriever.recall(
            reach,
            query,
            budget=budget - self._tokens(external, zone),
            shown=shown,
            excerpts=excerpts,
            opening=opening,
            soft_budget=soft_budget,
            cite=self._settings.grounded,
            embed_query=embed,
            earlier_turns=earlier_turns,
        )
        return stored + fields + external

    def _typed_profile(self, scope: Scope, budget: int, shown: Collection[tuple[int, str]], zone: tzinfo) -> list[Hit]:
        """The app has said that these fields matter, so they are shown whatever the question, newest first."""
        notes = self._field_notes(scope) if self._field_notes else []
        unseen = [note for note in reversed(notes) if (note.space_id, note.id) not in shown]
        offers = ([Hit(note, 1.0, _AS_PROFILE, 0, len(note.text))] for note in unseen)
        return self._within_budget(offers, int(budget * _TYPED_PROFILE_SHARE), zone)

    def _render(self, hits: Sequence[Hit], zone: tzinfo) -> str:
        return render([hit.line for hit in hits], zone, cite=self._settings.grounded)

    def _tokens(self, hits: Sequence[Hit], zone: tzinfo) -> int:
        return count_tokens(self._render(hits, zone))

    def _within_budget(self, groups: Iterable[Sequence[Hit]], budget: int, zone: tzinfo) -> list[Hit]:
        """Take each group of hits whole, in order, if it still fits."""
        kept: list[Hit] = []
        for group in groups:
            if self._tokens([*kept, *group], zone) <= budget:
                kept += group
        return kept


def _last_turns(steps: Sequence[Step]) -> str:
    """The start of each of the last messages that the user and the assistant exchanged, one to a line."""
    lines: list[str] = []
    for step in reversed(steps):
        if text := text_of(step.messages[0].content).strip():
            lines.insert(0, as_query(text[:_EARLIER_MESSAGE_LENGTH]))
            if len(lines) == _EARLIER_MESSAGES:
                break
    return "\n".join(lines)


def _corrections(view: ThreadView, shown: Sequence[Shown]) -> Iterator[list[Hit]]:
    """For each fact in the window that has changed: its old text, marked as outdated, and any new text."""
    now = clock.now()
    for space in view.spaces:
        facts = [item for item in shown if item.space_id == space.id and item.form in FACTS]
        last_shown = {item.id: item for item in sorted(facts, key=lambda item: (item.revision, item.outdated))}
        revisions = view.ledger.revisions(space.id, _changed_ids(view, space, last_shown))
        for id_, rows in groupby(revisions, lambda row: row.id):
            old_number = last_shown[id_].revision
            pair = [row for row in rows if row.live(now) or (row.state == "superseded" and row.revision == old_number)]
            only_metadata_changed = len({row.text for row in pair}) < len(pair)
            if not only_metadata_changed:
                yield [Hit(row, 1.0, _AS_CORRECTION, 0, min(len(row.text), _CORRECTION_LENGTH)) for row in pair]


def _changed_ids(view: ThreadView, space: Space, last_shown: dict[str, Shown]) -> set[str]:
    """The facts that have a newer revision than the one shown, or that have ended since they were shown as true."""
    changed = set()
    for id_, revision, state in view.ledger.revision_states(space.id, last_shown):
        item = last_shown[id_]
        has_ended = revision == item.revision and state == "superseded" and not item.outdated
        if revision > item.revision or has_ended:
            changed.add(id_)
    return changed
