"""Serves the page, and the chat's methods as `POST /api/NAME`, to one browser on this machine."""

import mimetypes
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from secrets import compare_digest, token_urlsafe
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from examples.assistant.chat import Chat
from examples.assistant.run import classes_of
from langgraph_memory import AccessError, LangGraphMemoryError, UsageError

USUAL_PORT = 8642
"""On the same port, a tab that was left open can go on after a restart."""
STATIC = Path(__file__).with_name("static")
HEADERS = {
    # Whatever a reply holds, the browser loads nothing from elsewhere and runs only the page's own scripts.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def web_app(chat: Chat, secret: str) -> Starlette:
    """Each call must carry the secret, which keeps out other web pages and other users of the machine."""

    def route(method: Any) -> Route:
        checked = validate_call(method)

        async def endpoint(request: Request) -> Response:
            if not compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {secret}".encode()):
                return refusal(401, AccessError("Open the link that was printed in the terminal."))
            arguments = None
            with suppress(ValueError):
                arguments = await request.json()
            if not isinstance(arguments, dict):
                return refusal(400, UsageError("The request must be a JSON object."))
            try:
                return JSONResponse(await checked(**arguments))
            except ValidationError as error:
                problem = error.errors()[0]
                return refusal(400, UsageError(f"{problem['loc'][0]}: {problem['msg']}."))
            except LangGraphMemoryError as error:
                return refusal(400 if isinstance(error, UsageError) else 503, error)

        return Route(f"/api/{method.__name__}", endpoint, methods=["POST"])

    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may say text/plain.
    methods = [chat.overview, chat.read, chat.send, chat.progress, chat.stop, chat.learn, chat.forget, chat.restore]
    routes = [*map(route, methods), Mount("/", StaticFiles(directory=STATIC, html=True))]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=add_headers)])


async def add_headers(request: Request, call_next: RequestResponseEndpoint) -> Response:
    response = await call_next(request)
    response.headers.update(HEADERS)
    return response


def refusal(status: int, error: LangGraphMemoryError) -> Response:
    return JSONResponse({"error": str(error), "classes": classes_of(error)}, status)


def listen(port: int | None) -> socket.socket:
    """Listen on loopback only. With no port given, take the usual one if it is free."""
    if port is None:
        with suppress(OSError):
            return listen(USUAL_PORT)
    return socket.create_server(("127.0.0.1", port or 0))


def serve(chat: Chat, listener: socket.socket, *, open_browser: bool) -> None:
    """Print the link, and serve until Ctrl-C."""
    secret = token_urlsafe(32)
    link = f"http://127.0.0.1:{listener.getsockname()[1]}/#secret={secret}"
    config = uvicorn.Config(web_app(chat, secret), ws="none", log_level="warning", timeout_graceful_shutdown=2)
    with TemporaryDirectory() as private, suppress(KeyboardInterrupt):
        print(f"Open {link}\nKeep the link to yourself. Press Ctrl-C to stop.", flush=True)
        if open_browser:
            # Other users can read a browser's arguments, so it is given a private file that leads to the link.
            opener = Path(private, "open.html")
            opener.write_text(f'<meta http-equiv="refresh" content="0;url={link}">', encoding="utf-8")
            threading.Thread(target=webbrowser.open, args=(opener.as_uri(),), daemon=True).start()
        uvicorn.Server(config).run([listener])
