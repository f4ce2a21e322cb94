"""Ids of memories: 16 characters that are cheap in a prompt and that a spreadsheet leaves alone."""

import os
from base64 import b32encode
from functools import lru_cache
from hashlib import blake2b

import orjson


def new_id() -> str:
    return b32encode(os.urandom(10)).decode().lower()


def stable_id(*parts: object) -> str:
    """The same id for the same parts, so that a repeated write finds its earlier self."""
    digest = blake2b(orjson.dumps([str(part).encode(errors="replace").decode() for part in parts]), digest_size=10)
    return b32encode(digest.digest()).decode().lower()


@lru_cache(maxsize=8192)
def turn_id(thread_id: str | None, message_id: str | None) -> str:
    return stable_id("turn", thread_id, message_id)


def summary_id(thread_id: str | None, layer: str) -> str:
    return stable_id("summary", thread_id, layer)


def plan_id(thread_id: str | None, layer: str) -> str:
    return stable_id("plan", thread_id, layer)
