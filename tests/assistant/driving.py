"""The example's command in a process of its own, and a loopback Gemini for it."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from langgraph_memory.forgetting.judge import INSTRUCTIONS as JUDGE_INSTRUCTIONS
from tests.support.gemini import FakeGemini
from tests.support.judge import forgetting

ROOT = Path(__file__).parents[2]
SETTING_PREFIXES = ("GOOGLE_", "GEMINI_", "LANGGRAPH_MEMORY_", "LANGSMITH_", "LANGCHAIN_")


class Command:
    """Runs for the length of a `with` block. `env` has its only keys and settings."""

    def __init__(self, path, env, *options):
        self.path = path
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}
        line = [sys.executable, "-m", "examples.assistant", "--no-browser", "--path", path, "--port", "0", *options]
        self.process = subprocess.Popen(line, cwd=ROOT, env=inherited | env, stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().split()[1]
        self.address, self.secret = self.link.split("/#secret=")
        self.port = self.address.rpartition(":")[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdout.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def press_ctrl_c(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait()


class Held:
    """A reply that the model gives only once the test has set `released`."""

    def __init__(self, reply="Late."):
        self.reply = reply
        self.asked = threading.Event()
        self.released = threading.Event()


class Model(FakeGemini):
    """Plays the assistant with `answers`, the extractor with `facts`, and the judge of requests with `to_forget`."""

    def __init__(self):
        super().__init__(replies=self._reply)
        self._held = []
        self.reset()

    def __exit__(self, *exception):
        self.reset()
        super().__exit__(*exception)

    def reset(self):
        for held in self._held:
            held.released.set()
        self.answers = []
        """The assistant's next replies. After them it says "OK."."""
        self.facts = {}
        """For words of a user's message, the fact that is drawn from it."""
        self.extractor_failure = None
        self.to_forget = []
        self.prompts = []
        """The text of each request to the assistant."""

    def _reply(self, request):
        if "tools" in request.body:
            return self._answer(request)
        asked = json.loads(request.texts[-1])
        if request.system == JUDGE_INSTRUCTIONS:
            return forgetting(*self.to_forget)(asked)
        ops = [
            {"op": "add", "text": fact, "sources": [message["id"]]}
            for message in asked["messages"]
            for words, fact in self.facts.items()
            if message["role"] == "user" and words in message["text"]
        ]
        return self.extractor_failure or json.dumps({"ops": ops, "summary": ""})

    def _answer(self, request):
        self.prompts.append(request.text)
        answer = self.answers.pop(0) if self.answers else None
        if not isinstance(answer, Held):
            return answer
        self._held.append(answer)
        answer.asked.set()
        answer.released.wait()
        return answer.reply
