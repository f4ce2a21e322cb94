"""What an import did."""

from collections import Counter
from dataclasses import dataclass, field

from langgraph_memory.scopes import Scope


@dataclass(frozen=True, slots=True)
class Problem:
    """A record that was not imported."""

    where: str
    """Where it stands in the source, such as "line 12", "row 3" or a file's name."""
    cause: str

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}"


@dataclass
class ImportReport:
    """How many records an import added, updated or left out. A dry run reports what a real run would do."""

    format: str
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    edited: int = 0
    """The records that were left out because this store has a newer edit of them."""
    forgotten: int = 0
    """The records that were left out because they were forgotten in this store."""
    expired: int = 0
    ended: int = 0
    """The memories that `replace` ended because the source no longer has them."""
    tokens: int = 0
    """An estimate of the tokens in what was added or updated, all of which go to the embedder."""
    hosted_embedder: str | None = None
    """The name of that embedder, unless it is a local model."""
    remarks: list[str] = field(default_factory=list)
    """How the source was read, and which parts of it were skipped."""
    problems: list[Problem] = field(default_factory=list)
    scopes: Counter[Scope] = field(default_factory=Counter)
    """How many records belong to each user, team and tenant."""

    def remark(self, text: str) -> None:
        """Add a remark, unless it is there already. An import may read its source twice."""
        if text not in self.remarks:
            self.remarks.append(text)

    def __str__(self) -> str:
        shown_unless_zero = {
            "edited here since": self.edited,
            "forgotten here": self.forgotten,
            "expired": self.expired,
            "ended": self.ended,
            "bad": len(self.problems),
        }
        counts = {"added": self.added, "updated": self.updated, "unchanged": self.unchanged}
        counts |= {label: count for label, count in shown_unless_zero.items() if count}
        return ", ".join(f"{count:,} {label}" for label, count in counts.items())
