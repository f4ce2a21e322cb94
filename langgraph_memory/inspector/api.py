"""The calls that the inspector's page can make. Each passes its work on to `Memory` or a `Handle`."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, Field

from langgraph_memory.errors import AccessError, NotFoundError
from langgraph_memory.handle import Handle
from langgraph_memory.inspector.server import LocalServer
from langgraph_memory.memory import Memory
from langgraph_memory.records import Event, Form, Record
from langgraph_memory.scopes import Kind, Scope

Json = dict[str, Any]

_PAGE_SIZE = 50
_PREVIEW_LENGTH = 600
_MAX_RELATIONS = 5000
_TRIPLE = ("subject", "relation", "object")


class Viewer(BaseModel, extra="forbid"):
    """The scope and teams that the page has chosen. A call has the reach of their handle."""

    tenant_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    thread_id: str | None = None
    team_ids: list[str] = []


def _clip(text: str) -> str:
    return f"{text[:_PREVIEW_LENGTH]}…" if len(text) > _PREVIEW_LENGTH else text


def _as_json(item: Record | Event, **replaced: Any) -> Json:
    return {field.name: getattr(item, field.name) for field in fields(item)} | replaced


def _preview(record: Record) -> Json:
    """Describe a record for a list: its text is cut short, and it has no metadata."""
    return _as_json(record, text=_clip(record.excerpt or record.text), scope=record.scope.ids(), metadata={})


def _in_full(record: Record) -> Json:
    # Metadata values are sent as text, because JavaScript would round a long number.
    metadata = {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in record.metadata.items()
    }
    return _as_json(record, scope=record.scope.ids(), metadata=metadata)


def _triple(record: Record) -> Json:
    return {"id": record.id} | {part: str(record.metadata[part]) for part in _TRIPLE}


class Inspector:
    """Answers the page's calls. If it is bound to a `scope`, it refuses every other scope and any other teams."""

    def __init__(self, memory: Memory, scope: Scope | None = None, team_ids: Sequence[str] = ()) -> None:
        self._memory = memory
        self._bound = scope
        self._team_ids = list(team_ids)

    def server(self, port: int = 0) -> LocalServer:
        reads = (self.scopes, self.browse, self.search, self.show, self.relations, self.status, self.activity)
        writes = (self.edit, self.forget, self.restore, self.share, self.unshare, self.retry)
        return LocalServer(Path(__file__).with_name("static"), (*reads, *writes), port=port)

    def _handle(self, viewer: Viewer) -> Handle:
        scope = Scope(**viewer.model_dump(exclude={"team_ids"}))
        if self._bound and not (scope == self._bound and set(viewer.team_ids) <= set(self._team_ids)):
            raise AccessError("The inspector was started for another scope, or without this team.")
        if scope.user_id:
            return self._memory.for_user(team_ids=viewer.team_ids, **scope.ids())
        if scope.team_id:
            return self._memory.for_team(**scope.ids())
        return self._memory.for_tenant(**scope.ids())

    def scopes(self) -> Json:
        scopes = [self._bound] if self._bound else self._memory.scopes()
        return {"scopes": [scope.ids() for scope in scopes], "bound": bool(self._bound), "team_ids": self._team_ids}

    def browse(self, viewer: Viewer, kind: Kind | None = None, form: Form | None = None, offset: int = 0) -> Json:
        forms = [form] if form else None
        found = self._handle(viewer).list(kinds=kind, forms=forms, limit=_PAGE_SIZE + 1, offset=offset, nested=True)
        return {"records": [_preview(record) for record in found[:_PAGE_SIZE]], "more": len(found) > _PAGE_SIZE}

    def search(self, viewer: Viewer, query: str, kind: Kind | None = None, as_of: date | None = None) -> Json:
        found = self._handle(viewer).search(query, limit=_PAGE_SIZE, kinds=kind, as_of=as_of, explain=True)
        return {"records": [_preview(record) for record in found], "more": False}

    def show(self, viewer: Viewer, id: str) -> Json:
        """Return a memory (`None` if it has ended), its newest history, and the sources that can still be read."""
        handle = self._handle(viewer)
        record = handle.get(id)
        history = handle.history(id)
        if not history:
            raise NotFoundError(f"There is no memory {id!r} in this scope.")
        events = [
            _as_json(event, text=_clip(event.text), sources=event.sources[-_PAGE_SIZE:])
            for event in history[-_PAGE_SIZE:]
        ]
        source_ids = {source_id for event in events for source_id in event["sources"]}
        sources = [handle.get(source_id) for source_id in source_ids]
        return {
            "record": record and _in_full(record),
            "history": events,
            "earlier": len(history) - len(events),
            "sources": [_preview(source) for source in sources if source],
        }

    def relations(self, viewer: Viewer) -> Json:
        found = self._handle(viewer).list(forms=["relation"], limit=_MAX_RELATIONS + 1, nested=True)
        triples = [_triple(record) for record in found[:_MAX_RELATIONS] if record.metadata.keys() >= set(_TRIPLE)]
        return {"relations": triples, "more": len(found) > _MAX_RELATIONS}

    def status(self) -> Json:
        """Return the whole store's counts. A bound inspector leaves out the failed jobs of other spaces."""
        status = self._memory.status()
        failed = list(status.failed)
        if self._bound:
            # A job that belongs to the whole store has an empty scope.
            failed = [failure for failure in failed if failure.scope in ("", self._bound.space)]
        # The extractor's usage names every user and tenant, which a bound inspector must not show.
        counts = {name: value for name, value in vars(status).items() if not name.startswith("usage_")}
        return counts | {"failed": failed[:_PAGE_SIZE], "failures": len(failed)}

    def activity(self, viewer: Viewer) -> list[Json]:
        """Return the audit log. The page links its entries to the timelines of memories, even of ended ones."""
        handle = self._handle(viewer)

        def text_of(id: str | None) -> str | None:
            history = handle.history(id) if id else []
            return _clip(history[-1].text) if history else None

        entries = self._memory.audit(handle.scope, limit=_PAGE_SIZE)
        # A tenant's log also has the entries of its users and teams, which its handle cannot reach.
        entries = [entry for entry in entries if entry.scope == handle.scope.space]
        return [entry._asdict() | {"text": text_of(entry.record_id)} for entry in entries]

    def edit(
        self,
        viewer: Viewer,
        id: str,
        text: str,
        triple: Annotated[list[str], Field(min_length=3, max_length=3)] | None = None,
    ) -> Json:
        handle = self._handle(viewer)
        metadata = None
        if triple and (record := handle.get(id)):
            metadata = record.metadata | dict(zip(_TRIPLE, triple, strict=True))
        return _preview(handle.update(id, text, metadata=metadata))

    def forget(self, viewer: Viewer, id: str, dry_run: bool = False) -> list[Json]:
        return [_preview(record) for record in self._handle(viewer).forget(id, dry_run=dry_run)]

    def restore(self, viewer: Viewer, id: str) -> list[Json]:
        return [_preview(record) for record in self._handle(viewer).restore(id)]

    def share(self, viewer: Viewer, id: str, team_id: str | None = None, tenant: bool = False) -> None:
        self._handle(viewer).share(id, team_id, tenant=tenant)

    def unshare(self, viewer: Viewer, id: str) -> None:
        self._handle(viewer).unshare(id)

    def retry(self) -> int:
        return self._memory.retry()
