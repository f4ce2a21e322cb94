"""`mcp --add-to-gemini` edits a project's settings and keeps what is there."""

import json
import os
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from langgraph_memory.cli import main
from langgraph_memory.mcp.environment import variables_to_pass
from langgraph_memory.mcp.gemini_settings import add_server

COMMENTED = """\
// Team settings {
{
  "url": "http://example.com/*not a comment*/", /* "mcpServers": {} */
  "mcpServers": {
    "other": {"command": "other"} // keep me }
  }
}
"""
KEYS = st.sampled_from(["a", "}", '"', "//", "/*", "\\", "名"])
VALUES = st.recursive(
    st.none() | st.integers() | KEYS, lambda it: st.lists(it) | st.dictionaries(KEYS, it), max_leaves=5
)


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in variables_to_pass():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".gemini").mkdir()
    return tmp_path / ".gemini" / "settings.json"


def add(user="ana", *args):
    return CliRunner().invoke(main, ["mcp", "--path", "store", "--user", user, "--add-to-gemini", *args])


def test_a_new_file_names_the_key_and_never_holds_it(file, monkeypatch):
    """The store's path is absolute, and is not opened."""
    file.parent.rmdir()
    monkeypatch.setenv("GEMINI_API_KEY", "the-secret")
    monkeypatch.setenv("LANGGRAPH_MEMORY_RAM_MB", "64")
    assert add("ana", "--team", "db", "--prefix", "work_").exit_code == 0
    entry = json.loads(file.read_text())["mcpServers"]["work-langgraph-memory"]
    store = file.parents[1] / "store"
    assert entry["args"][-4:] == [f"--path={store}", "--user=ana", "--team=db", "--prefix=work_"]
    assert entry["env"] == {it: f"${it}" for it in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "LANGGRAPH_MEMORY_RAM_MB")}
    assert not store.exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_other_servers_stay(file, newline):
    """The edit only inserts, keeps line ends and mode, and changes nothing the second time."""
    file.write_bytes(COMMENTED.replace("\n", newline).encode())
    file.chmod(0o600)
    add()
    once = file.read_bytes().decode()
    added = re.search(r'\s+"langgraph-memory": \{.*?\n    \}', once, re.S)[0]
    assert once.replace(added, "").replace('"other"},', '"other"}') == COMMENTED.replace("\n", newline)
    assert set(re.findall("\r?\n", once)) == {newline}
    add()
    assert (file.read_bytes().decode(), file.stat().st_mode & 0o777) == (once, 0o600)


def test_an_entry_keeps_its_owners_additions(file):
    """Only the command and its arguments are replaced."""
    mine = {"trust": True, "args": ["old"], "env": {"GEMINI_API_KEY": "$WORK_KEY"}}
    file.write_text(json.dumps({"mcpServers": {"langgraph-memory": mine}}))
    add("ben")
    entry = json.loads(file.read_text())["mcpServers"]["langgraph-memory"]
    assert (entry["trust"], entry["args"][-1], entry["env"]["GEMINI_API_KEY"]) == (True, "--user=ben", "$WORK_KEY")


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"a": 1,}', '{"mcpServers": null}', '{"mcpServers": {"langgraph-memory": 1}}']
)
def test_a_broken_file_is_left_alone(file, text):
    """The error says so."""
    file.write_text(text)
    assert "left alone" in add().stderr
    assert file.read_text() == text


def test_an_id_that_would_be_expanded_is_refused(file):
    """Gemini CLI would start the server for another user."""
    assert "as a variable" in add("$USER").stderr
    assert not file.exists()


@given(
    settings=st.dictionaries(KEYS, VALUES),
    servers=st.none() | st.dictionaries(KEYS, VALUES),
    indent=st.sampled_from([None, 4]),
)
def test_any_settings_keep_their_values(tmp_path, settings, servers, indent):
    """The result is the old settings and the new entry."""
    file = tmp_path / "settings.json"
    file.write_text(json.dumps(({} if servers is None else {"mcpServers": servers}) | settings, indent=indent))
    add_server(file, "new", {"command": "run", "args": []}, ["KEY"])
    entry = {"command": "run", "args": [], "env": {"KEY": "$KEY"}}
    assert json.loads(file.read_bytes()) == settings | {"mcpServers": (servers or {}) | {"new": entry}}


def test_credentials_that_gemini_cli_withholds_are_named(file, monkeypatch):
    """Vertex AI's and other embedders' variables are passed by name, and unrelated secrets are not."""
    needed = {"GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS", "OPENAI_API_KEY", "AWS_DEFAULT_REGION"}
    for name in (*needed, "STRIPE_KEY"):
        monkeypatch.setenv(name, "the-value")
    add()
    passed = json.loads(file.read_text())["mcpServers"]["langgraph-memory"]["env"]
    assert {name: f"${name}" for name in needed}.items() <= passed.items() and "STRIPE_KEY" not in passed


def test_a_variable_that_arrives_empty_counts_as_not_set(file, monkeypatch):
    """An empty AWS_PROFILE would make the SDK look for a profile without a name."""
    monkeypatch.setenv("AWS_PROFILE", "")
    seen = []
    monkeypatch.setattr("mcp.server.MCPServer.run", lambda _: seen.append(os.environ.get("AWS_PROFILE")))
    CliRunner().invoke(main, ["mcp", "--path", "store", "--user", "ana"])
    assert seen == [None]
