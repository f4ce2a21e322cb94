"""A loopback stand-in for the Hugging Face hub, which serves one tiny BERT model under any name."""

import json
import re
from hashlib import sha1
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import numpy as np
from safetensors.numpy import save
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

from tests.support.loopback import LoopbackServer

NEWEST = "a" * 40
POOLING = "1_Pooling/config.json"
_WIDTH = 16
_API = re.compile(r"/api/models/(?P<name>[^/]+/[^/]+)(?:/(?P<call>revision|tree)/(?P<revision>[^/]+))?")
_FILE = re.compile(r"/[^/]+/[^/]+/resolve/(?P<revision>[^/]+)/(?P<file>.+)")


def tiny_model():
    """The files of a model that pools by its first token, which is not the default."""
    random = np.random.default_rng(0)
    weights = {}
    for table in ("word", "position", "token_type"):
        weights[f"embeddings.{table}_embeddings.weight"] = random.normal(size=(8, _WIDTH))
    layer = "encoder.layer.0"
    attention = [f"attention.self.{role}" for role in ("query", "key", "value")]
    for name in (*attention, "attention.output.dense", "intermediate.dense", "output.dense"):
        weights[f"{layer}.{name}.weight"] = random.normal(size=(_WIDTH, _WIDTH)) / _WIDTH
        weights[f"{layer}.{name}.bias"] = np.zeros(_WIDTH)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        weights[f"{name}.LayerNorm.weight"] = np.ones(_WIDTH)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(_WIDTH)
    tokenizer = Tokenizer(WordLevel({"?": 0, "green": 1, "tea": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = Whitespace()
    config = {"model_type": "bert", "hidden_act": "gelu", "hidden_size": _WIDTH, "layer_norm_eps": 1e-12}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 8}
    return {
        "config.json": json.dumps(config).encode(),
        "model.safetensors": save({name: array.astype(np.float32) for name, array in weights.items()}),
        "tokenizer.json": tokenizer.to_str().encode(),
        POOLING: json.dumps({"pooling_mode_cls_token": True}).encode(),
    }


class FakeHub(LoopbackServer):
    """The server. It refuses the files in `failing`, and keeps the revision of each file that is asked for."""

    def __init__(self):
        super().__init__(_Handler)
        self.files = tiny_model()
        self.failing = set()
        self.revisions = set()


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP for a `FakeHub`."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server.fake, unquote(urlsplit(self.path).path)
        route = _API.fullmatch(path) or _FILE.fullmatch(path)
        if route is None:
            return self._send(404, b"", {})
        commit = NEWEST if route["revision"] in (None, "main") else route["revision"]
        if route.re is _API:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": sha1(data).hexdigest()}
                for name, data in hub.files.items()
            ]
            info = {"id": route["name"], "sha": commit, "siblings": [{"rfilename": name} for name in hub.files]}
            return self._send(200, json.dumps(listing if route["call"] == "tree" else info).encode(), {})
        hub.revisions.add(commit)
        data = hub.files.get(route["file"])
        if data is None:
            return self._send(404, b"", {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
        if route["file"] in hub.failing:
            return self._send(403, b"", {})
        return self._send(200, data, {"X-Repo-Commit": commit, "ETag": f'"{sha1(data).hexdigest()}"'})

    def do_HEAD(self):
        self.do_GET()

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
