"""The command that has the extractor read messages, for real or as a dry run."""

from __future__ import annotations

import json
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from langgraph_memory.cli.jobs import check_failures, flush_with_progress
from langgraph_memory.cli.options import Target, json_option, owner_options, timezone_option
from langgraph_memory.cli.output import counted, print_table, progress, remark, report, say_json
from langgraph_memory.cli.owners import describe_scope
from langgraph_memory.errors import OperationError, UsageError

if TYPE_CHECKING:
    from langgraph_memory.records import Change, Preview


@click.command("consolidate")
@click.argument("file", type=click.File("rb"), required=False)
@owner_options
@timezone_option
@click.option(
    "--model", "extractor", metavar="PROVIDER:MODEL", help="The extractor. Default: Gemini Flash-Lite, if a key is set."
)
@click.option("--instructions", "extraction_instructions", metavar="TEXT", help="The app's own rules on what to keep.")
@click.option("--profile-schema", metavar="MODULE:CLASS", help="The Pydantic class of the typed profile.")
@click.option("--dry-run", is_flag=True, help="Call the model and show what would change, but write nothing.")
@click.option("--thread", metavar="ID", help="With --dry-run: read this stored thread of the user afresh.")
@json_option
def consolidate_command(
    target: Target, file: BinaryIO | None, dry_run: bool, thread: str | None, as_json: bool, **settings: Any
) -> None:
    """Draw facts from the turns that were stored with no model.

    This sends those turns to the model, at a bounded rate: one user's, or with nobody named, everyone's.

    With --dry-run, FILE is a conversation to read instead: JSON or JSON Lines of messages with "role" and "content".
    """
    if dry_run:
        _print_preview(_preview(target, file, thread, settings), as_json)
        return
    if file or thread is not None:
        raise UsageError("FILE and --thread need --dry-run. To store a conversation, use `import`.")
    with target.open(consolidate=True, **settings) as memory:
        scope = target.scope_if_named()
        turns = memory.consolidate(scope)
        check_failures(flush_with_progress(memory, "Consolidating", lambda status: status.waiting_turns, turns))
    whose = describe_scope(scope) if scope else "everyone"
    report(as_json, {"turns": turns}, f"Consolidated {counted(turns, 'turn')} of {whose}.")


def _preview(target: Target, file: BinaryIO | None, thread: str | None, settings: dict[str, Any]) -> Preview:
    if file and thread is not None:
        raise UsageError("Pass either FILE or --thread.")
    messages = _read_messages(file) if file else None
    scope = target.scope_if_named() if thread is None else target.user_scope()
    with ExitStack() as stack:
        if file and not target.has_store():
            remark("There is no store, so the conversation is read with nothing known about its user.")
            target = Target(stack.enter_context(TemporaryDirectory()), zone=target.zone)
        memory = stack.enter_context(target.open(create=bool(file), **settings))
        with progress("Reading"):
            return memory.preview_consolidation(scope, messages=messages, thread_id=thread)


def _read_messages(file: BinaryIO) -> Any:
    """Read a JSON list of messages, an object with that list under "messages", or one message a line."""
    try:
        text = file.read().decode("utf-8-sig")
        try:
            data = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            data = [json.loads(line) for line in text.split("\n") if line.strip()]
    except ValueError as error:
        raise UsageError(f"The conversation is not JSON or JSON Lines in UTF-8: {error}.") from None
    return data.get("messages", [data]) if isinstance(data, dict) else data


def _print_preview(preview: Preview, as_json: bool) -> None:
    if as_json:
        say_json(preview)
    else:
        print_table(["Change", "What", "User", "Text"], map(_row, preview.changes), empty="Nothing would change.")
        usage = preview.usage
        tokens = counted(usage.input_tokens + usage.output_tokens, "token")
        remark(f"Nothing was written. This took {counted(usage.calls, 'call')} and {tokens}.")
    if preview.failed:
        raise OperationError(f"Not all messages were read: {preview.failed[0].error}")


def _row(change: Change) -> list[str | None]:
    record = change.record
    what: str = record.kind if record.form == "note" else record.form
    if record.metadata.get("core"):
        what = "profile" if "profile_field" in record.metadata else f"{what}, core"
    text = f"{record.text} (was: {change.old_text})" if change.old_text else record.text
    return [change.event, what, record.scope.user_id, text]
