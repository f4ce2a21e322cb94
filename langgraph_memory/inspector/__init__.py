"""The inspector: a local web page on which to search, browse and correct memories."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from langgraph_memory.errors import MissingExtraError

if TYPE_CHECKING:
    from langgraph_memory.memory import Memory
    from langgraph_memory.scopes import Scope

__all__ = ["serve"]


def serve(
    memory: Memory,
    *,
    scope: Scope | None = None,
    team_ids: Sequence[str] = (),
    port: int = 0,
    open_browser: bool = True,
) -> None:
    """Print the inspector's link, and serve it on loopback until Ctrl-C.

    Args:
        scope: The only scope that the page can reach. Without one, the page offers all of the store's.
        team_ids: The teams of that scope's user, to search in and to share with.
        port: With 0, any free port.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise MissingExtraError("The inspector", "ui")
    from langgraph_memory.inspector.api import Inspector

    Inspector(memory, scope, team_ids).server(port).run(open_browser=open_browser)
