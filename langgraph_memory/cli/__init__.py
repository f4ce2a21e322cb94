"""The `langgraph-memory` command. Its modules import slow libraries inside functions, so that `--help` is quick."""

from importlib import import_module
from typing import Any

import click

from langgraph_memory.cli.failures import plain_errors

_SECTIONS = {
    "Memories": ["chat", "search", "list", "show", "history", "profile", "add", "share"],
    "Forgetting": ["forget", "restore", "erase"],
    "Transfer": ["import", "export", "push"],
    "Background work": ["status", "retry", "consolidate", "worker", "reindex"],
    "The store": ["audit", "prune", "backup", "doctor", "migrate"],
    "Servers": ["mcp", "ui"],
}
"""The commands under each heading of `--help`."""
_MODULES = {
    "chat": ["chat"],
    "reading": ["search", "list", "show", "history", "profile"],
    "writing": ["add", "share", "erase"],
    "forgetting": ["forget", "restore"],
    "transfer": ["import", "export", "push"],
    "jobs": ["status", "retry", "worker", "reindex"],
    "consolidation": ["consolidate"],
    "upkeep": ["audit", "prune", "backup", "doctor", "migrate"],
    "servers": ["mcp", "ui"],
}
"""The commands in each module of this package, which defines them as `<name>_command`."""
_NAME_WIDTH = 11
_SUMMARY_WIDTH = 100


class _Commands(click.Group):
    """Imports a command's module only when it is needed, and reports errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in _MODULES.items():
            if cmd_name in names:
                command: click.Command = getattr(import_module(f"{__name__}.{module}"), f"{cmd_name}_command")
                return command
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            rows = []
            for name in names:
                if command := self.get_command(ctx, name):
                    rows.append((name.ljust(_NAME_WIDTH), command.get_short_help_str(_SUMMARY_WIDTH)))
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        with plain_errors():
            return super().invoke(ctx)


@click.group("langgraph-memory", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="langgraph-memory")
def main() -> None:
    """Long-term memory for LangGraph agents.

    Options follow the command's name, as in: langgraph-memory chat --user alice
    """
