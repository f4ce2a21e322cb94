"""Starts the web chat: `python -m examples.assistant`."""

import click

from examples.assistant.app import chat_server
from langgraph_memory import LangGraphMemoryError, Memory


@click.command()
@click.option("--user", default="me", show_default=True, help="Whose memory to use.")
@click.option("--path", help="The store's folder. The default is in your data folder.")
@click.option("--port", default=0, help="The default is any free port.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page.")
def main(user: str, path: str | None, port: int, browser: bool) -> None:
    """Chat with a personal assistant that remembers."""
    try:
        with Memory(path) as memory:
            chat_server(memory, user, port).run(open_browser=browser)
    except LangGraphMemoryError as error:
        raise click.ClickException(str(error)) from error


main()
