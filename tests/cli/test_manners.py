"""What holds for every command: its options, its errors, and what it lets reach a terminal."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_memory import Memory
from langgraph_memory.cli import main
from langgraph_memory.cli.options import KINDS
from langgraph_memory.cli.output import printable
from langgraph_memory.scopes import Kind

ANA = ("--user", "ana")
HOSTILE = "\x1b]0;title\x07\x9b2J\r[bold red]x[/] [/oops] :smile: \u202e"
HEAVY = {"chromadb", "onnxruntime", "tokenizers", "google.genai", "huggingface_hub"}


def imported_by(*args):
    line = [sys.executable, "-X", "importtime", "-m", "langgraph_memory", *args]
    return set(re.findall(r"\| +(\S+)$", subprocess.run(line, capture_output=True, text=True, check=True).stderr, re.M))


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_takes_path_and_user(name):
    """One set of options suits them all."""
    assert {"--path", "--user"} <= {flag for option in main.get_command(None, name).params for flag in option.opts}


def test_the_kinds_are_the_librarys():
    """The command spells them out so as not to import them."""
    assert tuple(KINDS.choices) == get_args(Kind)


def test_help_imports_nothing_slow():
    """That is what keeps it quick."""
    assert not imported_by("--help") & {*HEAVY, "langchain_core", "pydantic", "sqlalchemy", "numpy", "rich", "mcp"}


@pytest.mark.slow
def test_list_loads_no_model(cli, store):
    """Nor does it load Chroma."""
    cli("add", "Keeps bees", *ANA)
    assert not imported_by("list", "--path", store, *ANA) & HEAVY


@pytest.mark.parametrize(
    "call",
    [
        "chat",
        "add x",
        "search x",
        "list",
        "show x",
        "history x",
        "profile",
        "share x",
        "forget x",
        "restore x",
        "erase",
        "mcp",
    ],
)
def test_no_user_is_an_error(cli, store, call):
    """It says how to name one, and makes no store."""
    assert "--user ID or set LANGGRAPH_MEMORY_USER" in cli(*call.split(), code=2).stderr
    assert not store.exists()


@pytest.mark.parametrize(
    "call",
    [
        "search x",
        "list",
        "show x",
        "forget x",
        "restore x",
        "erase --yes",
        "status",
        "audit",
        "doctor",
        "backup x",
        "worker",
        "ui",
    ],
)
def test_a_mistyped_path_makes_no_store(cli, store, call):
    """The error names the folder."""
    assert f"no store at {store}" in cli(*call.split(), *ANA, code=2).stderr
    assert not store.exists()


@pytest.mark.parametrize(
    ("args", "input", "code", "message"),
    [
        (["add", "-"], "日本語".encode("cp932"), 1, "not valid UTF-8"),
        (["chat"], b"\xff\n", 1, "not valid UTF-8"),
        (["add", "caf\udce9"], None, 2, "not text"),
        (["add", " "], None, 2, "empty"),
        (["add", "x", "--ttl", "nan"], None, 2, "days"),
        (["add", "x", "--metadata", "[]"], None, 2, "JSON object"),
        (["search", "x", "--filter", '{"a": {"$in": 1}}'], None, 2, "$in"),
        (["list", "--tag", "a", "--filter", '{"tags": "b"}'], None, 2, "both name"),
        (["search", "x", "--as-of", "May"], None, 2, "ISO 8601"),
        (["mcp", "--prefix", "a b"], None, 2, "prefix"),
    ],
)
def test_bad_input_is_explained(cli, store, args, input, code, message):
    """The message names the fault."""
    Memory(store).close()
    assert message in cli(*args, *ANA, input=input, code=code).stderr


@pytest.mark.parametrize(("extra", "library"), [("mcp", "mcp.server"), ("ui", "starlette")])
def test_a_missing_extra_is_named(cli, store, monkeypatch, extra, library):
    """The message says what to install."""
    Memory(store).close()
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "langgraph_memory.mcp.server", raising=False)
    errors = cli(extra, *ANA, code=2).stderr
    assert errors.count("\n") == 1
    assert f"pip install '.[{extra}]'" in errors


def test_an_unexpected_error_has_no_traceback(cli, monkeypatch):
    """The message says how to get one."""
    monkeypatch.setattr(Memory, "__init__", lambda *_, **__: 1 / 0)
    assert "LANGGRAPH_MEMORY_DEBUG=1" in cli("add", "x", *ANA, code=1).stderr
    monkeypatch.setenv("LANGGRAPH_MEMORY_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        cli("add", "x", *ANA)


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(cli, spawn):
    """As with `list | head`."""
    cli("add", "Keeps bees", *ANA)
    process = spawn("list", *ANA)
    process.stdout.close()
    assert process.stderr.read() == b""


def test_output_suits_an_ascii_terminal(cli):
    """Text that the terminal's encoding lacks is no error, and JSON stays UTF-8."""
    cli("add", "蜂を飼う", *ANA)
    assert b"\\u8702" in cli("list", *ANA, charset="latin-1").stdout_bytes
    assert json.loads(cli("list", *ANA, "--json", charset="latin-1").stdout_bytes)[0]["text"] == "蜂を飼う"


@given(st.text())
def test_printable_text_has_no_controls(text):
    """Whatever is stored, and escaping keeps JSON's meaning."""
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", printable(text))
    assert json.loads(printable(json.dumps(text, ensure_ascii=False))) == text


def test_stored_text_cannot_command_a_terminal(cli):
    """No command prints its controls, and JSON still gives the text back whole."""
    who = ("--user", f"ana{HOSTILE}")
    id = cli.json("add", f"My name is {HOSTILE}", *who, "--topic", HOSTILE, "--metadata", '{"core": true}')["id"]
    for call in (["list"], ["search", "name"], ["show", id], ["history", id], ["profile"], ["audit"], ["chat"]):
        for form in ([], ["--json"]):
            output = cli(*call, *who, *form, input="What is my name?").output
            assert "[bold red]x[/]" in output
            assert not re.search("[\x1b\x07\x9b\r\u202e]", output)
    assert cli.texts("list", *who, "--kind", "factual") == [f"My name is {HOSTILE}"]


def read_terminal(descriptor):
    screen = b""
    with os.fdopen(descriptor, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal with EIO.
        while chunk := terminal.read(65536):
            screen += chunk
    return screen.decode()


@pytest.mark.parametrize("columns", ["200", "60"])
def test_a_table_on_a_terminal(store, monkeypatch, capsys, columns):
    """Markup stays text and ids stay whole, however narrow it is, and a long list says that there is more."""
    pty = pytest.importorskip("pty")
    with Memory(store) as memory:
        memory.for_user("ana").add_messages(
            [{"role": "user", "content": f"Turn {n}"} for n in range(60)], thread_id="t"
        )
        id = memory.for_user("ana").add(HOSTILE).id
    monkeypatch.setenv("COLUMNS", columns)
    ours, theirs = pty.openpty()
    with ThreadPoolExecutor() as pool:
        screen = pool.submit(read_terminal, ours)
        with os.fdopen(theirs, "w", encoding="utf-8") as terminal, redirect_stdout(terminal):
            main(["list", "--path", str(store), *ANA], standalone_mode=False)
    text = re.sub(r"\x1b\[\d+m", "", screen.result())
    assert id in text
    assert "\\u001b]0;title\\u0007\\u009b2J\\u000d[bold red]x[/] [/oops] :smile: \\u202e" in text
    assert "--offset 50" in capsys.readouterr().err
