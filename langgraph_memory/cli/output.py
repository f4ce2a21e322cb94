"""Results go to stdout, remarks and progress to stderr. Stored text is never read as an escape or as markup."""

import dataclasses
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spells out the characters that would command a terminal or reorder a line. Line feeds and tabs stay."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text).replace("\r\n", "\n"))


def one_line(text: object, most: int | None = None) -> str:
    flat = printable(text).replace("\n", "↵").replace("\t", " ")
    return flat if most is None or len(flat) <= most else f"{flat[: most - 1]}…"


def counted(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def say(text: object, *, nl: bool = True) -> None:
    click.echo(printable(text), nl=nl)


def note(text: object) -> None:
    click.secho(printable(text), err=True, dim=True)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else str(value)


def say_json(data: Any) -> None:
    """One line of UTF-8, whatever the terminal's encoding. Dataclasses and dates may be part of `data`."""
    import orjson

    options = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
    click.echo(printable(orjson.dumps(data, _plain, options).decode()).encode())


def report(as_json: bool, data: Any, text: str) -> None:
    """The outcome of a command: `data` for a program, or `text` for a person."""
    if as_json:
        say_json(data)
    else:
        say(text)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes").removesuffix("+00:00")
    return "" if value is None else one_line(value)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "Nothing found.") -> None:
    """Columns on a terminal, of which the last wraps. In a pipe, one tab-separated line a row."""
    if not (cells := [[_cell(value) for value in row] for row in rows]):
        note(empty)
    elif not sys.stdout.isatty():
        click.echo("\n".join("\t".join(row) for row in [headers, *cells]))
    else:
        _draw(headers, cells)


def _draw(headers: Sequence[str], cells: list[list[str]]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    taken = sum(max(map(cell_len, column)) + 2 for column in list(zip(headers, *cells, strict=True))[:-1])
    if console.width - taken < 30:  # too narrow for a column: the last cell goes below the others
        for *first, last in cells:
            click.secho("  ".join(filter(None, first)), dim=True)
            click.echo(f"  {last}")
        return
    columns = [Column(header, no_wrap=True, style="dim") for header in headers[:-1]]
    grid = Table(*columns, Column(headers[-1], overflow="fold"), box=None, pad_edge=False)
    for row in cells:
        grid.add_row(*row)
    console.print(grid)


def fields(values: Mapping[str, object]) -> None:
    """A name and a value a line, leaving out those that are empty."""
    shown = {name: cell for name, value in values.items() if (cell := _cell(value))}
    width = max(map(len, shown), default=0) + 2
    for name, cell in shown.items():
        click.echo(click.style(name.ljust(width), dim=True) + cell)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar on stderr, on a terminal only. Yields `update(done, total=None, doing=None)`; with no total, it pulses."""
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
        yield lambda done, total=None, doing=None: bar.update(task, completed=done, total=total, description=doing)
