"""`Memory`: the public object. It builds each part once, and each of its methods hands over to one of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver

from langgraph_memory.capture.turns import Recorder
from langgraph_memory.errors import UsageError
from langgraph_memory.extraction import preview
from langgraph_memory.extraction.job import queue_backlog
from langgraph_memory.forgetting.savers import SeenSavers
from langgraph_memory.forgetting.transcripts import TranscriptFilter
from langgraph_memory.graph.cache import AnswerCache
from langgraph_memory.graph.checkpointer import Checkpointer
from langgraph_memory.graph.guarded import GuardedSaver
from langgraph_memory.graph.identity import Switches, ThreadEntrance, ThreadGuard, runtime_of, with_timezone
from langgraph_memory.graph.nodes import Model, Node, recall_node, remember_node, respond_node
from langgraph_memory.graph.runs import StepOpener
from langgraph_memory.graph.turn import TurnRunner
from langgraph_memory.handle import Handle
from langgraph_memory.models.chat import choose_chat, without_tools
from langgraph_memory.models.gemini import gemini_configured
from langgraph_memory.models.messages import recipient_of
from langgraph_memory.prompt.recall import Recaller, Source
from langgraph_memory.prompt.references import BlockRenderer
from langgraph_memory.prompt.thinking import note_handed_out
from langgraph_memory.records import AuditEntry, Preview, Rerun, Status
from langgraph_memory.scopes import Kind, Reach, Scope, check_id, check_kind, check_team_ids
from langgraph_memory.settings import Settings, load_settings
from langgraph_memory.storage import maintenance
from langgraph_memory.storage.checkpoints import open_checkpoints
from langgraph_memory.storage.folder import CHECKPOINT_FILE
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.rerun import rerun_failed
from langgraph_memory.storage.status import read_audit, read_scopes, read_status
from langgraph_memory.store import ChromaStore
from langgraph_memory.support.twins import twin
from langgraph_memory.support.zones import check_timezone
from langgraph_memory.transfer.options import DateOrder, Options
from langgraph_memory.transfer.report import ImportReport
from langgraph_memory.transfer.transfers import Transfers
from langgraph_memory.wiring import Closeable, open_store, scratch_store, store_folder

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage, SystemMessage
    from langchain_core.tools import BaseTool
    from langgraph.graph import StateGraph
    from langgraph.graph.state import CompiledStateGraph
    from langgraph.store.base import BaseStore


def _lazy_extractor(settings: Settings) -> Callable[[], BaseChatModel] | None:
    """A function that makes the extractor on first use, or `None` if there is no model for it."""
    given = settings.extractor or without_tools(settings.model)
    if not (given or gemini_configured()):
        return None
    timeout, limit = settings.model_timeout, settings.context_limit
    return cache(lambda: cast("BaseChatModel", choose_chat(given, small=True, timeout=timeout, context_limit=limit)))


def _agent_search(settings: Settings, ledger: Ledger) -> Source | None:
    if settings.agent_search is None:
        return None
    from langgraph_memory.transfer.agent_search import recall_source

    return recall_source(settings.agent_search, ledger)


def _scope_of(handle: object) -> Scope:
    if not isinstance(handle, Handle):
        raise UsageError(f"Say whose memories with a handle, such as memory.for_user('u1'), not {handle!r}.")
    return handle.scope


class Memory(Closeable):
    """Long-term memory for LangGraph agents: three nodes, a store and a checkpointer.

    Args:
        path: The store's folder. The default is in the user's data folder.
        model: A LangChain chat model or model string. The default is Gemini if a key is set.
        embeddings: LangChain embeddings. The default is the store's own; for a new one, Gemini or the local model.
        consolidate: With `False`, no model is called in the background. The default is `True`.
        settings: Any other field of `Settings`. Each also has a `LANGGRAPH_MEMORY_*` variable.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        model: BaseChatModel | str | None = None,
        embeddings: Embeddings | str | None = None,
        consolidate: bool | None = None,
        **settings: Any,
    ) -> None:
        loaded = load_settings(path=path, model=model, embeddings=embeddings, consolidate=consolidate, **settings)
        self.settings = loaded
        self.path = store_folder(loaded)
        # Models are made on first use, because loading an SDK takes a second that `list` or `search` need not spend.
        get_model = cache(
            lambda: choose_chat(loaded.model, timeout=loaded.model_timeout, context_limit=loaded.context_limit)
        )
        extractor = _lazy_extractor(loaded) if loaded.consolidate else None
        postgres_url = loaded.postgres_url and loaded.postgres_url.get_secret_value()
        checkpoints = open_checkpoints(postgres_url or self.path / CHECKPOINT_FILE)
        seen_savers = SeenSavers()
        parts = open_store(loaded, checkpoints=checkpoints, extractor=extractor, seen_savers=seen_savers)
        ledger, threads, mask, lifetime = parts.ledger, parts.threads, parts.mask, parts.lifetime

        field_notes = partial(parts.profile.notes, ledger) if parts.profile else None
        recaller = Recaller(parts.retriever, loaded, mask, _agent_search(loaded, ledger), field_notes)
        recorder = Recorder(
            ledger,
            threads,
            parts.writer,
            mask=mask,
            probe=parts.probe,
            retention=loaded.retention,
            extracting=extractor is not None,
            zones=parts.zones,
        )
        self._entrance = ThreadEntrance(threads, checkpoints.location, seen_savers, parts.eraser)
        blocks = BlockRenderer(ledger, cite=loaded.grounded)
        turns = TurnRunner(
            loaded,
            steps=StepOpener(
                ledger, threads, self._entrance, recorder, blocks, TranscriptFilter(ledger, mask), parts.zones
            ),
            threads=threads,
            recaller=recaller,
            recorder=recorder,
            cache=AnswerCache(ledger, threads, parts.vectorizer, mask, loaded.cache_ttl) if loaded.cache_ttl else None,
            requests=parts.requests,
            embed=parts.vectorizer.try_query,
            extractor=extractor,
            given_model=(lambda: without_tools(get_model())) if loaded.model else None,
            lifetime=lifetime,
        )
        self._handle = partial(
            Handle,
            ledger=ledger,
            retriever=parts.retriever,
            recaller=recaller,
            editor=parts.editor,
            recorder=recorder,
            eraser=parts.eraser,
            typed_profile=parts.profile,
            zones=parts.zones,
            lifetime=lifetime,
        )
        self._transfers = Transfers(
            ledger,
            parts.writer,
            parts.vectorizer,
            parts.zones,
            mask=mask,
            folder=self.path,
            agent_search=loaded.agent_search,
        )
        self._get_model = get_model
        self._is_consolidating = extractor is not None
        self._turns = turns
        self._recorder = recorder
        self._checkpoints = checkpoints
        self._ledger = ledger
        self._threads = threads
        self._mask = mask
        self._lifetime = lifetime
        self._index = parts.index
        self._worker = parts.worker
        self._vectorizer = parts.vectorizer
        self._retriever = parts.retriever
        self._editor = parts.editor

        self.store = ChromaStore(parts)
        self._seen_savers = seen_savers
        self._guard_for = partial(ThreadGuard, threads, eraser=parts.eraser, lifetime=lifetime)
        self.checkpointer = Checkpointer(checkpoints, self._guard_for(checkpoints))
        self.recall = recall_node(turns)
        """The node that finds the memories for the user's newest message."""
        self.respond = self._respond_node(get_model)
        """The node that calls the model with them."""
        self.remember = remember_node(turns)
        """The node that stores the turn."""

    def __repr__(self) -> str:
        return f"Memory({str(self.path)!r})"

    @property
    def model(self) -> BaseChatModel | None:
        """The chat model that `respond` calls, or `None` if there is none."""
        return self._get_model()

    # Handles

    def for_user(
        self,
        user_id: str,
        *,
        tenant_id: str | None = None,
        team_ids: Iterable[str] = (),
        agent_id: str | None = None,
        thread_id: str | None = None,
        timezone: str | None = None,
    ) -> Handle:
        """One user's memories. It also reads, but cannot change, those of the teams and the tenant.

        `timezone` is an IANA name such as "Asia/Tokyo". A write through the handle makes it the user's last known zone.
        """
        scope = Scope(tenant_id, None, check_id("user_id", user_id), agent_id, thread_id)
        timezone = None if timezone is None else check_timezone(timezone)
        return self._handle(Reach(scope, check_team_ids(team_ids), timezone))

    def for_team(self, team_id: str, *, tenant_id: str | None = None) -> Handle:
        """One team's memories. It also reads those of the tenant."""
        return self._handle(Reach(Scope(tenant_id, check_id("team_id", team_id))))

    def for_tenant(self, tenant_id: str) -> Handle:
        """What a whole tenant shares. Its `erase()` removes the tenant's teams and users too."""
        return self._handle(Reach(Scope(check_id("tenant_id", tenant_id))))

    def for_run(self, config: RunnableConfig | None = None) -> Handle:
        """The handle of the user whose run this is, for a node or tool of one's own. A server's authentication wins."""
        config = ensure_config(config)
        runtime = runtime_of(config)
        reach = self._entrance.reach_of(config, runtime)
        return self._handle(with_timezone(Reach(reach.scope.across_threads, reach.team_ids), config, runtime))

    # Graphs and agents

    def prompt(
        self,
        state: Any,
        config: RunnableConfig | None = None,
        *,
        system: str | SystemMessage | None = None,
        model: Runnable[Any, Any] | None = None,
    ) -> list[BaseMessage]:
        """The messages for a model node of one's own, after `recall`. `system` replaces the `system_prompt` setting.

        Pass the `model` that will get them, with its tools bound, and they are fitted to its window and its tools.
        """
        config = ensure_config(config if isinstance(config, dict) else None)
        prompt = self._turns.begin_call(
            self._turns.steps.open(state, config), system, recipient=recipient_of(model)
        ).prompt
        note_handed_out(prompt.messages, prompt.recipient)
        return prompt.messages

    def guard(self, saver: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
        """A checkpointer that keeps threads in one of your own, and lets only each thread's owner read or write it.

        Compile the graph with the result. `saver` is not changed, and stays yours to set up and to close.
        """
        if not isinstance(saver, BaseCheckpointSaver):
            raise UsageError(
                f"guard() takes a LangGraph checkpointer, not a {type(saver).__name__}. "
                "If it comes from from_conn_string(), enter that with `with`, and pass what it gives."
            )
        if saver is self.checkpointer:
            return saver
        if isinstance(saver, GuardedSaver):
            saver = saver.saver
        self._seen_savers[id(saver)] = saver
        return GuardedSaver(saver, self._guard_for(saver))

    def builder(self, tools: Sequence[Any] = ()) -> StateGraph[Any, Any, Any, Any]:
        """The three nodes, uncompiled, for Studio: its state keeps each turn's `recalled` and `report`."""
        from langgraph_memory.graph.state import StudioState

        return self._build(StudioState, tools)

    def graph(self, tools: Sequence[Any] = ()) -> CompiledStateGraph[Any, Any, Any, Any]:
        """The three nodes, compiled with the checkpointer and the store. The model may call `tools`."""
        from langgraph_memory.graph.state import MemoryState

        return self._build(MemoryState, tools).compile(checkpointer=self.checkpointer, store=self.store)

    def _respond_node(self, get_model: Callable[[], Model | None]) -> Node:
        is_users_own_object = not (self.settings.model is None or isinstance(self.settings.model, str))
        return respond_node(self._turns, get_model, wrap_errors=not is_users_own_object)

    def _build(self, state: type[Any], tools: Sequence[Any]) -> StateGraph[Any, Any, Any, Any]:
        from langgraph_memory.graph.build import build

        @cache
        def model_with_tools() -> Model | None:
            return None if self.model is None else self.model.bind_tools(tools)

        respond = self._respond_node(model_with_tools) if tools else self.respond
        return build(state, self.recall, respond, self.remember, tools)

    def phases(
        self, phases: Mapping[str, str | Runnable[Any, Any]], *, tools: Sequence[Any] = ()
    ) -> StateGraph[Any, Any, Any, Any]:
        """An uncompiled graph of phases, each of which sees only the request and the hand-off of the one before.

        A phase is an instruction for the model, which may call `tools`, or any runnable on messages.
        """
        from langgraph_memory.graph.phases import build_phases

        return build_phases(self._turns, self._recorder, self._get_model, phases, tools)

    def middleware(
        self, *, recall: bool = True, remember: bool = True, manage_context: bool = True
    ) -> AgentMiddleware[Any, Any]:
        """The same memory for `create_agent(..., middleware=[memory.middleware()])`.

        Args:
            recall: Whether the agent is shown memories.
            remember: Whether the agent stores its turns.
            manage_context: If false, memories are added to the messages, and nothing is shortened or left out.
        """
        from langgraph_memory.graph.middleware import MemoryMiddleware

        return MemoryMiddleware(self._turns, Switches(recall, remember), manage_context=manage_context)

    def tools(self) -> list[BaseTool]:
        """Tools by which an agent searches, reads, saves, updates and forgets, sets a plan and records a lesson."""
        from langgraph_memory.graph.tools import make_tools

        cite = self.settings.grounded
        return make_tools(self._turns, self._recorder, self._editor, self._retriever, self._mask, cite=cite)

    # The whole store

    def status(self) -> Status:
        """What the store holds, and its pending and failed work."""
        return read_status(self._ledger)

    def scopes(self) -> list[Scope]:
        """Every user, team and tenant that has memories."""
        return read_scopes(self._ledger)

    def audit(self, scope: Scope | None = None, *, limit: int | None = 100) -> list[AuditEntry]:
        """Who wrote, shared, exported, forgot, restored or erased what, newest first."""
        return read_audit(self._ledger, scope, limit)

    def retry(self) -> int:
        """Make failed and parked jobs due again, and return how many. `flush()` waits for them."""
        self._vectorizer.reset_quota()
        return self._ledger.jobs.retry()

    def rerun_failed(self, scope: Scope | None = None, *, dry_run: bool = False, timeout: float = 60.0) -> Rerun:
        """Run the failed jobs of one user, team or tenant, or of all, now and in this process. No other job is run.

        Nothing is started after `timeout` seconds. With `dry_run`, it only says which jobs this process could run.
        """
        if not dry_run:
            self._vectorizer.reset_quota()
        space_path = scope.space if scope else None
        return rerun_failed(self._ledger.jobs, self._worker, space_path, dry_run=dry_run, timeout=timeout)

    def consolidate(self, scope: Scope | None = None) -> int:
        """Queue the messages that were stored with no model for the extractor, and return how many."""
        if not self._is_consolidating:
            raise UsageError(
                "Consolidation needs a model. Set GOOGLE_API_KEY or pass Memory(model=...), with consolidate on."
            )
        return queue_backlog(self._ledger, scope)

    def preview_consolidation(
        self, scope: Scope | None = None, *, messages: Iterable[Any] | None = None, thread_id: str | None = None
    ) -> Preview:
        """Call the extractor, and return what it would change. The work is done on a copy, so nothing is written.

        It reads `messages` (as for `add_messages`), else the user's stored thread `thread_id`, else the messages that
        wait for `consolidate()`. With no `scope`, `messages` are read as those of a user of whom nothing is known.
        """
        extractor = _lazy_extractor(self.settings)
        if extractor is None:
            raise UsageError("Consolidation needs a model. Set GOOGLE_API_KEY or pass Memory(model=...).")
        if (messages is not None or thread_id is not None) and scope is not None and scope.user_id is None:
            raise UsageError("Only a user's conversations are consolidated. Name a user.")
        if messages is None:
            spaces = preview.stored_input(self._ledger, scope, thread_id)
        else:
            spaces = [preview.known_facts(self._ledger, scope)] if scope else []
        with scratch_store(self.settings, extractor) as scratch:
            ledger, writer = scratch.ledger, scratch.writer
            preview.copy_zones(
                self._ledger, ledger, [*filter(None, [scope]), *(rows[0].scope for rows in spaces if rows)]
            )
            copied = [row for rows in spaces for row in preview.copy_rows(ledger, writer, scratch.zones, rows)]
            if messages is not None:
                recorder = Recorder(
                    ledger,
                    scratch.threads,
                    writer,
                    mask=scratch.mask,
                    probe=scratch.probe,
                    retention={},
                    extracting=False,
                    zones=scratch.zones,
                )
                reach = Reach(scope or Scope(user_id="preview"))
                recorder.record_conversation(reach, thread_id or "preview", messages, "app")
            return preview.run(ledger, scratch.worker, scratch.zones, copied)

    def reindex(self, embeddings: Embeddings | str | None = None) -> None:
        """Switch to these embeddings, or to the default ones, and queue every memory for them.

        Recall goes on with keywords meanwhile, and `flush()` waits for the end.
        """
        self._vectorizer.switch(embeddings)

    def backup(self, folder: str | os.PathLike[str]) -> None:
        """Copy an embedded store, threads included, to a new or empty folder while it runs. To restore, open that."""
        maintenance.backup(self._ledger, self._checkpoints, Path(folder).expanduser())

    def doctor(self, repair: bool = False) -> list[str]:
        """Check the ledger, and the index against it, and return the problems found. With `repair`, mend them too."""
        return maintenance.examine(self._ledger, self._index, self._worker, repair=repair)

    def move_to(self, postgres_url: str, chroma_url: str, *, progress: maintenance.Progress | None = None) -> None:
        """Copy an embedded store, threads included, to an empty Postgres database and a Chroma server.

        The folder is left as it is. After an interruption, call it again. `progress` gets (what, done, total).
        """
        maintenance.move(self._ledger, self._checkpoints, postgres_url, chroma_url, progress or (lambda *_: None))

    def prune(self, thread_ids: Iterable[str] | None = None, scope: Scope | None = None) -> int:
        """Delete the old checkpoints of these threads, of a scope's, or of all, and return how many threads that was.

        Each keeps its latest state. Memories are not touched.
        """
        if isinstance(thread_ids, str):
            raise UsageError(f"Pass a list of thread ids, as in [{thread_ids!r}].")
        chosen = set(self.checkpointer.thread_ids())
        if thread_ids is not None:
            chosen &= {check_id("thread_id", thread_id) for thread_id in thread_ids}
        if scope is not None:
            chosen &= set(self._threads.ids_of(scope))
        self.checkpointer.prune(sorted(chosen))
        return len(chosen)

    # Import and export

    def import_from(
        self,
        source: str | os.PathLike[str] | BaseStore | BaseCheckpointSaver[Any],
        into: Handle | None = None,
        *,
        format: str | None = None,
        dry_run: bool = False,
        replace: bool = False,
        users: Mapping[str, str] | None = None,
        keep_users: bool = False,
        source_name: str | None = None,
        kind: Kind | None = None,
        columns: Mapping[str, str] | None = None,
        table: str | None = None,
        query: str | None = None,
        encoding: str | None = None,
        date_order: DateOrder | None = None,
        timezone: str | None = None,
        history: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
        threads: Collection[str] | None = None,
        progress: Callable[[ImportReport], None] | None = None,
    ) -> ImportReport:
        """Bring records in as they are. Importing again updates what changed, and never revives what was forgotten.

        They are found by keywords at once, and embedded afterwards: `flush()` waits for that. Secrets in conversations
        are masked.

        Args:
            source: A file, a chat export, a folder of Markdown, a LangGraph store or a checkpointer.
            into: Gets the records that name no owner, or all of them if they share one owner. Others keep their owner.
            format: Needed only where the file does not show it.
            replace: Also end the memories that this source brought before and no longer has. Their history stays.
            users: New ids for the source's user ids.
            keep_users: `into` takes only the records that name no owner, even if the rest all have the same.
            source_name: Keeps this source's ids apart from those of other sources. The default is its path.
            kind: The kind of memory that notes become.
            columns: The column for a field, such as `{"text": "body"}`.
            table: A SQLite table, or the key of the list in a JSON object.
            query: A SQLite query.
            encoding: The default is UTF-8.
            date_order: How to read a date such as 01/02/2026.
            timezone: The zone of times that name none. The default is UTC.
            history: mem0's `history.db`, to go with its JSON.
            namespace: The namespaces to read of a store, such as `"users/{user_id}"`.
            threads: The threads to read of a checkpointer. The default is all.
            progress: Called after each batch with the report so far.
        """
        options = Options(
            format=format,
            dry_run=dry_run,
            replace=replace,
            users=users or {},
            keep_users=keep_users,
            source_name=source_name,
            kind=None if kind is None else check_kind(kind),
            columns=columns or {},
            table=table,
            query=query,
            encoding=encoding,
            date_order=date_order,
            timezone=timezone,
            history=history,
            namespace=namespace,
            threads=threads,
        )
        return self._transfers.import_from(source, None if into is None else _scope_of(into), options, progress)

    def export(
        self, handle: Handle, target: str | os.PathLike[str], *, format: str | None = None, structured: bool = False
    ) -> int:
        """Write a scope's own memories to a file that only its owner can read, and say how many there were.

        Args:
            format: `jsonl` (everything, with history), `csv`, `markdown` (a folder) or `discovery-engine`.
            structured: For Discovery Engine, put the text in `structData`, as a store without content needs.
        """
        return self._transfers.export(_scope_of(handle), target, format=format, structured=structured)

    def push(self, handle: Handle, data_store: str | None = None, *, structured: bool = False) -> int:
        """Make an Agent Search data store hold a scope's current memories, and say how many there are.

        What was pushed before and has since been forgotten or erased is deleted there.
        """
        return self._transfers.push(_scope_of(handle), data_store, structured=structured)

    aprompt = twin(prompt)
    astatus = twin(status)
    arerun_failed = twin(rerun_failed)
    apreview_consolidation = twin(preview_consolidation)
    abackup = twin(backup)
    adoctor = twin(doctor)
    amove_to = twin(move_to)
    aprune = twin(prune)
    aimport_from = twin(import_from)
    aexport = twin(export)
    apush = twin(push)
