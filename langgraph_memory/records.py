"""Plain data that callers see."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal, NamedTuple, get_args

from langgraph_memory.scopes import Kind, Scope

Form = Literal["note", "turn", "summary", "relation", "lesson", "plan", "handoff"]
"""What a record is. A `note` is a fact, an event or a document; `turn` is the form of one stored message."""
MESSAGE: Form = "turn"
"""The form of a stored message. Everywhere else, a turn is a user's message with all that answers it."""
FORMS: tuple[Form, ...] = get_args(Form)
FACTS: tuple[Form, ...] = ("note", "relation")
"""The forms that state something, and can be superseded."""
TRIPLE = ("subject", "relation", "object")
"""In a relation's metadata: the keys of its three parts."""
DATES = "dates"
"""In a fact's metadata: the days that it is about, each as "YYYY-MM-DD" or "YYYY-MM-DD/YYYY-MM-DD"."""
EXTRACTION = "extraction"
"""The cause of a change that the extractor made."""
EXTRACTOR = "extractor"
"""The audit log's name for the extractor."""
STORE = "store"
"""The audit log's name for whoever writes through `memory.store`."""
LEFT_BRANCH = "branch left"
"""The cause of a change that was made because a thread went on without the messages that a memory rested on."""


@dataclass(slots=True)
class Record:
    """One memory, at one revision."""

    id: str
    text: str
    kind: Kind
    metadata: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    valid_from: datetime
    valid_to: datetime | None
    """When it stopped being true. On a message: when a fact drawn from it was superseded."""
    sources: list[str]
    """The ids of the messages that it was drawn from or, on a reply, of the memories that the model was shown."""
    scope: Scope
    form: Form = "note"
    revision: int = 1
    thread_id: str | None = None
    role: str | None = None
    name: str | None = None
    author: str | None = None
    """The user who shared it with a team or tenant."""
    expires_at: datetime | None = None
    score: float | None = None
    """Set by a search: between 0 and 1, and higher is better."""
    excerpt: str | None = field(default=None, repr=False)
    """Set by a search: the part of a long text that matched, or all of a short one."""
    why: dict[str, float] | None = field(default=None, repr=False)
    """Set by a search with `explain=True`: what each signal added to the rank."""
    day: date | None = field(default=None, compare=False)
    """The user's day at `valid_from`, under which a model is shown the memory. The times above are in UTC."""
    dates: list[tuple[date, date]] = field(default_factory=list, repr=False, compare=False)
    """The periods that the text speaks of, each as its first and last day. An unclear date gives several."""
    keywords_only: bool = field(default=False, repr=False, compare=False)
    """Set by a search that had to do without meaning, because the embedder failed or is missing."""


@dataclass(frozen=True, slots=True)
class Event:
    """One step in the history of a memory."""

    event: Literal["add", "update", "delete", "forget"]
    """`delete` means that it stopped being true; `forget` that it must not be recalled."""
    text: str
    at: datetime
    cause: str
    sources: list[str]
    valid_from: datetime
    valid_to: datetime | None


@dataclass(frozen=True, slots=True)
class Conversation:
    """What is stored of one thread."""

    thread_id: str
    first_message: Record
    messages: int
    last_at: datetime


class RecalledMemory(NamedTuple):
    """One memory that a model was shown."""

    record: Record
    """The revision that was shown. Its `score` is the one that it had then, if a search found it."""
    reasons: dict[str, float]
    """What each reason, such as "words" or "meaning", added to its rank. Empty if that was not recorded."""
    is_forgotten: bool


@dataclass(frozen=True, slots=True)
class Recall:
    """What was added to the prompt for one message of the user's."""

    memories: list[RecalledMemory]
    unreadable: int
    """How many more there were, which have been erased, are out of reach, or came from Agent Search."""
    is_recorded: bool
    """Whether recall ran and was recorded. If not, `memories` are those that the reply links to."""


class ProfileValue(NamedTuple):
    """The value of one field of the typed profile, or one item of a list."""

    field: str
    value: Any
    record: Record


@dataclass(frozen=True, slots=True)
class Erasure:
    """What `erase()` deleted, and what it could not reach."""

    memories: int
    """How many stored rows were deleted, counting earlier revisions and shared copies."""
    threads: list[str]
    """The ids of the threads that were ended."""
    threads_left: list[str]
    """Those of them whose transcript may still be in an app's own checkpointer, or in a LangGraph server."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Background work that failed at its last attempt."""

    job: str
    scope: str
    error: str
    attempts: int
    parked: bool
    """A parked job waits for `retry`; any other is tried again by itself."""
    rate_limited: bool = False
    """Whether it only waits for a model's rate limit or quota."""


@dataclass(frozen=True, slots=True)
class Rerun:
    """What came of running failed jobs again. Each job is listed as it stood before, except under `failed`."""

    ran: list[Failure]
    left: list[Failure]
    """Jobs that this process lacks the model for, or that another is busy with. They are now due for any other."""
    failed: list[Failure]
    """The failures of the jobs that ran, and of the work that they led to."""


@dataclass(frozen=True, slots=True)
class Usage:
    """What calls to the extractor have cost. Failed calls count."""

    tenant_id: str | None = None
    user_id: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of the input tokens that the provider read from its cache."""
    estimated_calls: int = 0
    """The calls for which the provider reported no tokens, and whose tokens are therefore estimates."""

    def __add__(self, other: "Usage") -> "Usage":
        """The sum of the counts, under the ids of the first."""
        return replace(
            self,
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            estimated_calls=self.estimated_calls + other.estimated_calls,
        )


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that consolidation would do to a fact or a summary."""

    event: Literal["add", "update", "delete", "forget"]
    record: Record
    """The memory as it would be written or, for `delete` and `forget`, as it was."""
    old_text: str | None
    """The text that an update would replace."""


@dataclass(frozen=True, slots=True)
class Preview:
    """What consolidation would make of some messages."""

    changes: list[Change]
    usage: Usage
    """What the preview itself cost."""
    failed: list[Failure]


@dataclass(frozen=True)
class Status:
    """What a store holds, and what background work it has."""

    format: str
    embedder: str | None
    memories: dict[str, int]
    """Current memories by kind."""
    pending: dict[str, int]
    """Jobs by kind."""
    failed: list[Failure]
    unembedded: int
    """Passages that are found by keywords only, so far."""
    waiting_turns: int
    """Messages that were stored with no model. `consolidate()` queues them."""
    usage_by_user: list[Usage]
    """The extractor's calls and tokens for each user, since the store began or the user was last erased."""
    usage_by_tenant: list[Usage]
    """Their sums for each tenant. Users with no tenant are summed under a `tenant_id` of `None`."""


class AuditEntry(NamedTuple):
    """Who did what to which scope, and when. It never holds content."""

    at: datetime
    actor: str
    action: str
    scope: str
    record_id: str | None
    records: int
