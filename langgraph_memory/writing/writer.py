"""Builds rows and saves them. A memory that is saved again gets a new revision; a plain store item is replaced."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import tzinfo
from typing import Any
from zlib import crc32

from langgraph_memory.errors import ConflictError, NotFoundError
from langgraph_memory.forgetting.echoes import Echoes
from langgraph_memory.forgetting.forget import forget, group_by_space
from langgraph_memory.records import FACTS, MESSAGE
from langgraph_memory.scopes import Kind, Scope, parse_namespace
from langgraph_memory.search.vectorizer import Vectorizer
from langgraph_memory.storage.ledger import Ledger, Transaction
from langgraph_memory.storage.rows import QUEUED, Draft, Row, new_id
from langgraph_memory.storage.zones import UserZones
from langgraph_memory.support import clock
from langgraph_memory.support.limits import MAX_PATH, check_size, check_text, to_json
from langgraph_memory.writing.drafts import draft

_REPLY_SECONDS = 120.0


def new_row(
    scope: Scope,
    text: str,
    *,
    kind: Kind = "factual",
    key: str | None = None,
    metadata: dict[str, Any] | None = None,
    at: int | None = None,
    **columns: Any,
) -> Row:
    """Check and build a memory that is dated `at`, or now. `columns` are further fields of `Row`."""
    now = clock.now()
    at = now if at is None else at
    namespace = f"{scope.path}.{kind}"
    key = key or new_id()
    check_size("The scope's ids with the memory's", len(f"{namespace}{key}".encode()), MAX_PATH, "bytes")
    return Row(
        namespace=namespace,
        key=key,
        id=key,
        kind=kind,
        subscope=scope.subscope,
        text=check_text("The memory's text", text),
        metadata="{}" if metadata is None else to_json("metadata", metadata),
        **{"created_at": at, "updated_at": now, "valid_from": at, **columns},
    )


def revised(row: Row, text: str, *, cause: str, at: int | None = None, **columns: Any) -> Row:
    """Build the next revision of a memory, which is true from `at` or from now."""
    now = clock.now()
    changes = {"valid_from": now if at is None else at, "valid_to": None, "sources": "[]", "value": None, **columns}
    if at is None:  # The old revision's offset belongs to the old revision's time.
        changes.setdefault("utc_offset", None)
    text = check_text("The memory's text", text)
    return row._replace(text=text, cause=cause, updated_at=now, pending=None, **changes)


def _spare_id(row: Row) -> str:
    """The id for a row whose key is already an id in another namespace of the same space."""
    return f"{row.key}~{crc32(row.namespace.encode()):08x}"


def newly_outdated(echoes: Sequence[Row], at: int, now: int) -> list[Row]:
    """The earlier messages and summaries among the echoes of a memory that stopped being true `at` a time."""
    unflagged = [row for row in echoes if row.form in (MESSAGE, "summary") and row.valid_to is None]
    return [row for row in unflagged if row.precedes(at, now)]


def echoes_of_old_text(echoes: Echoes, old: Row, new_text: str) -> list[Row]:
    """The rows that say what a memory no longer says once it has the new text."""
    if old.text == new_text or old.form not in (*FACTS, MESSAGE):
        return []
    return echoes.of([old], still_true=new_text)


def mark_outdated(transaction: Transaction, echoes: Sequence[Row], at: int) -> None:
    if stale := newly_outdated(echoes, at, transaction.now):
        transaction.amend(stale[0].space_id, [row.pk for row in stale], valid_to=at)


class Writer:
    """Writes memories in two steps: the slow `prepare` before any transaction, then a quick save inside one.

    `commit` is the whole second step for a caller's own change. Capture, extraction and import open the transaction
    themselves, because they have more to write in it.
    """

    def __init__(self, ledger: Ledger, vectorizer: Vectorizer, zones: UserZones) -> None:
        self._ledger = ledger
        self._vectorizer = vectorizer
        self._zones = zones

    def prepare(self, rows: Iterable[Row], zone: tzinfo, *, embed: bool) -> list[Draft]:
        """Turn the rows of a user in `zone` into drafts. Without `embed`, a background job adds their vectors."""
        return self.complete([draft(row, zone) for row in rows], embed=embed)

    def complete(self, drafts: list[Draft], *, embed: bool) -> list[Draft]:
        """The rest of `prepare`, for a caller that has cut its own passages."""
        if embed:
            return self._vectorizer.with_vectors(drafts)
        self._vectorizer.ready()  # This chooses the embedder, so that a new store's first write can record its name.
        return drafts

    def commit(
        self,
        actor: str,
        drafts: Sequence[Draft],
        *,
        delete: Sequence[Row] = (),
        based_on: Row | None = None,
        if_unchanged: bool = False,
        action: str = "write",
        timezone: str | None = None,
    ) -> list[Row]:
        """Apply one change in one transaction, and return the saved rows.

        Args:
            actor: Who the audit log names, with `action`.
            delete: Memories to forget, and plain store items to remove.
            based_on: The memory that the drafts were made from. If it has gone meanwhile, nothing is written.
            if_unchanged: Nor is anything written if that memory has got a new revision.
            timezone: Becomes the last known zone of the user whose memories the drafts are.
        """
        with self._ledger.write(actor) as transaction:
            if based_on is not None:
                current = _still_live(transaction, based_on)
                if if_unchanged:
                    check_revision(current, based_on.revision)
            for space_id, rows in sorted(group_by_space(delete).items()):
                _delete(transaction, space_id, rows)
            saved = self.save(transaction, drafts, action=action)
            for row in saved:
                transaction.set_timezone(row.space_id, timezone)
            return saved

    def save(self, transaction: Transaction, drafts: Sequence[Draft], *, action: str = "write") -> list[Row]:
        """Write each draft under its namespace and key. If two drafts have the same ones, the last counts."""
        by_space: dict[str, dict[tuple[str, str], Draft]] = defaultdict(dict)
        for item in drafts:
            by_space[parse_namespace(item.row.namespace).space][item.row.namespace, item.row.key] = item
        saved = []
        for path in sorted(by_space):  # All writers lock spaces in the same order, so they cannot deadlock.
            space_id = transaction.open(path).id
            numbered = _supersede(transaction, space_id, list(by_space[path].values()))
            rows = self.insert(transaction, space_id, numbered)
            transaction.log(action, path, [row.id for row in rows])
            saved += rows
        return saved

    def save_rows(self, transaction: Transaction, rows: Sequence[Row]) -> list[Row]:
        """Like `save`, for a few rows that were only built inside the transaction."""
        drafts = [draft(row, self._zones.of_space(transaction.open(row.scope.space))) for row in rows]
        return self.save(transaction, drafts)

    def save_messages(
        self,
        transaction: Transaction,
        path: str,
        drafts: Sequence[Draft],
        shown_spaces: Collection[str] = (),
        *,
        awaits_reply: bool = False,
    ) -> list[Row]:
        """Write the drafts of a conversation that are new or edited, and return the stored row of every draft.

        New messages are numbered after the last of their thread. `shown_spaces` are the paths of the shared spaces
        whose memories the model saw, so that forgetting one of those can find these replies. With `awaits_reply`,
        the extractor holds back for a while, so that it reads a question together with its reply.
        """
        space = transaction.open(path)
        by_id = {item.row.id: item for item in drafts}
        stored = transaction.latest(space.id, by_id)
        last_seq: dict[str | None, int] = {}
        new, edited = [], []
        for row, passages in by_id.values():
            old = stored.get(row.id)
            if old is None:
                if row.form == MESSAGE:
                    seq = last_seq.get(row.thread_id) or transaction.last_seq(space.id, row.thread_id)
                    last_seq[row.thread_id] = seq + 1
                    row = row._replace(seq=seq + 1)
                new.append(Draft(row, passages))
            elif old.state == "current" and old.text != row.text and old.cause == row.cause:
                row = row._replace(seq=old.seq, namespace=old.namespace, subscope=old.subscope)
                edited.append(Draft(row, passages))

        written = self.insert(transaction, space.id, new)
        if written:
            transaction.log("write", path, [row.id for row in written])
        written += self.save(transaction, edited)
        if any(row.pending == QUEUED for row in written):
            transaction.enqueue("extract", space.id, delay=_REPLY_SECONDS if awaits_reply else None)
        if shown_spaces:
            for shared in transaction.spaces(list(shown_spaces)):
                transaction.add_reader(shared.id, space.id)
        stored.update((row.id, row) for row in written)
        return [stored[id_] for id_ in by_id]

    def insert(self, transaction: Transaction, space_id: int, drafts: Sequence[Draft]) -> list[Row]:
        """Write drafts exactly as they are, into a space that the transaction has opened."""
        first_passage = next((passages[0] for _, passages in drafts if passages), None)
        if first_passage:
            self._vectorizer.register_write(transaction, first_passage.vector)
        return transaction.insert(space_id, drafts)

    def end(self, transaction: Transaction, row: Row, at: int, cause: str) -> None:
        """Record that a memory stopped being true `at` a time, with nothing in its place."""
        ended = {"state": "superseded", "valid_to": at, "ended_at": transaction.now, "end_cause": cause}
        transaction.amend(row.space_id, [row.pk], **ended)
        if row.form != "plan":
            mark_outdated(transaction, Echoes(transaction, row.space_id).of([row]), at)

    def refresh_ttl(self, rows: Iterable[Row]) -> None:
        """Give each row that has a TTL its full time again."""
        pks_by_ttl: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row in rows:
            if row.ttl is not None:
                pks_by_ttl[row.space_id, row.ttl].append(row.pk)
        if not pks_by_ttl:
            return
        with self._ledger.write() as transaction:
            for (space_id, ttl), pks in sorted(pks_by_ttl.items()):
                if transaction.reopen(space_id):
                    transaction.amend(space_id, pks, expires_at=transaction.now + ttl)


def check_revision(row: Row, expected: int) -> None:
    if row.revision != expected:
        raise ConflictError(f"Memory {row.id!r} has changed: it is at revision {row.revision}, not {expected}.")


def _still_live(transaction: Transaction, row: Row) -> Row:
    """The current revision of a memory that was read before the transaction began."""
    current = transaction.current(row.space_id, row.id) if transaction.reopen(row.space_id) else None
    if current is None or current.expired(transaction.now):
        raise NotFoundError(f"Memory {row.id!r} has just been forgotten or erased.")
    return current


def _delete(transaction: Transaction, space_id: int, rows: Sequence[Row]) -> None:
    space = transaction.reopen(space_id)
    if space is None:
        return
    forget(transaction, space_id, [row.id for row in rows if row.kind], "store")
    plain_items = transaction.latest(space_id, [row.id for row in rows if not row.kind])
    if plain_items:
        transaction.remove(space_id, [row.pk for row in plain_items.values()])
        transaction.log("delete", space.path, list(plain_items))


def _supersede(transaction: Transaction, space_id: int, drafts: Sequence[Draft]) -> list[Draft]:
    """End whatever stands under the drafts' keys, and give each draft its id and the next revision number."""
    possible_ids = {id_ for row, _ in drafts for id_ in (row.key, _spare_id(row))}
    latest = transaction.latest(space_id, possible_ids)
    by_key = {(row.namespace, row.key): row for row in latest.values()}
    taken_ids = set(latest)
    numbered, replaced_items, changed = [], [], []
    for row, passages in drafts:
        old = by_key.get((row.namespace, row.key))
        if old is None:
            key_is_free = row.kind and row.key not in taken_ids
            row = row._replace(id=row.key if key_is_free else _spare_id(row), revision=1)
            taken_ids.add(row.id)
        else:
            created_at = old.created_at if old.live(transaction.now) else row.created_at
            row = row._replace(id=old.id, revision=old.revision + 1, created_at=created_at)
            if old.kind is None:
                replaced_items.append(old.pk)
            elif old.state == "current":
                transaction.amend(space_id, [old.pk], state="superseded", valid_to=row.valid_from, pending=None)
                if old.form == "summary":  # A summary is rewritten often, and only its newest text is worth finding.
                    transaction.drop_passages(space_id, [old.pk])
                changed.append((old, row))
        numbered.append(Draft(row, passages))
    transaction.remove(space_id, replaced_items)
    echoes = Echoes(transaction, space_id)
    for old, new in changed:
        mark_outdated(transaction, echoes_of_old_text(echoes, old, new.text), new.valid_from)
    return numbered
