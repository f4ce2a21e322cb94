"""The `chat` command, which runs the graph of the three nodes in a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from langgraph_memory.cli.options import Target, json_option, member_options
from langgraph_memory.cli.output import one_line, remark, say, say_json
from langgraph_memory.errors import LangGraphMemoryError, ModelError

if TYPE_CHECKING:
    from langchain_core.runnables import RunnableConfig
    from langgraph.graph.state import CompiledStateGraph

_RECALLED_WIDTH = 200


def _input_lines() -> Iterator[str]:
    if not sys.stdin.isatty():
        yield from (line.decode("utf-8-sig") for line in sys.stdin.buffer)
        return
    with suppress(ImportError):
        import readline  # noqa: F401  # Importing it gives input() line editing and history.
    with suppress(EOFError):
        while True:
            yield input("> ")
    say("")


def _stream(graph: CompiledStateGraph[Any, Any, Any, Any], config: RunnableConfig, text: str) -> Iterator[Any]:
    from langgraph_memory.models.failures import model_error

    try:
        yield from graph.stream({"messages": [("user", text)]}, config, stream_mode=["messages", "custom"])
    except LangGraphMemoryError:
        raise
    except Exception as error:  # `respond` lets the model's own exceptions through.
        raise model_error(error, "The chat model") from error


def _run_turn(graph: CompiledStateGraph[Any, Any, Any, Any], config: RunnableConfig, text: str, as_json: bool) -> None:
    from langgraph_memory.models.messages import ANNOTATION_KEY

    reply = ""
    events: dict[str, Any] = {}
    for mode, item in _stream(graph, config, text):
        if mode == "custom":
            events.update(item[ANNOTATION_KEY])
            continue
        chunk, metadata = item
        if metadata["langgraph_node"] == "respond":
            reply += chunk.text
            if not as_json:
                say(chunk.text, nl=False)
    if as_json:
        say_json({"thread_id": config["configurable"]["thread_id"], "message": text, "reply": reply, **events})
        return
    say("")
    if not events["report"].get("quoted"):  # With no model, the reply has already quoted the recalled memories.
        for recalled in events["recalled"]:
            _print_recalled(recalled)


def _print_recalled(recalled: dict[str, Any]) -> None:
    label = f"{recalled['date']} {recalled['speaker'] or recalled['kind']}"
    if recalled["outdated"]:
        label += " (outdated)"
    click.secho(one_line(f"  recalled {recalled['id']} {label}: {recalled['text']}", _RECALLED_WIDTH), dim=True)


@click.command("chat")
@member_options
@click.option("--thread", metavar="ID", help="The conversation to begin or continue. Default: a new one.")
@click.option("--model", metavar="PROVIDER:MODEL", help="The chat model. Default: Gemini, if a key is set.")
@json_option
def chat_command(target: Target, thread: str | None, model: str | None, as_json: bool) -> None:
    """Chat with an assistant that remembers you.

    Each reply is followed by the memories recalled for it. With no model, the reply quotes them.
    Piped input is read as UTF-8, one message per line; --json prints one object per turn.
    """
    from langgraph_memory.scopes import check_id
    from langgraph_memory.storage.rows import new_id

    ids = {**target.user_scope().ids(), "team_ids": list(target.teams), "timezone": target.zone}
    thread = new_id() if thread is None else check_id("--thread", thread)
    config: RunnableConfig = {"configurable": {**ids, "thread_id": thread}}
    with target.open(create=True, background=None, consolidate=None, model=model) as memory:
        graph = memory.graph()
        interactive = sys.stdin.isatty()
        if not as_json:
            hint = " Ctrl-D ends the chat." if interactive else ""
            remark(f"Thread {thread} in {memory.path}.{hint}")
        for line in _input_lines():
            text = line.strip()
            if not text:
                continue
            try:
                _run_turn(graph, config, text, as_json)
            except ModelError as error:
                if not interactive:
                    raise
                remark(f"\nError: {error} Your message was kept.")
