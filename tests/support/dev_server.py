"""Runs a real `langgraph dev`, offline and with its check for blocking calls on."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
OFFLINE = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGSMITH_TRACING": "false"}
FOREIGN = ("GOOGLE_", "GEMINI_", "LANGGRAPH_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "LSD_")


class DevServer:
    """Serves a copy of the project's config and examples, with the store inside the folder that it watches."""

    def __init__(self, folder, within=".", **env):
        shutil.copy(ROOT / "langgraph.json", folder)
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        self.folder, self.log = folder / within, folder.parent / f"{folder.name}.log"
        self.store = self.folder / "memory"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self.env = {**inherited, **OFFLINE, "LANGGRAPH_MEMORY_PATH": str(self.store), **env}

    def __enter__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--host=127.0.0.1", f"--port={port}"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"{self.url}/ok").is_success:
                    return self
            if "Application startup failed" in self.log.read_text():
                break
            time.sleep(0.2)
        self.__exit__()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()[-4000:]}")

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
