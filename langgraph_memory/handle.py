"""`Handle`: the memories of one scope. It reaches nothing outside it."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta, tzinfo
from itertools import islice
from typing import Any, TypeVar

import orjson

from langgraph_memory.capture.recalls import recall_of
from langgraph_memory.capture.turns import Recorder
from langgraph_memory.errors import UsageError
from langgraph_memory.extraction.field_notes import field_of, ordered_notes, value_of
from langgraph_memory.extraction.profile import TypedProfile
from langgraph_memory.forgetting.erasure import Eraser
from langgraph_memory.prompt.recall import Recaller
from langgraph_memory.records import FORMS, Conversation, Erasure, Event, Form, ProfileValue, Recall, Record
from langgraph_memory.scopes import KINDS, Kind, Reach, Scope, check_id, check_kind
from langgraph_memory.search.filters import compile_filter
from langgraph_memory.search.retriever import Retriever
from langgraph_memory.storage.conversations import messages_of, thread_totals
from langgraph_memory.storage.extraction import profile_notes
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.listing import memories_of
from langgraph_memory.storage.rows import Row, events, summary_id
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock
from langgraph_memory.support.clock import Bound, Moment
from langgraph_memory.support.limits import MAX_ID, MAX_QUERY, check_choice, check_count, check_size, check_text
from langgraph_memory.support.twins import twin
from langgraph_memory.writing.editor import Editor, actor_of, thread_plan_id
from langgraph_memory.writing.lessons import lesson_row
from langgraph_memory.writing.writer import new_row

Name = TypeVar("Name", bound=str)
Records = builtins.list[Record]  # Inside the class, the name `list` is taken by a method.

_MAX_TTL = timedelta(days=365_000)
_ROWS_PER_PAGE = 1000


def _checked_names(what: str, given: Iterable[Name] | Name, known: tuple[Name, ...]) -> list[Name]:
    return [check_choice(what, name, known) for name in ([given] if isinstance(given, str) else given)]


def _metadata_test(filter: dict[str, Any] | None) -> Callable[[Row], bool] | None:
    test = compile_filter(filter, membership=True)
    return None if test is None else lambda row: test(orjson.loads(row.metadata))


def _checked_query(query: str) -> str:
    if not isinstance(query, str):
        raise UsageError(f"The query must be a string, not {type(query).__name__}.")
    check_size("The query", len(query), MAX_QUERY)
    return query.encode(errors="replace").decode()  # This replaces lone surrogates, which no embedder can take.


def _period(since: Moment | None, until: Moment | None, zone: tzinfo) -> tuple[Bound | None, Bound | None]:
    first = None if since is None else clock.to_bound(since, zone)
    last = None if until is None else clock.to_bound(until, zone, end_of_day=True)
    if first and last and first.stamp > last.stamp:
        raise UsageError(f"since ({since}) is after until ({until}).")
    return first, last


class Handle:
    """The memories of one user, team or tenant. Get one from `Memory.for_user`, `for_team` or `for_tenant`.

    Each method has an async twin, such as `aadd`.
    """

    def __init__(
        self,
        reach: Reach,
        *,
        ledger: Ledger,
        retriever: Retriever,
        recaller: Recaller,
        editor: Editor,
        recorder: Recorder,
        eraser: Eraser,
        typed_profile: TypedProfile | None,
        zones: UserZones,
        lifetime: object,
    ) -> None:
        self.scope: Scope = reach.scope
        self._reach = reach
        self._ledger = ledger
        self._retriever = retriever
        self._recaller = recaller
        self._editor = editor
        self._recorder = recorder
        self._eraser = eraser
        self._typed_profile = typed_profile
        self._zones = zones
        self._lifetime = lifetime  # Holding it keeps the store open for as long as this handle is in use.

    def __repr__(self) -> str:
        return f"Handle({self.scope!r}, team_ids={self._reach.team_ids!r})"

    @property
    def timezone(self) -> tzinfo:
        """The zone of this handle's days: the one given, the user's last known one, the setting, or the machine's."""
        return self._zones.read(self._reach)

    def namespace(self, kind: Kind = "factual") -> tuple[str, ...]:
        """Where this scope's memories of one kind stand in `memory.store`."""
        return self.scope.namespace(kind)

    def add(
        self, text: str, *, kind: Kind = "factual", metadata: dict[str, Any] | None = None, ttl: timedelta | None = None
    ) -> Record:
        """Store one memory as given. After `ttl` it is invisible, and is then deleted."""
        if ttl is not None and not (isinstance(ttl, timedelta) and timedelta(0) <= ttl <= _MAX_TTL):
            raise UsageError(f"ttl must be a timedelta of up to 1,000 years, such as timedelta(days=30), not {ttl!r}.")
        expires_at = None if ttl is None else clock.now() + clock.span(ttl)
        row = new_row(self.scope, text, kind=check_kind(kind), metadata=metadata, expires_at=expires_at)
        return self._editor.add(self._reach, row).record(self.timezone)

    def add_messages(self, messages: Iterable[Any], *, thread_id: str) -> Records:
        """Store a conversation: LangChain messages, or dicts with `role`, `content`, `name` and `created_at`.

        It is found by keywords at once and embedded afterwards. A message with an id or a time is stored only once.
        """
        thread_id = check_id("thread_id", thread_id)
        rows = self._recorder.record_conversation(self._reach, thread_id, messages, actor_of(self._reach))
        return self._records(row for row in rows if row.state == "current")

    def add_lesson(self, task: str, lesson: str, *, worked: bool) -> Record:
        """Record what worked or failed for a task. A similar task later recalls both."""
        return self._editor.add(self._reach, lesson_row(self.scope, task, lesson, worked=worked)).record(self.timezone)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        kinds: Iterable[Kind] | Kind | None = None,
        filter: dict[str, Any] | None = None,
        as_of: Moment | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        min_score: float | None = None,
        explain: bool = False,
        nested: bool = False,
    ) -> Records:
        """The best matches first, from this scope and from its teams and tenant.

        Args:
            filter: Conditions on metadata, such as `{"tags": "db", "floor": {"$gte": 9}}`.
            as_of: Search what was true then. A date means the end of that day, in the user's zone.
            since: Only what was said or became true from then on. A date is the user's day, and is included.
            until: Likewise, up to then.
            explain: Set each record's `why`.
            nested: Search the memories of the scope's agents and threads too.
        """
        if min_score is not None and not isinstance(min_score, (int, float)):
            raise UsageError(f"min_score must be a number between 0 and 1, not {min_score!r}.")
        first, last = (None, None) if since is None and until is None else _period(since, until, self.timezone)
        hits, zone, keywords_only = self._retriever.search(
            self._reach,
            _checked_query(query),
            limit=check_count("limit", limit),
            kinds=None if kinds is None else _checked_names("kind", kinds, KINDS),
            where=_metadata_test(filter),
            as_of=None if as_of is None else clock.to_bound(as_of, self.timezone, end_of_day=True),
            since=first,
            until=last,
            min_score=min_score,
            explain=explain,
            nested=nested,
        )
        found = [hit.row.record(zone, hit.score, hit.row.text[hit.start : hit.stop], hit.why) for hit in hits]
        for record in found:
            record.keywords_only = keywords_only
        return found

    def context(self, query: str, *, budget: int | None = None) -> str:
        """The block that `recall` shows the model in a new thread, within `budget` tokens (1,000 unless set)."""
        budget = None if budget is None else check_count("budget", budget)
        return self._recaller.context(self._reach, _checked_query(query), budget, self.timezone)

    def get(self, id: str, *, revision: int | None = None) -> Record | None:
        """The memory as it stands now, or `None` if it has ended or is outside the scope.

        With `revision`, it is that revision of the memory's `history`, whether or not it still holds.
        """
        if revision is None:
            row = self._editor.find_live(self._reach, id)
        else:
            row = next((each for each in self._editor.history(self._reach, id) if each.revision == revision), None)
        return row.record(self.timezone) if row else None

    def list(
        self,
        *,
        kinds: Iterable[Kind] | Kind | None = None,
        forms: Sequence[Form] | None = None,
        filter: dict[str, Any] | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
        offset: int = 0,
        nested: bool = False,
    ) -> Records:
        """This scope's own memories, newest first. With `nested`, those of its agents and threads too.

        `since` and `until` are as in `search`.
        """
        offset = check_count("offset", offset)
        limit = None if limit is None else check_count("limit", limit)
        test = _metadata_test(filter)
        first, last = _period(since, until, self.timezone)
        rows = memories_of(
            self._ledger,
            self.scope,
            kinds=_checked_names("kind", KINDS if kinds is None else kinds, KINDS),
            forms=None if forms is None else _checked_names("form", forms, FORMS),
            nested=nested,
            since=first,
            until=last,
            offset=0 if test else offset,  # A filter is applied here, so the ledger cannot skip for it.
            page=min(limit or _ROWS_PER_PAGE, _ROWS_PER_PAGE),
        )
        if test:
            rows = islice((row for row in rows if test(row)), offset, None)
        return self._records(islice(rows, limit))

    def update(
        self,
        id: str,
        text: str,
        *,
        metadata: dict[str, Any] | None = None,
        triple: Sequence[str] | None = None,
        if_revision: int | None = None,
    ) -> Record:
        """Give a memory new text from now on. The old text stays in `history` and under `as_of`.

        If nothing would change, nothing is written.

        Args:
            triple: A relation's subject, relation and object. With new text and neither this nor `metadata`, a
                relation becomes a note, so that its old parts cannot contradict its text.
            if_revision: Raise `ConflictError` unless the memory is still at this revision.
        """
        row = self._editor.update(self._reach, id, text, metadata=metadata, triple=triple, if_revision=if_revision)
        return row.record(self.timezone)

    def outdated_by(self, id: str, text: str) -> Records:
        """The messages and summaries that `update(id, text)` would mark as outdated. Nothing changes."""
        return self._records(self._editor.outdated_by(self._reach, id, text))

    def history(self, id: str) -> builtins.list[Event]:
        """What happened to a memory and why, oldest first."""
        return builtins.list(events(self._editor.history(self._reach, id)))

    def profile(self) -> Records:
        """The core facts and standing preferences, which open every new thread."""
        return self._records(self._retriever.profile(self._reach))

    def typed_profile(self) -> Any:
        """The current instance of `profile_schema`, or `None` until something, and each required field, is known.

        Each field is also a note in `profile()`, with its `sources`, its `history` and an id to `forget`.
        """
        if self._typed_profile is None:
            raise UsageError("A typed profile needs a Pydantic class, as in Memory(profile_schema=Customer).")
        return self._typed_profile.instance(self._typed_profile.notes(self._ledger, self.scope))

    def profile_values(self) -> builtins.list[ProfileValue]:
        """The stored values of the typed profile, each with its note. They are not validated, so no class is needed."""
        zone = self.timezone
        notes = ordered_notes(profile_notes(self._ledger, self.scope))
        return [ProfileValue(str(field_of(note)), value_of(note), note.record(zone)) for note in notes]

    def relations(self, *, limit: int | None = None) -> Records:
        """The current relations, for drawing. Their metadata has `subject`, `relation` and `object`."""
        return self.list(forms=["relation"], limit=limit)

    def summary(self, thread_id: str) -> Record | None:
        """A thread's summary. Its metadata has the ids of the thread's `facts` and its `token_count`."""
        return self.get(summary_id(check_id("thread_id", thread_id), self.scope.across_threads.subscope))

    def threads(self, *, id_contains: str = "", limit: int | None = None) -> builtins.list[Conversation]:
        """The threads that have stored messages, last used first. Those of the scope's agents are included."""
        limit = None if limit is None else check_count("limit", limit)
        id_part = id_contains and check_text("id_contains", id_contains, MAX_ID)
        zone = self.timezone
        return [
            Conversation(str(first.thread_id), first.record(zone), count, clock.to_datetime(last_at))
            for first, count, last_at in thread_totals(self._ledger, self.scope, id_part=id_part, limit=limit)
        ]

    def messages(self, thread_id: str, *, limit: int | None = None) -> Records:
        """A thread's stored messages, in order."""
        limit = None if limit is None else check_count("limit", limit)
        return self._records(messages_of(self._ledger, self.scope, check_id("thread_id", thread_id), limit))

    def recalled(self, id: str) -> Recall:
        """What was recalled for one of the user's `messages` when it was sent, and why.

        A turn adds only what its prompt does not hold yet, so the model also saw what earlier turns recalled.
        """
        return recall_of(self._ledger, self._reach, self._editor.find_changeable(self._reach, id), self.timezone)

    def plan(self) -> Record | None:
        """The current plan of this handle's thread."""
        return self.get(thread_plan_id(self._reach))

    def set_plan(self, text: str) -> Record | None:
        """Set the plan that ends each of this thread's prompts. An empty text ends the plan."""
        row = self._editor.set_plan(self._reach, text)
        return row.record(self.timezone) if row else None

    def share(self, id: str, team_id: str | None = None, *, tenant: bool = False) -> Record:
        """Publish a copy to one of the user's teams or to the tenant. Share again to publish an edit."""
        return self._editor.share(self._reach, id, team_id, tenant=tenant).record(self.timezone)

    def copies(self, id: str) -> Records:
        """The copies that are shared of a memory. Each has the `scope` of its team or tenant."""
        return self._records(self._editor.copies(self._reach, id))

    def unshare(self, id: str, team_id: str | None = None, *, tenant: bool = False) -> Records:
        """Withdraw the copies of a memory, and return them: from the team or tenant named, or else from all."""
        return self._records(self._editor.unshare(self._reach, id, team_id, tenant=tenant))

    def forget(self, id: str, *, dry_run: bool = False) -> Records:
        """Hide a memory and whatever repeats it, and return all that was hidden, that memory first.

        `restore` undoes it. With `dry_run`, nothing changes. Replies that repeated a shared memory to other users are
        hidden too, but are those users' own, and so are not returned.
        """
        return self._records(self._editor.forget(self._reach, id, dry_run=dry_run))

    def restore(self, id: str, *, dry_run: bool = False) -> Records:
        """Undo the forgetting that hid this memory, and return all that came back.

        Whatever also repeats something else that is still forgotten stays hidden, and comes back with that.
        With `dry_run`, nothing changes.
        """
        return self._records(self._editor.restore(self._reach, id, dry_run=dry_run))

    def forgotten(self, *, limit: int | None = None) -> Records:
        """The hidden memories that `restore` can bring back, last forgotten first."""
        limit = None if limit is None else check_count("limit", limit)
        return self._records(self._editor.forgotten(self._reach)[:limit])

    def erase(self) -> Erasure:
        """Delete everything of this scope: memories, history, threads, and what its user shared.

        Nothing is readable once this returns. `flush()` or `close()` waits until no file holds a trace.
        The result names each thread whose transcript may be left where this process could not reach it.
        """
        return self._eraser.erase(self.scope, actor_of(self._reach))

    def _records(self, rows: Iterable[Row]) -> Records:
        zone = self.timezone
        return [row.record(zone) for row in rows]

    aadd = twin(add)
    aadd_messages = twin(add_messages)
    aadd_lesson = twin(add_lesson)
    asearch = twin(search)
    acontext = twin(context)
    aget = twin(get)
    alist = twin(list)
    aupdate = twin(update)
    aoutdated_by = twin(outdated_by)
    ahistory = twin(history)
    aprofile = twin(profile)
    atyped_profile = twin(typed_profile)
    aprofile_values = twin(profile_values)
    arelations = twin(relations)
    asummary = twin(summary)
    athreads = twin(threads)
    amessages = twin(messages)
    arecalled = twin(recalled)
    aplan = twin(plan)
    aset_plan = twin(set_plan)
    ashare = twin(share)
    acopies = twin(copies)
    aunshare = twin(unshare)
    aforget = twin(forget)
    arestore = twin(restore)
    aforgotten = twin(forgotten)
    aerase = twin(erase)
