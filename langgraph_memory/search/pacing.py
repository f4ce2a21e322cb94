"""Keeps bulk embedding within a share of a hosted embedder's quota, so that the rest is there for queries.

No service tells its quota in advance. Until one names it in a refusal, bulk work goes in batches of most of the
smallest quota that we know. A second such batch is then refused whole, and leaves the rest of the minute to queries.
From then on, the quota and its use are kept in the ledger, where every process sees them, until the day ends.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import orjson

from langgraph_memory.errors import ModelError
from langgraph_memory.language.terms import count_tokens
from langgraph_memory.models.failures import exhausted_quota
from langgraph_memory.models.quotas import Quota
from langgraph_memory.storage.ledger import Ledger, Reader

_META_KEY = "embedding quota"
_BULK_SHARE = 0.8
# These are the limits that users of Gemini's free tier report. A limit that a refusal states takes their place.
_FREE_TEXTS_PER_MINUTE = 100
_FREE_TOKENS_PER_MINUTE = 30_000
_FREE_TEXTS_PER_DAY = 1_000
SMALLEST_BULK_TEXTS = int(_BULK_SHARE * _FREE_TEXTS_PER_MINUTE)
"""How many texts bulk work may send in a minute on the smallest quota."""
_UNLIMITED = 2**53
_MINUTE = 60.0
_DAY = 86_400
_PACIFIC_OFFSET = -8 * 3600
"""Google's day ends at midnight Pacific time. In summer, this offset makes us wait an hour longer than we must."""


class _Call(NamedTuple):
    """One batch that the embedder accepted."""

    at: float
    texts: int
    tokens: int


@dataclass
class _Budget:
    """A quota that the service has named, and what bulk work has used of it."""

    ends_at: float
    quota_id: str = ""
    texts_per_minute: int = _UNLIMITED
    tokens_per_minute: int = _UNLIMITED
    texts_per_day: int = _UNLIMITED
    window: float = 0.0
    """How many seconds a call has been seen to count against the quota. It is a minute at most."""
    is_confirmed: bool = False
    """After a reset, the limits do not apply until the service names one again. Their use is still counted."""
    texts_today: int = 0
    calls: list[_Call] = field(default_factory=list)

    def confirm(self, quota: Quota) -> None:
        """Start from what is known of the quota's tier, since a refusal states only the limit that was hit."""
        self.quota_id = quota.id
        self.is_confirmed = True
        self.texts_per_minute = _FREE_TEXTS_PER_MINUTE if quota.is_free_tier else _UNLIMITED
        self.tokens_per_minute = _FREE_TOKENS_PER_MINUTE if quota.is_free_tier else _UNLIMITED
        self.texts_per_day = _FREE_TEXTS_PER_DAY if quota.is_free_tier else _UNLIMITED


def _since(calls: Sequence[_Call], seconds: float) -> list[_Call]:
    start = time.time() - seconds
    return [call for call in calls if call.at > start]


def _count_fitting(texts: Sequence[str], most_texts: float, most_tokens: float) -> int:
    first = texts[: max(0, int(most_texts))]
    return sum(tokens <= most_tokens for tokens in accumulate(map(count_tokens, first)))


def is_bulk(texts: Sequence[str]) -> bool:
    """Whether these texts are more than bulk work may send in a minute on the smallest quota."""
    return _cautious_count(texts) < len(texts)


def _cautious_count(texts: Sequence[str]) -> int:
    return _count_fitting(texts, SMALLEST_BULK_TEXTS, _BULK_SHARE * _FREE_TOKENS_PER_MINUTE)


