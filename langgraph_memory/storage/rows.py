"""The ledger's rows as Python values, the binary formats inside them, and their ids.

Times are microseconds (see `clock`). JSON columns stay text until they are needed.
"""

import os
from base64 import b32encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from langgraph_memory.records import FACTS, MESSAGE, Event, Form, Record
from langgraph_memory.scopes import Kind, Scope, parse_namespace
from langgraph_memory.support.clock import SECOND, day_of, offset_at, to_date, to_datetime

State = Literal["current", "superseded", "forgotten"]
Vectors = NDArray[np.float32]

# The values of a passage's `stage`.
UNEMBEDDED = 0
"""The passage waits for its vector."""
UNINDEXED = 1
"""The passage has its vector, and waits to be written to Chroma."""
INDEXED = 2
"""Chroma has the passage's vector."""
UNEMBEDDABLE = 3
"""The embedder failed on the passage, which is retried in a job of its own."""

# The values of a message's `pending`, which is `None` once the extractor has read the message.
QUEUED = 1
"""The message is queued for the extractor."""
WAITING = 2
"""The message was stored with no model, and waits until the user asks for it to be consolidated."""
SET_ASIDE = 3
"""The extractor failed on the message, which is retried in a job of its own."""

LARGE_SPACE = 10_000
"""The number of passages from which a space is large. A large space gets a Chroma collection to itself."""

MOST_DATES = 4
"""A row keeps at most this many of the periods that its text speaks of."""

POSTING = np.dtype([("passage", "<i8"), ("count", "<u2"), ("length", "<u2")])
"""An entry of the keyword index: a passage's id, how often the term occurs in it, and how many terms it has."""

TERM = np.dtype("<i4")
_MAX_TITLE_LENGTH = 80
_ID_BYTES = 10
_MOST_AHEAD = 14 * 3600 * SECOND
"""No zone's clocks are further ahead of UTC than this."""


class Space(NamedTuple):
    """The stored partition of one user, team or tenant. After an erasure, the same path gets a new `id`."""

    id: int
    path: str
    version: int
    """Every change raises this. A row that changed, or whose passages changed, carries the new value."""
    reset: int
    """The version at which the space last changed as a whole. An older copy in RAM must be read again in full."""
    retracted: int
    """The version at which something was last forgotten, restored or deleted."""
    size: int
    """How many passages the space has."""
    sealed: int
    """The id of the last passage that the keyword index covers."""
    unsealed: int
    """How many passages were added after that one."""
    dedicated: bool
    """Whether the space has a Chroma collection to itself."""
    timezone: str | None = None
    """The last known time zone of the space's user: an IANA name, or a fixed offset such as "UTC+09:00"."""
    removed: int = 0
    """How many rows have ever been deleted from the space."""


