"""Chooses the memories for a turn: those that fit the question and that the thread has not seen."""

from collections.abc import Callable, Collection, Sequence

from langgraph_memory import clock
from langgraph_memory.context.thread import ThreadView
from langgraph_memory.context.window import Window
from langgraph_memory.engine import Engine
from langgraph_memory.messages import note_on, text_of
from langgraph_memory.retrieval.block import render
from langgraph_memory.retrieval.retriever import Hit
from langgraph_memory.retrieval.tokens import count_tokens
from langgraph_memory.scopes import Reach
from langgraph_memory.storage.rows import Row
from langgraph_memory.writing.ids import summary_id

Source = Callable[[Reach, str], Sequence[Row]]
"""Searches another service for a caller, best first. It keeps to a deadline and never raises."""

_LATER_SHARE = 0.3
_OUTSIDE_SHARE = 0.4
_QUERY_LENGTH = 2000
_CORRECTION_LENGTH = 400


def as_query(text: str) -> str:
    """A long message says what it wants at its start or at its end."""
    half = _QUERY_LENGTH // 2
    return text if len(text) <= _QUERY_LENGTH else f"{text[:half]}\n{text[-half:]}"


class Recaller:
    def __init__(self, engine: Engine, outside: Source | None = None) -> None:
        self._engine, self._outside = engine, outside

    def hits(
        self,
        reach: Reach,
        query: str,
        *,
        budget: int,
        shown: Collection[tuple[int, str]] = (),
        opening: bool = True,
        soft_budget: int | None = None,
    ) -> list[Hit]:
        query, cite = as_query(query), self._engine.settings.grounded
        found: list[Hit] = []
        if self._outside and query.strip():
            room = int((soft_budget or budget) * _OUTSIDE_SHARE)
            for row in self._outside(reach, self._engine.mask(query)):
                hit = Hit(row, 0.0, {"outside": 1.0}, 0, len(row.text))
                if (row.space_id, row.id) not in shown and count_tokens(
                    render([h.line for h in (*found, hit)], cite=cite)
                ) <= room:
                    found.append(hit)
        budget -= count_tokens(render([hit.line for hit in found], cite=cite))
        recall = self._engine.retriever.recall
        return (
            recall(reach, query, budget=budget, shown=shown, opening=opening, soft_budget=soft_budget, cite=cite)
            + found
        )

    def for_turn(self, view: ThreadView, window: Window) -> tuple[list[Hit], bool]:
        """The hits for the newest question, and whether they open the thread with the user's profile."""
        assert view.question is not None
        settings, own = self._engine.settings, view.space.id if view.space else -1
        earlier = [step for step in window.steps if step.messages[0] is not view.question]
        shown = {(item.space_id, item.id) for item in window.shown()}
        shown.add((own, summary_id(view.thread_id, view.scope.across_threads.layer)))
        # A grounded answer has to cite, so there the thread's own turns are recalled like any others.
        said = [view.question] if settings.grounded else [message for step in window.steps for message in step.messages]
        shown.update((own, view.record_id(message)) for message in said)
        corrections = self._corrections(view, window)
        budget = min(settings.budget, settings.context_limit // 4)
        opening = not any(note_on(step.messages[0]).get("opening") for step in earlier)
        hits = self.hits(
            view.reach,
            text_of(view.question.content),
            budget=max(0, budget - count_tokens(render([hit.line for hit in corrections]))),
            shown=shown,
            opening=opening,
            soft_budget=int(budget * _LATER_SHARE) if earlier else None,
        )
        texts = {text_of(message.content) for message in said}
        return [*corrections, *(hit for hit in hits if not (hit.row.form == "turn" and hit.row.text in texts))], opening

    def _corrections(self, view: ThreadView, window: Window) -> list[Hit]:
        """What has changed of the memories in the window: the old text marked as outdated, and the new."""
        hits, now, ledger = [], clock.now(), self._engine.ledger
        for space in view.spaces:
            facts = (item for item in window.shown() if item.space_id == space.id and item.form in ("note", "relation"))
            seen = {item.id: item for item in sorted(facts, key=lambda item: (item.revision, item.outdated))}
            changed = [
                row.id
                for row in ledger.latest(space.id, seen).values()
                if row.revision > seen[row.id].revision or (row.state == "superseded" and not seen[row.id].outdated)
            ]
            for row in ledger.revisions(space.id, changed):
                telling = row.state == "current" or (
                    row.state == "superseded" and row.revision == seen[row.id].revision
                )
                if telling and not row.expired(now):
                    hits.append(Hit(row, 1.0, {"correction": 1.0}, 0, min(len(row.text), _CORRECTION_LENGTH)))
        return hits
