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
START_SECONDS = 180
STOP_SECONDS = 60
POLL_SECONDS = 0.05
QUICK_QUEUE = """
import asyncio, sys

real_sleep = asyncio.sleep

def sleep(delay, result=None):
    if sys._getframe(1).f_globals.get("__name__") == "langgraph_runtime_inmem.ops":
        delay = min(delay, 0.02)
    return real_sleep(delay, result)

asyncio.sleep = sleep
"""
"""The server has no setting for how often it looks for new runs. As its `sitecustomize`, this cuts the 0.5 s wait."""
COUNTED_READS = """
import os
from langgraph.checkpoint.sqlite import SqliteSaver

def counted(read):
    def count_and_read(*args, **kwargs):
        with open(os.environ["CHECKPOINT_READS"], "a") as marks:
            marks.write(".")
        return read(*args, **kwargs)
    return count_and_read

for name in ("get_tuple", "list", "get_delta_channel_history"):
    setattr(SqliteSaver, name, counted(getattr(SqliteSaver, name)))
"""


class DevServer:
    """Serves a copy of the project's config and examples, with the store inside the folder that it watches."""

    def __init__(self, folder, within=".", *, reload=True, **env):
        shutil.copy(ROOT / "langgraph.json", folder)
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        self.folder = folder / within
        self.store = self.folder / "memory"
        self.log = folder.with_name(f"{folder.name}.log")
        self.options = ["--no-browser", "--host=127.0.0.1"] + ([] if reload else ["--no-reload"])

        site = folder.with_name(f"{folder.name}-site")
        site.mkdir()
        self._customization = site / "sitecustomize.py"
        self._customization.write_text(QUICK_QUEUE)
        self._reads = site / "reads"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        self.env = {**inherited, **OFFLINE, "LANGGRAPH_MEMORY_PATH": str(self.store), **env}
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))

    def count_checkpoint_reads(self):
        """Call this before the server starts. `checkpoint_reads` is then how often it has read from the saver."""
        self._customization.write_text(QUICK_QUEUE + COUNTED_READS)
        self._reads.touch()
        self.env["CHECKPOINT_READS"] = str(self._reads)

    @property
    def checkpoint_reads(self):
        return self._reads.stat().st_size

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "langgraph_cli", "dev", *self.options, f"--port={port}"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(httpx.TransportError):
                # Plain HTTP needs no certificates, and loading them at each poll is slow.
                if httpx.get(f"{self.url}/ok", verify=False).is_success:
                    return
            if "Application startup failed" in self.log.read_text():
                break
            time.sleep(POLL_SECONDS)
        self.kill()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()[-4000:]}")

    def stop(self):
        """Let the server shut down in order, as it must before a restart."""
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        finally:
            self.kill()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
