"""Serves the inspector's page and its calls on loopback, behind the guard."""

import mimetypes
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from secrets import token_urlsafe
from tempfile import TemporaryDirectory
from typing import Any

import orjson
import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from langgraph_memory.errors import AccessError, LangGraphMemoryError, NotFoundError, UsageError
from langgraph_memory.inspector.guard import Guard

_STATUSES = {AccessError: 403, NotFoundError: 404, UsageError: 400, LangGraphMemoryError: 503}
"""An error gets the status of the first class that it matches, so subclasses come first."""
_SHUTDOWN_SECONDS = 2


def _json(value: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")


def _refusal(error: LangGraphMemoryError) -> Response:
    """The page goes by the error's classes to say in the reader's language what kind of error it is."""
    status = next(status for error_class, status in _STATUSES.items() if isinstance(error, error_class))
    classes = [each.__name__ for each in type(error).__mro__ if issubclass(each, LangGraphMemoryError)]
    return _json({"error": str(error), "classes": classes}, status)


def _route(function: Callable[..., Any]) -> Route:
    """Make the route that calls `function` with the request's JSON as its arguments."""
    checked = validate_call(function)

    async def endpoint(request: Request) -> Response:
        try:
            arguments = orjson.loads(await request.body())
        except orjson.JSONDecodeError:
            arguments = None
        if not isinstance(arguments, dict):
            return _refusal(UsageError("The request must be a JSON object."))
        try:
            result = await run_in_threadpool(lambda: checked(**arguments))
        except ValidationError as error:
            problem = error.errors()[0]
            argument = ".".join(map(str, problem["loc"]))
            return _refusal(UsageError(f"{argument}: {problem['msg']}."))
        except LangGraphMemoryError as error:
            return _refusal(error)
        return _json(result)

    return Route(f"/api/{function.__name__}", endpoint, methods=["POST"])


class LocalServer:
    """Serves the files in `static/`, and each function as `POST /api/NAME`.

    A function takes the request's JSON as its arguments, checked against its annotations. Its result is sent as JSON.
    """

    def __init__(self, functions: Iterable[Callable[..., Any]], *, port: int = 0) -> None:
        mimetypes.add_type("text/javascript", ".js")  # The Windows registry may say text/plain.
        files = Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
        secret = token_urlsafe(32)
        app = Guard(Starlette(routes=[*map(_route, functions), files]), secret)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise UsageError(f"Cannot listen on port {port}: {error}. Choose another, or 0 for any.") from error
        # Without TCP_NODELAY, the body of each response would follow its headers 40 ms late.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.link = f"http://127.0.0.1:{self._socket.getsockname()[1]}/#secret={secret}"
        """Whoever has this link can use the server, until it stops."""

    def run(self, *, open_browser: bool = False) -> None:
        """Print the link, and serve until Ctrl-C or `stop`."""
        with self._socket, TemporaryDirectory() as private, suppress(KeyboardInterrupt):
            print(f"Open {self.link}\nKeep the link to yourself. Press Ctrl-C to stop.", flush=True)
            if open_browser:
                # Other users can read a browser's arguments, so it is given a private file that leads to the link.
                page = Path(private, "open.html")
                page.write_text(f'<meta http-equiv="refresh" content="0;url={self.link}">', encoding="utf-8")
                threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
            self._server.run([self._socket])

    def stop(self) -> None:
        """Make `run` return soon. Any thread may call this."""
        self._server.should_exit = True