class Row(NamedTuple):
    """One revision of a memory, or a plain store item (which has no `kind`). Fields are in the table's order."""

    pk: int = 0
    space_id: int = 0
    version: int = 0
    namespace: str = ""
    key: str = ""
    id: str = ""
    """This equals the key, unless another namespace of the space uses that key too."""
    revision: int = 1
    state: State = "current"
    kind: Kind | None = None
    subscope: str = ""
    """The agent and thread part of the row's scope."""
    form: Form = "note"
    text: str = ""
    metadata: str = "{}"
    value: str | None = None
    """The JSON value as it was given to `store.put`, or `None` if the row was written in another way."""
    sources: str = "[]"
    """A JSON list of the ids of the memories that this one was derived from."""
    thread_id: str | None = None
    seq: int | None = None
    """A message's position in its thread. One on a branch that the thread has left has none."""
    role: str | None = None
    """A message's role: user, assistant, tool or system."""
    name: str | None = None
    author: str | None = None
    origin: str | None = None
    """On a shared copy: the space and the id of the original, joined by a dot."""
    traits: int = 0
    """Bit flags that are derived from the text, for use in search."""
    created_at: int = 0
    updated_at: int = 0
    valid_from: int = 0
    valid_to: int | None = None
    ttl: int | None = None
    expires_at: int | None = None
    cause: str = "add"
    ended_at: int | None = None
    end_cause: str | None = None
    pending: int | None = None
    """On a message that the extractor has not read: `QUEUED`, `WAITING` or `SET_ASIDE`."""
    utc_offset: int | None = None
    """How many seconds the speaker's clock was ahead of UTC at `valid_from`, if that is known."""
    dates: str | None = None
    """A JSON list of the periods that the text speaks of. Each is its first day and the day after its last."""
    last_date: int | None = None
    """The last day of any of those periods, by which the ledger finds the row. Days are counted from 1970."""

    @property
    def scope(self) -> Scope:
        return cast(Scope, parse_namespace(self.namespace).scope)

    @property
    def scope_with_thread(self) -> Scope:
        """A message is stored for all of a user's threads. This is the scope of the run that it came from."""
        return replace(self.scope, thread_id=self.thread_id)

    @property
    def source_ids(self) -> list[str]:
        return cast(list[str], orjson.loads(self.sources))

    @property
    def is_from_person(self) -> bool:
        """An assistant that has a name counts as a person, because a chat between two people is stored that way."""
        return self.form == MESSAGE and self.role != "tool" and (self.role != "assistant" or bool(self.name))

    def expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def live(self, now: int) -> bool:
        return self.state == "current" and not self.expired(now)

    def day(self, zone: tzinfo) -> int:
        """The day on which it was said or became true: by its own offset, or else in the user's zone."""
        return day_of(self.valid_from, zone, self.utc_offset)

    def is_past_plan(self, today: int, zone: tzinfo) -> bool:
        """Whether it is a fact about days that lay ahead when it was told, and are over now.

        A period that had begun by then does not count, since "dances since October" may well go on.
        """
        if not self.dates or self.last_date is None or self.form not in FACTS:
            return False
        day_told = self.day(zone)
        return day_told < self.last_date < today and any(first >= day_told for first, _ in orjson.loads(self.dates))

    def said_in(self, zone: tzinfo | None) -> "Row":
        """The row with the offset of its speaker's zone, if known, so that it keeps its day when they travel."""
        return self._replace(utc_offset=offset_at(self.valid_from, zone)) if zone else self

    def precedes(self, at: int, now: int) -> bool:
        """Whether it was said before the time `at`.

        A row may be dated ahead, as by a local time that was read as UTC. It was still said before it was stored. If
        `at` lies ahead too, both come from the same clock, and are compared as they are.
        """
        if self.valid_from <= at or at > now:
            return self.valid_from < at
        is_stored_time_ahead = self.updated_at > now  # An import takes this time from its source too.
        return at >= (now - _MOST_AHEAD if is_stored_time_ahead else self.updated_at)

    def is_tool_output_outside(self, thread_id: str | None) -> bool:
        """What a tool returned was true at the time, so a model is shown it only in the thread that called the tool."""
        return self.role == "tool" and self.thread_id != thread_id

    def record(
        self, zone: tzinfo, score: float | None = None, excerpt: str | None = None, why: dict[str, float] | None = None
    ) -> Record:
        """Convert the row to the record that the public API returns."""
        return Record(
            self.id,
            self.text,
            cast(Kind, self.kind),
            orjson.loads(self.metadata),
            to_datetime(self.created_at),
            to_datetime(self.updated_at),
            to_datetime(self.valid_from),
            None if self.valid_to is None else to_datetime(self.valid_to),
            self.source_ids,
            self.scope,
            self.form,
            self.revision,
            self.thread_id,
            self.role,
            self.name,
            self.author,
            None if self.expires_at is None else to_datetime(self.expires_at),
            score,
            excerpt,
            why,
            to_date(self.day(zone)),
            [(to_date(first), to_date(end - 1)) for first, end in orjson.loads(self.dates)] if self.dates else [],
        )


class Passage(NamedTuple):
    """The part of a row's text that gets one vector. A row without passages is not searched."""

    start: int
    stop: int
    terms: bytes
    """Hashed keyword terms, repeats included, as little-endian int32."""
    vector: bytes | None = None
    """A unit vector as little-endian float16."""
    backlog_order: int = 0
    """A positive number puts the passage into its space's backlog, which is embedded from the lowest number up."""


