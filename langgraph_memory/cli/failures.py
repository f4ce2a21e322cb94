"""Turns whatever goes wrong into a line on stderr and an exit status."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from langgraph_memory.cli.output import note, printable
from langgraph_memory.errors import LangGraphMemoryError, UsageError

_DEBUG = "LANGGRAPH_MEMORY_DEBUG"


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.title()}: {record.getMessage()}")


def _explain(error: Exception) -> str:
    if isinstance(error, LangGraphMemoryError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return f"The input is not valid {error.encoding.upper()}. Convert it first, for example with iconv."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Unexpected {type(error).__name__}: {error}\nSet {_DEBUG}=1 to see the traceback."


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exits with 2 for a mistake in the call, 1 for a failure, and 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may lack Japanese
    logging.getLogger().addHandler(handler := _Warnings(logging.WARNING))
    try:
        yield
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise  # click ends these quietly
    except KeyboardInterrupt:
        note("\nInterrupted.")
        raise click.exceptions.Exit(130) from None
    except Exception as error:
        if os.environ.get(_DEBUG):
            raise
        click.echo(f"Error: {printable(_explain(error))}", err=True)
        raise click.exceptions.Exit(2 if isinstance(error, UsageError) else 1) from error
    finally:
        logging.getLogger().removeHandler(handler)
