"""Commands that serve memory to other programs."""

from __future__ import annotations

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.options import Target, member_options
from langgraph_memory.cli.output import say, say_json
from langgraph_memory.errors import MissingExtraError
from langgraph_memory.mcp.environment import drop_empty_variables, variables_to_pass

if TYPE_CHECKING:
    from langgraph_memory.handle import Handle


def _client_entry(target: Target, prefix: str) -> dict[str, Any]:
    """Return the command and arguments with which a client starts this same server from any folder."""
    from langgraph_memory.settings import load_settings

    script = shutil.which("langgraph-memory", path=Path(sys.executable).parent)
    command, *args = [script] if script else [sys.executable, "-m", "langgraph_memory"]
    options = [
        ("path", load_settings(path=target.path).path.expanduser().absolute()),
        ("user", target.user),
        *(("team", team) for team in target.teams),
        ("tenant", target.tenant),
        ("agent", target.agent),
        ("timezone", target.zone),
        ("prefix", prefix),
    ]
    flags = [f"--{name}={value}" for name, value in options if value]
    return {"command": command, "args": [*args, "mcp", *flags]}


@click.command("mcp")
@member_options
@click.option("--prefix", default="", help="Goes before each tool's name, such as work_.")
@click.option("--add-to-gemini", is_flag=True, help="Do not serve: add this server to ./.gemini/settings.json.")
@click.option("--json", "as_json", is_flag=True, help="Do not serve: print the entry for any MCP client.")
def mcp_command(target: Target, prefix: str, add_to_gemini: bool, as_json: bool) -> None:
    """Serve one user's memory to an MCP client, over stdio.

    Its tools search, fetch, save, forget and restore. They also read the memories of each --team.
    """
    target.user_scope()  # This refuses a missing user before anything is written or served.
    try:
        from langgraph_memory.mcp.server import build_server, server_name
    except ImportError as error:  # The package is missing or too old.
        raise MissingExtraError("The MCP server", "mcp") from error

    name = server_name(prefix)
    if as_json:
        say_json({"mcpServers": {name: _client_entry(target, prefix)}})
    if add_to_gemini:
        from langgraph_memory.mcp.gemini_settings import add_server

        file = Path(".gemini", "settings.json")
        add_server(file, name, _client_entry(target, prefix), variables_to_pass())
        if not as_json:
            say(f"Added {name} to {file}. Check it with: gemini mcp list")
    elif not as_json:
        drop_empty_variables()
        with ExitStack() as stack:

            def open_handle() -> Handle:
                return stack.enter_context(target.open_handle(create=True, background=None))

            build_server(open_handle, prefix).run()


@click.command("ui")
@member_options
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui_command(target: Target, port: int, no_browser: bool) -> None:
    """Browse, search and edit memories in a browser.

    It listens on this machine only. With nobody named, it shows the whole store.
    """
    from langgraph_memory.inspector import serve

    scope = target.scope_if_named()
    teams = target.teams if target.user else ()  # Without a user, --team names the scope itself.
    # With no background work, the extractor is called only when Retry is pressed.
    with target.open(background=False, consolidate=None) as memory:
        serve(memory, scope=scope, team_ids=teams, port=port, open_browser=not no_browser)
