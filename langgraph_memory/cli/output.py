"""Prints results to stdout, and remarks and progress to stderr.

Stored text is escaped on the way, so that a terminal never reads it as a control sequence or as markup.
"""

import dataclasses
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone, tzinfo
from typing import Any

import click

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLUMN_GAP = 2
_MIN_LAST_COLUMN_WIDTH = 30


def printable(text: object) -> str:
    """Escape the characters that would control a terminal or reorder a line. Line feeds and tabs stay."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text).replace("\r\n", "\n"))


def one_line(text: object, max_length: int | None = None) -> str:
    """Escape the text, put it on one line, and cut it to `max_length`."""
    flat = printable(text).replace("\n", "↵").replace("\t", " ")
    if max_length is None or len(flat) <= max_length:
        return flat
    return f"{flat[: max_length - 1]}…"


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """Write a number with its noun, as in "1 job" or "2,000 jobs"."""
    noun = singular if number == 1 else (plural or f"{singular}s")
    return f"{number:,} {noun}"


def say(text: object, *, nl: bool = True) -> None:
    """Print a result to stdout."""
    click.echo(printable(text), nl=nl)


def remark(text: object) -> None:
    """Print a remark to stderr, where it stays out of a pipe."""
    click.secho(printable(text), err=True, dim=True)


def _to_json_value(value: Any) -> Any:
    """Convert what orjson does not: a dataclass or named tuple becomes an object, and anything else a string."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    return str(value)


def say_json(data: Any) -> None:
    """Print one line of UTF-8 JSON, whatever the terminal's encoding. Dataclasses and dates may be part of `data`."""
    import orjson

    # orjson would print a dataclass's cached properties along with its fields, so dataclasses are converted here.
    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
    line = orjson.dumps(data, _to_json_value, options).decode()
    click.echo(printable(line).encode())


def report(as_json: bool, data: Any, text: str) -> None:
    """Print the outcome of a command: `data` for a program, or `text` for a person."""
    if as_json:
        say_json(data)
    else:
        say(text)


def _cell(value: object, zone: tzinfo) -> str:
    if isinstance(value, datetime):
        from langgraph_memory.support.clock import to_local

        return to_local(value, zone).isoformat(" ", "minutes").removesuffix("+00:00")
    return "" if value is None else one_line(value)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    empty: str = "Nothing found.",
    zone: tzinfo = timezone.utc,
) -> None:
    """Print columns on a terminal, where the last one wraps. In a pipe, print one tab-separated line per row."""
    cells = [[_cell(value, zone) for value in row] for row in rows]
    if not cells:
        remark(empty)
    elif not sys.stdout.isatty():
        click.echo("\n".join("\t".join(row) for row in [headers, *cells]))
    else:
        _print_columns(headers, cells)


def _print_columns(headers: Sequence[str], cells: list[list[str]]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    *fixed_columns, _ = zip(headers, *cells, strict=True)
    fixed_width = sum(max(map(cell_len, column)) + _COLUMN_GAP for column in fixed_columns)
    if console.width - fixed_width < _MIN_LAST_COLUMN_WIDTH:
        # The terminal is too narrow for the last column, so each row's last cell goes on a line of its own.
        for *first, last in cells:
            click.secho("  ".join(filter(None, first)), dim=True)
            click.echo(f"  {last}")
        return
    columns = [Column(header, no_wrap=True, style="dim") for header in headers[:-1]]
    grid = Table(*columns, Column(headers[-1], overflow="fold"), box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*row)
    console.print(grid)


def print_fields(values: Mapping[str, object], zone: tzinfo = timezone.utc) -> None:
    """Print each name and value on a line, and leave out the empty values."""
    cells = {name: _cell(value, zone) for name, value in values.items()}
    shown = {name: cell for name, cell in cells.items() if cell}
    width = max(map(len, shown), default=0) + _COLUMN_GAP
    for name, cell in shown.items():
        click.echo(click.style(name.ljust(width), dim=True) + cell)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a progress bar if stderr is a terminal, and yield a function that updates it. Without a total it pulses."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(one_line(description), total=total)

        def update(done: int, total: int | None = None, description: str | None = None) -> None:
            bar.update(task, completed=done, total=total, description=description)

        yield update
