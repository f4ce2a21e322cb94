"""The calls that the inspector's page can make. Each passes its work on to `Memory` or a `Handle`."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, PositiveInt

from langgraph_memory.errors import AccessError, NotFoundError
from langgraph_memory.handle import Handle
from langgraph_memory.inspector import shapes
from langgraph_memory.inspector.activity import activity_rows
from langgraph_memory.inspector.server import LocalServer
from langgraph_memory.inspector.shapes import Json
from langgraph_memory.memory import Memory
from langgraph_memory.records import TRIPLE, Form, Usage
from langgraph_memory.scopes import Kind, Scope

_PAGE_SIZE = 50
_MAX_RELATIONS = 5000
_AUDIT_ENTRIES_PER_ROW = 20
"""Activity leaves some entries out, so it reads more than it shows."""


class Viewer(BaseModel, extra="forbid"):
    """The scope and teams that the page has chosen. A call has the reach of their handle."""

    tenant_id: str | None = None
    team_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    thread_id: str | None = None
    team_ids: list[str] = []


class Inspector:
    """Answers the page's calls. If it is bound to a `scope`, it refuses every other scope and any other teams."""

    def __init__(self, memory: Memory, scope: Scope | None = None, team_ids: Sequence[str] = ()) -> None:
        self._memory = memory
        self._bound = scope
        self._team_ids = list(team_ids)

    def server(self, port: int = 0) -> LocalServer:
        of_store = (self.scopes, self.status, self.cost, self.retry)
        of_scope = (self.browse, self.forgotten, self.search, self.profile, self.relations, self.activity, self.teams)
        of_threads = (self.threads, self.messages, self.recalled)
        of_one_memory = (self.show, self.outdated_by, self.edit, self.forget, self.restore, self.share, self.unshare)
        calls = (*of_store, *of_scope, *of_threads, *of_one_memory)
        return LocalServer(calls, port=port)

    def _handle(self, viewer: Viewer) -> Handle:
        scope = Scope(**viewer.model_dump(exclude={"team_ids"}))
        if self._bound and not (scope == self._bound and set(viewer.team_ids) <= set(self._team_ids)):
            raise AccessError("The inspector was started for another scope, or without this team.")
        if scope.user_id:
            return self._memory.for_user(team_ids=viewer.team_ids, **scope.ids())
        if scope.team_id:
            return self._memory.for_team(**scope.ids())
        return self._memory.for_tenant(**scope.ids())

    # The whole store

    def scopes(self) -> Json:
        scopes = [self._bound] if self._bound else self._memory.scopes()
        return {"scopes": [scope.ids() for scope in scopes], "bound": bool(self._bound), "team_ids": self._team_ids}

    def status(self) -> Json:
        """Return the whole store's counts, and the failed jobs that `retry` would take up."""
        status = self._memory.status()
        failed = [job for job in status.failed if self._bound is None or job.scope == self._bound.space]
        # The extractor's usage names every user and tenant, which a bound inspector must not show.
        counts = {name: value for name, value in vars(status).items() if not name.startswith("usage_")}
        return counts | {"failed": shapes.failures(failed[:_PAGE_SIZE]), "failures": len(failed)}

    def cost(self) -> Json:
        """Return the extractor's usage in all, and for the users who cost most. A bound inspector has only its sum."""
        status = self._memory.status()
        if self._bound:
            usages = (*status.usage_by_user, *status.usage_by_tenant)
            # Usage is counted by user and by tenant, so none of it matches a team's scope.
            own = (self._bound.tenant_id, self._bound.team_id, self._bound.user_id)
            total = sum((each for each in usages if (each.tenant_id, None, each.user_id) == own), Usage())
            return {"total": total, "users": [], "user_count": 0}
        users = sorted(status.usage_by_user, key=lambda usage: -(usage.input_tokens + usage.output_tokens))
        return {"total": sum(users, Usage()), "users": users[:_PAGE_SIZE], "user_count": len(users)}

    def retry(self, dry_run: bool = False) -> Json:
        rerun = self._memory.rerun_failed(self._bound, dry_run=dry_run)
        model = self._memory.settings.extractor or self._memory.settings.model or "Gemini"
        return {
            "ran": shapes.failures(rerun.ran),
            "left": shapes.failures(rerun.left),
            "failed": shapes.failures(rerun.failed),
            "extractor": model if isinstance(model, str) else type(model).__name__,
        }

    # One scope

    def browse(
        self, viewer: Viewer, kind: Kind | None = None, form: Form | None = None, limit: PositiveInt = _PAGE_SIZE
    ) -> Json:
        found = self._handle(viewer).list(kinds=kind, forms=[form] if form else None, limit=limit + 1, nested=True)
        return shapes.page_of(shapes.previews(found), limit)

    def forgotten(self, viewer: Viewer, limit: PositiveInt = _PAGE_SIZE) -> Json:
        return shapes.page_of(shapes.previews(self._handle(viewer).forgotten(limit=limit + 1)), limit)

    def search(self, viewer: Viewer, query: str, kind: Kind | None = None, as_of: datetime | None = None) -> Json:
        found = self._handle(viewer).search(query, limit=_PAGE_SIZE, kinds=kind, as_of=as_of, explain=True, nested=True)
        return shapes.page_of([shapes.hit(record) for record in found], _PAGE_SIZE)

    def profile(self, viewer: Viewer) -> Json:
        """Return the typed profile's values, its instance if the class is known here, and the other core facts."""
        handle = self._handle(viewer)
        values, schema = handle.profile_values(), self._memory.settings.profile_schema
        instance = handle.typed_profile() if schema else None
        value_ids = {each.record.id for each in values}
        return {
            "values": [shapes.profile_value(each) for each in values],
            "schema": schema and schema.__name__,
            "instance": instance and instance.model_dump_json(indent=2),
            "facts": shapes.previews(record for record in handle.profile() if record.id not in value_ids),
        }

    def relations(self, viewer: Viewer) -> Json:
        found = self._handle(viewer).list(forms=["relation"], limit=_MAX_RELATIONS + 1, nested=True)
        triples = [shapes.triple(record) for record in found if record.metadata.keys() >= set(TRIPLE)]
        return shapes.page_of(triples, _MAX_RELATIONS)

    def activity(self, viewer: Viewer, limit: PositiveInt = _PAGE_SIZE) -> Json:
        handle = self._handle(viewer)
        most_read = limit * _AUDIT_ENTRIES_PER_ROW
        entries = self._memory.audit(handle.scope, limit=most_read)
        rows = activity_rows(handle, entries, limit + 1)
        return {"items": rows[:limit], "more": len(rows) > limit or len(entries) == most_read}

    def teams(self, viewer: Viewer) -> list[str]:
        """Return those teams of the viewer's tenant that have memories. A bound inspector has only its own."""
        tenant_id = self._handle(viewer).scope.tenant_id
        known = [scope.team_id for scope in self._memory.scopes() if scope.team_id and scope.tenant_id == tenant_id]
        return [team_id for team_id in known if self._bound is None or team_id in self._team_ids]

    # Threads

    def threads(self, viewer: Viewer, id_contains: str = "", limit: PositiveInt = _PAGE_SIZE) -> Json:
        found = self._handle(viewer).threads(id_contains=id_contains, limit=limit + 1)
        items = [shapes.as_json(each, first_message=shapes.preview(each.first_message)) for each in found]
        return shapes.page_of(items, limit)

    def messages(self, viewer: Viewer, thread_id: str, limit: PositiveInt = _PAGE_SIZE) -> Json:
        return shapes.page_of(shapes.previews(self._handle(viewer).messages(thread_id, limit=limit + 1)), limit)

    def recalled(self, viewer: Viewer, id: str) -> Json:
        recall = self._handle(viewer).recalled(id)
        return shapes.as_json(recall, memories=[shapes.recalled(memory) for memory in recall.memories])

    # One memory

    def show(self, viewer: Viewer, id: str, revision: int | None = None) -> Json:
        """Return a memory (`None` if it has ended), the `revision` asked for, and what the panel shows around them."""
        handle = self._handle(viewer)
        record, history = handle.get(id), handle.history(id)
        if not history:
            raise NotFoundError(f"There is no memory {id!r} in this scope.")
        is_past = revision is not None and (record is None or record.revision != revision)
        past = handle.get(id, revision=revision) if is_past else None
        events = [
            shapes.as_json(event, text=shapes.clip(event.text), sources=event.sources[-_PAGE_SIZE:])
            for event in history[-_PAGE_SIZE:]
        ]
        source_ids = {source_id for event in events for source_id in event["sources"]}
        return {
            "record": record and shapes.in_full(record),
            "past": past and shapes.in_full(past),
            "history": events,
            "earlier": len(history) - len(events),
            "sources": shapes.previews(filter(None, map(handle.get, source_ids))),
            "copies": [shapes.in_full(copy) for copy in handle.copies(id)],
        }

    def outdated_by(self, viewer: Viewer, id: str, text: str) -> list[Json]:
        return shapes.previews(self._handle(viewer).outdated_by(id, text))

    def edit(
        self, viewer: Viewer, id: str, text: str, triple: list[str] | None = None, if_revision: int | None = None
    ) -> Json:
        """Return the memory as it was saved, and the messages and summaries that are outdated as a result."""
        handle = self._handle(viewer)
        outdated = handle.outdated_by(id, text)
        saved = handle.update(id, text, triple=triple, if_revision=if_revision)
        return {"saved": shapes.preview(saved), "outdated": shapes.previews(outdated)}

    def forget(self, viewer: Viewer, id: str, dry_run: bool = False) -> list[Json]:
        return shapes.previews(self._handle(viewer).forget(id, dry_run=dry_run))

    def restore(self, viewer: Viewer, id: str, dry_run: bool = False) -> list[Json]:
        return shapes.previews(self._handle(viewer).restore(id, dry_run=dry_run))

    def share(self, viewer: Viewer, id: str, team_id: str | None = None, tenant: bool = False) -> Json:
        return shapes.preview(self._handle(viewer).share(id, team_id, tenant=tenant))

    def unshare(self, viewer: Viewer, id: str, team_id: str | None = None, tenant: bool = False) -> list[Json]:
        return shapes.previews(self._handle(viewer).unshare(id, team_id, tenant=tenant))
