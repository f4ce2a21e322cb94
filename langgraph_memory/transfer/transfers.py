"""Import, export and push for one store. The formats load on first use, so that opening a store stays quick."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langgraph_memory.errors import LangGraphMemoryError, MissingUserError, UsageError
from langgraph_memory.scopes import Scope
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage.ledger import Ledger
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.transfer.options import Options
from langgraph_memory.transfer.report import ImportReport
from langgraph_memory.writing.writer import Writer

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.store.base import BaseStore


class Transfers:
    """Does the work of `Memory.import_from`, `Memory.export` and `Memory.push`, which describe the arguments.

    Args:
        mask: Masks the secrets in imported conversations.
        folder: The store's folder, into which nothing may be exported.
        agent_search: The data store that `push` uses when it is given none.
    """

    def __init__(
        self,
        ledger: Ledger,
        writer: Writer,
        vectorizer: Vectorizer,
        zones: UserZones,
        *,
        mask: Callable[[str], str],
        folder: Path,
        agent_search: str | None,
    ) -> None:
        self._ledger = ledger
        self._writer = writer
        self._vectorizer = vectorizer
        self._zones = zones
        self._mask = mask
        self._folder = folder
        self._agent_search = agent_search

    def import_from(
        self,
        source: str | PathLike[str] | BaseStore | BaseCheckpointSaver[Any],
        into: Scope | None,
        options: Options,
        progress: Callable[[ImportReport], None] | None,
    ) -> ImportReport:
        from langgraph_memory.transfer.importer import Importer
        from langgraph_memory.transfer.ownership import ScopeResolver
        from langgraph_memory.transfer.sources import open_source

        report = ImportReport(format="", hosted_embedder=self._vectorizer.hosted_embedder())
        options = replace(options, remark=report.remark)
        with _explaining_file_errors(f"read {source}"):
            opened = open_source(source, options.format, options, has_target=into is not None)
            if options.source_name:
                opened = opened._replace(name=options.source_name)
            if options.replace and opened.is_partial:
                raise UsageError("A Markdown file's source is its folder. Name the folder to replace what it brought.")
            report.format = opened.format
            importer = Importer(
                self._ledger,
                self._writer,
                self._zones,
                opened,
                ScopeResolver(into, options.users, opened.read, keep_users=options.keep_users),
                report,
                mask=self._mask,
                actor=into.user_id if into and into.user_id else "app",
                dry_run=options.dry_run,
                replace=options.replace,
            )
            try:
                importer.run(progress)
            except MissingUserError as error:  # The remarks say if a column that we did not take may hold the user.
                raise MissingUserError(" ".join([str(error), *report.remarks])) from None
        if not (report.scopes or report.added or report.updated or report.unchanged or report.problems):
            report.remark("The source holds no records.")
        return report

    def export(
        self, scope: Scope, target: str | PathLike[str], *, format: str | None = None, structured: bool = False
    ) -> int:
        """Write a scope's own memories to a file or folder, and return how many there were."""
        from langgraph_memory.transfer.exporter import choose_format, export

        with _explaining_file_errors(f"write {target}"):
            path = Path(target).expanduser().resolve()
            format = choose_format(path, format)
            if path.is_relative_to(self._folder.resolve()):
                raise UsageError(f"{path} is inside the store's folder. Export to another place.")
            return export(self._ledger, scope, path, format, structured=structured)

    def push(self, scope: Scope, data_store: str | None = None, *, structured: bool = False) -> int:
        """Make an Agent Search data store hold a scope's current memories, and return how many there are."""
        from langgraph_memory.transfer.agent_search import push

        name = data_store or self._agent_search
        if not name:
            raise UsageError("Name the data store, or set LANGGRAPH_MEMORY_AGENT_SEARCH.")
        return push(self._ledger, scope, name, structured=structured)


@contextmanager
def _explaining_file_errors(action: str) -> Iterator[None]:
    """Turn an error of the operating system into a `UsageError` that says what could not be done."""
    try:
        yield
    except LangGraphMemoryError:  # Some of our own errors are OSErrors too.
        raise
    except OSError as error:
        raise UsageError(f"Could not {action}: {error.strerror or error}.") from error
