"""One Agent Search data store, on Google's own client. Documents cross this boundary as plain JSON objects."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any, NamedTuple

import orjson

from langgraph_memory.errors import MissingExtraError, UsageError

_NAME = re.compile(
    r"(?:(?P<emulator>http://(?:127\.0\.0\.1|localhost):\d+)/)?"
    r"(?P<name>projects/[\w.:-]+/locations/(?P<location>[a-z0-9-]+)/(?:collections/[\w-]+/)?dataStores/[\w-]+)"
)
_CALL_SECONDS = 60.0
_IMPORT_SECONDS = 900.0
_PAGE_SIZE = 1000
_QUOTA_WAIT_SECONDS = 180.0


class Refusals(NamedTuple):
    """The documents of one request that a data store did not take."""

    documents: int
    messages: list[str]
    """The reasons, which the service gives only for a sample of them."""


class DataStore:
    """Searches, reads and writes the documents of one data store.

    A name that begins with a loopback address, such as `http://127.0.0.1:8080/`, is used without credentials.
    """

    def __init__(self, name: str) -> None:
        parts = _NAME.fullmatch(name)
        if not parts:
            raise UsageError(
                f"{name!r} is not a data store. Give its full name: "
                "projects/PROJECT/locations/global/collections/default_collection/dataStores/STORE."
            )
        if not (find_spec("google.cloud") and find_spec("google.cloud.discoveryengine_v1")):
            raise MissingExtraError("Agent Search", "agent-search")
        self._name = parts["name"]
        self._emulator = parts["emulator"]
        self._branch = f"{self._name}/branches/default_branch"
        region = "" if parts["location"] == "global" else f"{parts['location']}-"
        self.endpoint = self._emulator or f"{region}discoveryengine.googleapis.com"

    @cached_property
    def _api(self) -> Any:
        from google.cloud import discoveryengine_v1

        return discoveryengine_v1

    def load(self) -> None:
        """Import Google's library, which takes seconds the first time."""
        self._api  # noqa: B018

    def _client(self, client_class: Any) -> Any:
        from google.auth.credentials import AnonymousCredentials

        credentials = AnonymousCredentials() if self._emulator else None  # type: ignore[no-untyped-call]
        return client_class(credentials=credentials, transport="rest", client_options={"api_endpoint": self.endpoint})

    @cached_property
    def _document_client(self) -> Any:
        return self._client(self._api.DocumentServiceClient)

    @cached_property
    def _search_client(self) -> Any:
        return self._client(self._api.SearchServiceClient)

    @cached_property
    def _patiently(self) -> dict[str, Any]:
        """The arguments for a call that waits when a quota, such as 100 imports a minute, is used up."""
        from google.api_core.exceptions import TooManyRequests
        from google.api_core.retry import Retry, if_exception_type

        return {
            "timeout": _CALL_SECONDS,
            "retry": Retry(if_exception_type(TooManyRequests), timeout=_QUOTA_WAIT_SECONDS),
        }

    def _as_json(self, document: Any) -> dict[str, Any]:
        return dict(orjson.loads(self._api.Document.to_json(document)))

    def search(self, query: str, filter: str, limit: int, seconds: float) -> list[dict[str, Any]]:
        request = {"serving_config": f"{self._name}/servingConfigs/default_search", "query": query, "filter": filter}
        page = self._search_client.search(request | {"page_size": limit}, timeout=seconds, retry=None)
        results = islice(page.results, limit)  # Iterating over the pager itself would fetch every page.
        return [self._as_json(result.document) | {"id": result.id or result.document.id} for result in results]

    def get(self, id: str, seconds: float) -> dict[str, Any]:
        name = f"{self._branch}/documents/{id}"
        return self._as_json(self._document_client.get_document(name=name, timeout=seconds, retry=None))

    def documents(self) -> Iterator[dict[str, Any]]:
        request = {"parent": self._branch, "page_size": _PAGE_SIZE}
        return map(self._as_json, self._document_client.list_documents(request, **self._patiently))

    def upsert(self, documents: Sequence[dict[str, Any]]) -> Refusals:
        source = {"documents": [self._api.Document.from_json(orjson.dumps(item).decode()) for item in documents]}
        request = {"parent": self._branch, "inline_source": source, "reconciliation_mode": "INCREMENTAL"}
        operation = self._document_client.import_documents(request, **self._patiently)
        # The operation succeeds even if it refuses documents, and lists the refusals in its result.
        messages = [sample.message for sample in operation.result(timeout=_IMPORT_SECONDS).error_samples]
        return Refusals(max(len(messages), getattr(operation.metadata, "failure_count", 0)), messages)

    def delete(self, id: str) -> None:
        from google.api_core.exceptions import NotFound

        with suppress(NotFound):  # Another push has deleted it already.
            self._document_client.delete_document(name=f"{self._branch}/documents/{id}", **self._patiently)
