"""A loopback stand-in for the Gemini API and Vertex AI, for the real SDKs to talk to.

    with FakeGemini(replies=["Hello.", rate_limit(0.1), Slow(5, "Late.")]) as gemini:
        for name, value in gemini.env.items():
            monkeypatch.setenv(name, value)

A reply is text, a response body (see `answer` and `tool_call`), a `Failure`, or any of them in `Slow`.
"""

import json
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from langgraph_memory.language.terms import count_tokens
from langgraph_memory.testing import HashEmbeddings
from tests.support.loopback import LoopbackServer
from tests.support.schemas import gemini_problem

KEY = "fake-key"
_ROUTE = re.compile(r"/v1(?:beta1?)?(?P<vertex>/publishers/google)?/models/(?P<model>[\w.-]+):(?P<method>\w+)")
_STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


@dataclass
class Failure:
    """A reply that is an HTTP error in Google's format."""

    code: int = 503
    message: str = "The request failed."
    details: tuple = ()


@dataclass
class Slow:
    """A reply that is sent only after a wait."""

    seconds: float
    reply: object = None


@dataclass
class Request:
    """One request that the fake received."""

    path: str
    model: str
    method: str
    headers: dict
    body: dict
    port: int
    """The client's port, which tells connections apart."""

    @property
    def system(self):
        return _text(self.body.get("systemInstruction", {}))

    @property
    def texts(self):
        """The text of each message, or of each content to embed."""
        if "contents" in self.body:
            return [_text(content) for content in self.body["contents"]]
        return [_text(item["content"]) for item in self.body.get("requests", [self.body])]

    @property
    def text(self):
        """All that the model was given to read."""
        return "\n".join(filter(None, [self.system, *self.texts]))


def rate_limit(seconds, *, daily=False, **violation):
    violation = {"quotaId": f"GenerateRequestsPer{'Day' if daily else 'Minute'}PerProjectPerModel", **violation}
    details = (
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
    )
    return Failure(429, "Quota exceeded.", details)


class FreeTier:
    """The quotas that users of the free tier report. Each model has its own, and each text in a batch counts."""

    def __init__(self):
        self.requests_per_day = {"gemini-3.8-flash": 20, "gemini-3.5-flash-lite": 500}
        self.skipped_seconds = 0
        self.accepted = []
        self.refused = []

    def time(self):
        return time.time() + self.skipped_seconds

    def refusal(self, request):
        """Count a request, or return the `Failure` for one that would exceed a quota."""
        texts = [request.text] if "contents" in request.body else request.texts
        calls = [(at, sent) for at, model, sent in self.accepted if model == request.model]
        today = texts + [text for _, sent in calls for text in sent]
        recent = [(at, sent) for at, sent in calls if at > self.time() - 60]
        this_minute = texts + [text for _, sent in recent for text in sent]
        if "contents" in request.body:
            quotas = [("GenerateRequestsPerDay", len(today), self.requests_per_day.get(request.model, 0))]
        else:
            quotas = [
                ("EmbedContentRequestsPerDayPerUser", len(today), 1000),
                ("EmbedContentRequestsPerMinutePerUser", len(this_minute), 100),
                ("EmbedContentInputTokensPerMinutePerUser", sum(map(count_tokens, this_minute)), 30_000),
            ]
        for name, used, limit in quotas:
            if used > limit:
                self.refused.append(request)
                delay = recent[0][0] + 60 - self.time() if recent else 60
                quota = {"quotaId": f"{name}PerProjectPerModel-FreeTier", "quotaValue": str(limit)}
                return rate_limit(round(delay, 3), **quota, quotaDimensions={"model": request.model})
        self.accepted.append((self.time(), request.model, texts))
        return None


def answer(*parts, finish="STOP"):
    """A response body. A part is text or a part's JSON."""
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    candidate = {"content": {"role": "model", "parts": parts}} if parts else {}
    if not finish:
        return {"candidates": [candidate]}
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 7, "totalTokenCount": 18}
    return {"candidates": [{**candidate, "finishReason": finish}], "usageMetadata": usage}


def tool_call(name, **args):
    return answer({"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"})


def blocked_prompt():
    return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}


def _text(content):
    return "\n".join(part["text"] for part in content.get("parts", []) if "text" in part)