class Pacer:
    """Decides how much bulk work may go to the embedder now."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: list[_Call] = []
        """This process's bulk calls of the last minute."""

    def batch_size(self) -> int:
        """How many texts a job should take. One that took more would send the rest in a small batch, which fits."""
        return _UNLIMITED if self._has_passed_free_limit() else SMALLEST_BULK_TEXTS

    def admit(self, texts: Sequence[str]) -> int:
        """Return how many of the first texts may be sent now. If none may, raise a `ModelError` with the wait."""
        budget = _read(self._ledger)
        if budget is None or not budget.is_confirmed:
            return len(texts) if self._has_passed_free_limit() else max(1, _cautious_count(texts))

        left_today = int(_BULK_SHARE * budget.texts_per_day) - budget.texts_today
        if left_today <= 0:
            raise ModelError(
                f"Background embedding has used its share of the free tier's {budget.texts_per_day:,} texts a day, "
                "and goes on after midnight Pacific time. What waits is found by keywords. "
                f"{Quota(budget.quota_id).advice()} After turning on billing, run `langgraph-memory retry`.",
                retry_after=budget.ends_at - time.time(),
            )
        calls = _since(budget.calls, budget.window)
        texts_left = _BULK_SHARE * budget.texts_per_minute - sum(call.texts for call in calls)
        tokens_left = _BULK_SHARE * budget.tokens_per_minute - sum(call.tokens for call in calls)
        count = _count_fitting(texts, min(texts_left, left_today), tokens_left)
        if count or not calls:
            return max(1, count)
        raise ModelError(
            "Background embedding keeps within the embedder's quota for a minute, and leaves some for queries. "
            "What waits is found by keywords.",
            retry_after=calls[0].at + budget.window - time.time(),
        )

    def record(self, texts: Sequence[str]) -> None:
        """Count a batch that the embedder has accepted."""
        call = _Call(time.time(), len(texts), sum(map(count_tokens, texts)))
        self._calls = [*_since(self._calls, _MINUTE), call]
        if _read(self._ledger) is None:
            return
        with self._ledger.write() as transaction:
            if budget := _read(transaction):
                budget.calls = [*_since(budget.calls, _MINUTE), call]
                budget.texts_today += call.texts
                transaction.set_meta(_META_KEY, _as_json(budget))

    def learn(self, error: ModelError) -> None:
        """Take note of the quota for a minute that a refusal names, if it names one."""
        quota = exhausted_quota(error)
        if quota is None or not quota.limit or quota.is_daily:
            return
        with self._ledger.write() as transaction:
            budget = _read(transaction) or self._new_budget()
            if not budget.is_confirmed:
                budget.confirm(quota)
            if quota.counts_tokens:
                budget.tokens_per_minute = quota.limit
            else:
                budget.texts_per_minute = quota.limit
            calls = _since(budget.calls, _MINUTE)
            counted_for = time.time() - calls[-1].at if calls else 0.0
            budget.window = min(_MINUTE, max(budget.window, counted_for + (error.retry_after or 0)))
            transaction.set_meta(_META_KEY, _as_json(budget))

    def reset(self) -> None:
        """Lift the limits, as the quota may have been raised. If it has not, the next refusal names it again."""
        with self._ledger.write() as transaction:
            if budget := _read(transaction):
                budget.is_confirmed = False
                transaction.set_meta(_META_KEY, _as_json(budget))

    def _has_passed_free_limit(self) -> bool:
        calls = _since(self._calls, _MINUTE)
        return sum(call.texts for call in calls) > _FREE_TEXTS_PER_MINUTE

    def _new_budget(self) -> _Budget:
        now = time.time()
        calls = _since(self._calls, _MINUTE)
        midnight = now + _DAY - (now + _PACIFIC_OFFSET) % _DAY
        return _Budget(midnight, texts_today=sum(call.texts for call in calls), calls=calls)


def _as_json(budget: _Budget) -> str:
    return orjson.dumps(budget, default=tuple).decode()


def _read(reader: Reader) -> _Budget | None:
    stored = reader.meta(_META_KEY)
    if not stored:
        return None
    budget = _Budget(**orjson.loads(stored))
    budget.calls = [_Call(*call) for call in budget.calls]
    return budget if time.time() < budget.ends_at else None
