"""The `langgraph-memory` command. Its modules import only click at the top, so that `--help` is quick."""

from importlib import import_module
from typing import Any

import click

from langgraph_memory.cli.failures import plain_errors

_SECTIONS = {
    "Memories": {
        "chat": "chat",
        **dict.fromkeys(["search", "list", "show", "history", "profile"], "reading"),
        **dict.fromkeys(["add", "share", "forget", "erase"], "writing"),
    },
    "Transfer": dict.fromkeys(["import", "export", "push"], "transfer"),
    "Background work": dict.fromkeys(["status", "retry", "consolidate", "worker", "reindex"], "jobs"),
    "The store": dict.fromkeys(["audit", "prune", "backup", "doctor", "migrate"], "upkeep"),
    "Servers": dict.fromkeys(["mcp", "ui"], "servers"),
}
"""Each command's module, in which it is `<name>_command`."""
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_MODULES[cmd_name]}"), f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(f"{name:11}", it.get_short_help_str(100)) for name, it in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        with plain_errors():
            return super().invoke(ctx)


@click.group("langgraph-memory", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="langgraph-memory")
def main() -> None:
    """Long-term memory for LangGraph agents.

    Options follow the command's name, as in: langgraph-memory chat --user alice
    """