class FakeGemini(LoopbackServer):
    """The server, which keeps every request. `replies` scripts its chat calls, and `embeddings` its embedding calls.

    Each is a list that is used up in order, or a function of the `Request`. `None`, or an empty list, gives the
    ordinary answer: "OK.", or vectors by which texts that share words are similar.
    """

    def __init__(self, replies=(), embeddings=()):
        super().__init__(_Handler)
        self.replies = replies if callable(replies) else list(replies)
        self.embeddings = embeddings if callable(embeddings) else list(embeddings)
        self.requests = []
        self.tier = None
        """A `FreeTier`, or `None` for no quotas."""
        self._closing = threading.Event()

    def __exit__(self, *_):
        self._closing.set()
        super().__exit__()

    @property
    def env(self):
        return {"GOOGLE_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url, "GOOGLE_VERTEX_BASE_URL": self.url}

    @property
    def chats(self):
        return [request for request in self.requests if "contents" in request.body]

    @property
    def embeds(self):
        return [request for request in self.requests if "contents" not in request.body]

    def respond(self, request):
        self.requests.append(request)
        if refusal := _refusal(request) or (self.tier and self.tier.refusal(request)):
            return refusal
        is_chat = "contents" in request.body
        script = self.replies if is_chat else self.embeddings
        reply = None
        if callable(script):
            reply = script(request)
        elif script:
            reply = script.pop(0)
        if isinstance(reply, Slow):
            self._closing.wait(reply.seconds)
            reply = reply.reply
        if reply is not None:
            return reply
        return "OK." if is_chat else _vectors(request)


def _vectors(request):
    vectors = []
    for item, text in zip(request.body.get("requests", [request.body]), request.texts, strict=True):
        size = item.get("embedContentConfig", item).get("outputDimensionality", 3072)
        bare = re.sub(r"^(task: search result \| query|title: none \| text): ", "", text)
        vectors.append({"values": HashEmbeddings(size).embed_query(bare)})
    return {"embeddings": vectors} if "requests" in request.body else {"embedding": vectors[0]}


def _refusal(request):
    """Return a `Failure` for a request that the real service is known to refuse."""
    body = request.body
    if request.headers.get("x-goog-api-key") != KEY:
        return Failure(400, "API key not valid.")
    if int(request.headers.get("x-server-timeout", 10)) < 10:
        return Failure(400, "The deadline is too short. The minimum is 10s.")
    # With a key, the SDK leaves the location out of the path, so the fake reads it where the SDK would.
    location = os.environ.get("GOOGLE_CLOUD_LOCATION", "global")
    is_elsewhere = "/publishers/" in request.path and location not in ("global", "us", "eu")
    if is_elsewhere and request.model == "gemini-embedding-2":
        name = f"projects/p/locations/{location}/publishers/google/models/{request.model}"
        return Failure(404, f"Publisher Model `{name}` was not found.")
    if len(body.get("requests", ())) > 100:
        return Failure(400, "At most 100 requests can be in one batch.")
    if any(not 128 <= item.get("outputDimensionality", 3072) <= 3072 for item in body.get("requests", ())):
        return Failure(400, "The output dimensionality is out of range.")
    if "contents" not in body:
        return None if all(request.texts) else Failure(400, "The content is empty.")
    if not body["contents"] or not all(content.get("parts") for content in body["contents"]):
        return Failure(400, "The contents must not be empty.")
    if body["contents"][-1].get("role") == "model":
        return Failure(400, "A request must not end with a model turn.")
    config = body.get("generationConfig", {})
    if "responseJsonSchema" in config:
        if config.get("responseMimeType") != "application/json" or "responseSchema" in config:
            return Failure(400, "responseJsonSchema needs the MIME type of JSON, and no responseSchema.")
        if problem := gemini_problem(config["responseJsonSchema"]):
            return Failure(400, problem)
    calls = 0
    role = None
    for content in body["contents"]:
        if sum("functionResponse" in part for part in content["parts"]) != calls:
            return Failure(400, "Each function call must be followed by its response.")
        calls = sum("functionCall" in part for part in content["parts"])
        if calls and role != "user":
            return Failure(400, "A function call must come right after a user turn or a function response.")
        role = content.get("role")
    return None


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP for a `FakeGemini`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # A client that timed out has hung up.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = Failure(404, "No such route.")
        if route := _ROUTE.match(self.path):
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.path, route["model"], route["method"], headers, body, self.client_address[1])
            reply = self.server.fake.respond(request)
        if isinstance(reply, Failure):
            status = _STATUSES.get(reply.code, "UNAVAILABLE")
            error = {"code": reply.code, "status": status, "message": reply.message, "details": reply.details}
            self._send(reply.code, "application/json", json.dumps({"error": error}))
        elif route["method"] == "streamGenerateContent":
            chunks = [reply]
            if isinstance(reply, str):
                *words, last = re.split(r"(?<= )", reply)
                chunks = [*(answer(word, finish=None) for word in words), answer(last)]
            self._send(200, "text/event-stream", "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))
        else:
            self._send(200, "application/json", json.dumps(answer(reply) if isinstance(reply, str) else reply))

    def _send(self, code, kind, text):
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
