"""The commands that bring memories in and take them out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.jobs import flush_with_progress
from langgraph_memory.cli.options import KINDS, Target, json_option, owner_options
from langgraph_memory.cli.output import counted, one_line, progress, remark, report
from langgraph_memory.cli.owners import check_found, describe_scope
from langgraph_memory.errors import OperationError, UsageError

if TYPE_CHECKING:
    from langgraph_memory.memory import Memory
    from langgraph_memory.transfer.report import ImportReport

_EXPORT_FORMATS = ["jsonl", "csv", "markdown", "discovery-engine"]
_HISTORY_FORMATS = ["chatgpt", "claude", "openai-messages", "mcp-memory", "letta"]
_IMPORT_FORMATS = [*_EXPORT_FORMATS, "json", "sqlite", "mem0", "memory-bank", "cosmos", *_HISTORY_FORMATS]
_MAX_OWNERS_LISTED = 10
_MAX_PASSAGES_AWAITED = 500
"""Unless it is told to, `import` does not wait for more. The local model needs up to a minute for this many."""

_structured_option = click.option(
    "--structured", is_flag=True, help="For a data store without content: text as a field."
)


def _parse_pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in pair for pair in given):
        raise click.BadParameter(f"write it as {option.metavar}.")
    return dict(pair.split("=", 1) for pair in given)


@click.command("import")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@owner_options
@click.option("--format", type=click.Choice(_IMPORT_FORMATS), help="Needed only where the file does not show it.")
@click.option("--dry-run", is_flag=True, help="Report what would happen, and change nothing.")
@click.option("--replace", is_flag=True, help="Also end earlier imports that this source no longer has.")
@click.option(
    "--column", "columns", metavar="FIELD=NAME", multiple=True, callback=_parse_pairs, help="Such as text=body."
)
@click.option(
    "--map-user", "users", metavar="OLD=NEW", multiple=True, callback=_parse_pairs, help="Rename a user of the file."
)
@click.option("--keep-users", is_flag=True, help="Give --user or --team only the records that name no owner.")
@click.option("--table", metavar="NAME", help="A SQLite table, or the key of the list in a JSON object.")
@click.option("--query", metavar="SQL", help="A SQLite query to read instead of a table.")
@click.option("--kind", type=KINDS, help="The kind of memory that notes become.")
@click.option("--encoding", metavar="NAME", help="Default: UTF-8. Excel's Shift_JIS is cp932.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read a date such as 01/02/2026.")
@click.option("--timezone", metavar="ZONE", help="Of times that name none, such as Asia/Tokyo. Default: UTC.")
@click.option("--history", type=click.Path(exists=True, dir_okay=False), help="mem0's history.db, to go with its JSON.")
@click.option("--source-name", metavar="NAME", help="Identifies the source, even if its path changes.")
@click.option("--wait/--no-wait", default=None, help="Whether to wait until all is embedded. Default: if it is little.")
@json_option
def import_command(
    target: Target, source: Path, as_json: bool, wait: bool | None, dry_run: bool, **options: Any
) -> None:
    """Bring in a chat export, a file, or a folder of Markdown.

    Records keep their own user ids, unless all have the same one and --user or --team names another.
    Run it again to pick up changes, or to go on after an interruption. The exit status is 1 if any record was bad.
    """
    scope = target.scope_if_named()
    if target.user_from_environment:
        # A user who is only the environment's default must not be given the records of another person's file.
        options["keep_users"] = True
    with _open_for_import(target, dry_run=dry_run) as memory:
        with progress(f"Importing {source.name}") as update:
            outcome = memory.import_from(
                source,
                target.handle(memory) if scope else None,
                dry_run=dry_run,
                progress=lambda so_far: update(so_far.scopes.total()),
                **options,
            )
        for problem in outcome.problems:
            click.echo(one_line(problem), err=True)
        owners = [{**scope.ids(), "records": count} for scope, count in outcome.scopes.most_common()]
        report(as_json, vars(outcome) | {"scopes": owners, "dry_run": dry_run}, _summary(outcome, dry_run))
        if not dry_run:
            _embed_or_leave_queued(memory, wait)
    if outcome.problems:
        raise SystemExit(1)


@contextmanager
def _open_for_import(target: Target, *, dry_run: bool) -> Iterator[Memory]:
    """Open the store without background work, so that nothing is embedded until every record is stored.

    If there is no store yet, a dry run uses an empty temporary one.
    """
    with ExitStack() as stack:
        try:
            memory = target.open(create=not dry_run)
        except UsageError:
            if not dry_run:
                raise
            folder = stack.enter_context(TemporaryDirectory())
            memory = Target(folder).open(create=True)
        yield stack.enter_context(memory)


def _summary(outcome: ImportReport, dry_run: bool) -> str:
    lines = [f"{'Dry run of' if dry_run else 'Imported'} {outcome.format}: {outcome}."]
    for scope, count in outcome.scopes.most_common(_MAX_OWNERS_LISTED):
        lines.append(f"  {describe_scope(scope)}: {counted(count, 'record')}")
    more = len(outcome.scopes) - _MAX_OWNERS_LISTED
    if more > 0:
        lines.append(f"  and {more:,} more")
    lines += map(one_line, outcome.remarks)
    if outcome.hosted_embedder and outcome.tokens:
        verb = "would" if dry_run else "will"
        lines.append(f"Embedding {verb} send about {counted(outcome.tokens, 'token')} to {outcome.hosted_embedder}.")
    return "\n".join(lines)


def _embed_or_leave_queued(memory: Memory, wait: bool | None) -> None:
    if wait or (wait is None and memory.status().unembedded <= _MAX_PASSAGES_AWAITED):
        _wait_for_vectors(memory, must_finish=bool(wait))
    if waiting := memory.status().unembedded:
        remark(
            f"They are found by keywords now. {counted(waiting, 'passage')} will be embedded in the background of "
            "`chat` or your app, or at once by `langgraph-memory worker --once`."
        )


def _wait_for_vectors(memory: Memory, *, must_finish: bool) -> None:
    """Raise if anything is left without a vector. Unless it `must_finish`, work may go on waiting for a rate limit."""
    all_failures = flush_with_progress(memory, "Embedding", lambda status: status.unembedded)
    failures = sorted((each for each in all_failures if each.job == "embed"), key=lambda each: each.rate_limited)
    if failures and not must_finish and all(failure.rate_limited for failure in failures):
        return
    if left := memory.status().unembedded:
        cause = f" {failures[0].error}" if failures else ""
        raise OperationError(
            f"The records are stored and found by keywords, but {counted(left, 'passage')} could not be embedded."
            f"{cause} Run `langgraph-memory retry` once the embedder works."
        )


@click.command("export")
@click.argument("file", type=click.Path(path_type=Path))
@owner_options
@click.option("--format", type=click.Choice(_EXPORT_FORMATS), help="Default: by the name. With no suffix, Markdown.")
@_structured_option
@json_option
def export_command(target: Target, file: Path, format: str | None, structured: bool, as_json: bool) -> None:
    """Write one owner's memories to a file.

    jsonl holds everything, with history. The other formats hold what can be recalled now. It fails if it finds no
    memory.
    """
    scope = target.scope()
    with target.open() as memory, progress(f"Exporting to {file.name}"):
        count = memory.export(target.handle(memory), file, format=format, structured=structured)
        all_scopes = memory.scopes()
    check_found(count, scope, all_scopes)
    exported = counted(count, "memory", "memories")
    report(as_json, {"exported": count}, f"Exported {exported} of {describe_scope(scope)} to {file}.")


@click.command("push")
@click.argument("data_store", required=False)
@owner_options
@_structured_option
@json_option
def push_command(target: Target, data_store: str | None, structured: bool, as_json: bool) -> None:
    """Copy one owner's memories to Agent Search.

    DATA_STORE is a full resource name, by default $LANGGRAPH_MEMORY_AGENT_SEARCH. What was pushed before and has since
    been forgotten or erased is deleted there.
    """
    scope = target.scope()
    with target.open() as memory, progress("Pushing"):
        count = memory.push(target.handle(memory), data_store, structured=structured)
    report(as_json, {"pushed": count}, f"Pushed {counted(count, 'memory', 'memories')} of {describe_scope(scope)}.")
