"""Adds a server to Gemini CLI's settings. They are JSON with comments, and the rest of the text is left as it is."""

import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from langgraph_memory.errors import UsageError

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_VARIABLE = re.compile(r"\$[\w{]")


def add_server(file: Path, name: str, launch: dict[str, Any], variables: Iterable[str]) -> None:
    """Gemini CLI withholds keys from a server unless its entry names them, so `variables` are passed on by name."""
    for word in (launch["command"], *launch["args"]):
        if _VARIABLE.search(word):
            raise UsageError(f"Gemini CLI would read the $ in {word!r} as a variable. Use a name without it.")
    text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
    if not _without_comments(text).strip():
        text = f"{text}\n{{}}\n".lstrip()
    try:
        old = json.loads(_without_comments(text))
        kept = old.get("mcpServers", {}).get(name, {}).get("env", {}).keys()
    except json.JSONDecodeError as error:
        raise UsageError(f"{file} is not valid JSON, and was left alone: {error}.") from error
    except AttributeError as error:
        raise UsageError(f"{file} was left alone: the settings, mcpServers, {name} and env must be objects.") from error
    for key, value in launch.items():
        text = _set(text, ["mcpServers", name, key], value)
    for variable in variables:
        if variable not in kept:
            text = _set(text, ["mcpServers", name, "env", variable], f"${variable}")
    _replace(file.resolve(), text)


def _without_comments(text: str) -> str:
    """The same text with blanks for its comments, so that positions and line numbers hold."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)


def _members(plain: str, start: int) -> dict[str, tuple[int, int]]:
    """Where each value stands in the object that opens at `start`."""

    def skip(position: int) -> int:
        return gap.end() if (gap := _GAP.match(plain, position)) else position

    members, decode, end = {}, json.JSONDecoder().raw_decode, start + 1
    while plain[end := skip(end)] != "}":
        key, after_key = decode(plain, end)
        _, end = decode(plain, skip(after_key))
        members[key] = (skip(after_key), end)
    return members


def _set(text: str, keys: list[str], value: Any) -> str:
    """Replace the value under these keys, or add it as the last member of the deepest object that exists."""
    plain, newline = _without_comments(text), "\r\n" if "\r\n" in text else "\n"
    start, end, depth = plain.index("{"), plain.rindex("}") + 1, 0
    while depth < len(keys) and keys[depth] in (members := _members(plain, start)):
        (start, end), depth = members[keys[depth]], depth + 1
    for key in reversed(keys[depth + 1 :]):
        value = {key: value}
    outer, written = newline + "  " * depth, json.dumps(value, indent=2, ensure_ascii=False)
    if depth == len(keys):
        return text[:start] + written.replace("\n", outer) + text[end:]
    member = f"\n{json.dumps(keys[depth])}: {written}".replace("\n", outer + "  ")
    last = len(plain[: end - 1].rstrip())
    return text[:last] + "," * bool(members) + text[last : end - 1].rstrip() + member + outer + text[end - 1 :]


def _replace(file: Path, text: str) -> None:
    """A crash or a full disk leaves the old settings whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.new")
    try:
        draft.touch()
        if file.exists():
            shutil.copymode(file, draft)
        draft.write_bytes(text.encode())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
