"""Starts the web chat: `python -m examples.assistant`."""

import os

import click

from examples.assistant.chat import Chat
from examples.assistant.server import USUAL_PORT, listen, serve
from langgraph_memory import LangGraphMemoryError, Memory


@click.command()
@click.option("--user", default="me", show_default=True, help="Whose memory to use.")
@click.option("--path", help="The store's folder. The default is in your data folder.")
@click.option("--port", type=click.IntRange(0, 65535), help=f"The default is {USUAL_PORT}, or else any free port.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page.")
def main(user: str, path: str | None, port: int | None, browser: bool) -> None:
    """Chat with a personal assistant that remembers."""
    try:
        listener = listen(port)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from error
    try:
        with listener, Memory(path) as memory:
            serve(Chat(memory, user), listener, open_browser=browser)
    except LangGraphMemoryError as error:
        raise click.ClickException(str(error)) from error


main()