class Draft(NamedTuple):
    """A row that is ready to be written."""

    row: Row
    passages: list[Passage]


class Part(NamedTuple):
    """A passage as it is stored, with its own id and that of its row."""

    record_pk: int
    id: int
    start: int
    stop: int
    terms: bytes
    vector: bytes | None


class Slice(NamedTuple):
    """Some rows of a space, with some or all of their passages."""

    rows: list[Row]
    parts: Sequence[Any]
    """Tuples with the fields of `Part`. They are not converted, because a space can have very many."""
    removed: Sequence[int] = ()
    """In a slice of changes, the primary keys of the rows that were deleted."""


def pack_vector(vector: Vectors) -> bytes:
    """Convert a vector to its stored form."""
    return vector.astype("<f2").tobytes()


def unpack_vectors(packed: list[bytes]) -> Vectors:
    """Convert one or more stored vectors to the rows of a matrix."""
    return np.frombuffer(b"".join(packed), "<f2").reshape(len(packed), -1).astype(np.float32)


def invert(packed: Sequence[bytes], ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.void]]:
    """Build the postings of some passages, given the packed terms and the id of each.

    Returns two arrays of the same length, sorted by term: the term of each posting, and the postings.
    """
    lengths = np.fromiter(map(len, packed), np.int64, len(packed)) // TERM.itemsize
    terms = np.frombuffer(b"".join(packed), TERM).astype(np.int64)
    passage_of_term = np.repeat(np.arange(len(packed)), lengths)

    # With the term in the high 32 bits and the passage in the low ones, one `unique` both sorts and counts the pairs.
    pairs, counts = np.unique(terms << 32 | passage_of_term, return_counts=True)
    passage_of_pair = pairs & 0xFFFFFFFF

    postings = np.empty(len(pairs), POSTING)
    postings["passage"] = ids[passage_of_pair]
    postings["count"] = counts
    postings["length"] = lengths[passage_of_pair]
    return pairs >> 32, postings


def title_of(row: Row) -> str:
    """Return the start of the title in a row's metadata, or an empty string."""
    if '"title"' not in row.metadata:  # Most rows have no title, and this test is faster than parsing the JSON.
        return ""
    title = orjson.loads(row.metadata).get("title")
    return title[:_MAX_TITLE_LENGTH] if isinstance(title, str) else ""


def new_id() -> str:
    """Make a random id."""
    return b32encode(os.urandom(_ID_BYTES)).decode().lower()


def stable_id(*parts: object) -> str:
    """Make an id that is the same for the same parts, so that a repeated write finds the row that it wrote before."""
    # Encoding replaces lone surrogates, which orjson refuses.
    texts = [str(part).encode(errors="replace").decode() for part in parts]
    digest = blake2b(orjson.dumps(texts), digest_size=_ID_BYTES).digest()
    return b32encode(digest).decode().lower()


@lru_cache(maxsize=8192)
def message_record_id(thread_id: str | None, message_id: str | None) -> str:
    """Return the id under which a thread's message is stored."""
    return stable_id("turn", thread_id, message_id)


def summary_id(thread_id: str | None, subscope: str) -> str:
    """Return the id under which a thread's summary is stored."""
    return stable_id("summary", thread_id, subscope)


def plan_id(thread_id: str | None, subscope: str) -> str:
    """Return the id under which a thread's plan is stored."""
    return stable_id("plan", thread_id, subscope)


def events(revisions: Iterable[Row]) -> Iterator[Event]:
    """Convert the revisions of one memory, oldest first, to the events of its history."""
    exists = False
    for row in revisions:
        valid_from = to_datetime(row.valid_from)
        valid_to = None if row.valid_to is None else to_datetime(row.valid_to)
        written_at = to_datetime(row.updated_at)
        yield Event(
            "update" if exists else "add", row.text, written_at, row.cause, row.source_ids, valid_from, valid_to
        )
        exists = row.ended_at is None
        if row.ended_at is not None:
            ending: Literal["forget", "delete"] = "forget" if row.state == "forgotten" else "delete"
            yield Event(ending, row.text, to_datetime(row.ended_at), str(row.end_cause), [], valid_from, valid_to)
