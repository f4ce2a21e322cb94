"""Reads which quota Google says is used up, and puts that into words."""

from typing import Any, NamedTuple

_FREE_EMBEDDER = "switch to the local embedder, which has no quota, with `langgraph-memory reindex local`"
_MODEL_SETTINGS = "LANGGRAPH_MEMORY_MODEL chooses the model for replies, and LANGGRAPH_MEMORY_EXTRACTOR the extractor"
_MODEL_WITH_LARGER_QUOTA = "gemini-3.5-flash-lite"


class Quota(NamedTuple):
    """One limit of a Google project."""

    id: str
    """An example is "GenerateRequestsPerDayPerProjectPerModel-FreeTier"."""
    limit: int | None = None
    model: str = ""

    @property
    def is_daily(self) -> bool:
        return "PerDay" in self.id

    @property
    def is_free_tier(self) -> bool:
        return "FreeTier" in self.id

    @property
    def counts_tokens(self) -> bool:
        return "Tokens" in self.id

    @property
    def outlasts_a_wait(self) -> bool:
        """Google names a delay of seconds for every quota, but that clears neither a day's nor one of zero."""
        return self.is_daily or self.limit == 0

    def explain(self) -> str:
        """Say which limit was hit, and what to do."""
        quota = "The free tier's quota" if self.is_free_tier else "The quota"
        if self.model:
            quota += f" for {self.model}"
        if self.limit == 0:
            return f"{quota} is zero. {self.advice()}"
        amount = f"{self.limit:,} " if self.limit else ""
        unit = "tokens" if self.counts_tokens else "texts" if self._is_for_embedding else "requests"
        if self.is_daily:
            return (
                f"{quota}, {amount}{unit} a day, is used up. "
                f"A daily quota starts again at midnight Pacific time. {self.advice()}"
            )
        return f"{quota}, {amount}{unit} a minute, is used up. Wait a minute, or {self._how_to_raise}."

    def advice(self) -> str:
        """Say how to go on without waiting."""
        start = f"To go on now, {self._how_to_raise}, or"
        if self._is_for_embedding:
            return f"{start} {_FREE_EMBEDDER}."
        example = f", such as {_MODEL_WITH_LARGER_QUOTA}" if self.model != _MODEL_WITH_LARGER_QUOTA else ""
        return f"{start} use another model{example}, since each has its own quota. {_MODEL_SETTINGS}."

    @property
    def _is_for_embedding(self) -> bool:
        return self.id.startswith("Embed")

    @property
    def _how_to_raise(self) -> str:
        return "turn on billing for the key's project" if self.is_free_tier else "ask Google for a higher quota"


def google_details(error: Any) -> list[dict[str, Any]]:
    """Return the `details` of a Google API error. Another provider's error has none."""
    try:
        return [detail for detail in error.details["error"]["details"] if isinstance(detail, dict)]
    except (AttributeError, KeyError, TypeError):
        return []


def violated_quotas(error: BaseException) -> list[Quota]:
    """Return the quotas that a Google API error names."""
    quotas = []
    for detail in google_details(error):
        for violation in detail.get("violations") or ():
            if isinstance(violation, dict) and "quotaId" in violation:
                value = str(violation.get("quotaValue"))
                model = (violation.get("quotaDimensions") or {}).get("model", "")
                quotas.append(Quota(violation["quotaId"], int(value) if value.isdecimal() else None, model))
    return quotas
